"""Sending a program's log over a link.

handler   `LinkHandler`, in the program's threads
tray      the records that wait between those and the link, and the count of the dropped
courier   the thread that has the link
"""

from .handler import LinkHandler

__all__ = ["LinkHandler"]
