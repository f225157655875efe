"""Streams of bytes between two hosts, and who is at the other end. It knows nothing of links."""
