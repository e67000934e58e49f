"""Judging settings, and what executors said of themselves. Nothing here touches Spark."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from typing import Any

from vaws_spark.audit.report import listed
from vaws_spark.checkup.findings import Finding, Level

Profile = Mapping[str, Any]
Conf = Mapping[str, str]

_TRAITS: dict[str, tuple[Level, str]] = {
    "Spark": ("problem", "Install one release of Spark on every machine."),
    "Java": ("warning", "Use one release of Java, since they print some floats differently."),
    "Python": ("warning", "Point spark.pyspark.python at the same release on every machine."),
    "time zone": ("problem", "Set spark.executorEnv.TZ, or naive datetimes will differ."),
    "hash seed": ("problem", "Leave PYTHONHASHSEED to Spark, and use one release of Python."),
    "text encoding": ("warning", "Set spark.executorEnv.PYTHONUTF8=1."),
    "processor": ("warning", "Give vaws.verify a rel_tol, since floats can differ."),
}
_DRIVER_TOO = {"Spark", "Python", "time zone"}  # its values are pickled for executors, and back
_LIBRARIES_SHOWN = 5
_HARDENED = "Start from conf/hardened.properties"


def sameness(driver: Profile, executors: Mapping[str, Profile]) -> Iterator[Finding]:
    for trait, (level, fix) in _TRAITS.items():
        values = {name: profile[trait] for name, profile in executors.items()}
        if len(set(values.values())) > 1:
            yield Finding(level, trait, f"Executors differ: {_groups(values)}.", fix)
        elif trait in _DRIVER_TOO and {driver[trait]} != {*values.values()}:
            text = f"The driver has {driver[trait]}, and executors {_groups(values)}."
            yield Finding("warning", trait, text, fix)
        else:
            yield Finding("ok", trait, f"The same on all executors: {min(values.values())}.")
    yield _libraries({name: profile["libraries"] for name, profile in executors.items()})


def domains(usable: Set[str], unmapped: Set[str], kind: str, master: str) -> Iterator[Finding]:
    topic, text = "failure domains", f"{len(usable)} by {kind}: {listed(sorted(usable)) or 'none'}."
    more = "Add executors on other machines."
    if master == "local" or master.startswith("local["):
        text = "There is one process, so running twice checks only for nondeterminism."
        yield Finding("warning", topic, text, "Use a cluster, or vaws.local_cluster().")
    elif len(usable) < 2:
        yield Finding("problem", topic, f"{text} Verifying takes two.", more)
    elif len(usable) < 3:
        yield Finding("warning", topic, f"{text} Naming a liar takes three.", more)
    elif kind == "executor" and not master.startswith("local-cluster"):
        text += " A machine with two executors can vouch for itself."
        yield Finding("warning", topic, text, "Unset spark.vaws.failureDomain.")
    else:
        yield Finding("ok", topic, text)
    if unmapped:
        text = f"No machine is named for {listed(sorted(unmapped))}, which get no verified work."
        yield Finding("warning", topic, text, "Add them to spark.vaws.failureDomain.")


def allocation(conf: Conf) -> Iterator[Finding]:
    key = "spark.dynamicAllocation.minExecutors"
    if _is_on(conf, "spark.dynamicAllocation.enabled") and int(conf.get(key, 0)) < 3:
        text = "After a pause, a verified job has to wait for new executors on other machines."
        yield Finding("warning", "allocation", text, f"Set {key}=3, or more.")


def security(conf: Conf) -> Iterator[Finding]:
    crypto = "spark.network.crypto."
    weaknesses = {
        "spark.authenticate=true": "Anyone who reaches the driver can register as many executors.",
        "spark.io.encryption.enabled=true": "Blocks lie unencrypted on executors' disks.",
    }
    if _is_on(conf, "spark.ssl.rpc.enabled"):
        pass
    elif not _is_on(conf, f"{crypto}enabled"):
        weaknesses[f"{crypto}enabled=true"] = "Tasks and digests can be altered on the network."
    else:
        weaknesses |= {
            f"{crypto}cipher=AES/GCM/NoPadding": "The cipher does not authenticate messages.",
            f"{crypto}authEngineVersion=2": "Session keys are not passed through a KDF.",
            f"{crypto}saslFallback=false": "A peer can fall back to SASL.",
        }
    found = []
    for setting, text in weaknesses.items():
        key, wanted = setting.split("=")
        if conf.get(key, "").lower() != wanted.lower():
            found.append(Finding("warning", "security", text, f"{_HARDENED}: {setting}."))
    yield from found or [Finding("ok", "security", "Traffic is authenticated and encrypted.")]


def _libraries(executors: Mapping[str, Mapping[str, str]]) -> Finding:
    differences = []
    for library in sorted({library for installed in executors.values() for library in installed}):
        versions = {name: each.get(library, "none") for name, each in executors.items()}
        if len(set(versions.values())) > 1:
            differences.append(f"{library} is {_groups(versions)}.")
    if not differences:
        return Finding("ok", "libraries", "The same on all executors.")
    if (more := len(differences) - _LIBRARIES_SHOWN) > 0:
        differences[_LIBRARIES_SHOWN:] = [f"{more:,} more differ."]
    fix = "Ship one environment with --archives, or a minority can be convicted for its version."
    return Finding("warning", "libraries", " ".join(differences), fix)


def _groups(values: Mapping[str, str]) -> str:
    names = defaultdict(list)
    for name, value in sorted(values.items()):
        names[value].append(name)
    return "; ".join(f"{value} on {listed(each)}" for value, each in names.items())


def _is_on(conf: Conf, key: str) -> bool:
    return conf.get(key, "").lower() == "true"
