"""Every decision, as plain objects. There is no I/O here and no clock: time is an argument.

docs/design.md defines the words. `node` puts the parts together, so start there.

node, agenda                  all that an endpoint knows, and its notes for the runtime
terms, identity               what it is given
messages, events              what its user is given
statistics, peer              and may look at
switchboard, dialogue         the connections: how they begin and end, and what their frames mean
session, flow, plain_flow     one connection
pulse, vitals, reports        its beats and timeout; what is known of it; what we say that we hold
role, *_role                  what differs between a connector and a listener
absences, succession, names   a peer that is away, one that has restarted, and one that is to come
return_wait                   the end of a single link
room, roll, history           the relay, who is present, and what was last said
link                          what outlives a connection: a feed, an intake and a trunk of channels
channels/                     runs of bytes beside the messages, each with its own credit
carriers                      who has each kind of them
streams, sources, requests/   those kinds: connections, the lines of followed files, requests

The way out:
outgoing, batching, numbering from sends to records, and their tags
gathering                     their wait for each other, on a metered link
store                         what keeps them: memory, or one of these
spool/, broker/               a state directory; JetStream, for a room with several listeners
members, log, backlog         who is owed what
audience, backpressure        who is woken for it, and who must wait
feed, outbox                  one link's part
taking_back                   the way back, for what one peer has not confirmed
flush, losses                 waiting for confirmation

The way in:
incoming, inbox, desk         from all links to the user
delivery, inlet, repeats      a record on that way, its channel, and whether it has come before
fairness, receipts            whose turn it is there; the way back for confirmations
intake, pool, pace            one link's part, and its credit
confirm_delay, second_look    when a confirmation may wait; when a deadline may
"""
