"""Joining the consecutive windows in which a source was over the threshold."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from vaws_spark.storage.places import Place

Hit = dict[str, Any]  # a row of a results table

_FLOW = "source", "destination", "port"

logger = logging.getLogger("vaws_spark")


@dataclass(frozen=True)
class Incident:
    id: str  # from the kind, the source and the start, so it stays the same as the incident grows
    kind: str
    source: str
    peak: int
    peak_start: datetime  # of the first window with that count
    start: datetime
    end: datetime
    windows: int


class Herald:
    """Passes on each state of each incident at least once, across restarts and failed calls."""

    def __init__(self, path: Place, callback: Callable[[Incident], object]) -> None:
        self._path, self._callback = path, callback
        self._told = set(path.read_bytes().decode().splitlines()) if path.exists() else set()

    def tell(self, found: Iterable[Incident]) -> None:
        known = len(self._told)
        for incident in found:
            if (state := f"{incident.id} {incident.peak} {incident.windows}") not in self._told:
                try:
                    self._callback(incident)
                except Exception:
                    logger.exception("The callback failed for the incident %s.", incident.id)
                    continue
                self._told.add(state)
        if len(self._told) > known:
            self._path.write_bytes("\n".join(self._told).encode())


def incidents(kind: str, hits: Iterable[Hit], slide: timedelta) -> list[tuple[Incident, Hit]]:
    """Each with the hit that is its peak. The worst comes first."""
    found: list[tuple[Incident, Hit]] = []
    for hit in sorted(hits, key=lambda hit: (_who(hit), hit["window_start"])):
        start, end, count = hit["window_start"], hit["window_end"], hit["count"]
        last, peak = found[-1] if found else (None, hit)
        if last and _who(peak) == _who(hit) and last.end + slide == end:
            if count > last.peak:
                last, peak = replace(last, peak=count, peak_start=start), hit
            found[-1] = replace(last, end=end, windows=last.windows + 1), peak
        else:
            name = hashlib.sha256(f"{kind}\n{_who(hit)}\n{start.isoformat()}".encode()).hexdigest()
            first = Incident(name[:16], kind, hit["source"], count, start, start, end, 1)
            found.append((first, hit))
    return sorted(found, key=lambda each: (-each[0].peak, each[0].start, _who(each[1])))


def _who(hit: Hit) -> str:
    return "\n".join(str(hit[name]) for name in _FLOW if name in hit)
