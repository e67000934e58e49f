import time

import pyarrow as pa
import pytest
from pyarrow import flight

from vaws_spark import ConfigurationError, SiteDownError, TokenError, sites
from vaws_spark.sites import keys
from vaws_spark.sites.gate import Gate, purpose
from vaws_spark.sites.messages import Fetch, Fragment, Presented, Run
from vaws_spark.sites.server import Setup
from vaws_spark.sites.spent import Spent
from vaws_spark.sites.tokens import DAY, Signer, Verifier
from vaws_spark.sites.wire import Peer

FRAGMENT = Fragment(name="_f0", site="lab", to="clinic", steps={"_s": "SELECT 1 FROM results"})
QUERY = "clinic/1"


class World:
    """The example's sites, without their servers, and a clock that a test can move."""

    def __init__(self, catalogue, directory):
        self.catalogue, self.directory, self.now = catalogue, directory, time.time()
        self.clinic, self.lab, self.cloud = map(self.start, catalogue.sites)
        self.analyst = Signer(
            "user:analyst", keys.identity(catalogue, "user", "analyst"), self.clock
        )

    def clock(self):
        return self.now

    def start(self, site):
        signer = Signer(f"site:{site}", keys.identity(self.catalogue, "site", site), self.clock)
        spent = Spent(self.directory / site, self.clock)
        return Gate(self.catalogue, site, signer, Verifier(self.catalogue, self.clock), spent)

    def login(self):
        return self.clinic.login(Presented(proof=self.analyst.prove("clinic", purpose("login"))))

    def renew(self, token, signer=None):
        proof = (signer or self.analyst).prove("clinic", purpose("renew", token))
        return self.clinic.renew(Presented(token=token, proof=proof))

    def task(self, signer=None, site="lab", query=QUERY):
        claims = {"query": query, "fragment": FRAGMENT.digest}
        return (signer or self.clinic.signer).sign("task", f"site:{site}", self.now + 60, **claims)

    def block(self, signer=None):
        claims = {"sub": "site:clinic", "query": QUERY, "block": "_f0"}
        return (signer or self.lab.signer).sign("block", "site:lab", self.now + 60, **claims)

    def fetch(self, token, signer=None, block="_f0"):
        proof = (signer or self.clinic.signer).prove("lab", purpose("fetch", token))
        return Fetch(token=token, proof=proof, block=block)

    def use(self, kind, token):
        if kind == "delegation":
            return self.clinic.delegation(token)
        if kind == "task":
            return self.lab.task(Run(token=token, fragment=FRAGMENT))
        return self.lab.fetch(self.fetch(token))

    def make(self, kind):
        return {"delegation": self.login, "task": self.task, "block": self.block}[kind]()


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    return sites.Catalogue.load(sites.init(tmp_path_factory.mktemp("example")))


@pytest.fixture
def world(catalogue, tmp_path):
    return World(catalogue, tmp_path)


def refused(reason):
    return pytest.raises(TokenError, match=reason)


@pytest.mark.parametrize("kind", ["delegation", "task", "block"])
def test_a_missing_altered_or_expired_token_is_refused(world, kind):
    token, stale = world.make(kind), world.make(kind)
    with refused("missing"):
        world.use(kind, "")
    for at in range(0, len(token), 23):
        with refused("altered"):
            world.use(kind, token[:at] + "AQ"[token[at] in "ABCDEFGHIJKLMNOP"] + token[at + 1 :])
    with refused("another kind"):
        world.use(kind, world.make("task" if kind != "task" else "block"))
    assert world.use(kind, token)
    world.now += DAY + 1
    with refused("expired"):
        world.use(kind, stale)


def test_a_key_that_is_not_in_the_catalogue_signs_nothing(world):
    stranger = Signer("site:clinic", keys.new_key())
    ours, theirs = world.task().split("~"), world.task(stranger).split("~")
    for token in "~".join(theirs), f"{ours[0]}~{theirs[1]}", f"{ours[0]}~{ours[0]}":
        with refused("altered"):
            world.use("task", token)


