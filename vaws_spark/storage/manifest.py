"""The digests that a verified write leaves in `_vaws/`, and checking a table against them."""

import hashlib
import json
import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from vaws_spark.errors import ConfigurationError

FORMAT = 1
DIRECTORY = "_vaws"


def new_manifest(digests: Mapping[str, str], replaced: Collection[str] = ()) -> tuple[str, bytes]:
    """Its path in the table, and its content. `replaced` are the files that the write deletes."""
    content = {"format": FORMAT, "sha256": digests, "replaced": sorted(replaced)}
    return f"{DIRECTORY}/{uuid.uuid4()}.json", json.dumps(content, indent=1).encode()


@dataclass(frozen=True)
class Findings:
    """The table's data files, by their paths within it."""

    intact: list[str]
    changed: list[str]
    missing: list[str]
    unrecorded: list[str]  # no verified write made them


def check(table: Path) -> Findings:
    recorded = _recorded(table)
    if (table / "_delta_log").is_dir():
        from vaws_spark.storage.delta import DeltaLog

        live = set(DeltaLog(table).files())
    else:
        found = (path.relative_to(table) for path in table.rglob("*") if path.is_file())
        live = recorded.keys() | {path.as_posix() for path in found if not _is_hidden(path)}
    findings = Findings([], [], [], [])
    for name in sorted(live):
        if not (table / name).is_file():
            findings.missing.append(name)
        elif name not in recorded:
            findings.unrecorded.append(name)
        else:
            is_intact = _digest(table / name) == recorded[name]
            (findings.intact if is_intact else findings.changed).append(name)
    return findings


def _recorded(table: Path) -> dict[str, str]:
    if not table.is_dir():
        raise ConfigurationError(f"{table} is not a directory on this machine.")
    if not (manifests := sorted((table / DIRECTORY).glob("*.json"))):
        raise ConfigurationError(
            f"{table} has no {DIRECTORY}/*.json, so no verified write has recorded digests there."
        )
    digests: dict[str, str] = {}
    replaced: set[str] = set()
    for path in manifests:
        try:
            manifest = json.loads(path.read_bytes())
            if manifest["format"] != FORMAT:
                raise ConfigurationError(
                    f"{path} has format {manifest['format']!r}, and this release reads {FORMAT}. "
                    "Upgrade vaws-spark."
                )
            digests.update(manifest["sha256"])
            replaced.update(manifest["replaced"])
        except (ValueError, LookupError, TypeError) as error:
            raise ConfigurationError(f"{path} is damaged, or is not ours: {error!r}") from error
    return {name: digest for name, digest in digests.items() if name not in replaced}


def _is_hidden(path: Path) -> bool:
    """Spark's rule for the files that it does not read."""
    return any(part[0] == "." or (part[0] == "_" and "=" not in part) for part in path.parts)


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            digest.update(piece)
    return digest.hexdigest()
