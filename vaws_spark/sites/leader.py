"""Leading a user's query: plan it, have the sites run it, and end it everywhere."""

import logging
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import datetime, timezone

import pyarrow as pa

from vaws_spark.errors import SiteDownError, SiteError
from vaws_spark.sites.messages import Fragment, Presented, Query, Ran, Receipt, Run, Shipment
from vaws_spark.sites.planning.fragments import cut
from vaws_spark.sites.planning.planner import plan
from vaws_spark.sites.tokens import PROOF_SECONDS
from vaws_spark.sites.waiting import first_done, started
from vaws_spark.sites.wire import Peer
from vaws_spark.sites.worker import Worker

logger = logging.getLogger("vaws_spark.sites")

_ENDING_SECONDS = 5


def answer(
    worker: Worker, request: Query, is_abandoned: Callable[[], bool]
) -> tuple[pa.Table, Receipt]:
    """All of it or an error. If a site fails, the query starts again without that one."""
    gate, down = worker.gate, list[str]()
    delegation, now = gate.delegation(request.token), request.now or datetime.now(timezone.utc)
    deadline = gate.signer.clock() + request.timeout

    def require_wanted() -> None:
        gate.require_not_cancelled(delegation)
        if is_abandoned():
            raise SiteError("The query was stopped.")
        if gate.signer.clock() > deadline:
            raise SiteError(f"The query took longer than its timeout of {request.timeout:g} s.")

    while True:
        chosen = plan(
            gate.catalogue, request.sql, gate.site, planner=request.planner, now=now, down=down
        )
        names = worker.engine.names_of(chosen.query)
        attempt = Attempt(worker, f"{gate.site}/{uuid.uuid4().hex}", deadline, require_wanted)
        logger.info("Leading the query %s, for %s.", attempt.query, delegation["sub"])
        try:
            table, shipments, verified = attempt.run(cut(chosen.root, worker.engine.type_of))
        except SiteDownError as error:
            require_wanted()
            if error.site in (None, gate.site, *down):
                raise
            logger.warning("%s Planning again without it.", error)
            down.append(str(error.site))
        else:
            receipt = Receipt(plan=str(chosen), shipments=shipments, verified=verified, down=down)
            return table.rename_columns(names), receipt


@dataclass(frozen=True)
class Attempt:
    worker: Worker
    query: str
    deadline: float
    require_wanted: Callable[[], None]

    def run(self, fragments: list[Fragment]) -> tuple[pa.Table, list[Shipment], dict[str, bool]]:
        gate, last = self.worker.gate, fragments[-1]
        sites = {fragment.site for fragment in fragments}
        try:
            results = self._run_all(fragments)
            pull = started(self._pull, results[last.name].grants[last.name], last.name)
            table = first_done([pull], self.require_wanted).result()
        finally:
            wait([started(self._end_at, site) for site in sites])
        shipments = [each for result in results.values() for each in result.received]
        shipments.append(Shipment(source=last.site, target=gate.site, bytes=table.nbytes))
        verified = {
            site: all(results[f.name].is_verified for f in fragments if f.site == site)
            for site in sorted(sites)
        }
        return table, [each for each in shipments if each.source != each.target], verified

    def _run_all(self, fragments: list[Fragment]) -> dict[str, Ran]:
        """Each starts as soon as its inputs exist."""
        waiting, running = list(fragments), dict[Future[Ran], Fragment]()
        results, grants = dict[str, Ran](), dict[str, str]()
        while waiting or running:
            for fragment in [each for each in waiting if grants.keys() >= {*each.needs}]:
                waiting.remove(fragment)
                own = {name: grants[name] for name in fragment.needs}
                running[started(self._run_one, fragment, own)] = fragment
            done = first_done(running, self.require_wanted)
            results[running.pop(done).name] = result = done.result()
            grants |= result.grants
        return results

    def _run_one(self, fragment: Fragment, grants: dict[str, str]) -> Ran:
        gate, claims = self.worker.gate, {"query": self.query, "fragment": fragment.digest}
        expires = self.deadline + PROOF_SECONDS  # by which clocks may differ
        token = gate.signer.sign("task", f"site:{fragment.site}", expires, **claims)
        request = Run(token=token, fragment=fragment, grants=grants)
        peer = Peer(gate.catalogue, fragment.site)
        return Ran.model_validate_json(peer.call("run", request, expires - gate.signer.clock()))

    def _pull(self, token: str, block: str) -> pa.Table:
        with self.worker.pulling(token, self.worker.gate.grant(token, self.query, block)) as reader:
            return reader.read_all()

    def _end_at(self, site: str, pause: float = 0) -> None:
        """A site that does not answer is told again, in the background, until the deadline."""
        time.sleep(pause)
        signer, peer = self.worker.gate.signer, Peer(self.worker.gate.catalogue, site)
        token = signer.sign("end", f"site:{site}", signer.clock() + 3600, query=self.query)
        try:
            peer.call("end", Presented(token=token), _ENDING_SECONDS)
        except SiteError:
            if signer.clock() < self.deadline + PROOF_SECONDS:
                started(self._end_at, site, 2 * pause + 1)
