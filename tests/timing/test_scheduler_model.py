"""The scheduler against a plain dict that is searched anew each time, in whole seconds."""

from datetime import timedelta

import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from trio.testing import MockClock

from chatterd_trio.testing.clocks import FakeClocks
from chatterd_trio.timing import Scheduler

ACTIONS = ["after", "at", "every", "cancel", "move", "move_at", "pass", "step", "suspend", "pop"]
steps = st.tuples(st.sampled_from(ACTIONS), st.integers(0, 6), st.integers(0, 20))


async def compare(script, mock_clock):
    clocks = FakeClocks()
    scheduler = Scheduler(clocks=clocks)
    epoch = clocks.now()
    now = wall_lead = 0
    entries = []
    model = {}  # entry: (its time, whether that is civil), in order of arrival

    def put(entry, time, *, civil=False):
        model.pop(entry, None)
        model[entry] = time, civil
        if entry not in entries:
            entries.append(entry)

    def due(entry):
        time, civil = model[entry]
        return time - wall_lead if civil else time

    def pop():
        first = min(model, key=due, default=None)
        expected = first if first and due(first) <= now else None
        assert scheduler.pop_due() == expected
        if expected:
            missed = (now - due(first)) // first.period if first.period else 0
            assert (first.due, first.missed) == (due(first) + missed * (first.period or 0), missed)
            del model[first]
            if first.period:
                put(first, first.due + first.period)
        return expected

    for action, seconds, pick in script:
        chosen = entries[pick % len(entries)] if entries else None
        civil_time = now + wall_lead + seconds - 2
        when = epoch + timedelta(seconds=civil_time)
        match action:
            case "after":
                put(scheduler.after(seconds, None), now + seconds)
            case "at":
                put(scheduler.at(when, None), civil_time, civil=True)
            case "every":
                put(scheduler.every(1 + pick % 3, None, first=seconds), now + seconds)
            case "cancel" if chosen:
                chosen.cancel()
                model.pop(chosen, None)
            case "move" if chosen:
                chosen.reschedule(seconds)
                put(chosen, now + seconds)
            case "move_at" if chosen and not chosen.period:
                chosen.reschedule_at(when)
                put(chosen, civil_time, civil=True)
            case "pass":
                mock_clock.jump(seconds)
                now += seconds
            case "step":
                clocks.step_wall(seconds - 3)
                wall_lead += seconds - 3
            case "suspend":
                clocks.suspend(seconds)
                wall_lead += seconds
            case "pop":
                pop()
                assert scheduler.pending() == sorted(model, key=due)
        assert len(scheduler) == len(model)
    mock_clock.jump(5)
    now += 5
    while pop():
        pass


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.lists(steps, min_size=15, max_size=50))
def test_order_matches_the_model(script):
    clock = MockClock()
    trio.run(compare, script, clock, clock=clock)
