from datetime import datetime, timezone

import federation
import planning
import pytest

import vaws_spark as vaws
from vaws_spark import sites
from vaws_spark.sites import policy
from vaws_spark.sites.example import QUERY
from vaws_spark.sites.labels import Label
from vaws_spark.sites.messages import Fragment, SieveOut
from vaws_spark.sites.planning import search
from vaws_spark.sites.planning.planner import plan


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return sites.init(tmp_path_factory.mktemp("example"))


def test_random_plans_are_lawful_and_brute_force_finds_none_cheaper():
    """tests/own_session/test_evaluation.py has 10,000."""
    assert min(federation.judge(range(1, 120)).values()) > 0


def test_the_checker_notices_a_plan_that_ignores_labels():
    case = federation.random_case(3)
    fragments = federation.fragments_of(case.plan())
    case.entries["tables"][case.used[0][0]]["sites"] = []
    assert federation.violations(case, fragments)


@pytest.mark.parametrize("pairs", [search.PAIRS_PER_ROUND, 1], ids=["exact", "iterative"])
def test_the_fragments_of_random_queries_give_the_querys_rows(pairs, monkeypatch):
    monkeypatch.setattr(search, "PAIRS_PER_ROUND", pairs)
    assert federation.compare_answers(range(pairs, pairs + 40)) > 15


@pytest.mark.parametrize(("route", "milliseconds"), [("edge", 22.223), ("cloud", 84.818)])
def test_the_slides_latency_example(route, milliseconds):
    """Three streams of 1, 2 and 3 KB a minute, joined over 30 minutes, for the first site."""
    miles = {("e1", "e2"): 10, ("e2", "e3"): 20, ("e1", "e3"): 15}
    miles |= {(edge, "cloud"): 1000 for edge in ("e1", "e2", "e3")}
    detour = {"edge": 0, "cloud": 10**6}[route]  # which rules out the links between the edges
    links = [
        {"between": ends, "latency_ms": 0.022 * n + 4.862 + detour * (n < 1000), "mbps": 100}
        for ends, n in miles.items()
    ]
    unlimited = {"level": 0, "mbps": 1e18, "rows_per_second": 1e18}
    names = ["e1", "e2", "e3", "cloud"]
    entries = {
        "sites": {
            n: {"address": f"grpc://localhost:{p}", **unlimited} for p, n in enumerate(names, 1)
        },
        "links": links,
        "tables": {
            f"s{n}": {
                "level": 0,
                "sites": [f"e{n}", "e1", "cloud"],
                "replicas": {f"e{n}": "unused"},
                "time": "at",
                "rows_per_minute": 1,
                "columns": {"id": {"type": "double", "bytes": 1024 * n}, "at": "timestamp"},
            }
            for n in (1, 2, 3)
        },
    }
    sql = "SELECT s1.id, s2.id, s3.id FROM s1[RANGE 30], s2[RANGE 30], s3[RANGE 30] "
    catalogue = sites.Catalogue.of(entries)
    chosen = plan(catalogue, sql + "WHERE s1.id = s2.id AND s1.id = s3.id", "e1")
    assert round(chosen.cost * 1000, 3) == milliseconds


def test_beyond_what_is_affordable_the_search_is_iterative():
    def chosen(relations):
        return plan(
            planning.catalogue(relations, 0), planning.query("star", relations), planning.HOME
        )

    assert chosen(8).is_exact
    assert not (large := chosen(20)).is_exact
    assert sum(step.kind == "read" for step in large.root.walk()) == 20


def test_nothing_private_goes_to_the_public_site(example):
    drawing = str(sites.explain(example, QUERY))
    assert drawing.endswith("cloud (level 0)\n    its own postcodes")
    assert "from lab: results.patient" in drawing


