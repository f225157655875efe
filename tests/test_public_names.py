"""What `help` shows."""

import enum
import importlib
import inspect

import pytest

MODULES = ["", ".aio", ".blocking", ".files", ".forwarding", ".handlers", ".testing", ".timing"]


def public_things(module):
    for name in module.__all__:
        thing = getattr(module, name)
        if getattr(thing, "__module__", "").startswith("chatterd_trio"):
            yield name, thing
            if inspect.isclass(thing) and not issubclass(thing, enum.Enum):
                members = (each for each in vars(thing).items() if not each[0].startswith("_"))
                for key, member in members:
                    if inspect.isfunction(member) or isinstance(member, property | classmethod):
                        yield f"{name}.{key}", getattr(thing, key)


@pytest.mark.parametrize("suffix", MODULES)
def test_each_has_a_docstring_and_names_its_parameters(suffix):
    things = dict(public_things(importlib.import_module("chatterd_trio" + suffix)))
    own_docs = {
        name: it.__doc__ if inspect.isclass(it) else inspect.getdoc(it)
        for name, it in things.items()
    }
    assert [name for name, doc in own_docs.items() if not doc or doc.startswith(f"{name}(")] == []
    functions = {name: thing for name, thing in things.items() if inspect.isfunction(thing)}
    assert [name for name, it in functions.items() if "**" in str(inspect.signature(it))] == []
