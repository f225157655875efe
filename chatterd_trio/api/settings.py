"""The options that both roles take. docs/library.md explains each."""

import inspect
import math
import numbers
import os
import time
from collections.abc import Callable
from typing import Any, Final, Literal, Self, TypedDict, TypeVar

import attrs
import trio

from .. import defaults
from ..core.terms import Terms
from ..timing import Clocks, is_virtual_time
from ..transport.address import Address
from ..transport.tcp import Network, TcpNetwork
from ..transport.tls import Tls
from ..wire.control import Feature
from ..wire.frames import MAX_PAYLOAD, check_name, to_bytes
from .errors import UnprotectedError

_F = TypeVar("_F", bound=Callable[..., Any])

_TCP: Final = TcpNetwork()


class Options(TypedDict, total=False):
    """The keyword arguments that `connect` and `listen` share. Times are in seconds."""

    heartbeat: float
    timeout: float
    linger: float
    buffer_bytes: int | None
    message: str | None
    confirm: Literal["auto", "manual"]
    once: bool
    will_finish: bool
    raw: bool
    state: str | os.PathLike[str] | None
    spool_bytes: int
    exactly_once: bool
    compress: bool
    tls: Tls | None
    plaintext: bool
    network: Network
    clocks: Clocks | None


def check_seconds(**values: object) -> None:
    for option, value in values.items():
        if not (isinstance(value, int | float) and 0 < value < math.inf) or value is True:
            raise ValueError(
                f"{option} must be a positive, finite number of seconds, not {value!r}"
            )


def check_count(least: int = 1, /, **values: object) -> None:
    for option, value in values.items():
        if value is True or not (isinstance(value, numbers.Integral) and int(value) >= least):
            raise ValueError(f"{option} must be an integer from {least}, not {value!r}")


def check_type(kind: type, what: str, **values: object) -> None:
    """Each may also be None."""
    for option, value in values.items():
        if value is not None and not isinstance(value, kind):
            raise ValueError(f"{option} must be {what}, not {value!r}")


@attrs.frozen(kw_only=True, eq=False)
class Settings:
    name: str
    addresses: list[Address]
    heartbeat: float = defaults.HEARTBEAT
    timeout: float = defaults.TIMEOUT
    linger: float = defaults.LINGER
    buffer_bytes: int | None = None
    message: str | None = None
    confirm: Literal["auto", "manual"] = "auto"
    once: bool = False
    will_finish: bool = False
    raw: bool = False
    state: str | os.PathLike[str] | None = None
    spool_bytes: int = defaults.SPOOL_BYTES
    exactly_once: bool = False
    compress: bool = False
    tls: Tls | None = None
    plaintext: bool = False
    network: Network = _TCP
    clocks: Clocks | None = None

    @classmethod
    def of(cls, name: str, addresses: list[Address], options: Options) -> Self:
        if unknown := options.keys() - Options.__optional_keys__:
            hint = " (for a key file, pass tls=Tls.from_key(FILE))" * ("key" in unknown)
            raise TypeError(f"no such option for this role: {', '.join(sorted(unknown))}{hint}")
        return cls(name=name, addresses=addresses, **options)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise ValueError(f"the name must be text, not {self.name!r}")
        check_name(self.name)
        check_seconds(heartbeat=self.heartbeat, timeout=self.timeout, linger=self.linger)
        if self.buffer_bytes is not None:
            check_count(buffer_bytes=self.buffer_bytes)
        check_count(spool_bytes=self.spool_bytes)
        if self.state is not None and not (
            isinstance(self.state, str | os.PathLike) and self.state
        ):
            raise ValueError(f"state must be the path of a directory, not {self.state!r}")
        if self.exactly_once and self.state is None:
            raise ValueError("exactly_once needs a state directory")
        if self.confirm not in ("auto", "manual"):
            raise ValueError(f'confirm must be "auto" or "manual", not {self.confirm!r}')
        check_type(str, "text", message=self.message)
        if (size := len(to_bytes(self.message or ""))) > MAX_PAYLOAD:
            raise ValueError(
                f"the message is too long: {size} bytes, and {MAX_PAYLOAD} fit a frame"
            )
        check_type(Tls, "a Tls, such as Tls.from_key(FILE)", tls=self.tls)
        if not (hasattr(self.network, "dial") or hasattr(self.network, "bind")):
            raise ValueError(f"network must be a Network, not {self.network!r}")
        if self.tls and self.plaintext:
            raise ValueError("TLS and plaintext exclude each other")
        exposed = [each for each in self.addresses if not each.is_loopback]
        if exposed and isinstance(self.network, TcpNetwork) and not (self.tls or self.plaintext):
            raise UnprotectedError(
                f"{exposed[0]} is not a loopback address: pass tls=Tls.from_key(FILE) to protect"
                " the link, or plaintext=True to do without"
            )

    def check_own_name(self) -> None:
        """Raises KeyFileError."""
        if self.tls is not None:
            self.tls.check_own_name(self.name)

    def terms(
        self,
        *,
        dials: bool,
        stall: float | None = None,
        guest: bool = False,
        metered: bool = False,
        history: int = 0,
        has_history: bool = False,
    ) -> Terms:
        if not trio.lowlevel.in_trio_task():
            raise RuntimeError("this is not a Trio task: use chatterd_trio.aio or .blocking")
        features = Feature.TAGS | Feature.CHANNELS | Feature.UNPACKS | Feature.REPORTS
        for feature, is_set in (
            (Feature.ONCE, self.once),
            (Feature.WILL_FINISH, self.will_finish),
            (Feature.RAW, self.raw),
            (Feature.EXACTLY_ONCE, self.exactly_once),
            (Feature.GUEST, guest),
            (Feature.WANTS_PACKED, self.compress),
            (Feature.GRANTS, not dials),
            (Feature.METERED, metered),
            (Feature.HISTORY, has_history),
            (Feature.WANTS_HISTORY, history > 0),
        ):
            features |= feature if is_set else Feature.NONE
        return Terms(
            name=self.name,
            heartbeat=self.heartbeat,
            timeout=self.timeout,
            linger=self.linger,
            stall=stall or defaults.STALL_TIMEOUTS * self.timeout,
            buffer_bytes=int(self.buffer_bytes or defaults.BUFFER_BYTES),
            max_buffer_bytes=int(self.buffer_bytes or defaults.MAX_BUFFER_BYTES),
            message=None if self.message is None else to_bytes(self.message),
            features=features,
            gather=defaults.METERED_GATHER * metered,
            history=int(history),
            epoch=0.0 if is_virtual_time() else time.time() - trio.current_time(),
        )


def spell_out_options(function: _F) -> _F:
    """For `help`: show each option and its default, in place of `**options`."""
    signature, fields = inspect.signature(function), attrs.fields_dict(Settings)
    *own, _ = signature.parameters.values()
    options = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=fields[name].default, annotation=kind
        )
        for name, kind in Options.__annotations__.items()
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *options])
    return function
