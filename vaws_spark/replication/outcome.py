"""What one execution of a task told the driver. None of it is trusted, and none is unpickled."""

import json
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from vaws_spark.audit.events import Difference
from vaws_spark.cluster.board import Ending
from vaws_spark.trust.case import Answer
from vaws_spark.worker import evidence
from vaws_spark.worker.blocks import DIGEST_BYTES
from vaws_spark.worker.codec import decode
from vaws_spark.worker.task import REPORT_FRAME, UPDATES_FRAME


@dataclass(frozen=True, slots=True)
class Outcome:
    executor: str
    answer: Answer
    root: bytes
    records: int
    classes: tuple[str, ...]
    own_updates: tuple[bytes, ...]
    feeder_updates: tuple[bytes, ...]
    sketch: evidence.Table | None
    sizes: bytes  # of a SQL stage's buckets: see `queries.sizing.bucket_bytes`
    page: int  # the size of a SQL task's memory pages, or 0 if it spilled

    @classmethod
    def read(cls, executor: str, ending: Ending, *, canonical: bool) -> "Outcome | None":
        """None if the task's report makes no sense."""
        own = tuple(frame[1:] for frame in ending.frames if frame.startswith(UPDATES_FRAME))
        fed = tuple(sorted(ending.updates))  # workers that run side by side end in any order
        try:
            (report,) = [json.loads(f[1:]) for f in ending.frames if f.startswith(REPORT_FRAME)]
            root, records = bytes.fromhex(report["root"]), int(report["records"])
            classes = tuple(map(str, report["classes"]))
            exact = canonical and report["exact"] is True and not fed
            sizes, page = bytes.fromhex(report.get("sizes", "")), int(report.get("page", 0))
            sketch = report["sketch"]
            if sketch is not None:
                sketch = {cell: (int(a), int(b), int(c)) for cell, (a, b, c) in sketch.items()}
        except (
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            ArithmeticError,
            RecursionError,
        ):
            return None
        if len(root) != DIGEST_BYTES:
            return None
        updates = [[sha256(update).hexdigest() for update in group] for group in (own, fed)]
        compared = json.dumps([root.hex(), records, classes, updates, sizes.hex()])
        answer = Answer(sha256(compared.encode()).digest(), canonical, exact)
        return cls(executor, answer, root, records, classes, own, fed, sketch, sizes, page)

    def is_like(self, other: "Outcome") -> bool:
        """Whether both ran wholly in memory, in pages of one size."""
        return self.page == other.page != 0

    def accumulator_updates(self) -> Iterator[tuple[int, Any]]:
        """This unpickles, so it is only for a sealed answer."""
        yield from map(pickle.loads, self.feeder_updates)
        for block in self.own_updates:
            yield from decode(block)

    def difference_from(self, expected: "Outcome") -> Difference:
        if self.sketch is None or expected.sketch is None:
            return Difference(self.records, expected.records)
        missing = evidence.surplus(expected.sketch, self.sketch)
        unexpected = evidence.surplus(self.sketch, expected.sketch)
        return Difference(self.records, expected.records, tuple(missing), tuple(unexpected))
