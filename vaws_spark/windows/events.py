"""The events table: each event once, with a count for each slide and a clock for each source."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from deltalake.transaction import AddAction

from vaws_spark.durations import spelled
from vaws_spark.storage.places import Place
from vaws_spark.windows.clock import Clock, watermark
from vaws_spark.windows.counts import FAR, Counts, Numbers
from vaws_spark.windows.layout import Layout
from vaws_spark.windows.store import File, Store


def now() -> int:
    return time.time_ns() // 1000


def describe(layout: Layout) -> dict[str, Any]:
    """As a table's parameters, and as the arguments of `Layout.of`."""
    return {name: n if name == "flows" else spelled(n) for name, n in asdict(layout).items()}


class Events(Store):
    def __init__(self, root: Place, parameters: Mapping[str, Any]) -> None:
        super().__init__(root / "events", {"role": "events", **parameters})

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(**{n: self.parameters[n] for n in ("window", "slide", "flows", "offset")})

    @property
    def time(self) -> str:
        """The name of the column, which is the first."""
        return str(self.schema.names[0])

    @property
    def oldest(self) -> int:
        """The first slide that still takes events: all its windows can be corrected."""
        return self.horizon + self.layout.slides - 1

    @property
    def rejected(self) -> Counter[str]:
        return Counter(self.record.get("rejected", {}))

    @property
    def clocks(self) -> dict[str, Clock]:
        return {name: Clock(**clock) for name, clock in self.record.get("clocks", {}).items()}

    def last_closed(self, quiet: int, delay: int) -> int:
        reached = watermark(self.clocks.values(), now(), quiet) - delay
        return FAR if reached > FAR // 2 else self.layout.slide_at(reached) - self.layout.slides

    def windows(self, last: int = FAR) -> Counts:
        return self.counts.spans(self.layout.slides).between(self.horizon, last)

    def holding(self, starts: Numbers | None, span: int) -> list[File]:
        self.require_untouched("RESTORE it to the version before that.")
        return self.files(self.time, self.layout, starts, span)

    def add(
        self,
        source: str,
        batch: Counts,
        files: Sequence[AddAction],
        rejects: Sequence[AddAction],
        reasons: Counter[str],
        markers: Mapping[str, int],
        *,
        ends: bool,
    ) -> bool:
        """Try once. `batch` is as for `Clock.after`."""
        clock = self.clocks.get(source, Clock()).after(batch, self.layout, now())
        return self.commit(
            files,
            counts=self.counts + Counts(self.layout.slide_at(batch.keys), batch.values),
            markers=markers,
            forward=("../rejects", rejects),
            clocks=self._with(source, replace(clock, ended=ends)),
            rejected=self.rejected + reasons,
        )

    def announce(self, source: str, *, ended: bool) -> None:
        """Have windows wait for a source, or stop waiting."""
        while True:
            clock = replace(self.clocks.get(source, Clock()), heard=now(), ended=ended)
            if self.commit(clocks=self._with(source, clock)):
                return

    def enrol(self, results: Place) -> None:
        """Retention waits for each results table that is enrolled."""
        while str(results) not in (enrolled := self.record.get("results", [])):
            self.commit(results=[*enrolled, str(results)])

    def expire(self, retention: int) -> None:
        """Drop what is older than `retention` before the newest source's clock, in coarse steps."""
        layout = self.layout
        while True:
            # Events dated in the future can pull a clock up to now, far past all the others.
            past = self.counts.between(-FAR, layout.slide_at(now())).keys
            clock = max((clock.time for clock in self.clocks.values()), default=-FAR)
            newest = min(clock, layout.start(int(past[-1]) + 1) - 1) if len(past) else -FAR
            horizon = layout.slide_at(newest - retention) - layout.slides + 1
            least = self.horizon + max(1, retention // layout.slide // 24)
            if newest == -FAR or horizon < least:
                return
            for results in map(self.path.storage.at, self.record.get("results", [])):
                if results.exists():
                    waiting = self.windows().above(Store(results).counts)
                    horizon = int(waiting.keys.min(initial=horizon))
            if horizon < least:
                return
            old = [file for file in self.holding(None, 1) if file.last < horizon]
            if self.commit(remove=old, counts=self.counts.between(horizon, FAR), horizon=horizon):
                return

    def _with(self, source: str, clock: Clock) -> dict[str, Any]:
        return {**self.record.get("clocks", {}), source: asdict(clock)}
