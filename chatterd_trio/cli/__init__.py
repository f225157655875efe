"""The command line: a thin layer that uses only the public API.

arguments, main, probe          from the command line to a command
daemon, failure                 a run of listen or connect, and how it ends
pipes, screen/                  its two fronts
feeder, printer                 stdin and stdout
output, stderr, progress        writing without blocking
wording, formats, json_format   what is written
escape, stamps                  a peer's text, and the time, made fit to show
metrics, systemd, garbage       for a long life
"""
