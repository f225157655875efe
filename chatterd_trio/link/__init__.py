"""Links over real or simulated networks. docs/design.md draws the tasks and the data path.

connector, listener, endpoint   the public objects
station, roster, room           what one endpoint knows: its links, and who hears whom
connection, session, heartbeat  one connection's tasks, and what its frames mean
dispatcher, inbox               the ways out and in
tcp, tls                        the streams
"""
