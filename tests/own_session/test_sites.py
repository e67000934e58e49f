"""Sites as real processes, each with a Spark of its own."""

import datetime
import ipaddress
import re
import shutil
import signal
import subprocess
import sys
import time
from _thread import interrupt_main
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shipping
import tomli
import tomli_w
import tpch
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from deltalake import write_deltalake
from examples import ROOT, blocks, commands
from helpers import eventually
from typer.testing import CliRunner

import vaws_spark as vaws
from vaws_spark import sites
from vaws_spark.cli.main import app
from vaws_spark.cli.sessions import for_a_site
from vaws_spark.sites import keys
from vaws_spark.sites.example import QUERY
from vaws_spark.sites.gate import purpose
from vaws_spark.sites.messages import Fetch, Fragment, Presented, Ran, Run
from vaws_spark.sites.processes import LocalSites
from vaws_spark.sites.tokens import Signer
from vaws_spark.sites.wire import Peer
from vaws_spark.testing.faults import Faults

SUPPORTED = [1, 3, 5, 6, 7, 8, 9, 10, 12, 13, 14, 19]
OTHERS = {
    "outer joins": """SELECT n_name, count(p_partkey), max(s_name) FROM part
        RIGHT JOIN supplier ON p_partkey = s_suppkey AND p_size < 9
        FULL JOIN nation ON n_nationkey = s_nationkey AND s_acctbal > 9000 GROUP BY 1 ORDER BY 1""",
    "partial decimals": """SELECT o_orderpriority, sum(l_tax * l_discount * l_quantity)
        / sum(l_tax) r, avg(l_linenumber), count(*)
        FROM orders, lineitem WHERE o_orderkey = l_orderkey
        GROUP BY o_orderpriority HAVING count(l_comment) > 1 ORDER BY r DESC""",
    "names": """SELECT -r_regionkey r_regionkey, a.n_name, b.n_name, 'it\\'s {0} ${env:HOME}\\\\', *
        FROM nation a JOIN nation b USING (n_regionkey), region WHERE r_regionkey = n_regionkey
        ORDER BY r_regionkey, 2, b.n_name LIMIT 30 OFFSET 5""",
    "distinct": """SELECT DISTINCT a.n_regionkey, r.r_name FROM nation a, nation b, region r
        WHERE a.n_regionkey = r_regionkey ORDER BY a.n_regionkey DESC, r.r_name""",
    "spellings": """SELECT o_orderdate - INTERVAL 1 YEAR 2 MONTHS a, +'1.50' b,
        extract(dow FROM o_orderdate) c FROM orders ORDER BY o_orderkey LIMIT 3""",
    "unjoined overflow": """SELECT sum(l_linenumber * 2000000000) FROM lineitem JOIN nation
        ON l_linenumber = n_nationkey AND n_name = 'ARGENTINA'""",
    "nothing": """SELECT count(*), sum(l_tax) FROM lineitem, orders
        WHERE o_orderkey = l_orderkey AND 1 = 0""",
}


def edit(path, change):
    entries = tomli.loads(path.read_text())
    change(entries)
    path.write_text(tomli_w.dumps(entries))


def leftovers(home):
    return list(home.glob("state/*/scratch/*"))


