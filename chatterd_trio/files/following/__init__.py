"""Following files through their rotations.

A *source* is a path that a glob matches. Its *tails* are the files that have stood at that path,
oldest first, each with how far it has been read.

follower    the task: from changes to reads, and from lines to the spool
watching    hearing of changes
tracker     all sources: which paths are new ones, and what they are called
source      one source, and finding its files again after a rotation
finding     where a file has gone, and which have come between
surroundings   what sources share
tail        one of those files, and its whole lines
log_file    an open file, compressed or not
rotation    what rotated files are called
"""
