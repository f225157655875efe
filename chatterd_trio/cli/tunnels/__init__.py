"""`--expose`, `--forward` and `--stdio`.

options   their values, and what they exclude
ports     the first two, beside a daemon's other work
stdio     the third, which is a run of its own
"""
