"""The state directory. All of this blocks, so it runs in a thread.

directory   its files, its one owner, and whether it is what the last process left
database    rows and notes, in SQLite
appends     writes to output files that a crash may have cut short
folders     making one durably
errors      what can be wrong with it
"""
