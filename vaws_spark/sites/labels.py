"""Where data may go."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Label:
    level: int = 0  # the least that a site must have
    sites: frozenset[str] | None = None  # if set, the only ones

    @classmethod
    def of(cls, level: int, sites: Iterable[str] | None) -> "Label":
        return cls(level, None if sites is None else frozenset(sites))

    @classmethod
    def strictest(cls, labels: Iterable["Label"]) -> "Label":
        """That of anything computed from them all. A filter or a count gives data away too."""
        given = list(labels)
        lists = [label.sites for label in given if label.sites is not None]
        level = max((label.level for label in given), default=0)
        return cls(level, frozenset.intersection(*lists) if lists else None)

    def objection(self, site: str, level: int) -> str | None:
        if level < self.level:
            return f"needs level {self.level}, and {site} has level {level}"
        if self.sites is not None and site not in self.sites:
            return f"may go only to {', '.join(sorted(self.sites)) or 'no site'}, and not to {site}"
        return None
