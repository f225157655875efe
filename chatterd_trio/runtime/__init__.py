"""The Trio tasks. They move bytes, and carry out what the core has decided.

connection   one connection's reader and writer: start here
outlet       the writing that any task may do at once
silence      the deadline that declares a peer dead
heartbeat    the task that makes connections beat
redial       a connector's task
accept       a listener's task
expelling    the task that acts on a reload of the TLS files
keeper       the task that writes and reads a state directory
liaison      the tasks between a room and JetStream
threads      work that blocks
host         the event loop of the user's tasks, which may have Trio as its guest
exiting      what runs at the end of the process
nurseries    tasks that end with a block
station      what an endpoint's tasks share, and the step that follows each event
chores       the task for what is put off, or falls due
senders      the tasks that wait for space to send
waking       small aids for when a task wakes and when it yields
trace        frames, as a log shows them
"""
