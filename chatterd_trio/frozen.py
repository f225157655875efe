"""The base of events and statistics: a frozen record of the fields that its class annotates.

attrs compiles methods for each class, which for thirty of them is a quarter of our start-up.
"""

from typing import Any, ClassVar, NoReturn, dataclass_transform


@dataclass_transform(frozen_default=True)
class Frozen:
    __match_args__: ClassVar[tuple[str, ...]]
    _defaults: ClassVar[dict[str, object]]  # of all fields, in their order
    _required: ClassVar[set[str]]

    def __init_subclass__(cls) -> None:
        cls.__match_args__ = fields = tuple(cls.__annotations__)  # type: ignore[misc]
        cls._defaults = {name: vars(cls).get(name) for name in fields}
        cls._required = set(fields) - vars(cls).keys()

    def __init__(self, *values: object, **named: object) -> None:
        fields, count = self.__match_args__, len(values) + len(named)
        named.update(zip(fields, values, strict=False))
        vars(self).update(self._defaults, **named)
        if (
            len(named) != count
            or len(vars(self)) != len(fields)
            or not named.keys() >= self._required
        ):
            raise TypeError(f"{type(self).__name__} has the fields ({', '.join(fields)})")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} is frozen")

    __delattr__ = __setattr__
