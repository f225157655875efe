"""Links over real or simulated networks. docs/design.md draws the tasks and the data path.

connector, listener, endpoint   the public objects
lifetime                        the block in which they live
events, statistics, settings    what users are given, and give
station, dialer, roster, room   what an endpoint knows: in both roles, and in each
state                           one link
connection, heartbeat, waking   one connection's tasks
session, exchange               what its frames mean, before and after the handshake
batching, dispatcher, inbox     the ways out and in
"""
