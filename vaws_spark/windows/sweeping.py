"""Computing the windows of a `Together` in one query."""

from collections.abc import Sequence
from dataclasses import dataclass

from vaws_spark.windows import keys
from vaws_spark.windows.counts import Counts, covered
from vaws_spark.windows.events import Events
from vaws_spark.windows.keys import SLIDE, WINDOW
from vaws_spark.windows.methods import Work, one_job_of
from vaws_spark.windows.parquet import Parquet, gathered
from vaws_spark.windows.shelf import Shelf
from vaws_spark.windows.together import Together

_WINDOWS_PER_JOB = 5_000


@dataclass(frozen=True)
class Sweep:
    """It reads the events themselves, and stores nothing."""

    together: Together
    parquet: Parquet
    events: Events
    shelves: Sequence[Shelf] = ()

    def plan(self, backlog: Counts) -> Work:
        events, layout = self.events, self.events.layout
        windows = one_job_of(backlog, _WINDOWS_PER_JOB)
        slides = covered(windows.keys, layout.slides)
        files = events.holding(slides, 1)
        rows = gathered(self.parquet.read(events, files), files, min(len(windows), layout.slides))
        rows = rows.where(keys.within(events.time, layout, slides[0], slides[-1]))
        rows = keys.spread(rows, keys.slide_of(events.time, layout), slides, 1, SLIDE)
        rows = keys.spread(self.together.reduced(rows), SLIDE, windows.keys, layout.slides, WINDOW)
        rows = self.together.applied(rows.drop(SLIDE))
        rows = keys.stamped(rows, WINDOW, layout, [n for n in rows.columns if n != WINDOW])
        return Work(windows, rows, [[(f.first, f.last + 1, f.written) for f in files]])
