"""A room that has several listeners. Its log and its members' places are in JetStream.

    member ─▶ lane ─▶ JetStream ─▶ shelf ─┬─▶ a window for each member of this listener
                                          └─▶ the view, for this listener's user

Every listener reads the whole log, so all have one order. A member's place is stored a little
late, so after a move it is sent some records again, and their tags let it pass over them.

room        all of it, as a node and its runtime see it: start here
log         the log as far as we have read it, and who still needs what
speaking    the way in: each message goes into the log once, whichever listener is given it
sending     that way for our own user, with its backpressure and its flush
hearers     our members' way through the log
view        our user's way through it
places      when a member's place is stored, and what a newcomer is given
notes       the stored places of all members of one name
fellows     the other listeners, and who is present with them
seating     who is present with us
"""
