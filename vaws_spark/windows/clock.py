"""How far each source has got, and so which windows are closed.

Closing early loses nothing, since a late event corrects its windows. It only wastes work and shows
partial results, so a clock need not be perfect. It must not follow a stray event into the future.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from vaws_spark.windows.counts import FAR, Counts
from vaws_spark.windows.layout import Layout

_SHARE_TO_LEAP = 0.1


@dataclass(frozen=True)
class Clock:
    time: int = -FAR  # of the latest event that is believed
    heard: int = 0  # when the source last sent any, by the wall clock
    ended: bool = False
    stray: int | None = None  # a batch's only event, if it was too far ahead to believe

    def after(self, batch: Counts, layout: Layout, now: int) -> "Clock":
        """`batch` counts events by the time of the latest in their slide.

        The clock steps to any event within a window of it. To leap further takes two events, and
        a tenth of the batch. It never passes the wall clock.
        """
        if not batch:
            return self
        witnesses = batch if self.stray is None else batch + Counts.summed([self.stray], [1])
        times = np.minimum(witnesses.keys, now)
        from_here_on = np.cumsum(witnesses.values[::-1])[::-1]
        is_backed = from_here_on >= max(2, _SHARE_TO_LEAP * from_here_on[0])
        time = int(times[is_backed].max(initial=self.time))
        for later in times[times > time].tolist():
            if layout.slide_at(later) - layout.slide_at(time) > layout.slides:
                break
            time = later
        is_stray = batch.values.sum() == 1 and batch.keys[0] > time
        return Clock(time, now, stray=int(batch.keys[0]) if is_stray else None)


def watermark(clocks: Iterable[Clock], now: int, quiet: int) -> int:
    """The time that all sources have reached, other than those that have ended or gone quiet."""
    return min((c.time for c in clocks if not c.ended and now - c.heard < quiet), default=FAR)
