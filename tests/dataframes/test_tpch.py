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
def test_liars_in_each_kind_of_stage_do_not_change_it(
    spark, control, vaws_faults, answer, number, stages
):
    expected, kind = answer(number), ["drop", "alter", "duplicate"][number % 3]
    liars = vaws_faults.inject(kind, *vaws_faults.executors[:2], stages=stages)
    assert vaws.verify(spark.sql(QUERIES[number])).collect() == expected
    # These queries have so few tasks that a liar may get none.
    assert control.excluded <= liars
    assert (
        control.excluded >= {r.executor for r in control.report().executors if r.disputes} & liars
    )
