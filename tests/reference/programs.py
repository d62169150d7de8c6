"""The generator's own form of a program, and its text.

A constant is a Python value. A body is kept in an order in which each literal finds its variables
bound, and is shuffled when printed.
"""

import json
from dataclasses import dataclass
from random import Random

INFIX = {"+", "-", "*", "/", "div", "mod", "=", "!=", "<", "<=", ">", ">=", "in"}
RANKS = ("rank", "dense_rank", "row_number")


@dataclass(frozen=True)
class Var:
    name: str
    """One that starts with `#` prints as `_`."""


@dataclass(frozen=True)
class Call:
    """A function or, as a literal, a built-in test, `range` or `sum`."""

    function: str
    arguments: tuple


@dataclass(frozen=True)
class Atom:
    predicate: str
    arguments: tuple
    by_name: bool = False


@dataclass(frozen=True)
class Not:
    body: tuple


@dataclass(frozen=True)
class Or:
    alternatives: tuple


@dataclass(frozen=True)
class Total:
    """An aggregate in a head."""

    function: str
    arguments: tuple


@dataclass(frozen=True)
class Braces:
    """An aggregate in a body."""

    result: Var
    total: Total
    body: tuple


@dataclass(frozen=True)
class Order:
    per: tuple
    keys: tuple
    """Each is a term, and whether it descends."""
    limit: int | None
    offset: int | None


@dataclass(frozen=True)
class Rule:
    head: Atom
    body: tuple = ()
    order: Order | None = None


@dataclass(frozen=True)
class Table:
    name: str
    types: tuple
    """The SQL type of each column. SQLite's untyped columns have the empty one."""
    rows: tuple
    indexed: tuple = ()

    def definition(self):
        """Statements that make the empty table in SQLite or PostgreSQL."""
        columns = ", ".join(f"c{place} {kind}" for place, kind in enumerate(self.types))
        indexes = (f"CREATE INDEX {self.name}_{c} ON {self.name} (c{c})" for c in self.indexed)
        return [f"CREATE TABLE {self.name} ({columns})", *indexes]


@dataclass(frozen=True, repr=False)
class Program:
    tables: tuple
    strata: tuple
    """Groups of rules. Each reads only its own predicates and earlier ones."""
    query: tuple
    parameters: tuple = ({},)
    """The query is asked once with each of these."""
    shuffle: int = 0
    order: Order | None = None

    def columns(self):
        names = {variable.name for variable in parts(self.query, Var)} - set(self.parameters[0])
        return tuple(sorted(name for name in names if name[0] not in "#_$"))

    def rules_text(self):
        rng = Random(self.shuffle)
        rules = [show(rule, rng) for stratum in self.strata for rule in stratum]
        return "\n".join(rng.sample(rules, len(rules)))

    def query_text(self):
        rng = Random(self.shuffle)
        return show(self.query, rng) + (show(self.order, rng) if self.order else "")

    def __repr__(self):
        tables = (f"% {'; '.join(t.definition())}: {list(t.rows)}" for t in self.tables)
        query = f"?- {self.query_text()}.  % with {self.parameters}"
        return "\n".join(["", *tables, self.rules_text(), query, ""])


def parts(node, kind):
    """The outermost parts of this class within a node."""
    if isinstance(node, kind):
        yield node
    elif isinstance(node, tuple) or hasattr(node, "__dict__"):
        for child in node if isinstance(node, tuple) else vars(node).values():
            yield from parts(child, kind)


def show(node, rng):
    def listed(nodes):
        return ", ".join(show(item, rng) for item in nodes)

    match node:
        case Var(name):
            return "_" if name.startswith("#") else name
        case Call(function, (left, right)) if function in INFIX:
            return f" {function} ".join(_operand(side, rng) for side in (left, right))
        case Call("[]", items):
            return f"[{listed(items)}]"
        case Call("[|]", (*items, tail)):
            return f"[{listed(items)} | {show(tail, rng)}]"
        case Call("{}", fields):
            pairs = zip(fields[::2], fields[1::2], strict=True)
            return f"{{{', '.join(f'{name}: {show(term, rng)}' for name, term in pairs)}}}"
        case Call("index", (container, key)):
            return f"{show(container, rng)}[{show(key, rng)}]"
        case Atom(predicate, arguments, True):
            shown = [f"c{place}: {show(term, rng)}" for place, term in enumerate(arguments)]
            needed = [text for text in shown if not text.endswith(": _")] or shown
            return f"{predicate}({', '.join(reversed(needed))})"
        case Call(name, arguments) | Atom(name, arguments) | Total(name, arguments):
            return f"{name}({listed(arguments)})"
        case Not((Atom() as atom,)):
            return f"not {show(atom, rng)}"
        case Not(body):
            return f"not ({show(body, rng)})"
        case Or(alternatives):
            return f"({' ; '.join(show(body, rng) for body in alternatives)})"
        case Braces(result, Total(function, arguments), body):
            given = f"{listed(arguments)} : " if arguments else ""
            return f"{show(result, rng)} = {function} {{ {given}{show(body, rng)} }}"
        case Order(per, keys, limit, offset):
            by = ", ".join(show(key, rng) + " desc" * descends for key, descends in keys)
            words = {"per": listed(per), "order by": by, "limit": limit, "offset": offset}
            return "".join(f" {word} {x}" for word, x in words.items() if x not in ("", None))
        case Rule(head, body, Order() as order):
            return f"{show(head, rng)} :- {show(body, rng)}{show(order, rng)}."
        case Rule(Atom(name, arguments, True), body):
            named = ", ".join(f"c{at}: {show(term, rng)}" for at, term in enumerate(arguments))
            return f"{name}({named}) :- {show(body, rng)}."
        case Rule(head, body):
            return f"{show(head, rng)} :- {show(body, rng)}." if body else f"{show(head, rng)}."
        case tuple():
            return listed(rng.sample(node, len(node)))
    return json.dumps(node, ensure_ascii=False)


def _operand(term, rng):
    nested = isinstance(term, Call) and term.function in INFIX
    return f"({show(term, rng)})" if nested else show(term, rng)
