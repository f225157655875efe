import copy
import pickle

import pytest

from chatterd_trio import DialFailed, GaveUp, Reconnecting, Recovered, StateWorking


def test_events_are_values():
    event = Recovered(3, is_copy=False)
    assert (
        event == Recovered(is_copy=False, count=3) == pickle.loads(pickle.dumps(copy.copy(event)))
    )
    assert len({event, Recovered(3, False), Recovered(3, True), GaveUp(1), Reconnecting(1)}) == 4
    assert repr(DialFailed("no")) == "DialFailed(reason='no', timed_out=False, address='')"
    assert (Recovered.__match_args__, StateWorking.__match_args__) == (("count", "is_copy"), ())


def test_they_are_frozen():
    with pytest.raises(AttributeError):
        GaveUp(1).after = 2
    with pytest.raises(AttributeError):
        del GaveUp(1).after


@pytest.mark.parametrize(
    ("values", "named"), [((), {}), ((1, 2), {}), ((1,), {"after": 1}), ((), {"x": 1})]
)
def test_wrong_fields_are_refused(values, named):
    with pytest.raises(TypeError, match=r"GaveUp has the fields \(after\)"):
        GaveUp(*values, **named)
