"""Estimates for any set of a block's relations, for many sets at once.

They depend on the set and not on the order of its joins, which is what makes the search exact.
"""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from vaws_spark.sites.catalogue import Catalogue
from vaws_spark.sites.planning.blocks import INTEGERS, Block, Condition, Field, Relation, members
from vaws_spark.sites.planning.selectivity import Selectivity

Masks = NDArray[np.int64]
Floats = NDArray[np.float64]

SIEVE_RATE = 0.01
_SIEVE_BYTES_PER_KEY, _SIEVE_HEADER = 1.5, 300
_STATE_BYTES, _MOST_ROWS, _RANGE_SHARE = 12, 1e30, 0.1
_WIDTHS = {"boolean": 1, "tinyint": 1, "smallint": 2, "int": 4, "float": 4, "date": 4}
_WIDTHS |= {
    "bigint": 8,
    "double": 8,
    "timestamp": 8,
    "timestamp_ntz": 8,
    "string": 24,
    "binary": 24,
}
_KINDS = dict.fromkeys(INTEGERS, "integer")
_KINDS |= {"string": "string", "binary": "binary"}


@dataclass(frozen=True)
class Sieve:
    """A Bloom semijoin: a row whose `target` is not among the `source` values joins nothing."""

    source: Field
    target: Field
    is_outer: bool  # it holds at the target's LEFT JOIN, and otherwise at an inner one


@dataclass(frozen=True)
class Estimates:
    rows: Floats
    bytes: Floats  # to ship
    is_grouped: NDArray[np.bool_]  # whether partial aggregates are shipped, and not rows
    # For each sieve: the share of the target's rows that a filter of this set's keys lets through,
    # and its size. The share is infinite if the set lacks the source.
    keeps: Floats
    sieve_bytes: Floats
    has_target: NDArray[np.bool_]


class _Factor(NamedTuple):
    """It multiplies the rows of each set that has all it `needs`, and nothing of `unless`."""

    needs: int
    factor: float
    unless: int = 0