def test_filters_aggregates_and_bloom_filters_shrink_what_is_shipped(example):
    sql = "SELECT name, count(*) FROM patients JOIN results ON patient = id GROUP BY name"
    assert "aggregated first" in str(sites.explain(example, sql))
    few = "SELECT taken, id, postcode FROM patients JOIN results ON patient = id"
    few += " WHERE postcode LIKE '1%'"
    slow = sites.Catalogue.load(example)
    slow.links[0] = slow.links[0].model_copy(update={"mbps": 1})
    assert "from clinic: a Bloom filter of patients.id" in str(sites.explain(slow, few))
    assert "Bloom" not in str(sites.explain(slow, few, planner="paper"))
    # Names may not leave the clinic, and the filter would tell of them.
    assert "Bloom" not in str(sites.explain(slow, few.replace("postcode", "name")))


def test_a_range_ends_at_the_moment_given(example):
    now = datetime(2026, 1, 2, tzinfo=timezone.utc)
    chosen = plan(
        sites.Catalogue.load(example), "SELECT r.* FROM results [range 1 day] r", "lab", now=now
    )
    assert "taken >= CAST('2026-01-01 00:00:00' AS TIMESTAMP) AND taken < CAST('2026-01-02" in str(
        chosen
    )


@pytest.mark.parametrize(
    ("site", "sql", "rules"),
    [
        (
            "cloud",
            "SELECT count(*) FROM patients",
            "tables.patients needs level 1, and cloud has level 0",
        ),
        ("lab", "SELECT id FROM patients WHERE name > 'm'", "columns.name may go only to clinic"),
        ("lab", "SELECT 1 FROM (SELECT * FROM patients)", "columns.name may go only to clinic"),
    ],
)
def test_with_no_lawful_plan_the_rules_are_named(example, site, sql, rules):
    with pytest.raises(vaws.PolicyError, match=rules):
        plan(sites.Catalogue.load(example), sql, site)


@pytest.mark.parametrize(
    ("sql", "name"),
    [
        ("DELETE FROM patients", "DELETE"),
        ("WITH p AS (SELECT 1 FROM patients) SELECT * FROM p", "WITH"),
        ("SELECT id FROM patients UNION SELECT 1 FROM results", "UNION"),
        ("SELECT count(*) OVER () FROM patients", "OVER"),
        ("SELECT id FROM patients WHERE id IN (SELECT patient FROM results)", "a subquery in IN"),
        ("SELECT (SELECT 1 FROM results) FROM patients", "a subquery outside FROM"),
        ("SELECT id FROM patients GROUP BY ROLLUP (id)", "ROLLUP"),
        ("SELECT id FROM patients SEMI JOIN results ON true", "SEMI JOIN"),
        ("SELECT id FROM patients NATURAL JOIN postcodes", "NATURAL JOIN"),
        ("SELECT * FROM parquet.`/data`", "a name with a database or a format"),
        ("SELECT * FROM range(3)", "a table that is not a plain name"),
        ("SELECT reflect('a', 'b') FROM patients", "the function reflect"),
        ("SELECT count(DISTINCT *) FROM patients", r"\* within an expression"),
        ("SELECT 1 FROM results WHERE taken > 'today'", "the time 'today'"),
        ("SELECT CAST(id AS ARRAY<INT>) FROM patients", "a nested"),
        ("SELECT id -- \\\n, name FROM patients", "a comment"),
        ("SELECT rand() FROM patients", "the function rand"),
        ("SELECT '\\u0041' FROM patients", "the escape"),
    ],
)
def test_other_sql_is_refused_by_name(example, sql, name):
    with pytest.raises(vaws.UnsupportedOperationError, match=f"Across sites, {name}"):
        sites.explain(example, sql)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT nmae FROM patients", "no column nmae. The nearest are name"),
        ("SELECT postcode FROM patients, postcodes", "could be of patients or postcodes"),
        ("SELECT 1 FROM patient", "There are patients"),
        ("SELECT 1 FROM patients[RANGE 5]", "needs tables.patients.time"),
        ("SELECT 1 FROM results[RANGE soon]", "A range is like"),
        ("SELECT FROM WHERE", "not valid SQL"),
        ("SELECT 1 FROM patients; SELECT 2 FROM patients", "one query, and not 2"),
        pytest.param(f"SELECT {'(' * 999}1{')' * 999} FROM patients", "recursion", id="deep"),
        pytest.param("SELECT 1 FROM patients" + ", patients" * 40, "at most 40", id="many"),
    ],
)
def test_a_faulty_query_is_explained(example, sql, message):
    with pytest.raises(vaws.QueryError, match=message):
        sites.explain(example, sql)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "level = 1\n",
            "levle = 1\n",
            "tables.patients.level: Field required; tables.patients.levle",
        ),
        ("level = 0\ncoord", 'level = "0"\ncoord', "sites.cloud.level"),
        ("grpc://127.0.0.1", "grpc://192.0.2.1", "sites.clinic.address: .* needs TLS"),
        ('site = "clinic"', 'site = "home"', "users.analyst.site: there is no site home"),
        ("{ lab = ", "{ cloud = ", "tables.results.replicas.cloud: tables.results needs level 2"),
        (
            "level = 2, sites",
            "level = 0, sites",
            "columns.name.level: a column can only be stricter",
        ),
        ('id = "bigint"', 'id = "bigint); --"', "tables.patients.columns.id.type"),
        ('time = "taken"', 'time = "patient"', "tables.results.time"),
        ("coordinates = [39.04, -77.49]", "", "sites.cloud.coordinates: give them, or a link"),
        ("format = 1", "format = 2", "format"),
        ("[[links]]", "[[links]", "line 23"),
    ],
)
def test_a_mistake_in_the_catalogue_is_reported_with_its_key(example, tmp_path, old, new, message):
    (path := tmp_path / "catalogue.toml").write_text(example.read_text().replace(old, new))
    with pytest.raises(vaws.ConfigurationError, match=message):
        sites.Catalogue.load(path)


