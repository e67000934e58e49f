"""Trying the cluster out: a probe pinned to each executor, and one executor briefly excluded."""

import json
import time
from collections.abc import Iterator
from typing import Any

from pyspark.serializers import NoOpSerializer

from vaws_spark.audit.report import listed
from vaws_spark.checkup import checks
from vaws_spark.checkup.findings import Diagnosis, Finding
from vaws_spark.cluster.board import Board, Ending
from vaws_spark.cluster.runtime import SUPPORTED
from vaws_spark.control import Controller
from vaws_spark.errors import VawsError
from vaws_spark.replication.engine import Engine
from vaws_spark.worker.orders import Flags, StageContext
from vaws_spark.worker.profile import answer_probe, profile

_SETTLING_SECONDS = 2  # without a new executor, on a cluster that has only just started
_YOUNG_SECONDS = 30
_REPORT_IT = f"Use an unmodified {SUPPORTED}. If this is one, please report it."


def examine(sc: Any) -> Diagnosis:
    conf = dict(sc.getConf().getAll())
    java = sc._jvm.System.getProperty("java.specification.version")
    findings = [Finding("ok", "driver", f"Spark {sc.version} on Java {java}.")]
    try:
        findings += _try_out(Controller.of(sc).engine)
    except VawsError as error:
        findings.append(Finding("problem", "start-up", str(error)))
    return Diagnosis((*findings, *checks.allocation(conf), *checks.security(conf)))


def _try_out(engine: Engine) -> Iterator[Finding]:
    settings, fleet, sc = engine.reread_settings(), engine.fleet, engine.bridge.sc
    if settings.mode == "off":
        yield Finding("warning", "mode", "Nothing is verified.", "Unset spark.vaws.mode.")
    _await_executors(engine)
    with engine.lock:
        usable, executors = set(engine.roster.slots), [e for e, n in fleet.slots.items() if n]
    yield from checks.domains(usable, fleet.unmapped, fleet.failure_domain, sc.master)
    if not executors:
        return
    endings = _probe_each(engine, executors)
    profiles = {e: json.loads(end.frames[0]) for e, end in endings.items() if end.kind == "done"}
    yield from _pinning(executors, endings, profiles)
    if not fleet.is_local:
        yield _exclusion(engine, executors)
    if profiles:
        yield from checks.sameness({**profile(), "Spark": sc.version}, profiles)


def _await_executors(engine: Engine) -> None:
    started, version = engine.bridge.sc.startTime / 1000, -1
    while True:
        engine.survey()
        age, is_steady = time.time() - started, version == engine.roster.version
        if age > _YOUNG_SECONDS or engine.fleet.is_local or (is_steady and engine.fleet.slots):
            return
        version = engine.roster.version
        time.sleep(_SETTLING_SECONDS)


def _probe_each(engine: Engine, executors: list[str]) -> dict[str, Ending]:
    bridge = engine.bridge
    jvms = bridge.bytes_rdd(bridge.scheduler.probe(len(executors), 0))
    probes = bridge.python_rdd(jvms, answer_probe, NoOpSerializer())
    context = StageContext("probe", False, frozenset(), ())
    board = Board(bridge, probes, None, range(len(executors)), context, "one task on each executor")
    try:
        flags = Flags(keep=False, canonical=False, evidence=False)
        tickets = {board.order(number, e, flags): e for number, e in enumerate(executors)}
        endings: dict[int, Ending] = {}
        deadline = time.monotonic() + engine.settings.executor_wait
        while len(endings) < len(tickets) and time.monotonic() < deadline:
            endings |= board.exchange(0.25)
    finally:
        board.close()
    return {tickets[ticket]: ending for ticket, ending in endings.items()}


def _pinning(
    executors: list[str], endings: dict[str, Ending], profiles: dict[str, Any]
) -> Iterator[Finding]:
    if silent := sorted(set(executors) - endings.keys()):
        text = f"No answer came from {listed(silent)}."
        yield Finding("warning", "pinning", text, "Try again when the cluster is idle.")
    if failed := sorted(endings.keys() - profiles.keys()):
        lines = endings[failed[0]].text.splitlines()
        cause = next(
            (line for line in reversed(lines) if "Error" in line or "Exception" in line), ""
        )
        text = f"Python tasks fail on {listed(failed)}: {cause[:300]}"
        fix = (
            "Point spark.pyspark.python at the driver's minor release of Python, on every machine."
        )
        yield Finding("problem", "Python", text, fix)
    if strays := sorted(e for e, found in profiles.items() if found["executor"] != e):
        text = f"Tasks that were pinned to {listed(strays)} ran elsewhere."
        yield Finding("problem", "pinning", text, _REPORT_IT)
    elif profiles:
        yield Finding("ok", "pinning", f"Each of {len(profiles)} tasks ran where it was ordered.")


def _exclusion(engine: Engine, executors: list[str]) -> Finding:
    bridge, fleet, victim = engine.bridge, engine.fleet, executors[0]
    if not fleet.has_exclude_list:
        text = "Verified jobs avoid a convicted executor, but plain jobs still use it."
        return Finding("warning", "exclusion", text, "Set spark.excludeOnFailure.enabled=true.")
    if len(executors) < 2:
        return Finding("warning", "exclusion", "It was not tried.", "Add a second executor.")
    # More tasks than there are slots, each slow enough that an idle executor would be given one.
    tasks = bridge.bytes_rdd(bridge.scheduler.probe(2 * sum(fleet.slots.values()), 200))
    with fleet.briefly_excluded(victim):
        used = {line.decode().split()[0] for line in tasks.collect()}
    if victim in used:
        text = f"Executor {victim} was excluded, and still ran a plain task."
        return Finding("problem", "exclusion", text, _REPORT_IT)
    return Finding(
        "ok", "exclusion", f"A plain job kept off executor {victim} while it was excluded."
    )