class TestTpch:
    @pytest.fixture(scope="class")
    @classmethod
    def federation(cls, tmp_path_factory):
        """The running sites, and the answers of one Spark that has all the tables."""
        path = shipping.write_catalogue(home := tmp_path_factory.mktemp("tpch"), 0.01)
        edit(
            path, lambda e: [site.update(mbps=1) for site in e["sites"].values()]
        )  # so bytes count
        queries = shipping.supported_queries(path) | OTHERS
        with for_a_site(0, None) as spark:
            spark.conf.set("spark.sql.variable.substitute", "false")
            tpch.load_tables(spark, home / "data", 0.01)
            expected = {name: (sql, spark.sql(sql).toArrow()) for name, sql in queries.items()}
        with LocalSites(path, dict.fromkeys(shipping.LAYOUT, ())) as running:
            yield running, expected

    @pytest.mark.parametrize("name", [*SUPPORTED, *OTHERS])
    def test_answers_equal_those_of_one_spark(self, federation, name):
        running, answers = federation
        assert list(answers) == [*SUPPORTED, *OTHERS]
        (sql, expected), answer = answers[name], sites.query(running.catalogue, answers[name][0])
        assert answer.table.columns == expected.columns, sql
        assert answer.table.column_names == expected.column_names
        assert leftovers(running.catalogue.parent) == []

    def test_the_papers_planner_ships_more_for_the_same_answer(self, federation):
        running, answers = federation
        ours, paper = (
            sites.query(running.catalogue, answers[9][0], planner=p) for p in ("latency", "paper")
        )
        assert ours.table == paper.table
        assert "Bloom" in ours.receipt.plan
        assert ours.receipt.bytes_shipped < paper.receipt.bytes_shipped / 2

    def test_queries_at_once_keep_apart_and_a_failed_one_says_why(self, federation):
        running, answers = federation
        with ThreadPoolExecutor() as pool:
            failed = pool.submit(
                sites.query, running.catalogue, "SELECT 1 / (l_tax - l_tax) FROM lineitem"
            )
            found = pool.map(lambda n: sites.query(running.catalogue, answers[n][0]), [3, 3, 10])
        assert [each.table.columns for each in found] == [answers[n][1].columns for n in (3, 3, 10)]
        with pytest.raises(vaws.QueryError, match=r"Spark at warehouse says: .*DIVIDE_BY_ZERO"):
            failed.result()


