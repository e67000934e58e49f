"""Binding what follows the joins: the select list, grouping, ordering and limits."""

from sqlglot import exp

from vaws_spark.sites import dialect
from vaws_spark.sites.planning.blocks import Block, Field
from vaws_spark.sites.planning.scopes import Scope

JOINED = "_joined"  # the alias of the joined rows

# A partial aggregate also sees rows that a later join drops, so it must not fail on any.
_FALLIBLE = exp.Div, exp.IntDiv, exp.Mod, exp.Cast, exp.Anonymous, exp.Distinct
_AVERAGED = {
    "tinyint",
    "smallint",
    "int",
    "bigint",
    "float",
    "double",
}  # decimals would round twice


def bind_finish(query: exp.Select, block: Block, scope: Scope) -> None:
    finish = block.finish = query.copy()
    for clause in "from_", "joins", "where":
        finish.set(clause, None)

    def exposed(field: Field) -> exp.Column:
        is_plain = scope.matches(field.name) == [field]
        name = field.name if is_plain else f"{field.name}#{field.id}"
        block.exposed[name] = field
        return exp.column(name, JOINED, quoted=True)

    items: list[exp.Expr] = []
    for item in finish.expressions:
        if item.is_star:
            fields = scope.of_table(item.table if isinstance(item, exp.Column) else "")
            items += [exposed(field).as_(field.name, quoted=True) for field in fields]
        elif isinstance(item, exp.Column):
            items.append(item.as_(item.name, quoted=True))
        else:
            items.append(item)
    finish.set("expressions", items)
    aliases = {item.alias.lower() for item in items}

    mentions: list[tuple[exp.Column, Field]] = []
    for column in list(finish.find_all(exp.Column)):
        if column.is_star:
            dialect.refuse("table.* within an expression")
        if column.table == JOINED and column.name in block.exposed:
            mentions.append((column, block.exposed[column.name]))
            continue
        if _is_alias(column, items, scope):
            continue
        field = scope.resolve(column)
        qualified = exposed(field)
        mentions.append((column.replace(qualified) if column.table else column, field))

    owners = {id(column): field for column, field in mentions}
    for number, item in enumerate(finish.expressions):
        block.outputs.append((item.alias or f"_{number}", owners.get(id(item.unalias()))))
    calls = [node for node in finish.walk() if dialect.is_aggregate(node)]
    inside = {id(column) for call in calls for column in call.find_all(exp.Column)}
    for column, field in mentions:
        field.is_aggregated |= id(column) in inside
        field.is_output |= id(column) not in inside
    if calls or finish.args.get("group") or finish.args.get("distinct"):
        block.group_by = [field for field in block.fields.values() if field.is_output]
        is_inner = all(relation.kind == "INNER" for relation in block.relations)
        if is_inner and all(_is_divisible(call, owners, aliases) for call in calls):
            block.partials = {dialect.sql(call): _bound(call, owners) for call in calls}


def _is_alias(column: exp.Column, items: list[exp.Expr], scope: Scope) -> bool:
    """Whether it surely names an item of the select list, and so needs no column."""
    named = [item for item in items if item.alias.lower() == column.name.lower()]
    if column.table or not any(item is not column.find_ancestor(exp.Alias) for item in named):
        return False
    return isinstance(column.parent, exp.Ordered) or len(scope.matches(column.name)) != 1


def _is_divisible(call: exp.Expr, owners: dict[int, Field], aliases: set[str]) -> bool:
    columns, name = list(call.find_all(exp.Column)), call.name.lower()
    entries = [field.entry if (field := owners.get(id(each))) else None for each in columns]
    if len(call.expressions) != 1 or not all(entries) or call.expressions[0].find(*_FALLIBLE):
        return False
    if call.find_ancestor(exp.Order) and any(each.name.lower() in aliases for each in columns):
        return False  # Spark would take the alias
    if name in ("avg", "mean"):
        is_bare = isinstance(call.expressions[0], exp.Column)
        return is_bare and entries[0] is not None and entries[0].type in _AVERAGED
    return name in ("count", "sum", "min", "max")


def _bound(call: exp.Expr, owners: dict[int, Field]) -> exp.Anonymous:
    ids = {dialect.sql(column): owners[id(column)].id for column in call.find_all(exp.Column)}
    bound = call.transform(
        lambda node: exp.column(ids[dialect.sql(node)]) if isinstance(node, exp.Column) else node
    )
    assert isinstance(bound, exp.Anonymous)
    return bound
