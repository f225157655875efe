"""The types of the options' values. Each raises argparse.ArgumentTypeError."""

from argparse import ArgumentTypeError
from collections.abc import Callable, Iterator, Sequence
from typing import Final

from ... import Address
from ..text.quantities import parse_duration, parse_size

_MOST: Final = 10**12

# Their values may begin with a dash, which argparse takes for a flag. So they are marked with a
# character that no argument can hold.
_FREE_TEXT_FLAGS: Final = ("--message", "--name", "--peer")
MARK: Final = "\0"


def mark_free_text(argv: Sequence[str]) -> Iterator[str]:
    words = iter(argv)
    for word in words:
        flag, equals, value = word.partition("=")
        if (
            flag in _FREE_TEXT_FLAGS
            and (text := value if equals else next(words, None)) is not None
        ):
            yield f"{flag}={MARK}{text}"
        else:
            yield word


def free_text(value: str) -> str:
    return value.removeprefix(MARK)


def integer(
    least: int = 1,
    most: int | None = _MOST,
    *,
    with_unit: Callable[[str], int | None] = lambda text: None,
    example: str = "",
) -> Callable[[str], int]:
    def parse(text: str) -> int:
        number = int(text) if text.isascii() and text.isdigit() else with_unit(text)
        if number is None or number < least:
            raise ArgumentTypeError(f"expected an integer from {least}{example}, not {text!r}")
        if most is not None and number > most:
            raise ArgumentTypeError(f"{text} is too large; the most is {most}")
        return number

    return parse


def _milliseconds(text: str) -> int | None:
    return None if (seconds := parse_duration(text)) is None else round(seconds * 1000)


duration: Final = integer(with_unit=_milliseconds, example=" or a time like 30s, 5m or 1h")
size: Final = integer(most=1 << 50, with_unit=parse_size, example=" or a size like 512K, 64M or 1G")


def address_or_url(text: str) -> Address:
    """Also as the daemon prints it."""
    return address(text.removeprefix("http://").partition("/")[0])


def address(text: str) -> Address:
    try:
        return Address.parse(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
