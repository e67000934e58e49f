"""Deleting what a killed writer left in a window table, and the digests of files that are gone."""

import json
import os
from contextlib import suppress

from pyarrow.fs import FileInfo

from vaws_spark.storage import manifest
from vaws_spark.storage.places import Place


def delete_if_old(directory: Place, before: float, prefix: str = "", keep: object = None) -> None:
    for place, info in directory.entries().items():
        if place.name.startswith(prefix) and place != keep:
            inner = [] if info.is_file else place.entries(recursive=True).values()
            if all(_is_old(each, before) for each in (info, *inner)):
                place.delete()


def delete_spent_manifests(table: Place, before: float) -> None:
    for place, info in (table / manifest.DIRECTORY).entries().items():
        with suppress(FileNotFoundError):
            if place.name.endswith(".json") and _is_old(info, before):
                names = json.loads(place.read_bytes())["sha256"]
                if not any((table / name).exists() for name in names):
                    place.delete()
                    (place / f"../.{place.name}.crc").delete()


def delete_empty_partitions(table: Place, before: float) -> None:
    flows = [] if table.root else [place for place in table.entries() if "=" in place.name]
    for flow in flows:
        for segment, info in flow.entries().items():
            with suppress(OSError):
                if _is_old(info, before):
                    os.rmdir(segment)  # only if it is empty


def _is_old(info: FileInfo, before: float) -> bool:
    """An object store has no times for directories."""
    return bool(not info.is_file if info.mtime_ns is None else info.mtime_ns < before * 1e9)
