"""Channels beside that of the messages. Each is a resumable run of bytes with its own credit.

channel              one channel: its two directions, and how it ends
sending, receiving   those directions
commons              what all of an endpoint's channels share
trunk                one link's channels, and their frames
"""
