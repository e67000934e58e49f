"""Cutting a plan where its rows change site, into fragments of plain SQL."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from sqlglot import exp

from vaws_spark.sites import dialect
from vaws_spark.sites.messages import Fragment, SieveIn, SieveOut
from vaws_spark.sites.planning.blocks import Block, Field
from vaws_spark.sites.planning.finishing import JOINED
from vaws_spark.sites.planning.steps import Step

TypeOf = Callable[[str], str]  # the SQL type of the one column of a query that reads no table


def cut(root: Step, type_of: TypeOf) -> list[Fragment]:
    """Each comes after those that it reads. The last makes the answer."""
    cutter = _Cutter(type_of)
    last = root.inputs[0] if root.kind == "ship" else root
    fragment = cutter.start(last.site, root.site)
    cutter.write(last, fragment)
    fragment.is_answer = True
    return [*cutter.done, fragment]


@dataclass(frozen=True)
class _Rows:
    name: str
    has_states: bool = False  # they are partial aggregates


class _Cutter:
    def __init__(self, type_of: TypeOf) -> None:
        self.done: list[Fragment] = []
        self._type_of, self._numbers = type_of, count()

    def start(self, site: str, to: str) -> Fragment:
        return Fragment(name=f"_f{next(self._numbers)}", site=site, to=to)

    def write(self, step: Step, fragment: Fragment) -> _Rows:
        """Add to the fragment what computes this step."""
        if step.kind == "ship":
            return self._hand_over(step, self.start(step.inputs[0].site, step.site), fragment)
        if step.kind == "read":
            return self._read(step, fragment)
        return self._join(step, fragment) if step.kind == "join" else self._finish(step, fragment)

    def _hand_over(self, step: Step, maker: Fragment, reader: Fragment) -> _Rows:
        rows = self.write(step.inputs[0] if step.kind == "ship" else step, maker)
        if step.is_grouped:
            rows = self._group(step, rows, maker)
        self.done.append(maker)
        reader.inputs.append(maker.name)
        return _Rows(maker.name, rows.has_states)

    def _read(self, step: Step, fragment: Fragment) -> _Rows:
        relation = step.block.relations[step.mask.bit_length() - 1]
        if isinstance(table := relation.source, Block):
            ids = ", ".join(field.id for field in relation.fields)
            source = f"{self.write(step.inputs[0], fragment).name} AS _subquery({ids})"
        else:
            fields = [field for field in relation.fields if field.is_read]
            names = {*fragment.reads.get(table, ()), *(field.name for field in fields)}
            fragment.reads[table] = sorted(names)
            items = [f"{dialect.quoted(field.name)} AS {field.id}" for field in fields]
            source = self._emit(fragment, items, dialect.quoted(table))
        where = _clause("WHERE", relation.filters + relation.implied)
        return _Rows(self._emit(fragment, _kept(step, has_states=False), source + where))

    def _join(self, step: Step, fragment: Fragment) -> _Rows:
        block, (first, second) = step.block, step.inputs
        if second.sieve:
            keys = self.start(step.site, step.site)
            sifted = self.start(second.inputs[0].site, step.site)
            keys.sieve_out = SieveOut(column=second.sieve.source.id, to=sifted.site)
            sifted.sieve_in = SieveIn(block=keys.sieve_name, column=second.sieve.target.id)
            left = self._hand_over(first, keys, fragment)
            right = self._hand_over(second, sifted, fragment)
        else:
            left, right = self.write(first, fragment), self.write(second, fragment)
        due = _due(block, first.mask, second.mask)
        outer = block.outer(second.mask)
        kind, on, where = (outer.kind, outer.on, due) if outer else ("INNER", due, [])
        source = f"{left.name} {kind} JOIN {right.name}{_clause('ON', on or [exp.true()])}"
        has_states = left.has_states or right.has_states
        items = _kept(step, has_states=has_states) + list(_states(block)) * has_states
        return _Rows(self._emit(fragment, items, source + _clause("WHERE", where)), has_states)

    def _group(self, step: Step, rows: _Rows, fragment: Fragment) -> _Rows:
        keys, states = _kept(step, has_states=True), _states(step.block)
        items = [
            f"{f'{merge}({name})' if rows.has_states else partial} AS {name}"
            for name, (partial, merge) in states.items()
        ]
        return _Rows(
            self._emit(fragment, keys + items, f"{rows.name} GROUP BY {', '.join(keys)}"), True
        )

    def _finish(self, step: Step, fragment: Fragment) -> _Rows:
        block, rows = step.block, self.write(step.inputs[0], fragment)
        finish, items = block.finish.copy(), []
        for name, field in block.exposed.items():
            if field.outlives(step.mask, is_grouped=rows.has_states):
                items.append(f"{field.id} AS {dialect.quoted(name)}")
        if rows.has_states:
            items += _states(block)
            merges = {
                text: exp.paren(
                    dialect.parse(f"SELECT {self._merged(block, n, call)} FROM t").selects[0]
                )
                for n, (text, call) in enumerate((block.partials or {}).items())
            }
            for call in [node for node in finish.walk() if dialect.is_aggregate(node)]:
                call.replace(merges[dialect.sql(call)].copy())
        joined = exp.table_(self._emit(fragment, items, rows.name), alias=JOINED)
        fragment.steps[name := f"_s{next(self._numbers)}"] = dialect.sql(finish.from_(joined))
        return _Rows(name)

    def _merged(self, block: Block, number: int, call: exp.Anonymous) -> str:
        function, state = call.name.lower(), f"_a{number}"
        if function in ("avg", "mean"):
            return f"sum({state}) / nullif(sum({state}n), 0)"
        if function == "count":
            return f"coalesce(sum({state}), 0)"
        if function != "sum":
            return f"{function}({state})"
        # A sum of sums of decimals has more digits, which would change what is computed from it.
        nulls = [
            f"CAST(NULL AS {_type(f)}) AS {f.id}" for f in dict.fromkeys(block.fields_in(call))
        ]
        kind = self._type_of(f"SELECT {dialect.sql(call)} FROM (SELECT {', '.join(nulls) or 1})")
        return f"CAST(sum({state}) AS {kind})"

    def _emit(self, fragment: Fragment, items: list[str], source: str) -> str:
        name = f"_s{next(self._numbers)}"
        fragment.steps[name] = f"SELECT {', '.join(items) or f'TRUE AS {name}'} FROM {source}"
        return name


def _due(block: Block, left: int, right: int) -> list[exp.Expr]:
    """The conditions that the join of these two is the first to be able to apply."""
    found = [
        each.expression
        for each in block.conditions
        if not (each.is_replaced or each.needs & ~(left | right))
        and each.needs & ~left
        and each.needs & ~right
    ]
    for group in block.equals:
        a, b = (next((f for f in group if side >> f.relation & 1), None) for side in (left, right))
        found += [exp.column(a.id).eq(exp.column(b.id))] if a and b else []
    return found


def _kept(step: Step, *, has_states: bool) -> list[str]:
    fields = step.block.fields.values()
    return [field.id for field in fields if field.outlives(step.mask, is_grouped=has_states)]


def _states(block: Block) -> dict[str, tuple[str, str]]:
    """The columns of partial aggregates: what makes each from rows, and what merges it."""
    states = {}
    for number, call in enumerate((block.partials or {}).values()):
        function, argument = call.name.lower(), dialect.sql(call.expressions[0])
        if function in ("avg", "mean"):
            states[f"_a{number}"] = f"sum(CAST({argument} AS DOUBLE))", "sum"
            states[f"_a{number}n"] = f"count({argument})", "sum"
        else:
            states[f"_a{number}"] = dialect.sql(call), "sum" if function == "count" else function
    return states


def _clause(keyword: str, terms: list[exp.Expr]) -> str:
    """With no needless brackets: Spark reads `FROM t WHERE (c)` as an alias, and its column."""
    return f" {keyword} {dialect.sql(exp.and_(*terms))}" if terms else ""


def _type(field: Field) -> str:
    assert field.entry
    return field.entry.type
