"""What the column names in one SELECT refer to."""

import difflib
from dataclasses import dataclass, field

from sqlglot import exp

from vaws_spark.errors import QueryError
from vaws_spark.sites import dialect
from vaws_spark.sites.planning.blocks import Block, Field


@dataclass
class Scope:
    block: Block
    visible: list[Field] = field(default_factory=list)  # to a name with no table, and to `*`

    def of_table(self, alias: str) -> list[Field]:
        """With no alias, all that are visible."""
        found = [each for each in self.block.relations if each.alias == alias.lower()]
        if alias and len(found) != 1:
            known = ", ".join(each.alias for each in self.block.relations)
            raise QueryError(f"{alias} must name exactly one of the tables {known}.")
        return found[0].fields if alias else self.visible

    def matches(self, name: str, alias: str = "") -> list[Field]:
        return [each for each in self.of_table(alias) if each.name.lower() == name.lower()]

    def resolve(self, column: exp.Expr) -> Field:
        table = column.text("table")
        if len(found := self.matches(column.name, table)) == 1:
            return found[0]
        if found:
            owners = " or ".join(self.block.relations[each.relation].alias for each in found)
            raise QueryError(f"The column {column.name} could be of {owners}. Name its table.")
        names = [each.name for each in self.of_table(table)]
        nearest = ", ".join(difflib.get_close_matches(column.name, names, 5, 0))
        raise QueryError(f"There is no column {dialect.sql(column)}. The nearest are {nearest}.")

    def bound(self, expression: exp.Expr) -> exp.Expr:
        """A copy in which each column is a field's id."""
        return expression.transform(
            lambda node: exp.column(self.resolve(node).id) if isinstance(node, exp.Column) else node
        )

    def merge(self, names: list[str]) -> list[exp.Expr]:
        """The conditions for USING. Each such column then comes first, and only the left one."""
        pairs, newest = [], len(self.block.relations) - 1
        for name in names:
            pairs.append(pair := self.matches(name))
            if [each.relation == newest for each in pair] != [False, True]:
                raise QueryError(f"USING needs one column {name} on each side of its join.")
        others = [each for each in self.visible if not any(each in pair for pair in pairs)]
        self.visible = [pair[0] for pair in pairs] + others
        return [exp.column(left.id).eq(exp.column(right.id)) for left, right in pairs]
