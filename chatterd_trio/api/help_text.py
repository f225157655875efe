"""What `help` shows of the functions and methods that stand for Trio's."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

C = TypeVar("C", bound=type)


def with_docs_of(original: type) -> Callable[[C], C]:
    """A method that has no docstring does what its namesake does."""

    def copy_docs(cls: C) -> C:
        for name, member in vars(cls).items():
            if not name.startswith("_") and member.__doc__ is None:
                member.__doc__ = getattr(original, name).__doc__
        return cls

    return copy_docs


def pose_as(
    opener: Callable[..., Any], original: Callable[..., Any], returns: str, doc: str
) -> None:
    """It takes the arguments of its namesake for Trio."""
    signature = inspect.signature(original).replace(return_annotation=returns)
    vars(opener)["__signature__"] = signature
    opener.__name__ = opener.__qualname__ = original.__name__
    opener.__doc__ = f"Like `chatterd_trio.{original.__name__}`, {inspect.cleandoc(doc)}"
