"""Step 3 of the protocol: replicas share nothing, and read one snapshot."""

from vaws_spark.cluster.lineage import Lineage
from vaws_spark.errors import SourceChangedError, UnverifiableInputError

_OR_ONCE = "or admit it unverified with vaws.once(...)"
_FIXES = {
    "cached": f"is cached, so both replicas would read one executor's copy. Cache after "
    f"vaws.verify(...) instead, {_OR_ONCE}",
    "checkpointed": f"is checkpointed, which one executor does alone. Remove that, {_OR_ONCE}",
    "shuffled": f"has been shuffled, so both replicas would read the same unchecked bytes. Call "
    f"vaws.verify(...) before the shuffle, {_OR_ONCE}",
    "sql": f"comes from a DataFrame, whose plan may share work between tasks. Start from "
    f"vaws.verify(df) or vaws.verify(df).rdd, {_OR_ONCE}",
    "barrier": "runs in barrier mode, whose tasks cannot be placed one by one",
    "resources": "has a resource profile, and verified jobs run under the default one only",
    "unknown": f"has a step that is not known to be repeatable. Start from files or "
    f"sc.parallelize, {_OR_ONCE}",
}


def refusal(obstacle: str, detail: str = "") -> UnverifiableInputError:
    return UnverifiableInputError(f"Cannot verify this RDD{detail}: it {_FIXES[obstacle]}.")


class Source:
    """A plain RDD that each replica computes for itself, from the driver's data or from files."""

    def __init__(self, lineage: Lineage, snapshot: dict[str, str] | None = None) -> None:
        """Sources that share a `snapshot` must find each file as the first of them did."""
        self._lineage = lineage
        self._snapshot = {} if snapshot is None else snapshot
        self._refuse_shared_work()

    def check(self) -> None:
        """Raise unless the source is as it was when a job first read it."""
        self._refuse_shared_work()  # it can be cached at any time
        versions = self._lineage.file_versions()
        if versions is None:
            raise refusal("unknown", " (its input splits are not files)")
        first_seen = self._snapshot.setdefault
        if changed := [path for path, now in versions.items() if first_seen(path, now) != now]:
            raise SourceChangedError(
                f"{changed[0]} changed after it was first read ({len(changed)} of {len(versions)} "
                "files did). Nobody is blamed. Read the source again once the writer has finished."
            )

    def _refuse_shared_work(self) -> None:
        if obstacle := self._lineage.obstacle():
            raise refusal(*obstacle)
