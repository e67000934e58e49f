"""One SELECT, taken apart. A set of its relations is a mask, with a bit for each."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from sqlglot import exp

from vaws_spark.sites.catalogue import Catalogue, Column
from vaws_spark.sites.labels import Label

JoinKind = Literal["INNER", "LEFT", "RIGHT", "FULL"]

INTEGERS = frozenset(["tinyint", "smallint", "int", "bigint"])


@dataclass(eq=False)
class Field:
    """A relation's column."""

    id: str  # its name within fragments, and in the expressions here
    name: str
    relation: int
    entry: Column | None  # None if a subquery computes it
    is_filtered: bool = False  # on its own relation alone
    joins: int = 0  # it is needed until these relations have all been joined
    # The relations with a column that must equal it, and those of them that come before its own.
    # Of such columns only the first is carried on.
    peers: int = 0
    elders: int = 0
    is_output: bool = False  # it is needed at the end, outside any aggregate
    is_aggregated: bool = False

    @property
    def is_key(self) -> bool:
        return bool(self.joins | self.peers)

    @property
    def is_read(self) -> bool:
        return bool(self.is_filtered or self.is_key or self.is_output or self.is_aggregated)

    def outlives(self, joined: Any, *, is_grouped: bool) -> Any:
        """Whether the join of these relations has it. They are a mask, or an array of masks."""
        is_first = (self.peers & ~joined != 0) & (self.elders & joined == 0)
        is_final = self.is_output or (self.is_aggregated and not is_grouped)
        is_needed = (self.joins & ~joined != 0) | is_first | is_final
        return (joined >> self.relation & 1 == 1) & is_needed


@dataclass(eq=False)
class Relation:
    alias: str
    source: "str | Block"  # a table's name, or a subquery
    fields: list[Field]
    minutes: float | None = None  # of its [RANGE ...], which is the first of its filters
    filters: list[exp.Expr] = field(default_factory=list)
    implied: list[exp.Expr] = field(default_factory=list)  # by a condition on several relations
    # An outer join takes this relation alone on its right, and at least `after` on its left.
    kind: JoinKind = "INNER"
    on: list[exp.Expr] = field(default_factory=list)
    after: int = 0

    @property
    def is_barrier(self) -> bool:
        """Whether it pads the rows on its left, so that its left side is exactly `after`."""
        return self.kind in ("RIGHT", "FULL")


@dataclass(eq=False)
class Condition:
    expression: exp.Expr
    needs: int  # it applies at the first join that has all of these
    is_replaced: bool = False  # by one of the block's `equals`


@dataclass(eq=False)
class Block:
    relations: list[Relation] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)
    fields: dict[str, Field] = field(default_factory=dict)  # by id
    equals: list[list[Field]] = field(default_factory=list)  # groups that inner joins equate
    # What follows the joins: the SELECT without its FROM and WHERE. Its columns keep their names,
    # so that Spark decides between a column and an alias as it would have.
    finish: exp.Select = field(default_factory=exp.Select)
    exposed: dict[str, Field] = field(default_factory=dict)  # by those names
    outputs: list[tuple[str, Field | None]] = field(default_factory=list)
    group_by: list[Field] | None = None  # the columns behind its groups, if it has any
    # The aggregates, by their text in `finish`, if all can be computed in parts.
    partials: dict[str, exp.Anonymous] | None = None

    @property
    def everything(self) -> int:
        return (1 << len(self.relations)) - 1

    def outer(self, right: int) -> Relation | None:
        """The relation whose outer join it is, if a join has these on its right."""
        relation = self.relations[right.bit_length() - 1]
        return relation if right.bit_count() == 1 and relation.kind != "INNER" else None

    def equated(self, term: exp.Expr) -> tuple[Field, Field] | None:
        """The two columns, if it says only that those of two relations are equal."""
        sides = (term.this, term.expression) if isinstance(term, exp.EQ) else ()
        fields = [self.fields[side.name] for side in sides if isinstance(side, exp.Column)]
        return (fields[0], fields[1]) if len({f.relation for f in fields}) == 2 else None

    def inner_keys(self) -> dict[Condition, tuple[Field, Field]]:
        """The pairs of columns that inner joins equate, where no outer join comes between."""
        return {
            condition: pair
            for condition in self.conditions
            if (pair := self.equated(condition.expression))
            and condition.needs.bit_count() == 2
            and all(self.relations[field.relation].kind == "INNER" for field in pair)
        }

    def equal_pairs(self) -> list[tuple[Field, Field]]:
        return [pair for group in self.equals for pair in itertools.permutations(group, 2)]

    def fields_in(self, expression: exp.Expr) -> list[Field]:
        return [self.fields[column.name] for column in expression.find_all(exp.Column)]

    def rules(self, mask: int, catalogue: Catalogue) -> dict[str, Label]:
        """Those of every column that these relations read, for whatever purpose."""
        rules: dict[str, Label] = {}
        for relation in (self.relations[number] for number in members(mask)):
            if isinstance(source := relation.source, Block):
                rules |= source.rules(source.everything, catalogue)
            else:
                rules |= catalogue.rules(source, [f.name for f in relation.fields if f.is_read])
        return rules


def members(mask: int) -> Iterator[int]:
    return (number for number in range(mask.bit_length()) if mask >> number & 1)
