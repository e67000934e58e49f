"""The part of Spark SQL that sites run. Both a user's query and a site's fragment go through here.

All that it admits gives the same value at every site, and reads nothing but its tables.
"""

import logging
import re
from typing import Any, ClassVar, NoReturn

from sqlglot import exp
from sqlglot.dialects.spark import Spark
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.parsers.spark import SparkParser
from sqlglot.tokens import Token, TokenType

from vaws_spark.durations import SECOND, microseconds
from vaws_spark.errors import QueryError, UnsupportedOperationError

MOST_CHARACTERS = 200_000
RANGE = "range"  # in a table's `meta`: the microseconds of its [RANGE ...]

_AGGREGATES = """count sum min max avg mean count_if bool_and bool_or every min_by max_by median
    percentile approx_count_distinct stddev stddev_pop stddev_samp variance var_pop var_samp corr
    covar_pop covar_samp"""
_SCALARS = """abs ceil ceiling floor round bround sign sqrt pow power exp ln log log10 log2 mod pmod
    greatest least coalesce nvl ifnull nullif isnan isnull isnotnull try_divide positive
    length lower upper concat concat_ws substr left right ltrim rtrim lpad rpad replace instr
    split_part startswith endswith contains regexp_extract regexp_replace initcap reverse hex
    md5 sha1 sha2 year quarter month day dayofmonth dayofweek dayofyear weekofyear hour minute
    second date to_date to_timestamp date_add date_sub add_months datediff months_between last_day
    date_trunc trunc date_format make_date unix_seconds timestamp_seconds"""
AGGREGATES = frozenset(_AGGREGATES.split())
_FUNCTIONS = AGGREGATES | {*_SCALARS.split()}

# The nodes that are admitted. Those that have clauses list them.
_CLAUSES = {
    "Select": "expressions distinct from_ joins where group having order limit offset",
    "Table": "this alias",
    "Subquery": "this alias",
    "Join": "this side kind on using",
    "Group": "expressions",
    "Order": "expressions",
    "Ordered": "this desc nulls_first",
    "Limit": "expression",
    "Distinct": "expressions",
    "Column": "this table",
    "Star": "",
    "In": "this expressions",
}
_NODES = """From Where Having Offset Alias TableAlias Identifier Literal RawString HexString Boolean
    Null Interval IntervalSpan Var DataType DataTypeParam
    Paren And Or Not EQ NEQ LT LTE GT GTE NullSafeEQ
    NullSafeNEQ Is Between Like ILike RegexpLike Escape Add Sub Mul Div IntDiv Mod Neg DPipe Case If
    BitwiseAnd BitwiseOr Cast TryCast Extract Substring Trim Anonymous"""
_ADMITTED = {*_NODES.split(), *_CLAUSES}
_SPELLINGS = {
    "window": "OVER",
    "query": "a subquery in IN",
    "db": "a name with a database or a format",
    "concat": "a string with '' in it (write \\' for a quote)",
    "all": "GROUP BY ALL",
    "method": "NATURAL JOIN",
    "laterals": "LATERAL VIEW",
    "sample": "TABLESAMPLE",
    "joins": "a join in brackets",
}

_CLOCK_WORDS = re.compile(r"\s*(now|today|yesterday|tomorrow)(\s+\S+)?\s*", re.IGNORECASE)
_SPARK = Spark()
logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it warns of statements that we refuse anyway


class _Verbatim(SparkParser):
    """Calls stay as they were written, where sqlglot would put some in other words."""

    FUNCTIONS: ClassVar = {}
    FUNCTION_PARSERS: ClassVar = {
        "EXTRACT": lambda self: self._parse_extract(),
        **{n: SparkParser.FUNCTION_PARSERS[n] for n in ("CAST", "TRY_CAST", "SUBSTRING", "TRIM")},
    }
    UNARY_PARSERS: ClassVar = {
        **SparkParser.UNARY_PARSERS,
        TokenType.PLUS: lambda self: exp.Anonymous(
            this="positive", expressions=[self._parse_unary()]
        ),
    }

    def _parse_interval(self, *arguments: Any, **keywords: Any) -> Any:
        """One of several units becomes a sum, which must stay together."""
        found = super()._parse_interval(*arguments, **keywords)
        return exp.Paren(this=found) if isinstance(found, exp.Add) else found

    def _parse_extract(self) -> exp.Extract:
        field = self._parse_var(any_token=True, upper=True)
        if not self._match_set((TokenType.FROM, TokenType.COMMA)):
            self.raise_error("Expected FROM")
        return exp.Extract(this=field, expression=self._parse_bitwise())


def parse(text: str) -> exp.Select:
    if not isinstance(text, str) or len(text) > MOST_CHARACTERS:
        raise QueryError(f"A query is text, of at most {MOST_CHARACTERS:,} characters.")
    try:
        tokens, ranges = _without_ranges(_SPARK.tokenize(text), text)
        parsed = _Verbatim(dialect=_SPARK).parse(tokens, text)
    except ParseError as error:
        place = "{description} at line {line}, near {highlight!r}".format_map(error.errors[0])
        raise QueryError(f"The query is not valid SQL: {re.sub(' for <.*>', '', place)}.") from None
    except (SqlglotError, RecursionError) as error:
        raise QueryError(f"The query cannot be read: {error!s:.200}") from None
    statements = [each for each in parsed if each and not isinstance(each, exp.Semicolon)]
    if len(statements) != 1:
        raise QueryError(f"Give one query, and not {len(statements)}.")
    for node in statements[0].walk():
        _admit(node)
    if not isinstance(query := statements[0], exp.Select):
        refuse("a statement that does not start with SELECT")
    for table in query.find_all(exp.Table):
        for name in table.find_all(exp.Identifier):
            if name.meta.get("start") in ranges:
                table.meta[RANGE] = ranges.pop(name.meta["start"])
    if ranges:
        raise QueryError("[RANGE ...] goes right after the name of a table.")
    return query


