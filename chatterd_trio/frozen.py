"""The base of the events: a frozen record of the fields that its class annotates.

attrs compiles methods for each class, which for thirty of them is a quarter of our start-up.
"""

from typing import Any, ClassVar, NoReturn, dataclass_transform


@dataclass_transform(frozen_default=True)
class Frozen:
    __match_args__: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        cls.__match_args__ = tuple(cls.__annotations__)  # type: ignore[misc]

    def __init__(self, *values: object, **named: object) -> None:
        fields, known = self.__match_args__, {**vars(type(self)), **named}
        rest = fields[len(values) :]
        if len(values) > len(fields) or not named.keys() <= set(rest) <= known.keys():
            raise TypeError(f"{type(self).__name__} has the fields ({', '.join(fields)})")
        vars(self).update(zip(fields, [*values, *map(known.get, rest)], strict=True))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} is frozen")

    __delattr__ = __setattr__
