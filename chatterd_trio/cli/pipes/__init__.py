"""The daemon's usual front.

front                  puts these together
feeder                 from stdin to the link
addressed              the same, with a peer's name on each line
printer, unwritten     from the link to stdout
formats, json_format   what is written there
following              from followed files to the link
resuming               a file on stdin, with a state directory
filer                  from the link to files
transfer               when a transfer is complete
"""
