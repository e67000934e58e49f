"""Joining the consecutive windows in which a source was over the threshold."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta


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


def incidents(
    kind: str, hits: Iterable[tuple[str, datetime, datetime, int]], slide: timedelta
) -> list[Incident]:
    """`hits` are sources, each with a window's bounds and its count. The worst comes first."""
    found: list[Incident] = []
    for source, start, end, count in sorted(hits):
        last = found[-1] if found else None
        if last and last.source == source and last.end + slide == end:
            peak = (count, start) if count > last.peak else (last.peak, last.peak_start)
            found[-1] = replace(
                last, peak=peak[0], peak_start=peak[1], end=end, windows=last.windows + 1
            )
        else:
            name = hashlib.sha256(f"{kind}\n{source}\n{start.isoformat()}".encode()).hexdigest()
            found.append(Incident(name[:16], kind, source, count, start, start, end, 1))
    return sorted(found, key=lambda each: (-each.peak, each.start, each.source))
