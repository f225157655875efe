"""JetStream through nats-py, which runs only on asyncio, and so in a thread of its own.

portal       the way there from Trio
session      one connection, and the calls on it
streams      a room's streams and subjects: making them, and checking them
reading      a consumer of the log
api          a request to JetStream, and what its answer means
"""
