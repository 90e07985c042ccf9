"""Whatever the samples, use stays within what was reserved, and adds up over time."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dashboard.history.counting import tally
from dashboard.history.evidence import Evidence
from dashboard.history.use.counting import count_uses, known_parts
from dashboard.records.periods import Period
from dashboard.records.spans import Overlap, Span
from integrations.usage.series import ACTIVE, FULLY_BUSY, Series, Use

GPU = "nvidia.com/gpu"
MIG = "nvidia.com/mig-1g.10gb"
END = 3000
TIMES = st.integers(0, END)


def stretches(count):
    """Some stretches of time that do not overlap."""
    edges = st.lists(TIMES, min_size=2, max_size=2 * count, unique=True).map(sorted)
    return edges.map(lambda times: list(zip(times[::2], times[1::2], strict=False)))


@st.composite
def reservations(draw):
    spans = []
    for flavor in ("a100", "h100"):
        for start, end in draw(stretches(2)):
            amounts = {"cpu": 1000, GPU: draw(st.integers(1, 8)), MIG: draw(st.integers(1, 3))}
            repeated = (Overlap(draw(st.integers(start, end - 1)), end, {GPU: 1}),) if draw(st.booleans()) else ()
            spans.append(Span("reserved", flavor, amounts, "vision", start=start, end=end, overlaps=repeated))
    return spans


def steps(values):
    return st.lists(values, min_size=10, max_size=10)


@given(reservations(), steps(st.integers(0, 30)), steps(st.integers(0, FULLY_BUSY)), stretches(3), TIMES)
def test_used_is_at_most_measured_is_at_most_reserved(spans, devices, busy, observed, cut):
    evidence = Evidence(Span("observed", start=start, end=end) for start, end in observed)
    series = Series(0, 300, devices, busy, [ACTIVE] * 10)

    def uses_in(start, end):
        return count_uses({"job": spans}, {"job": series}, known_parts(Period(start, end), evidence))

    measured = Counter()
    for period in ((0, cut), (cut, END)):
        reserved = {
            (key.flavor, key.resource): total.reserved
            for key, total in tally(spans, *period, evidence)["queue"].items()
        }
        for key, use in uses_in(*period).items():
            assert key.resource != "cpu"
            assert 0 <= use.used <= use.measured <= reserved[key.flavor, key.resource] + 1e-6
            measured[key] += use.measured
    assert dict(measured) == pytest.approx({key: use.measured for key, use in uses_in(0, END).items()})


def test_newer_samples_replace_older_ones_but_a_lack_of_them_does_not():
    stored = Series(300, 300, [2, 2], [100, 200], [ACTIVE, ACTIVE])
    joined = stored.updated(Series(0, 300, [1, 0, 2, 1], [900, 0, 500, 0], [ACTIVE, 0, ACTIVE, ACTIVE]))
    assert (joined.start, joined.devices, joined.busy) == (0, [1, 2, 2, 1], [900, 100, 500, 0])
    assert joined.use_between(450, 630, most_devices=8) == Use(360, 60)
