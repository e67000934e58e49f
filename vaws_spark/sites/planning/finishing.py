"""Binding what follows the joins: the select list, grouping, ordering and limits."""

from sqlglot import exp

from vaws_spark.sites import dialect
from vaws_spark.sites.planning import conditions
from vaws_spark.sites.planning.blocks import INTEGERS, Block, Field
from vaws_spark.sites.planning.scopes import Scope

JOINED = "_joined"  # the alias of the joined rows

_AVERAGED = INTEGERS | {"float", "double"}  # a decimal would be rounded twice

Owners = dict[int, Field]  # by the `id` of each column in the finish


def bind_finish(query: exp.Select, block: Block, scope: Scope) -> None:
    finish = block.finish = query.copy()
    for clause in "from_", "joins", "where":
        finish.set(clause, None)
    owners = _expose_columns(block, scope)
    for number, item in enumerate(finish.expressions):
        name = item.output_name.partition("#")[0] if item.find(exp.Column) else item.alias
        block.outputs.append((item.alias or name or f"_{number}", owners.get(id(item.unalias()))))
    calls = [node for node in finish.walk() if dialect.is_aggregate(node)]
    inside = {id(column) for call in calls for column in call.find_all(exp.Column)}
    for column, field in owners.items():
        field.is_aggregated |= column in inside
        field.is_output |= column not in inside
    if calls or finish.args.get("group") or finish.args.get("distinct"):
        block.group_by = [field for field in block.fields.values() if field.is_output]
        is_inner = all(relation.kind == "INNER" for relation in block.relations)
        aliases = {item.alias.lower() for item in finish.expressions}
        if is_inner and all(_is_divisible(call, owners, aliases) for call in calls):
            block.partials = {dialect.sql(call): _bound(call, owners) for call in calls}


def _expose_columns(block: Block, scope: Scope) -> Owners:
    """Expand the stars, and make each column one of the joined rows, unless it is an alias."""
    owners: Owners = {}
    selected: dict[Field, int] = {}  # those that are items by themselves, with their places

    def exposed(field: Field, *, is_qualified: bool = True) -> exp.Column:
        name = field.name if scope.matches(field.name) == [field] else f"{field.name}#{field.id}"
        column = exp.column(name, JOINED if is_qualified else None, quoted=True)
        block.exposed[name], owners[id(column)] = field, field
        return column

    items: list[exp.Expr] = []
    for item in block.finish.expressions:
        table = item.table if isinstance(item, exp.Column) else ""
        if not (item.is_star or table):
            items.append(item)
            continue
        for field in scope.of_table(table) if item.is_star else [scope.resolve(item)]:
            selected[field], column = len(items), exposed(field)
            is_plain = column.name == field.name
            items.append(column if is_plain else column.as_(field.name, quoted=True, copy=False))
    block.finish.set("expressions", items)

    for column in [each for each in block.finish.find_all(exp.Column) if id(each) not in owners]:
        is_sort_key = isinstance(column.parent, exp.Ordered)
        matches = scope.matches(column.name, column.table)
        own = [field for field in matches if field in selected]
        if not column.table and _names_an_item(column, items):
            if is_sort_key or not matches or (len(matches) > 1 and len(own) != 1):
                continue
            if len(matches) > 1:  # Spark takes the one that was selected
                column.replace(exposed(own[0]))
                continue
        field = scope.resolve(column)
        if is_sort_key and own:  # above a DISTINCT, only the items have names
            column.replace(exp.Literal.number(selected[field] + 1))
        else:
            column.replace(exposed(field, is_qualified=bool(column.table)))
    return owners


def _names_an_item(column: exp.Column, items: list[exp.Expr]) -> bool:
    """Of the select list, other than the one that it is in."""
    named = [item for item in items if item.output_name.lower() == column.name.lower()]
    is_listed = column.find_ancestor(exp.Group, exp.Having, exp.Order) is None
    return any(
        not any(node is column for node in item.walk()) and (item.alias or not is_listed)
        for item in named
    )


def _is_divisible(call: exp.Expr, owners: Owners, aliases: set[str]) -> bool:
    columns, name = list(call.find_all(exp.Column)), call.name.lower()
    entries = [field.entry if (field := owners.get(id(each))) else None for each in columns]
    if len(call.expressions) != 1 or not all(entries) or call.find(exp.Distinct):
        return False
    # A partial aggregate also sees rows that a later join drops, so it must not fail on any.
    is_whole = {id(c) for c, e in zip(columns, entries, strict=True) if e and e.type in INTEGERS}
    sums = ([*map(id, n.find_all(exp.Column))] for n in call.find_all(exp.Add, exp.Sub, exp.Mul))
    if conditions.can_fail(call.expressions[0]) or any(s and {*s} <= is_whole for s in sums):
        return False
    if call.find_ancestor(exp.Order) and any(each.name.lower() in aliases for each in columns):
        return False  # Spark would take the alias
    if name in ("avg", "mean"):
        is_bare = isinstance(call.expressions[0], exp.Column)
        return is_bare and entries[0] is not None and entries[0].type in _AVERAGED
    return name in ("count", "sum", "min", "max")


def _bound(call: exp.Expr, owners: Owners) -> exp.Anonymous:
    ids = {dialect.sql(column): owners[id(column)].id for column in call.find_all(exp.Column)}
    bound = call.transform(
        lambda node: exp.column(ids[dialect.sql(node)]) if isinstance(node, exp.Column) else node
    )
    assert isinstance(bound, exp.Anonymous)
    return bound
