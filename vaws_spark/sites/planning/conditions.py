"""Rewriting conditions so that more of them can be pushed down. All of it holds with nulls."""

from collections.abc import Sequence

from sqlglot import exp


def conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    """What all the arms of an OR share comes out of it, since that is often a join's key."""
    found: list[exp.Expr] = []
    for each in _operands(condition, exp.And) if condition else []:
        choices = arms(each)
        shared = [term for term in choices[0] if all(term in other for other in choices[1:])]
        shared = [term for term in shared if not can_fail(term)]
        if len(choices) == 1 or not shared:
            found.append(each)
            continue
        rest = [[term for term in arm if term not in shared] for arm in choices]
        found += [*shared, any_of(rest)] if all(rest) else shared
    return found


def can_fail(expression: exp.Expr) -> bool:
    """If so, it must not be moved to where it would see rows that it was guarded from."""
    risky = expression.find_all(exp.Div, exp.IntDiv, exp.Mod, exp.Cast, exp.Anonymous)
    return any(node.find(exp.Column) for node in risky)


def arms(condition: exp.Expr) -> list[list[exp.Expr]]:
    return [_operands(arm, exp.And) for arm in _operands(condition, exp.Or)]


def any_of(choices: Sequence[Sequence[exp.Expr]]) -> exp.Expr:
    return exp.or_(*(exp.and_(*arm) for arm in choices))


def _operands(condition: exp.Expr, kind: type[exp.Expr]) -> list[exp.Expr]:
    found, waiting = [], [condition]
    while waiting:
        while isinstance(node := waiting.pop(), exp.Paren):
            waiting.append(node.this)
        if isinstance(node, kind):
            waiting += [node.expression, node.this]
        else:
            found.append(node)
    return found
