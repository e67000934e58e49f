from vaws_spark.audit.events import Conviction, Difference, Released
from vaws_spark.audit.journal import Doubt, Journal
from vaws_spark.audit.report import ExecutorRow, Report
from vaws_spark.worker.evidence import add, surplus


def sketch(records):
    table = {}
    add(records, table)
    return table


def test_one_missing_record_is_found_among_many():
    records = [(n, str(n)) for n in range(20_000)]
    whole, short = sketch(records), sketch(records[:777] + records[778:])
    assert (surplus(whole, short), surplus(short, whole)) == (["(777, '777')"], [])
    assert len(whole) < 1000


def test_a_sample_is_found_when_every_record_differs():
    found = surplus(sketch(range(20_000)), sketch(range(-20_000, 0)))
    assert len(found) == 5
    assert all(0 <= int(text) < 20_000 for text in found)


def test_long_records_that_differ_only_at_the_end_are_told_apart():
    (found,) = surplus(sketch(["x" * 999 + "a"]), sketch(["x" * 999 + "b"]))
    assert found.startswith("'xxxx")
    assert len(found) <= 120


def test_text_from_executors_stays_text_in_terminals_and_notebooks():
    hostile = "<script>\x1b[2J"
    conviction = Conviction("1", "stage 1", 0, ("0", "2"), 24, Difference(1, 1, (hostile,)))
    row = ExecutorRow("1", hostile, "1", 3, 0, 1, "excluded")
    report = Report("enforce", (row,), (conviction,))
    assert "\x1b" not in str(report)
    assert "\x1b" not in report.to_html()
    assert "<script>" not in report._repr_html_()
    assert report._repr_html_().count("&lt;script&gt;") == 2


def test_only_results_left_with_too_few_backers_are_in_doubt():
    journal = Journal()
    journal.record(Released("safe", {"s": {frozenset("abc"): 1, frozenset("at"): 1}}))
    journal.record(Released("shaky", {"s": {frozenset("ab"): 3, frozenset("ax"): 2}}))
    assert journal.doubts({"a", "x"}, trusted={"t"}) == [Doubt("shaky", 3, 2)]
