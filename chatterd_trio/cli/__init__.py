"""The command line: a thin layer that uses only the public API.

commands/     from the command line to a command
daemon        a run of listen or connect, and how it ends
reloading     its answer to SIGHUP
pipes/        its usual front: stdin and stdout
tunnels/      --expose, --forward and --stdio
screen/       its other front
monitoring/   for a long life
process/      its standard descriptors, and its memory
text/         what is said to the user
"""
