"""python -m benchmarks.programs NAME ARGS

A function that is async runs on Trio if its name begins with `trio_`, and otherwise on uvloop.
"""

import inspect
import sys

from . import ours, peers

name = sys.argv[1]
function = (vars(peers) | vars(ours))[name.replace("aio_", "trio_")]
arguments = [int(word) if word.isdigit() else word for word in sys.argv[2:]]
if not inspect.iscoroutinefunction(function):
    function(*arguments)
elif name.startswith("trio_"):
    import trio

    trio.run(function, *arguments)
else:
    import uvloop

    uvloop.run(function(*arguments))
