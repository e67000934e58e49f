"""The share of rows that a condition keeps, from the catalogue's statistics or else by rule."""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime

from sqlglot import exp

from vaws_spark.sites.planning import conditions
from vaws_spark.sites.planning.blocks import Block, Field

_UNKNOWN, _PATTERN, _NULLS, _LEAST = 1 / 3, 0.1, 0.05, 1e-18


class Selectivity:
    def __init__(self, block: Block, distinct: Callable[[Field], float]) -> None:
        self._block, self._distinct = block, distinct

    def of_all(self, terms: list[exp.Expr]) -> float:
        """Terms are taken to be independent, except for the bounds on one column."""
        share, spans = 1.0, dict[Field, tuple[float, float]]()
        for term in terms:
            if found := self._span(term):
                low, high = spans.get(found[0], (0, 1))
                spans[found[0]] = max(low, found[1]), min(high, found[2])
            else:
                share *= self._of(term)
        for field, (low, high) in spans.items():
            share *= max(high - low, 1 / self._distinct(field))
        return max(share, _LEAST)

    def _of(self, term: exp.Expr) -> float:
        if isinstance(term, exp.Paren | exp.And | exp.Or):
            return 1 - math.prod(1 - self.of_all(arm) for arm in conditions.arms(term))
        if isinstance(term, exp.Not):
            return 1 - min(self.of_all([term.this]), 0.9)
        values = max(map(self._distinct, self._block.fields_in(term)), default=1)
        if isinstance(term, exp.EQ | exp.NullSafeEQ | exp.In):
            return min(1, max(1, len(term.expressions)) / values)
        if isinstance(term, exp.NEQ):
            return 1 - 1 / max(2, values)
        if isinstance(term, exp.Like | exp.ILike | exp.RegexpLike | exp.Escape):
            return 1 - _PATTERN if term.args.get("negate") else _PATTERN
        return _NULLS if isinstance(term, exp.Is) else _UNKNOWN

    def _span(self, term: exp.Expr) -> tuple[Field, float, float] | None:
        """The part of a column's range that it keeps, from 0 to 1."""
        if not isinstance(term.this, exp.Column) or len(self._block.fields_in(term)) != 1:
            return None
        field = self._block.fields[term.this.name]
        least, most = (_number(getattr(field.entry, end, None)) for end in ("min", "max"))
        if least is None or most is None or least >= most:
            return None
        if isinstance(term, exp.Between):
            low, high = _number(term.args["low"]), _number(term.args["high"])
        elif isinstance(term, exp.GT | exp.GTE):
            low, high = _number(term.expression), most
        elif isinstance(term, exp.LT | exp.LTE):
            low, high = least, _number(term.expression)
        else:
            return None
        if low is None or high is None:
            return None
        return field, (low - least) / (most - least), (high - least) / (most - least)


def _number(value: object) -> float | None:
    """A time is its days."""
    if isinstance(value, exp.Cast | exp.Paren):
        return _number(value.this)
    if isinstance(value, exp.Expr):
        with suppress(ValueError):
            if value.is_number:
                return float(value.to_py())
            return _number(datetime.fromisoformat(value.name)) if value.is_string else None
    if isinstance(value, date):
        return (
            value.toordinal() + getattr(value, "hour", 0) / 24 + getattr(value, "minute", 0) / 1440
        )
    return value if isinstance(value, float) else None
