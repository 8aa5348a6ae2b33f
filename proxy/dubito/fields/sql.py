"""Whether two SQL statements contradict each other. It is slow to import, so import it where it is needed.

Many statements answer one question, so they are not compared as trees. Each is read into slots (the
tables, each column's filters, the aggregates, the order), and they contradict where they fill one otherwise.
"""

import logging
import re
from collections import defaultdict
from datetime import date, timedelta
from functools import lru_cache

import sqlglot
from msgspec import Struct
from sqlglot import exp

from dubito.core.checkpoints import checkpoint

# Its warnings quote the statement, which is a user's text.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)

_LONGEST = 4_000
_OPERATORS: dict[type, str] = {
    exp.EQ: "=",
    exp.NEQ: "!=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.Is: "=",
    exp.Like: "=",
    exp.ILike: "=",
}
_FLIPPED = {">": "<", ">=": "<=", "<": ">", "<=": ">="}
_NEGATED = {"=": "!=", "!=": "=", ">": "<=", ">=": "<", "<": ">=", "<=": ">"}
_DAY = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ t](?:00:00:00|23:59:59))?")
_Test = tuple[str, str]
"""An operator and the constant that it compares with."""


class _Statement(Struct, frozen=True):
    kind: str
    tables: set[str]
    selected: set[str]
    """Empty for `*`."""
    aggregates: set[str]
    filters: dict[str, set[_Test]]
    """By the expression that is tested."""
    filtered: set[str]
    """The columns that are tested against a constant."""
    columns: set[str]
    settings: dict[str, object]
    """The direction, the limit and the like, for those that it has."""


def contradicts(text: str, other: str) -> bool | None:
    """Whether two statements ask for different things. None if either is not SQL."""
    one, two = (_read(sql) if len(sql) <= _LONGEST else None for sql in (text, other))
    if one is None or two is None:
        return None
    if one.kind != two.kind or _differ(one.tables, two.tables) or _differ(one.aggregates, two.aggregates):
        return True
    return (
        bool(one.selected and two.selected and one.selected.isdisjoint(two.selected))
        or bool(one.filtered - two.columns or two.filtered - one.columns)
        or any(two.filters.get(key, tests) != tests for key, tests in one.filters.items())
        or any(two.settings.get(key, value) != value for key, value in one.settings.items())
    )


def _differ(one: set[str], other: set[str]) -> bool:
    """One more table or aggregate only adds detail."""
    return bool(one - other and other - one)


@lru_cache(maxsize=32)
def _read(sql: str) -> _Statement | None:
    checkpoint()
    dialect = "mysql" if "`" in sql else "tsql" if re.match(r"(?i)\s*select\s+top\b", sql) else None
    try:
        tree = sqlglot.parse_one(sql.lower(), dialect=dialect)
        return _statement(tree) if isinstance(tree, exp.Query | exp.DML) else None
    except Exception:  # noqa: BLE001 - on text that is nearly SQL, the parser raises errors of many kinds
        return None


def _statement(tree: exp.Query | exp.DML) -> _Statement:
    aliases = {alias.alias: alias.this for alias in tree.find_all(exp.Alias)}
    filters: dict[str, set[_Test]] = defaultdict(set)
    filtered, conditions = set(), set()
    for predicate in tree.find_all(exp.Predicate):
        conditions |= _columns(predicate)
        for subject, operator, constant in _tests(predicate):
            subject = aliases.get(subject.name, subject) if isinstance(subject, exp.Column) else subject
            is_plain = isinstance(constant, exp.Literal | exp.Boolean | exp.Neg | exp.Null)
            operator = _NEGATED[operator] if _is_negated(predicate) else operator
            role = ("where" if predicate.find_ancestor(exp.Where) else "", "" if is_plain else "computed")
            filters[" ".join((_key(subject), *role))].add(_test(operator, constant, is_plain))
            filtered |= _columns(subject) if role[0] else set()
    outputs = tree.selects if isinstance(tree, exp.Query) else []
    is_known = not any(output.is_star or output.find(exp.Count) for output in outputs)
    return _Statement(
        "query" if isinstance(tree, exp.Query) else tree.key,
        {table.name for table in tree.find_all(exp.Table)} - {cte.alias for cte in tree.find_all(exp.CTE)},
        {name for output in outputs for name in _columns(output)} - aliases.keys() if is_known else set(),
        set(map(_key, tree.find_all(exp.Count, exp.Sum, exp.Avg, exp.Min, exp.Max))),
        dict(filters),
        filtered - aliases.keys(),
        conditions,
        _settings(tree, filtered),
    )


