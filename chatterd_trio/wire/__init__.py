"""Frames and records, to bytes and back. docs/protocol.md is the specification.

frames      the v3 framing
control     the payloads of the frames that only chatterd-trio peers exchange
channels    and of those about channels
records     batches of messages, the unit that is queued and sent again
earlier     the one that holds a room's history
entries     what the listeners of one room give to NATS
requests    requests and answers, on their channel
packing     DATA, compressed
assembler   records out of DATA frames
plain       records as a v3 peer takes them
lines       whole lines out of arbitrary chunks
"""