def sql(node: exp.Expr) -> str:
    return node.sql(dialect=_SPARK, comments=False)


def quoted(name: str) -> str:
    return sql(exp.to_identifier(name, quoted=True))


def is_aggregate(node: exp.Expr) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.lower() in AGGREGATES


def refuse(what: str) -> NoReturn:
    raise UnsupportedOperationError(
        f"Across sites, {what} is not supported. A query has SELECT, joins, WHERE, GROUP BY, "
        "HAVING, ORDER BY, LIMIT and subqueries in FROM."
    )


def _admit(node: exp.Expr) -> None:
    kind = type(node).__name__
    if kind not in _ADMITTED:
        refuse(_spelled(node.name if isinstance(node, exp.Command) else node.key))
    if isinstance(node, exp.Anonymous) and str(node.this).lower() not in _FUNCTIONS:
        refuse(f"the function {node.name.lower():.60}")
    for clause, value in node.args.items():
        if value and kind in _CLAUSES and clause not in _CLAUSES[kind].split():
            refuse(_spelled(clause.rstrip("_")))
    if isinstance(node, exp.Var) and not re.fullmatch(r"\w+", node.name, re.ASCII):
        refuse(f"the unit or field {node.name!r:.60}")  # which would be written with no quotes
    if isinstance(node, exp.DataType) and (node.args.get("nested") or node.args.get("kind")):
        refuse("a nested or unknown type")
    if isinstance(node, exp.Star) and not _is_plain_star(node):
        refuse("* within an expression other than count(*)")
    if node.is_string and _CLOCK_WORDS.fullmatch(node.name) and _may_be_a_time(node):
        refuse(f"the time {node.name!r} (use [RANGE ...])")
    if isinstance(node, exp.Select) and not node.args.get("from_"):
        refuse("a SELECT with no FROM")
    if isinstance(node, exp.Table) and not isinstance(node.this, exp.Identifier):
        refuse("a table that is not a plain name")
    if isinstance(node, exp.Subquery) and not isinstance(node.parent, exp.From | exp.Join):
        refuse("a subquery outside FROM")
    if isinstance(node, exp.Subquery) and (node.arg_key != "this" or node.this.key != "select"):
        inner = _spelled(node.this.key) if isinstance(node.this, exp.SetOperation) else None
        refuse(inner or ("a subquery in ON" if node.arg_key != "this" else _SPELLINGS["joins"]))
    if isinstance(node, exp.Join) and node.kind not in ("", "INNER", "OUTER", "CROSS"):
        refuse(f"{node.kind} JOIN")


def _is_plain_star(star: exp.Star) -> bool:
    """Any other would stand for only the columns that a fragment happens to carry."""
    parent = star.parent
    if isinstance(parent, exp.Anonymous):
        return parent.name.lower() == "count" and len(parent.expressions) == 1
    return isinstance(parent.parent if isinstance(parent, exp.Column) else parent, exp.Select)


def _may_be_a_time(text: exp.Expr) -> bool:
    parent = text.parent
    if isinstance(parent, exp.Anonymous):
        return "date" in parent.name.lower() or "time" in parent.name.lower()
    return isinstance(parent, exp.Cast | exp.Between | exp.LT | exp.LTE | exp.GT | exp.GTE)


def _spelled(name: str) -> str:
    return _SPELLINGS.get(name, name.upper())


def _without_ranges(tokens: list[Token], text: str) -> tuple[list[Token], dict[int, int]]:
    """And each range, by where the word before it starts. A bare number is minutes."""
    kept: list[Token] = []
    ranges, rest = {}, iter(tokens)
    for token in rest:
        kind, opens = token.token_type, len(kept) > 1 and kept[-1].token_type == TokenType.L_BRACKET
        if any(comment.rstrip("\r").endswith("\\") for comment in token.comments):
            refuse("a comment that ends in a backslash")  # Spark would go on with the next line
        if kind == TokenType.STRING:
            # sqlglot and Spark read the others differently.
            escapes = re.findall(r"\\(.)", text[token.start : token.end], re.DOTALL)
            if odd := sorted(set(escapes) - set("\\'\"ntr%_")):
                refuse(f"the escape \\{odd[0]} (write \\\\ for a backslash)")
        if kind != TokenType.RANGE or not opens:
            kept.append(token)
            continue
        end = next((each.start for each in rest if each.token_type == TokenType.R_BRACKET), 0)
        span = text[token.end + 1 : end].strip()
        length = microseconds(span + " minutes" * span[-1:].isdigit())
        if not length or not 0 < length <= 100 * 366 * 86_400 * SECOND:
            raise QueryError(f"A range is like [RANGE 30 MINUTES], and not [RANGE {span:.40}].")
        kept.pop()
        ranges[kept[-1].start] = length
    return kept, ranges
