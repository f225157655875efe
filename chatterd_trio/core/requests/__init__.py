"""Requests and their answers. Those to one peer share a channel, so a cut costs them nothing.

calling              ours, from the first wait for space to the answer
answering, request   the peers', from their arrival to our answer
"""
