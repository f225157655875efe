"""What users call. It waits only through the station's host, so it also runs on asyncio.

connector, listener   the two ways to open an endpoint
opening, settings     what they share, and what users give them
endpoint              what both can do, each a few lines. The work is done in:
  sending, flushing     messages out, and the wait for their confirmation
  receiving             events in
  jobs, serving         messages and requests for a handler, and the tasks that run it
  requesting            a request and its answer
  streaming, stream     streams
  reaching              the link that a stream or a request is to
  snapshots             statistics
state                 the state directory
nats, joining         where a room on NATS is, and a listener's way into it
lifetime              the block in which an endpoint lives, and the ways out of it
held_block, help_text that block for a user who is in no Trio task, and what `help` says there
errors                what users are told when it goes wrong
"""
