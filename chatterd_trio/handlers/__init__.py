"""Sending a program's log over a link.

handler       `LinkHandler`, in the program's threads
tray          the records that wait between those and the link, and the count of the dropped
journal       a copy of those on disk, which outlasts a kill
courier       the thread that has the link
leftovers     sending what other processes have left in a state directory
termination   noticing that the program is about to end by SIGTERM
"""

from .handler import LinkHandler

__all__ = ["LinkHandler"]
