from concurrent.futures import ThreadPoolExecutor
from operator import add

import pytest
from helpers import (
    COUNTS,
    WORDS,
    count_words,
    executions,
    executors_used_by_plain_job,
    me,
    note,
    notes,
)

import vaws_spark as vaws


def test_the_report_and_the_graph_show_the_evidence(sc, control, vaws_faults):
    liar = vaws_faults.executors[2]
    numbers = vaws.verify(sc.parallelize(range(1000), 10))
    assert numbers.filter(lambda n: n % 100 != 42 or me() != liar).collect() == list(range(1000))

    report = control.report()
    (conviction,) = report.convictions
    assert conviction.domain == liar
    assert "collect at test_controller.py" in conviction.stage
    assert conviction.difference.missing == (str(100 * conviction.partition + 42),)
    (row,) = [row for row in report.executors if row.verdict != "clear"]
    assert (row.executor, row.disputes, row.verdict) == (liar, 1, "excluded")
    assert row.executions >= 2
    assert f"missing:    {conviction.difference.missing[0]}" in str(report)

    conflicts = [{a, b} for a, b, weight in control.graph.edges(data="weight") if weight == 0]
    assert sorted(min(pair - {liar}) for pair in conflicts) == list(conviction.backers)
    assert len(conviction.backers) == 3
    assert control.graph.nodes[liar]["verdict"] == "excluded"


def test_a_pardon_lets_the_executor_work_again(sc, control, vaws_faults):
    (liar,) = vaws_faults.inject("alter")
    assert count_words(sc, 5) == COUNTS
    vaws_faults.clear()
    control.pardon(liar)
    assert control.excluded == set()
    assert liar in executors_used_by_plain_job(sc)
    assert all(weight == 1 for _, _, weight in control.graph.edges(data="weight"))
    assert control.graph.nodes[liar]["verdict"] == "pardoned"
    with pytest.raises(vaws.ConfigurationError, match="is not a convicted executor"):
        control.pardon(liar)


def test_observe_verifies_and_reports_but_excludes_nobody(vaws_cluster, sc, control, vaws_faults):
    vaws_cluster.conf.set("spark.vaws.mode", "observe")
    (liar,) = vaws_faults.inject("alter")
    assert count_words(sc, 5) == COUNTS
    assert control.excluded == set()
    assert [conviction.domain for conviction in control.report().convictions] == [liar]
    assert liar in executors_used_by_plain_job(sc)


def test_off_hands_back_the_plain_rdd_and_says_so(vaws_cluster, sc, control):
    vaws_cluster.conf.set("spark.vaws.mode", "off")
    plain = sc.parallelize([1], 1).cache()
    assert vaws.verify(plain) is vaws.once(plain) is plain
    assert "verification is off" in str(control.report())


def test_a_misspelt_key_set_in_a_notebook_is_an_error(vaws_cluster, sc):
    vaws_cluster.conf.set("spark.vaws.replica", 3)
    with pytest.raises(vaws.ConfigurationError, match=r"Did you mean spark\.vaws\.replicas"):
        vaws.verify(sc.parallelize([1]))


def test_the_failure_domain_cannot_change_once_used(vaws_cluster, sc):
    vaws_cluster.conf.set("spark.vaws.failureDomain", "host")
    with pytest.raises(vaws.ConfigurationError, match="failureDomain is fixed"):
        vaws.verify(sc.parallelize([1])).collect()


@pytest.mark.parametrize("replicas", [2, 3, 5])
def test_each_partition_runs_on_as_many_executors_as_asked(vaws_cluster, sc, tmp_path, replicas):
    vaws_cluster.conf.set("spark.vaws.replicas", replicas)
    vaws.verify(sc.parallelize(range(6), 6)).map(lambda n: note(tmp_path, (n, me()))).collect()
    assert len(notes(tmp_path)) == len(set(notes(tmp_path))) == 6 * replicas


def test_max_faulty_sets_the_quorum(vaws_cluster, sc, control, vaws_faults):
    vaws_cluster.conf.set("spark.vaws.maxFaulty", 1)
    vaws_faults.inject("alter")
    assert count_words(sc, 5) == COUNTS
    assert len(control.report().convictions[0].backers) == 2


def test_a_task_on_a_trusted_host_runs_once(vaws_cluster, sc, control):
    vaws_cluster.conf.set("spark.vaws.trustedHosts", control.report().executors[0].host)
    assert count_words(sc, 5) == COUNTS
    assert executions(control) == 10
    assert "trusted hosts ran once" in str(control.report())


def test_jobs_from_several_threads_share_a_cache_and_a_conviction(sc, control, vaws_faults):
    liars = vaws_faults.inject("alter", *vaws_faults.executors[:2], style="colluding")
    pairs = vaws.verify(sc.parallelize(WORDS, 20)).map(lambda word: (word, 1)).cache()
    jobs = [lambda: pairs.reduceByKey(add, 4).collectAsMap(), lambda: count_words(sc)] * 2
    with ThreadPoolExecutor(len(jobs)) as pool:
        results = [pool.submit(job) for job in jobs]
    assert [result.result() for result in results] == [COUNTS] * 4
    assert control.excluded == liars


def test_job_groups_properties_and_configuration_are_left_as_they_were(
    vaws_cluster, sc, vaws_faults
):
    def state():
        properties = sc._jsc.sc().getLocalProperties().toString()
        session = vaws_cluster._jsparkSession.conf().getAll().toString()
        return properties, sc.getConf().getAll(), session, dict(sc.environment)

    vaws_faults.inject("alter")
    sc.setJobGroup("mine", "my description")
    before = state()
    assert count_words(sc, 5) == COUNTS
    assert state() == before
    sc._jsc.sc().listenerBus().waitUntilEmpty()
    jobs = map(sc.statusTracker().getJobInfo, sc.statusTracker().getJobIdsForGroup("mine"))
    assert {job.status for job in jobs} == {"SUCCEEDED"}
    sc._jsc.clearJobGroup()
