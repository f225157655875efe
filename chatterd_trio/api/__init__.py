"""What users call.

connector, listener   the two ways to open an endpoint
endpoint, by_hand     what both can do
crossing              what other threads need of an endpoint
lifetime              the block in which an endpoint lives, and the ways out of it
settings, errors      what users give, and what they are told when it goes wrong
"""
