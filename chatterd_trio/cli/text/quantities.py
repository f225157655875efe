"""Durations and sizes, as people write them."""

import re
from typing import Final

_NUMBER: Final = r"[0-9]{1,13}(?:\.[0-9]{1,9})?"
_SECONDS: Final = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART: Final = rf"({_NUMBER})(ms|s|m|h|d)"
_SIZE_UNITS: Final = "KMGT"


def parse_duration(text: str) -> float | None:
    """Seconds, from the like of 30s, 1.5m or 1h30m."""
    if not re.fullmatch(f"(?:{_PART})+", text):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))


def parse_size(text: str) -> int | None:
    """Bytes, from the like of 64M, 1.5G or 512KiB. Each unit is 1,024 times the last."""
    if not (found := re.fullmatch(rf"({_NUMBER})([{_SIZE_UNITS}])(?:I?B)?", text.upper())):
        return None
    return int(float(found[1]) * 1024 ** (_SIZE_UNITS.index(found[2]) + 1))


def format_duration(seconds: float) -> str:
    if 0 < seconds < 0.9995:
        return f"{seconds * 1000:.3g}ms"
    minutes, whole = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = zip((*divmod(hours, 24), minutes, whole), "dhms", strict=True)
    return "".join([f"{number}{unit}" for number, unit in parts if number][:3]) or "0s"


def format_size(size: int) -> str:
    """For a whole number of some unit."""
    power = min(((size & -size).bit_length() - 1) // 10, len(_SIZE_UNITS))
    return f"{size >> 10 * power}{_SIZE_UNITS[power - 1] * (power > 0)}"
