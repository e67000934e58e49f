"""Which of a file's columns are ours."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from vaws_spark.errors import LogError
from vaws_spark.logs.aliases import ALIASES, folded
from vaws_spark.logs.options import Needs, option
from vaws_spark.logs.sizes import DIRECTIONS

_ANY_OF = {
    "failures": ("failures", "attempts", "outcome"),
    "bytes": (*DIRECTIONS, "length", "bytes"),
}
_RIVALS = {
    "failures": {"outcome"},
    "outcome": {"failures"},
    "attempts": {"failures"},
    "bytes": {*DIRECTIONS, "length"},
    **{direction: {"length"} for direction in DIRECTIONS},
}
_NAMES_SHOWN = 100


@dataclass(frozen=True)
class Wanted:
    needs: Needs
    chosen: Mapping[str, str]  # by the caller: our name -> the file's name

    def match(self, names: Sequence[str]) -> dict[str, str]:
        """Our name -> the file's name, for the columns that it has."""
        taken = {folded(name) for name in self.chosen.values()}
        by_folded = {folded(name): name for name in reversed(names)}
        found = {}
        for ours, aliases in ALIASES.items():
            if (choice := self.chosen.get(ours)) is not None:
                matches = [choice if choice in names else by_folded.get(folded(choice))]
            elif not self._looks_for(ours):
                continue
            else:
                matches = [by_folded.get(alias) for alias in aliases if alias not in taken]
            if name := next(filter(None, matches), None):
                found[ours] = name
        return found

    def missing(self, found: Collection[str]) -> list[str]:
        needed = _ANY_OF.get(self.needs, (self.needs,))
        groups = [*((ours,) for ours in self.chosen), ("date", "time"), ("source",), needed]
        return [group[-1] for group in groups if not any(ours in found for ours in group)]

    def require(self, names: Sequence[str]) -> dict[str, str]:
        found = self.match(names)
        self.refuse_missing(found, names)
        for name in found.values():
            if names.count(name) > 1:
                raise LogError(f"two columns are named {name!r}. Rename one of them.")
        return found

    def refuse_missing(self, found: Collection[str], names: Sequence[str]) -> None:
        if missing := self.missing(found):
            ours = missing[0]
            named = f" named {self.chosen[ours]!r}" if ours in self.chosen else ""
            shown = ", ".join(repr(name[:60]) for name in names[:_NAMES_SHOWN]) or "none"
            raise LogError(
                f"it has no {ours} column{named}. Its columns are {shown}. "
                f"Choose one with {option('columns', f'{ours}=NAME')}."
            )
        if "bytes" not in found and len(lacking := {*DIRECTIONS} - {*found}) == 1:
            known = {alias for aliases in ALIASES.values() for alias in aliases}
            known |= {folded(name) for name in self.chosen.values()}
            if others := [n for n in names if "byt" in folded(n) and folded(n) not in known]:
                raise LogError(
                    f"it has bytes in one direction, and {others[0][:60]!r} may be the other. "
                    f"Give {option('columns', f'{min(lacking)}=NAME')}, or bytes=NAME for a total."
                )

    def _looks_for(self, ours: str) -> bool:
        """One that the caller chose is not overruled by another that we find."""
        if ours == "event":
            return self.needs == "bytes"
        if any(ours in group for needs, group in _ANY_OF.items() if needs != self.needs):
            return False
        return not _RIVALS.get(ours, set()) & self.chosen.keys()
