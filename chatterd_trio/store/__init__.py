"""What outlasts a process. All of a state directory blocks, so it runs in a thread.

directory   its files, its one owner, and whether it is what the last process left
database    rows and notes, in SQLite
appends     writes to output files that a crash may have cut short
folders     making one durably
forks       keeping its lock from child processes
errors      what can be wrong with it, or with NATS

broker      what a room on NATS needs of JetStream
log_client  its log on top of that, with records of any size
jetstream/  the real thing, through nats-py
"""