class Sizes:
    def __init__(self, block: Block, catalogue: Catalogue, *, groups_early: bool = True) -> None:
        self.block, self._groups_early = block, groups_early and block.partials is not None
        self.inner = {
            relation: Sizes(relation.source, catalogue, groups_early=groups_early)
            for relation in block.relations
            if isinstance(relation.source, Block)
        }
        self.stored = [self._stored(relation, catalogue) for relation in block.relations]
        self._selectivity = shares = Selectivity(block, self._distinct)
        self._filtered = np.ones(len(block.relations))
        self._factors: list[_Factor] = []
        for number, relation in enumerate(block.relations):
            share = shares.of_all(relation.filters[bool(relation.minutes) :] + relation.implied)
            self._filtered[number] = max(1, self.stored[number] * share)
            self._factors.append(_Factor(1 << number, self._filtered[number]))
        self._add_conditions()
        self._add_outer_joins()

    def of(self, masks: Masks) -> Estimates:
        rows, fields = self._rows(masks), [f for f in self.block.fields.values() if f.is_read]

        def carried(is_grouped: bool) -> Any:
            flags = [field.outlives(masks, is_grouped=is_grouped) for field in fields]
            return np.array(flags, bool).reshape(len(fields), len(masks)).T

        is_key, is_kept = carried(True), carried(False)
        widths = np.array([_width(field) for field in fields])
        plain, grouped = rows * np.maximum(is_kept @ widths, 1), np.full(len(masks), np.inf)
        if self._groups_early:
            states = _STATE_BYTES * len(self.block.partials or ())
            is_able = (masks & self._anchor == self._anchor) & is_key.any(axis=1)
            size = self._groups(is_key, fields, rows) * (is_key @ widths + states)
            grouped = np.where(is_able, size, np.inf)

        sources = [sieve.source for sieve in self.sieves]
        homes = np.array([field.relation for field in sources], np.int64)
        alone = np.minimum([self._distinct(field) for field in sources], self._filtered[homes])
        keys = np.minimum(rows[:, None], alone)
        domains = [max(self._distinct(s.source), self._distinct(s.target)) for s in self.sieves]
        places = {field: place for place, field in enumerate(fields)}
        has_source = is_key[:, [places[sieve.source] for sieve in self.sieves]]
        has_target = is_key[:, [places[sieve.target] for sieve in self.sieves]]
        keeps = np.where(has_source, keys / np.array(domains) + SIEVE_RATE, np.inf)
        sieve_bytes = keys * _SIEVE_BYTES_PER_KEY + _SIEVE_HEADER
        return Estimates(
            rows, np.minimum(plain, grouped), grouped < plain, keeps, sieve_bytes, has_target
        )

    @cached_property
    def result(self) -> tuple[float, float]:
        """The rows and the bytes of the block's answer."""
        block, rows = self.block, self._rows(np.array([self.block.everything]))
        if (keys := block.group_by) is not None:
            rows = self._groups(np.ones((1, len(keys)), bool), keys, rows)
        limit = block.finish.args.get("limit")
        most = int(limit.expression.name) if limit and limit.expression.is_int else math.inf
        count = max(1, min(float(rows[0]), most))
        return count, count * sum(_width(field) if field else 8 for _, field in block.outputs)

    @cached_property
    def sieves(self) -> list[Sieve]:
        relations, keys = self.block.relations, self.block.inner_keys()
        stated = [pair for condition, pair in keys.items() if not condition.is_replaced]
        pairs = [*stated, *(pair[::-1] for pair in stated), *self.block.equal_pairs()]
        found = [Sieve(*pair, False) for pair in pairs]
        for number, relation in enumerate(relations):
            for pair in map(self.block.equated, relation.on) if relation.kind == "LEFT" else ():
                if pair and (ends := sorted(pair, key=lambda f: f.relation))[1].relation == number:
                    found.append(Sieve(ends[0], ends[1], True))
        return [each for each in found if _kind(each.source) == _kind(each.target) != ""]

    @cached_property
    def bonds(self) -> list[int]:
        """The sets that some condition or outer join ties together."""
        return [each.needs for each in self._factors if each.needs.bit_count() > 1]

    @cached_property
    def _anchor(self) -> int:
        """A set must have these to aggregate early. Two sides of a join then never both do."""
        owners = {field.relation for field in self.block.fields.values() if field.is_aggregated}
        return sum(1 << number for number in owners or [int(self._filtered.argmax())])

    def _rows(self, masks: Masks) -> Floats:
        needs, factors, unless = map(np.array, zip(*self._factors, strict=True))
        logs = (masks[:, None] & (needs | unless) == needs) @ np.log(factors)
        return np.asarray(np.exp(logs.clip(0, math.log(_MOST_ROWS))))

    def _groups(self, is_key: Any, fields: list[Field], rows: Floats) -> Floats:
        """A relation has no more combinations of keys than it has rows."""
        logs = np.zeros((len(fields), len(self._filtered)))
        for place, field in enumerate(fields):
            logs[place, field.relation] = math.log(self._distinct(field))
        total = np.minimum(is_key @ logs, np.log(self._filtered)).sum(axis=1)
        possible = np.exp(total.clip(0, math.log(_MOST_ROWS)))
        return np.asarray(np.maximum(1, -possible * np.expm1(-rows / possible)))

    def _add_conditions(self) -> None:
        by_needs = defaultdict[int, list[Condition]](list)
        for condition in self.block.conditions:
            by_needs[condition.needs].append(condition)
        for needs, conditions in by_needs.items():
            terms = [condition.expression for condition in conditions]
            implied = [term for n in members(needs) for term in self.block.relations[n].implied]
            has_implied = any(isinstance(term, exp.Or) for term in terms)
            counted = self._selectivity.of_all(implied) if has_implied else 1
            self._factors.append(_Factor(needs, min(1, self._share(terms) / counted)))
        # However equal columns were chained, each but the one with the fewest values counts once.
        for condition, pair in self.block.inner_keys().items():
            if condition.is_replaced:
                self._factors.append(_Factor(condition.needs, max(map(self._distinct, pair))))
        for equals in self.block.equals:
            ordered = sorted(equals, key=self._distinct)
            for (place, a), (_, b) in itertools.combinations(enumerate(ordered), 2):
                share = 1 / self._distinct(b)
                self._factors.append(_Factor(_mask([a, b]), share, _mask(ordered[:place])))

    def _add_outer_joins(self) -> None:
        for number, relation in enumerate(self.block.relations):
            if relation.kind != "INNER":
                left, right = self._rows(np.array([relation.after]))[0], self._filtered[number]
                least = {"LEFT": 1 / right, "RIGHT": 1 / left, "FULL": 1 / min(left, right)}
                share = max(self._share(relation.on), least[relation.kind])
                self._factors.append(_Factor(relation.after | 1 << number, share))

    def _share(self, terms: list[exp.Expr]) -> float:
        """The parts of a composite key are not independent: together they identify a row."""
        pairs = [pair for pair in map(self.block.equated, terms) if pair]
        values = [max(map(self._distinct, pair)) for pair in pairs] or [1]
        rows = min((self.stored[field.relation] for pair in pairs for field in pair), default=1)
        others = self._selectivity.of_all([term for term in terms if not self.block.equated(term)])
        return others / max(*values, min(math.prod(values), rows))

    def _distinct(self, field: Field) -> float:
        """With no figure, a column that is joined on is taken for a key."""
        rows = self.stored[field.relation]
        guess = rows if field.is_key else math.sqrt(rows)
        return max(1, min(rows, (field.entry and field.entry.distinct) or guess))

    def _stored(self, relation: Relation, catalogue: Catalogue) -> float:
        """The rows that a scan goes through."""
        if isinstance(relation.source, Block):
            return self.inner[relation].result[0]
        table = catalogue.tables[relation.source]
        if relation.minutes and table.rows_per_minute:
            return max(1, relation.minutes * table.rows_per_minute)
        return max(1, table.rows * (_RANGE_SHARE if relation.minutes else 1))


def _mask(fields: list[Field]) -> int:
    return sum({1 << field.relation for field in fields})


def _width(field: Field) -> float:
    """As Arrow holds it."""
    return (field.entry.bytes or _WIDTHS.get(field.entry.type, 16)) if field.entry else 8


def _kind(field: Field) -> str:
    return _KINDS.get(field.entry.type, "") if field.entry else ""