def test_a_delegation_token_is_renewed_by_its_user_for_a_week_at_most(world):
    token, start = world.login(), world.now
    with refused("Only its own user"):
        world.renew(token, world.cloud.signer)
    with refused("expired"):
        for _ in range(20):
            world.now += DAY / 2
            token = world.renew(token)
    assert world.now - start == pytest.approx(7.25 * DAY, abs=DAY / 3)


def test_a_cancellation_covers_renewals_and_survives_a_restart(world):
    first, other = world.login(), world.login()
    renewed = world.renew(first)
    world.clinic.cancel(Presented(token=first))
    world.now += DAY / 2
    world.clinic = world.start("clinic")
    world.clinic.spent.forget_expired()
    for token in first, renewed:
        with refused("cancelled"):
            world.use("delegation", token)
    assert world.use("delegation", other)


def test_only_the_users_own_site_issues_and_takes_their_tokens(world):
    with refused("not a user of lab"):
        world.lab.login(Presented(proof=world.analyst.prove("lab", purpose("login"))))
    with refused("another site"):
        world.lab.delegation(world.login())
    forged = world.cloud.signer.sign("delegation", "site:clinic", world.now + 9, sub="user:analyst")
    with refused("not issued by clinic"):
        world.use("delegation", forged)


def test_a_task_token_is_for_one_site_one_fragment_and_one_run(world):
    token = world.task()
    with refused("another fragment"):
        world.lab.task(Run(token=token, fragment=FRAGMENT.model_copy(update={"to": "cloud"})))
    for reason, other in [
        ("another site", world.task(site="cloud")),
        ("another site leads", world.task(query="lab/1")),
        ("cannot lead", world.task(world.cloud.signer, query="cloud/1")),
        ("Only a site", world.task(world.analyst)),
    ]:
        with refused(reason):
            world.use("task", other)
    world.use("task", token)
    with refused("used already"):
        world.use("task", token)


def test_a_block_token_is_for_one_site_and_one_block(world):
    request = world.fetch(token := world.block())
    world.lab.fetch(request)
    for reason, other in [
        ("another request", request),
        ("another site", world.fetch(token, world.cloud.signer)),
        ("another block", world.fetch(token, block="_f1")),
        ("not issued by lab", world.fetch(world.block(world.clinic.signer))),
    ]:
        with refused(reason):
            world.lab.fetch(other)
    with refused("another query"):
        world.clinic.grant(token, "clinic/2", "_f0")


def test_a_querys_tokens_outlive_a_roll_of_the_keys_but_not_the_query(world):
    world.now += DAY - 5
    tokens = {"task": world.task(), "block": world.block()}
    world.now += 10
    assert world.task().split("~")[0] != tokens["task"].split("~")[0]
    assert all(world.use(*each) for each in tokens.items())
    tokens["task"] = world.task()
    notice = world.clinic.signer.sign("end", "site:lab", world.now + 9, query=QUERY)
    world.lab.note_end(world.lab.ending(Presented(token=notice)))
    world.lab = world.start("lab")
    for each in tokens.items():
        with refused("has ended"):
            world.use(*each)


def test_a_stream_that_breaks_off_is_an_error_and_not_a_shorter_table(catalogue):
    class Failing(flight.FlightServerBase):
        def do_get(self, context, ticket):
            def batches():
                yield batch
                raise flight.FlightUnavailableError("gone")

            return flight.GeneratorStream(batch.schema, batches())

    batch, peer = pa.record_batch({"n": [1]}), Peer(catalogue, "lab")
    with Failing(catalogue.sites["lab"].address), pytest.raises(SiteDownError):  # noqa: SIM117
        with peer.stream("fetch", Presented(), 10) as stream:
            pa.RecordBatchReader.from_batches(stream.schema, (c.data for c in stream)).read_all()


def test_no_message_shows_a_token(world):
    token = world.block()
    assert "ey" not in repr(
        [world.fetch(token), Run(token=token, fragment=FRAGMENT, grants={"_f": token})]
    )


def test_a_site_listens_beyond_loopback_only_with_tls(catalogue):
    assert Setup(catalogue, "lab").location.startswith("grpc://127.0.0.1:")
    with pytest.raises(ConfigurationError, match="needs TLS"):
        Setup(catalogue, "lab", bind="0.0.0.0")
