"""A request, and the wait for its answer."""

from typing import Final

from ..core.requests.calling import Call, Outcome, Waiter
from ..runtime.station import Station
from ..wire.requests import LONGEST_REASON
from .errors import HandlerError, RequestError, for_exception
from .reaching import UnreachableError, find, reach
from .sending import Sender, To

_DONE: Final = Outcome.DONE  # an enum's members are slow to look up


async def request(station: Station, sender: Sender, body: bytes, to: To) -> bytes:
    wakeup = station.host.new_wakeup()
    await station.host.check_cancelled()
    while True:
        while (call := begin_at_once(station, sender, body, to, wakeup)) is None:
            try:
                await reach(station, sender, to)
            except UnreachableError as error:
                raise RequestError(f"{error}, so the request did not run", False) from None
        station.carry_out_send(station.now())
        try:
            while call.outcome is None:
                await wakeup.wait()
        except BaseException:
            station.node.calling.cancel(call)
            station.carry_out_soon()
            raise
        if (answer := answer_of(call)) is not None:
            return answer


def begin_at_once(
    station: Station, sender: Sender, body: bytes, to: To, waiter: Waiter
) -> Call | None:
    """None if it has to wait for a link. The caller carries it out."""
    link = find(station, sender, to)
    if link is None or not link.trunk.is_connected:
        return None
    return station.node.calling.begin(link, body, waiter)


def answer_of(call: Call) -> bytes | None:
    """For one that has ended. None if it never left. Raises RequestError."""
    if call.outcome is _DONE:
        return call.body
    if call.outcome is Outcome.UNSENT:
        return None
    raise _error(call, for_exception(call.line.link.peer.name))


def _error(call: Call, name: str) -> RequestError:
    why = for_exception(call.body[:LONGEST_REASON].decode(errors="replace"))
    if call.outcome is Outcome.FAILED:
        return HandlerError(f"the request failed at {name}: {why}")
    if call.outcome is Outcome.REFUSED:
        return RequestError(f"{name} refused the request: {why}", False)
    return RequestError(f"the request may have run, but {name} will not answer: {why}")
