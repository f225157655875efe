"""What an endpoint with a state directory sends: logs in a store, and a cursor for each reader.

    send ─▶ log ─▶ store ─▶ shelf ─▶ route ─┬─▶ the link's feed, for messages
                                            └─▶ a channel, for each followed file

A record is sent only once it is stored. Cursors are stored a little later, so a restart sends some
records again, and their tags let the receiver pass over them.

storage       all of it, as a node and its runtime see it
dispatch      from rows to links: start here
changes       what is asked of a store, and what it holds
logs          all logs, and what has changed in them
stored_log    one log, and a cursor in it
shelf         the rows that are in memory, and those that are wanted
route         one reader's way through the logs of one source
readers       all readers: how they come and go
window        a link's feed, filled from a route
lull          a pause in that, for a crowd
reader        all of one peer's routes
lines         those of its routes that are followed files, and their channels
history       the rows that a room keeps for newcomers
sending       the way in, its backpressure and its flush
"""
