"""A plan as text."""

from collections import defaultdict
from collections.abc import Iterator

from sqlglot import exp

from vaws_spark.sites import dialect
from vaws_spark.sites.catalogue import Catalogue
from vaws_spark.sites.planning.blocks import Block, Field, members
from vaws_spark.sites.planning.steps import Step

_LONGEST = 140


def tree(root: Step) -> str:
    return "\n".join(_lines(root))


def views(root: Step, catalogue: Catalogue) -> str:
    seen = defaultdict[str, list[str]](list)
    for step in reversed(list(root.walk())):
        if step.kind == "read" and not step.inputs:
            seen[step.site].append(f"its own {_relations(step)}")
        if step.kind == "ship" and step is not root:
            (source,), block = step.inputs, step.block
            fields = block.fields.values()
            kept = [
                _named(block, f)
                for f in fields
                if f.outlives(step.mask, is_grouped=step.is_grouped)
            ]
            kept += ["partial aggregates"] * (step.is_grouped and bool(block.partials))
            seen[step.site].append(f"from {source.site}: {', '.join(kept) or 'a number of rows'}")
            if step.sieve:
                keys = _named(block, step.sieve.source)
                seen[source.site].append(f"from {step.site}: a Bloom filter of {keys}")
    seen[root.site].append("the answer")
    lines = ["What each site gets to see:"]
    for name, site in catalogue.sites.items():
        if name in seen:
            lines += [f"  {name} (level {site.level})", *(f"    {each}" for each in seen[name])]
    idle = [name for name in catalogue.sites if name not in seen]
    return "\n".join(lines + [f"  Nothing goes to {', '.join(idle)}."] * bool(idle))


def amount(size: float) -> str:
    """
    >>> amount(999), amount(1_250_000)
    ('999 B', '1.2 MB')
    """
    power = min(4, (len(f"{size:.0f}") - 1) // 3)
    return f"{size / 1000**power:,.{int(power > 0)}f} {['B', 'kB', 'MB', 'GB', 'TB'][power]}"


def _lines(step: Step) -> Iterator[str]:
    yield _described(step)
    for number, each in enumerate(step.inputs, 1):
        first, rest = ("└─ ", "   ") if number == len(step.inputs) else ("├─ ", "│  ")
        yield from ((rest if n else first) + line for n, line in enumerate(_lines(each)))


def _described(step: Step) -> str:
    block, where = step.block, f"at {step.site} (~{step.rows:,.0f} rows)"
    if step.kind == "ship":
        text = f"SHIP {step.inputs[0].site} → {step.site} (~{amount(step.bytes)})"
        text += ", aggregated first" * step.is_grouped
        return text + (
            f", Bloom-filtered on {_named(block, step.sieve.target)}" if step.sieve else ""
        )
    if step.kind == "finish":
        clauses = ["group"] * (block.group_by is not None)
        clauses += [name for name in ("order", "limit") if block.finish.args.get(name)]
        return f"{', '.join(clauses) or 'select'} {where}"
    if step.kind == "join":
        outer = block.outer(step.inputs[1].mask)
        return f"{outer.kind.lower()} join {where}" if outer else f"join {where}"
    relation = block.relations[step.mask.bit_length() - 1]
    terms = [_with_names(block, each) for each in relation.filters + relation.implied]
    text = f"read {_relations(step)} {where}" + f" where {' AND '.join(terms)}" * bool(terms)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."


def _relations(step: Step) -> str:
    relations = [step.block.relations[number] for number in members(step.mask)]
    return ", ".join(r.source if isinstance(r.source, str) else r.alias for r in relations)


def _named(block: Block, field: Field) -> str:
    return f"{block.relations[field.relation].alias}.{field.name}"


def _with_names(block: Block, term: exp.Expr) -> str:
    named = term.transform(
        lambda n: exp.column(block.fields[n.name].name) if isinstance(n, exp.Column) else n
    )
    return f"({dialect.sql(named)})" if isinstance(named, exp.Or) else dialect.sql(named)
