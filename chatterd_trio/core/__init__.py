"""Every decision, as plain objects. There is no I/O here and no clock: time is an argument.

docs/design.md defines the words. `node` puts the parts together, so start there.

node                          all that an endpoint knows
agenda                        what its parts have noted for the runtime
terms, identity               what it is given
events, statistics, peer      what its user is given
switchboard, dialogue         the connections: how they begin and end, and what their frames mean
session, flow, plain_flow     one connection
role, dialling, listening     what differs between the roles
succession, vigil, room       a restarted peer; the end of a single link; the relay
link                          what outlives a connection: a feed and an intake
outgoing, flush, losses       the way out, for all links
batching, log, backlog        what waits there
audience, backpressure        who is woken for it, and who must wait
feed, outbox                  the way out, for one link
incoming, inbox               the way in, for all links
fairness, receipts            whose turn it is there, and confirmations by hand
intake, pool, pace, patience  the way in, for one link: its credit and its confirmations
"""
