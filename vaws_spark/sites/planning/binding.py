"""Resolving the names in FROM and WHERE, and finding the earliest place for each condition."""

import difflib
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, timezone
from functools import reduce
from itertools import count
from operator import or_
from typing import cast

import networkx as nx
from sqlglot import exp

from vaws_spark.errors import QueryError
from vaws_spark.sites import dialect
from vaws_spark.sites.catalogue import Catalogue, Column
from vaws_spark.sites.planning import conditions
from vaws_spark.sites.planning.blocks import Block, Condition, Field, JoinKind, Relation, members
from vaws_spark.sites.planning.finishing import bind_finish
from vaws_spark.sites.planning.scopes import Scope

MOST_RELATIONS = 40


def bind(query: exp.Select, catalogue: Catalogue, now: datetime, *, infers: bool = True) -> Block:
    """If it `infers`, then a = b and b = c let a be joined with c."""
    if sum(1 for _ in query.find_all(exp.Table, exp.Subquery)) > MOST_RELATIONS:
        raise QueryError(f"A query has at most {MOST_RELATIONS} tables and subqueries.")
    return _Binder(catalogue, now, infers, count()).bind(query)


class _Binder:
    def __init__(
        self, catalogue: Catalogue, now: datetime, infers: bool, ids: Iterator[int]
    ) -> None:
        self._catalogue, self._now, self._infers, self._ids = catalogue, now, infers, ids
        self._block = Block()
        self._scope = Scope(self._block)
        # For each relation, those that must be joined before its values are final. They are not
        # while an outer join may still replace them with nulls.
        self._settled: list[int] = []

    def bind(self, query: exp.Select) -> Block:
        self._add(query.args["from_"].this)
        for join in query.args.get("joins") or []:
            self._join(join)
        for each in conditions.conjuncts(
            where.this if (where := query.args.get("where")) else None
        ):
            self._place(self._scope.bound(each))
        if self._infers:
            self._gather_equals()
        for condition in self._block.conditions:
            if not condition.is_replaced:
                self._keep_until(condition.expression, condition.needs)
        bind_finish(query, self._block, self._scope)
        return self._block

    def _add(self, node: exp.Expr) -> Relation:
        number, source = len(self._block.relations), cast("str | Block", node.name.lower())
        columns: list[tuple[str, Column | None]]
        if isinstance(node, exp.Subquery):
            source = _Binder(self._catalogue, self._now, self._infers, self._ids).bind(node.this)
            columns = [(name, field.entry if field else None) for name, field in source.outputs]
        elif table := self._catalogue.tables.get(str(source)):
            columns = list(table.columns.items())
        else:
            nearest = difflib.get_close_matches(str(source), self._catalogue.tables, 5, 0)
            raise QueryError(f"There is no table {node.name}. There are {', '.join(nearest)}.")
        if renamed := node.alias_column_names:
            if isinstance(source, str):
                dialect.refuse("a list of column names after a table's alias")
            if len(renamed) != len(columns):
                raise QueryError(f"{node.alias} names {len(renamed)} of {len(columns)} columns.")
            columns = [(name, entry) for name, (_, entry) in zip(renamed, columns, strict=True)]
        fields = [Field(f"c{next(self._ids)}", name, number, entry) for name, entry in columns]
        alias = node.alias or (source if isinstance(source, str) else f"subquery {number + 1}")
        self._block.relations.append(relation := Relation(alias.lower(), source, fields))
        self._block.fields |= {field.id: field for field in fields}
        self._scope.visible += fields
        self._settled.append(1 << number)
        if length := node.meta.get(dialect.RANGE):
            self._limit_time(relation, timedelta(microseconds=length))
        return relation

    def _limit_time(self, relation: Relation, length: timedelta) -> None:
        if not (time := self._catalogue.tables[str(relation.source)].time):
            raise QueryError(f"[RANGE ...] needs tables.{relation.source}.time in the catalogue.")
        field = next(field for field in relation.fields if field.name == time)
        end = self._now.astimezone(timezone.utc).replace(tzinfo=None)
        kind = exp.DataType.build(str(field.entry and field.entry.type), dialect="spark")
        since, until = (exp.cast(exp.convert(str(moment)), kind) for moment in (end - length, end))
        column = exp.column(field.id)
        self._filter(relation.filters, exp.and_(column >= since, column < until))
        relation.minutes = length / timedelta(minutes=1)

    def _join(self, join: exp.Join) -> None:
        number, relation = len(self._block.relations), self._add(join.this)
        own, kind = 1 << number, cast(JoinKind, join.side or "INNER")
        terms = [self._scope.bound(each) for each in conditions.conjuncts(join.args.get("on"))]
        if shared := join.args.get("using"):
            if kind in ("RIGHT", "FULL"):
                dialect.refuse(f"{kind} JOIN with USING (write ON)")
            terms += self._scope.merge([each.name for each in shared])
        if kind == "INNER":
            for term in terms:
                self._place(term)
            return
        relation.kind = kind
        for term in terms:
            if kind == "LEFT" and self._needs(term) == own:
                self._filter(relation.filters, term)
            else:
                relation.on.append(term)
        if relation.is_barrier:
            relation.after = own - 1
            padded = range(number + (kind == "FULL"))
        else:
            relation.after = _union(map(self._needs, relation.on)) & ~own or self._settled[0]
            padded = range(number, number + 1)
        for each in padded:
            self._settled[each] = relation.after | own
        for term in relation.on:
            self._keep_until(term, relation.after | own)

    def _place(self, term: exp.Expr) -> None:
        needs = self._needs(term)
        if needs.bit_count() == 1:
            self._filter(self._block.relations[needs.bit_length() - 1].filters, term)
            return
        self._block.conditions.append(Condition(term, needs))
        # (a1 AND b1) OR (a2 AND b2) implies a1 OR a2.
        choices = [[t for t in arm if not conditions.can_fail(t)] for arm in conditions.arms(term)]
        for number in members(needs) if len(choices) > 1 else ():
            own = [[each for each in arm if self._needs(each) == 1 << number] for arm in choices]
            if all(own):
                self._filter(self._block.relations[number].implied, conditions.any_of(own))

    def _gather_equals(self) -> None:
        """Groups of three or more columns, of one type and each in a relation of its own."""
        block = self._block
        keys = {condition: pair for condition, pair in block.inner_keys().items() if _alike(*pair)}
        for group in nx.connected_components(nx.Graph(list(keys.values()))):
            peers = _union(1 << field.relation for field in group)
            if 2 < len(group) == peers.bit_count():
                block.equals.append(sorted(group, key=lambda field: field.relation))
                for field in group:
                    field.peers, field.elders = peers, peers & (1 << field.relation) - 1
        for condition, (first, _) in keys.items():
            condition.is_replaced = bool(first.peers)

    def _filter(self, filters: list[exp.Expr], term: exp.Expr) -> None:
        filters.append(term)
        for field in self._block.fields_in(term):
            field.is_filtered = True

    def _keep_until(self, term: exp.Expr, joined: int) -> None:
        for field in self._block.fields_in(term):
            field.joins |= joined

    def _needs(self, term: exp.Expr) -> int:
        fields = self._block.fields_in(term)
        return _union(self._settled[field.relation] for field in fields) or self._settled[0]


def _alike(a: Field, b: Field) -> bool:
    return bool(a.entry and b.entry and a.entry.type == b.entry.type)


def _union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)