def test_init_overwrites_nothing_and_keeps_keys_private(example):
    assert {path.stat().st_mode & 0o77 for path in example.parent.glob("keys/*")} == {0}
    with pytest.raises(vaws.ConfigurationError, match="exists already"):
        sites.init(example.parent)


# What a site checks for itself


@pytest.mark.parametrize(
    ("changes", "leader", "inputs"),
    [
        ({"to": "cloud"}, "clinic", []),
        ({"sieve_out": SieveOut(column="id", to="cloud")}, "clinic", []),
        ({}, "cloud", []),
        ({"reads": {"patients": ["name"]}}, "clinic", []),
        ({}, "clinic", [("lab", Label.of(0, ["clinic"]))]),
        ({"reads": {"results": []}}, "clinic", []),
        ({"reads": {"patients": ["unlisted"]}}, "clinic", []),
    ],
)
def test_a_site_refuses_a_wrong_plan(example, changes, leader, inputs):
    catalogue = sites.Catalogue.load(example)
    fine = Fragment(name="_f", site="clinic", to="lab", reads={"patients": ["id"]})
    assert policy.label_of(fine, catalogue, "clinic", []) == Label(1)
    with pytest.raises(vaws.PolicyError):
        policy.label_of(fine.model_copy(update=changes), catalogue, leader, inputs)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM other",
        "SELECT * FROM text.`/a`",
        "DROP TABLE t",
        "SELECT EXTRACT(`day FROM 1), (SELECT 1 FROM other), EXTRACT(day` FROM 1) FROM t",
    ],
)
def test_a_site_runs_only_queries_over_what_was_declared(sql):
    fragment = Fragment(name="_f", site="a", to="a", reads={"t": []}, steps={"_s": sql})
    with pytest.raises(vaws.VawsError, match=r"did not declare|not supported|not valid"):
        policy.checked_sql(fragment)
