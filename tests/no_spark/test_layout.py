"""The arithmetic of windows: the layout, counts, clocks and incidents."""

from collections import Counter
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from vaws_spark import ConfigurationError
from vaws_spark.cli.main import app
from vaws_spark.detect.incidents import Herald, incidents
from vaws_spark.windows.clock import Clock, watermark
from vaws_spark.windows.counts import FAR, Counts
from vaws_spark.windows.events import describe
from vaws_spark.windows.layout import Layout, as_datetime

MINUTE = 60_000_000
TEN_BY_ONE = Layout.of("10m", "1m")
NOW = 10**6 * MINUTE


@st.composite
def layouts(draw):
    slide = timedelta(milliseconds=draw(st.integers(1, 10**7)))
    flows, files = draw(st.integers(1, 12)), draw(st.integers(1, 12))
    offset = timedelta(milliseconds=draw(st.integers(-(10**9), 10**9)))
    return Layout.of(slide * flows * files, slide, flows=flows, offset=offset)


@given(layouts(), st.integers(-(10**6), 10**6))
def test_a_window_is_exactly_its_segments_all_in_one_flow(layout, window):
    segments = layout.segments(window)
    assert len(segments) == layout.slides // layout.flows
    assert len({layout.flow(segment) for segment in segments}) == 1
    slides = [segment + n for segment in segments for n in range(layout.flows)]
    assert slides == [*range(window, window + layout.slides)]


@given(layouts(), st.integers(-(10**16), 10**16))
def test_a_time_is_in_one_half_open_slide_and_one_segment_of_each_flow(layout, time):
    slide = layout.slide_at(time)
    assert layout.start(slide) <= time < layout.start(slide + 1)
    segments = Counts.summed([slide], [1]).spans(layout.flows).keys
    assert sorted(map(layout.flow, segments)) == [*range(layout.flows)]


@given(layouts())
def test_a_layout_is_stored_as_text_without_loss(layout):
    assert Layout.of(**describe(layout)) == layout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"window": "1h", "slide": "7m"}, "a window of 56m or 63m, or a slide of 400s or 450s"),
        ({"window": "1m", "slide": "5m"}, "a window of 5m, or a slide of 1m"),
        ({"window": "1h", "slide": "1m", "flows": 7}, "Use 6 or 10"),
        ({"window": "1h", "slide": "1m", "flows": 0}, "Use 1"),
        ({"window": "1 month"}, "must be a duration"),
        ({"window": "0s"}, "above zero"),
        ({"window": "7d", "slide": "1s"}, "more than 50,000 slides"),
        ({"window": "1h", "storage": 1}, "2 or more"),
    ],
)
def test_an_impossible_layout_is_refused_with_the_nearest_that_work(arguments, message):
    with pytest.raises(ConfigurationError, match=message):
        Layout.of(**arguments)


def test_the_plan_shows_files_against_storage():
    arguments = ["windows", "plan", "--window", "1h", "--slide", "1m", "--storage", "12"]
    lines = CliRunner().invoke(app, arguments).output.splitlines()
    assert len(lines) == 1 + 12
    assert [line.split() for line in lines if "chosen" in line] == [
        ["10", "10m", "6", "11x", "<-", "chosen"]
    ]


keys = st.lists(st.integers(-30, 30) | st.integers(-(10**12), 10**12), max_size=30)


def as_dict(counts):
    return dict(zip(counts.keys.tolist(), counts.values.tolist(), strict=True))


@given(keys, keys, st.integers(1, 9))
def test_counts_agree_with_plain_python(these, those, length):
    ours, theirs = (Counts.summed(k, np.ones(len(k), int)) for k in (these, those))
    assert as_dict(ours.spans(length)) == Counter(k - n for k in these for n in range(length))
    assert as_dict(ours.above(theirs)).keys() == (Counter(these) - Counter(those)).keys()
    assert as_dict(ours | theirs) == {**Counter(these), **Counter(those)}


def minute_after(*batches):
    clock = Clock()
    for batch in batches:
        times = [minute * MINUTE for minute in batch]
        clock = clock.after(Counts.summed(times, [1] * len(times)), TEN_BY_ONE, NOW)
    return clock.time // MINUTE


@pytest.mark.parametrize(
    ("batches", "minute"),
    [
        ([[0, 1, 2], [3], [9]], 9),
        ([[0, 1, 2, 5000]], 2),
        ([[0, 1], [5000], [2], [5000]], 2),
        ([[0, 1], [5000], [5001]], 5001),
        ([[0, 1], [5000, 5001]], 5001),
        ([[*[1] * 100, 5000, 5000]], 1),
        ([[50, 51], [3]], 51),
        ([[0, 1], [10**7, 10**7]], 10**6),
    ],
)
def test_a_clock_follows_the_stream_and_not_a_stray(batches, minute):
    assert minute_after(*batches) == minute


def test_the_watermark_waits_for_the_slowest_source_that_is_still_sending():
    slow, fast = Clock(5, heard=0), Clock(9, heard=90)
    assert watermark([slow, fast], now=99, quiet=100) == 5
    assert watermark([slow, fast], now=100, quiet=100) == 9
    assert watermark([slow, Clock(9, 90, ended=True)], now=100, quiet=100) == FAR


def scans(*hits):
    names = "source", "window_start", "window_end", "count"
    rows = [dict(zip(names, (who, *TEN_BY_ONE.bounds(w), n), strict=True)) for who, w, n in hits]
    return [incident for incident, _ in incidents("scan", rows, timedelta(minutes=1))]


def test_an_alert_that_failed_is_tried_again_and_one_that_went_out_is_not(tmp_path):
    found = scans(("a", 0, 1), ("b", 0, 1))
    heard = []
    Herald(tmp_path / "told", lambda i: heard.append({"b": "b"}[i.source])).tell(found)
    Herald(tmp_path / "told", lambda i: heard.append(i.source)).tell(found)
    assert heard == ["b", "a"]


def test_consecutive_windows_are_one_incident_whose_id_outlives_its_growth():
    worst, later, other = scans(("a", 1, 9), ("a", 0, 5), ("a", 2, 9), ("a", 4, 7), ("b", 3, 6))
    assert (worst.peak, worst.peak_start, worst.windows) == (9, as_datetime(MINUTE), 3)
    assert (worst.start, worst.end) == (as_datetime(0), as_datetime(12 * MINUTE))
    assert len({worst.id, later.id, other.id}) == 3
    assert worst.id == scans(("a", 0, 5))[0].id