class TestTheExample:
    """The lab speaks TLS, and has a slower replica of the cloud's table. The cloud verifies."""

    @pytest.fixture(scope="class")
    @classmethod
    def running(cls, tmp_path_factory):
        path = sites.init(home := tmp_path_factory.mktemp("docs") / "study")
        write_deltalake(
            home / "data/copy",
            pq.read_table(home / "data/postcodes.parquet"),
            partition_by="region",
        )

        def change(entries):
            entries["authority"] = "lab.crt"
            entries["sites"]["lab"]["address"] = entries["sites"]["lab"]["address"].replace(
                "grpc", "grpc+tls"
            )
            entries["tables"]["postcodes"]["replicas"]["lab"] = "data/copy"
            entries["links"][0]["mbps"] = 0.1
            entries["sites"]["lab"]["rows_per_second"] = 100

        edit(path, change)
        with LocalSites(
            path, {"clinic": [], "lab": certify(home), "cloud": ["--executors", "2"]}
        ) as running:
            yield running
        logs = "".join(running.log(site).read_text() for site in running.processes)
        assert "Refused" in logs
        assert not re.search("eyJ|PRIVATE KEY|Traceback", logs)
        assert leftovers(home) == []

    @pytest.fixture
    def catalogue(self, running):
        return sites.Catalogue.load(running.catalogue)

    def test_the_docs_commands_and_examples_run(self, running, monkeypatch):
        monkeypatch.chdir(running.catalogue.parents[1])
        own = [w[1:] for w in commands("vaws") if w[1] == "sites" and w[2] not in ("init", "serve")]
        for words in own:
            done = CliRunner().invoke(app, words)
            assert done.exit_code == 0, done.output
        flagged = sites.query(
            running.catalogue, "SELECT is_positive FROM results WHERE is_positive"
        )
        assert flagged.table[0].unique().to_pylist() == [True]
        assert 2000 < len(pq.read_table("day.parquet")) < 4000
        done = CliRunner().invoke(app, next(words for words in own if "--token" in words))
        assert (done.exit_code, done.stderr) == (
            1,
            "Error: The delegation token has been cancelled.\n",
        )
        with for_a_site(0, None) as spark:
            (block,) = blocks(ROOT / "docs/sites.md", "python")
            exec(block, {"spark": spark})

    def test_a_wrong_plan_gets_nothing_and_results_end_with_their_query(self, catalogue):
        clinic, cloud = (
            Signer(f"site:{s}", keys.identity(catalogue, "site", s)) for s in ("clinic", "cloud")
        )
        lab, soon = Peer(catalogue, "lab"), time.time() + 300

        def run(to, sql="SELECT patient FROM results", query="clinic/1", expires=soon):
            fragment = Fragment(
                name="_f", site="lab", to=to, reads={"results": ["patient"]}, steps={"_s": sql}
            )
            token = clinic.sign("task", "site:lab", expires, query=query, fragment=fragment.digest)
            return Ran.model_validate_json(
                lab.call("run", Run(token=token, fragment=fragment))
            ).grants["_f"]

        def fetch(token, signer):
            proof = signer.prove("lab", purpose("fetch", token))
            with lab.stream("fetch", Fetch(token=token, proof=proof, block="_f"), 60) as stream:
                return stream.read_all()

        with pytest.raises(vaws.PolicyError, match="lab refuses to send this to cloud"):
            run("cloud")
        with pytest.raises(vaws.QueryError, match="is_positive"):
            run("clinic", "SELECT is_positive FROM results")
        token = run("clinic")
        assert len(fetch(token, clinic)) == 100_000
        onward = Fragment(
            name="_g", site="clinic", to="cloud", inputs=["_f"], steps={"_s": "SELECT * FROM _f"}
        )
        task = clinic.sign("task", "site:clinic", soon, query="clinic/1", fragment=onward.digest)
        with pytest.raises(vaws.PolicyError, match="its input from lab, 1 needs level 2"):
            Peer(catalogue, "clinic").call(
                "run", Run(token=task, fragment=onward, grants={"_f": token})
            )
        with pytest.raises(vaws.TokenError, match="another site"):
            fetch(token, cloud)
        lab.call("end", Presented(token=clinic.sign("end", "site:lab", soon, query="clinic/1")))
        with pytest.raises(vaws.TokenError, match="has ended"):
            fetch(token, clinic)
        assert leftovers(catalogue.home) == []
        run("clinic", query="clinic/abandoned", expires=time.time() + 8)
        assert leftovers(catalogue.home)
        assert eventually(lambda: not leftovers(catalogue.home))

    def test_a_site_with_an_unknown_certificate_is_not_believed(self, catalogue, tmp_path):
        certify(tmp_path)
        wary = catalogue.model_copy(update={"authority": str(tmp_path / "lab.crt")})
        with pytest.raises(vaws.SiteDownError, match=r"(?i)handshake|certificate"):
            Peer(wary, "lab").call("login", Presented())

    def test_a_cancelled_token_stops_its_query_and_stays_cancelled(self, running):
        (client := sites.Client(running.catalogue)).login()
        with ThreadPoolExecutor() as pool, paused(running, "cloud"):
            answer = pool.submit(client.query, QUERY)
            assert eventually(lambda: leftovers(running.catalogue.parent))
            client.cancel()
            with pytest.raises(vaws.TokenError, match="cancelled"):
                answer.result()
        running.processes["clinic"].kill()
        running.processes["clinic"].wait()
        running.start("clinic")
        with pytest.raises(vaws.TokenError, match="cancelled"):
            client.query(QUERY)

    def test_ctrl_c_and_a_timeout_end_a_query_that_hangs(self, running):
        home = running.catalogue.parent
        assert eventually(lambda: not leftovers(home))
        with paused(running, "cloud"):
            with pytest.raises(vaws.SiteError, match="timeout of 2 s"):
                sites.query(running.catalogue, QUERY, timeout=2)
            assert eventually(lambda: not leftovers(home))
            with ThreadPoolExecutor() as pool:
                pool.submit(lambda: eventually(lambda: leftovers(home)) and interrupt_main())
                with pytest.raises(KeyboardInterrupt):
                    sites.query(running.catalogue, QUERY)
            assert eventually(lambda: not leftovers(home))

    def test_a_site_that_dies_mid_query_gives_way_to_a_replica_or_an_error(self, running):
        def ask_and_kill(site):
            seen = running.log(site).read_text().count("Running")
            with ThreadPoolExecutor() as pool:
                answer = pool.submit(sites.query, running.catalogue, QUERY)
                assert eventually(lambda: running.log(site).read_text().count("Running") > seen)
                running.processes[site].kill()
                return answer.result()

        whole, replanned = sites.query(running.catalogue, QUERY), ask_and_kill("cloud")
        assert (replanned.table, replanned.receipt.down) == (whole.table, ["cloud"])
        assert whole.receipt.verified == {"clinic": False, "cloud": True, "lab": False}
        with pytest.raises(vaws.SiteDownError, match=r"lab cannot be reached, and no other site"):
            ask_and_kill("lab")
        running.start("cloud", "lab")
        assert sites.query(running.catalogue, QUERY).receipt.down == []