def _settings(tree: exp.Query | exp.DML, filtered: set[str]) -> dict[str, object]:
    found: dict[str, object] = {}
    if order := tree.args.get("order"):
        found["descending"] = bool(order.expressions[0].args.get("desc"))
        # An alias or a position may stand for any expression, so only a table's own columns are compared.
        key, aliases = order.expressions[0].this, {alias.alias for alias in tree.find_all(exp.Alias)}
        if isinstance(key, exp.Column) and key.name not in aliases:
            found["order"] = key.name
    if limit := tree.args.get("limit"):
        found["limit"] = [literal.name for literal in limit.find_all(exp.Literal)]
    if rows := tree.find(exp.Values):
        found["values"] = {literal.name for literal in rows.find_all(exp.Literal)}
    if len(filtered) > 1:
        found["either"] = any(
            _columns(either.left) != _columns(either.right) for either in tree.find_all(exp.Or)
        )
    return found


def _tests(predicate: exp.Predicate) -> list[tuple[exp.Expr, str, exp.Expr]]:
    """The comparisons with a constant that a predicate stands for, each with its subject first."""
    if isinstance(predicate, exp.Between):
        found = [
            (predicate.this, ">=", predicate.args["low"]),
            (predicate.this, "<=", predicate.args["high"]),
        ]
    elif isinstance(predicate, exp.In):
        found = [(predicate.this, "=", member) for member in predicate.expressions]
    elif operator := _OPERATORS.get(type(predicate)):
        left, right = predicate.args["this"], predicate.args["expression"]
        found = [(left, operator, right), (right, _FLIPPED.get(operator, operator), left)]
    else:
        return []
    return [
        (subject.unnest(), operator, constant.this if isinstance(constant, exp.Cast) else constant.unnest())
        for subject, operator, constant in found
        if subject.find(exp.Column, exp.AggFunc) and not constant.find(exp.Column, exp.Select)
    ]


def _test(operator: str, constant: exp.Expr, is_plain: bool) -> _Test:
    written = constant.name.strip("%") if isinstance(constant, exp.Literal) else constant.sql()
    if not is_plain:  # Each dialect has its own way to say "30 days ago".
        return operator.rstrip("="), " ".join(re.findall(r"\d+", written))
    if day := _DAY.fullmatch(written):  # "Before 1 April" is "up to 31 March".
        shift = timedelta({"<": -1, ">": 1}.get(operator, 0))
        return operator.rstrip("=") or "=", str(date.fromisoformat(day[1]) + shift)
    written = {"true": "1", "false": "0"}.get(written.lower(), written)
    return operator, written.rstrip("0").rstrip(".") if re.fullmatch(r"-?\d+\.\d+", written) else written


def _is_negated(predicate: exp.Predicate) -> bool:
    parent = predicate.parent
    is_inside_not = isinstance(parent.parent if isinstance(parent, exp.Paren) else parent, exp.Not)
    return is_inside_not != bool(predicate.args.get("negate"))


def _columns(node: exp.Expr | exp.Predicate) -> set[str]:
    return {column.name for column in node.find_all(exp.Column)}


def _key(node: exp.Expr) -> str:
    """An expression by its outermost function and its columns, whatever its tables are called."""
    return "count" if isinstance(node, exp.Count) else " ".join((node.key, *sorted(_columns(node))))
