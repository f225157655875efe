"""The daemon's usual front.

front                  puts these together
stdin, feeder          from stdin to the link
printer, unwritten     from the link to stdout
formats, json_format   what is written there
transfer               when a transfer is complete
"""