@contextmanager
def paused(running, site):
    running.processes[site].send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        running.processes[site].send_signal(signal.SIGCONT)


def certify(home):
    """A self-signed certificate for the loopback address, and the options that use it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    name, day = x509.Name.from_rfc4514_string("CN=lab"), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (home / "lab.crt").write_bytes(
        builder.add_extension(address, False).sign(key, hashes.SHA256()).public_bytes(pem)
    )
    (home / "lab.key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return ["--certificate", str(home / "lab.crt"), "--private-key", str(home / "lab.key")]


def test_sites_with_a_cluster_catch_a_liar_while_their_keys_roll(tmp_path):
    """The two share one cluster here, to spare the machine."""
    path = sites.init(tmp_path)
    sql = """SELECT taken, id, postcode FROM patients JOIN results ON patient = id
        WHERE postcode LIKE '10%' ORDER BY 1"""
    edit(path, lambda entries: entries["links"][0].update(mbps=1))
    patients, results = (
        pq.read_table(tmp_path / f"data/{n}.parquet") for n in ("patients", "results")
    )
    ids = patients.filter(pa.compute.field("postcode") < "110000")["id"]
    expected = results.filter(pa.compute.is_in(results["patient"], ids)).sort_by("taken")["taken"]
    with vaws.local_cluster(3, {"spark.sql.shuffle.partitions": 4}) as spark:
        Faults(spark).inject("drop")
        with sites.serve(path, "clinic", spark) as clinic, sites.serve(path, "lab", spark) as lab:
            with pytest.raises(vaws.SiteError, match="Is the port taken"):
                sites.serve(path, "lab", spark)
            with ThreadPoolExecutor() as pool:
                answer = pool.submit(sites.query, path, sql)
                eventually(lambda: [clinic.signer.roll(), lab.signer.roll()] and answer.done(), 300)
        assert answer.result().table["taken"] == expected
        assert "Bloom" in answer.result().receipt.plan
        assert answer.result().receipt.verified == {"clinic": True, "lab": True}
        assert len(vaws.controller(spark).excluded) == 1

        shutil.copy(tmp_path / "data/results.parquet", tmp_path / "data/patients.parquet")
        with pytest.raises(vaws.ConfigurationError, match=r"columns\.id: .* has no such column"):
            sites.serve(path, "clinic", spark)


def test_the_demo_sends_nothing_to_the_public_site():
    output = subprocess.check_output(
        [sys.executable, "-m", "vaws_spark.cli", "demo", "sites"], text=True
    )
    ordinary, ours = output.split("== Ours")
    assert "→ cloud" in ordinary
    assert "→ cloud" not in ours
    assert "The cloud was sent 0 bytes" in ours
    assert "Rows: 4." in ours
