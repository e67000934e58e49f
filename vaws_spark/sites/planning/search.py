"""The cheapest lawful way to join a block's relations, at each site.

This is dynamic programming over sets of relations, a whole size of sets at a time. When the next
size would take too long, the best set so far becomes one relation and the search starts again:
Kossmann and Stocker's IDP, as QueryGuard uses it. Until that happens it is exact.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vaws_spark.sites.planning.costs import Costs
from vaws_spark.sites.planning.joins import Joins
from vaws_spark.sites.planning.sizes import Estimates, Floats, Masks, Sizes
from vaws_spark.sites.planning.steps import Step

Options = list[Step | None]  # for each site, the best plan that ends there

PAIRS_PER_ROUND = 200_000  # a clique of 11 has 173,052
_COMPARISONS_PER_SIZE = 30_000_000
_PAIRS_AT_ONCE = 4096
# The ways to join: these, by which inputs are shipped, and then a semijoin from each site.
_SHIPPED = [(False, False), (False, True), (True, False), (True, True)]


@dataclass
class _Sets:
    """All that are made of the same number of units. Arrays have a row for each."""

    masks: Masks
    estimates: Estimates
    is_lawful: Any  # at each site
    made: Floats  # the cost of having computed it at each site
    # That of shipping it there from elsewhere, in two parts. Waiting overlaps with a join's other
    # input, and taking the bytes in does not.
    waiting: Floats = field(init=False)
    intake: Floats = field(init=False)
    # Its best last join at each site: the two masks, the way, and the sieve of any semijoin.
    choices: Masks = field(init=False)


class Search:
    def __init__(self, sizes: Sizes, costs: Costs, is_lawful: Any) -> None:
        """`is_lawful` says, for each relation and site, whether its data may be there."""
        self._sizes, self._costs, self._is_lawful = sizes, costs, is_lawful
        self._joins = Joins(sizes, crosses_freely=costs.is_paper)
        self._sieves = [] if costs.is_paper else sizes.sieves
        self._units: dict[int, Options] = {}
        self._levels: list[_Sets] = []
        self.is_exact = True

    def run(self, reads: list[Options]) -> Options:
        self._units = {1 << number: options for number, options in enumerate(reads)}
        while len(self._units) > 1:
            self._fill_levels()
            level = self._level_to_keep()
            # The set that is soonest made and shipped leaves the least for later rounds.
            burden = level.made.min(axis=1) + level.estimates.bytes * self._costs.per_byte.mean()
            mask, made = int(level.masks[best := burden.argmin()]), level.made[best]
            sites = np.flatnonzero(np.isfinite(made))
            if self._costs.is_paper and mask != self._sizes.block.everything:
                sites = made.argmin(keepdims=True)
            options = [self._made(mask, s) if s in sites else None for s in range(len(made))]
            self._units = {m: o for m, o in self._units.items() if not m & mask} | {mask: options}
        return next(iter(self._units.values()))

    def _level_to_keep(self) -> _Sets:
        """All, or else an even number of units that is no more than half of them."""
        if len(self._levels) == len(self._units):
            return self._levels[-1]
        self.is_exact = False
        size = max(2, min(len(self._levels), (len(self._units) + 1) // 2) // 2 * 2)
        return next(level for level in self._levels[size - 1 :: -1] if len(level.masks))

    def _fill_levels(self) -> None:
        first = self._new_level(np.array(sorted(self._units)))
        for place, mask in enumerate(first.masks.tolist()):
            first.made[place] = [step.cost if step else np.inf for step in self._units[mask]]
        levels, spent = [self._with_arrivals(first)], 0
        self._levels = levels
        while len(levels) < len(self._units):
            sides = list(zip(levels, reversed(levels), strict=True))
            if sum(len(a.masks) * len(b.masks) for a, b in sides) > _COMPARISONS_PER_SIZE:
                return
            pairs = [(a, b, *self._joins.between(a.masks, b.masks)) for a, b in sides]
            spent += sum(len(lefts) for _, _, lefts, _ in pairs)
            if spent > PAIRS_PER_ROUND and len(levels) > 1:
                return
            unions = [a.masks[lefts] | b.masks[rights] for a, b, lefts, rights in pairs]
            level = self._new_level(np.unique(np.concatenate(unions)))
            for a, b, lefts, rights in pairs:
                for start in range(0, len(lefts), _PAIRS_AT_ONCE):
                    chunk = slice(start, start + _PAIRS_AT_ONCE)
                    self._try_joins(level, a, lefts[chunk], b, rights[chunk])
            levels.append(self._with_arrivals(level))

    def _new_level(self, masks: Masks) -> _Sets:
        has = masks[:, None] >> np.arange(len(self._is_lawful)) & 1
        is_lawful = has @ ~self._is_lawful == 0
        level = _Sets(masks, self._sizes.of(masks), is_lawful, np.full(is_lawful.shape, np.inf))
        level.choices = np.zeros((*is_lawful.shape, 4), np.int64)
        return level

    def _with_arrivals(self, level: _Sets) -> _Sets:
        level.intake = level.estimates.bytes[:, None] * self._costs.intake
        level.waiting = np.full(level.made.shape, np.inf)
        for site in range(len(self._costs.sites)):
            shipped = level.made[:, site, None] + self._costs.shipping(level.estimates.bytes, site)
            shipped[:, site] = np.inf
            np.minimum(level.waiting, shipped - level.intake, out=level.waiting)
        return level

    def _try_joins(self, level: _Sets, a: _Sets, lefts: Any, b: _Sets, rights: Any) -> None:
        left, right = a.masks[lefts], b.masks[rights]
        places = np.searchsorted(level.masks, left | right)
        first, second, both = a.made[lefts], b.made[rights], self._costs.both
        first_wait, second_wait = a.waiting[lefts], b.waiting[rights]
        plain = np.array(
            [
                first + second,  # a site does one thing at a time
                both(first, second_wait) + b.intake[rights],
                both(first_wait, second) + a.intake[lefts],
                both(first_wait, second_wait) + a.intake[lefts] + b.intake[rights],
            ]
        )
        cost, ways, sieves = plain.min(axis=0), plain.argmin(axis=0), np.zeros(len(left), np.int64)
        if self._sieves:
            sieves = self._try_semijoins(cost, ways, a, lefts, b, rights)
        rows = a.estimates.rows[lefts] + b.estimates.rows[rights] + level.estimates.rows[places]
        cost = np.where(level.is_lawful[places], cost + rows[:, None] * self._costs.per_row, np.inf)
        order = np.argsort(places)
        touched, starts = np.unique(places[order], return_index=True)
        best = np.minimum.reduceat(cost[order], starts)
        level.made[touched] = np.minimum(level.made[touched], best)
        pair, site = np.nonzero((cost == level.made[places]) & np.isfinite(cost))
        chosen = left[pair], right[pair], ways[pair, site], sieves[pair]
        level.choices[places[pair], site] = np.stack(chosen, axis=1)

    def _try_semijoins(
        self, cost: Floats, ways: Any, a: _Sets, lefts: Any, b: _Sets, rights: Any
    ) -> Any:
        """The left side's site sends its keys to the right side's, which ships what passes."""
        right, shipping = b.masks[rights], self._costs.shipping
        is_outer = self._joins.is_outer(right)[:, None]
        fits = b.estimates.has_target[rights] & (
            is_outer == [each.is_outer for each in self._sieves]
        )
        keeps = np.where(fits, a.estimates.keeps[lefts], np.inf)
        sieves = keeps.argmin(axis=1)
        useful = np.flatnonzero((keep := keeps.min(axis=1)) < 1)
        lefts, rights = lefts[useful], rights[useful]
        sent = a.estimates.sieve_bytes[lefts, sieves[useful]]
        kept, made = b.estimates.bytes[rights] * keep[useful], a.made[lefts]
        best, way = cost[useful], ways[useful]
        for site in np.flatnonzero(self._is_lawful.any(axis=0)).tolist():
            ready = np.where(a.is_lawful[lefts, site], b.made[rights, site], np.inf)
            done = np.maximum(made + shipping(sent, site), ready[:, None]) + shipping(kept, site)
            done[:, site] = np.inf
            way[done < best] = len(_SHIPPED) + site
            np.minimum(best, done, out=best)
        cost[useful], ways[useful] = best, way
        return sieves

    # Reading a plan back from the arrays

    def _find(self, mask: int) -> tuple[_Sets, int]:
        level = self._levels[sum(1 for unit in self._units if unit & mask) - 1]
        return level, int(np.searchsorted(level.masks, mask))

    def _made(self, mask: int, site: int) -> Step:
        if mask in self._units:
            step = self._units[mask][site]
            assert step
            return step
        level, place = self._find(mask)
        left, right, way, sieve = level.choices[place, site].tolist()
        if (origin := way - len(_SHIPPED)) < 0:
            first, second = (self._arrived if each else self._made for each in _SHIPPED[way])
            inputs = first(left, site), second(right, site)
        else:
            inputs = self._made(left, site), self._shipped(right, origin, site, (left, sieve))
        cost, rows = float(level.made[place, site]), float(level.estimates.rows[place])
        return Step("join", self._costs.sites[site], self._sizes.block, mask, cost, rows, inputs)

    def _arrived(self, mask: int, site: int) -> Step:
        level, place = self._find(mask)
        shipping = self._costs.shipping(level.estimates.bytes[[place]], site)[0]
        shipping[site] = np.inf
        return self._shipped(mask, int((level.made[place] + shipping).argmin()), site)

    def _shipped(
        self, mask: int, origin: int, site: int, semijoin: tuple[int, int] | None = None
    ) -> Step:
        (level, place), source, keep, sieve = self._find(mask), self._made(mask, origin), 1.0, None
        if semijoin:
            keys, row = self._find(semijoin[0])
            keep, sieve = float(keys.estimates.keeps[row, semijoin[1]]), self._sieves[semijoin[1]]
        size = level.estimates.bytes[[place]] * keep
        return Step(
            "ship",
            self._costs.sites[site],
            source.block,
            mask,
            source.cost + float(self._costs.shipping(size, origin)[0, site]),
            source.rows * keep,
            (source,),
            float(size[0]),
            bool(level.estimates.is_grouped[place]),
            sieve,
        )
