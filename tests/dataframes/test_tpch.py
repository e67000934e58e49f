import pytest
import tpch
from helpers import only_verified_jobs

import vaws_spark as vaws

QUERIES = tpch.queries()


@pytest.fixture(scope="session")
def answers():
    return {}


@pytest.fixture
def answer(spark, answers, tmp_path_factory):
    def answer(number):
        if not spark.catalog.tableExists("lineitem"):
            tpch.load_tables(spark, tmp_path_factory.mktemp("tpch"), 0.01)
        if number not in answers:
            answers[number] = spark.sql(QUERIES[number]).collect()
        return answers[number]

    return answer


@pytest.mark.parametrize("number", QUERIES)
def test_an_honest_cluster_gives_plain_sparks_answer(spark, sc, control, answer, number):
    expected = answer(number)
    with only_verified_jobs(sc):
        assert vaws.verify(spark.sql(QUERIES[number])).collect() == expected
    assert not any(row.disputes for row in control.report().executors)


@pytest.mark.parametrize("number", QUERIES)
@pytest.mark.parametrize("stages", ["map", "reduce"])
def test_a_liar_in_each_kind_of_stage_does_not_change_it(
    spark, control, vaws_faults, answer, number, stages
):
    expected, kind = answer(number), ["drop", "alter", "duplicate"][number % 3]
    (liar,) = vaws_faults.inject(kind, stages=stages)
    assert vaws.verify(spark.sql(QUERIES[number])).collect() == expected
    # These queries have so few tasks that the liar may get none, or only some with no rows.
    disputed = any(row.disputes for row in control.report().executors)
    assert control.excluded == ({liar} if disputed else set())


@pytest.mark.parametrize("number", [2, 11, 18])
def test_two_colluders_cannot_outvote_three_replicas(spark, control, vaws_faults, answer, number):
    expected = answer(number)
    spark.conf.set("spark.vaws.replicas", "3")
    liars = vaws_faults.inject("alter", *vaws_faults.executors[:2], style="colluding")
    assert vaws.verify(spark.sql(QUERIES[number])).collect() == expected
    assert control.excluded
    assert control.excluded <= liars
