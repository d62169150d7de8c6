"""First-order formulas, and their text in Alchemy's syntax."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from deductdb.errors import Position
from deductdb.values.kinds import Value
from deductdb.values.show import show_value

ARITHMETIC = {"+": "+", "-": "-", "*": "*", "/": "div", "%": "mod"}
"""Each operator, and the engine's function for it."""
CONNECTIVES = ("<=>", "=>", "v", "^")
"""From the loosest binding to the tightest."""

_BARE_CONSTANT = re.compile(r"[A-Z][\w']*(-[\w']+)*|[0-9]+[^\W\d]\w*|0[0-9]+|[^\W\d_]\w*")


@dataclass(frozen=True, slots=True)
class Var:
    name: str
    per_constant: bool = field(default=False, compare=False)
    """Written `+x`."""
    position: Position | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Const:
    value: Value


@dataclass(frozen=True, slots=True)
class Apply:
    """A declared function, or one of `ARITHMETIC`."""

    name: str
    arguments: tuple["Term", ...]
    position: Position | None = field(default=None, compare=False, repr=False)


Term = Var | Const | Apply


@dataclass(frozen=True, slots=True)
class AtomicFormula:
    name: str
    arguments: tuple[Term, ...]
    either_sign: bool = False
    """Written `*P(x)`."""
    position: Position | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Comparison:
    name: str
    arguments: tuple[Term, ...]


@dataclass(frozen=True, slots=True)
class Not:
    body: "Formula"


@dataclass(frozen=True, slots=True)
class Connective:
    name: str
    parts: tuple["Formula", ...]


@dataclass(frozen=True, slots=True)
class Quantified:
    existential: bool
    variables: tuple[str, ...]
    body: "Formula"


Formula = AtomicFormula | Comparison | Not | Connective | Quantified


def children(node: Formula | Term) -> Sequence[Formula | Term]:
    match node:
        case AtomicFormula() | Comparison() | Apply():
            return node.arguments
        case Not() | Quantified():
            return (node.body,)
        case Connective():
            return node.parts
    return ()


def walk(node: Formula | Term) -> Iterator[Formula | Term]:
    """The node and all that it contains, from left to right."""
    pending = [node]
    while pending:
        yield (part := pending.pop())
        pending.extend(reversed(children(part)))


def variables(node: Formula | Term) -> list[str]:
    """Each variable's name once, bound or free, in order of appearance."""
    return list(dict.fromkeys(part.name for part in walk(node) if isinstance(part, Var)))


def free_variables(node: Formula | Term) -> list[str]:
    if isinstance(node, Var):
        return [node.name]
    bound = node.variables if isinstance(node, Quantified) else ()
    names = (name for part in children(node) for name in free_variables(part))
    return [name for name in dict.fromkeys(names) if name not in bound]


def substitute_term(term: Term, values: dict[str, Term]) -> Term:
    if isinstance(term, Apply):
        return replace(term, arguments=tuple(substitute_term(t, values) for t in term.arguments))
    return values.get(term.name, term) if isinstance(term, Var) else term


def map_leaves(
    formula: Formula,
    change: Callable[[AtomicFormula | Comparison, frozenset[str]], Formula],
    bound: frozenset[str] = frozenset(),
) -> Formula:
    """Maps atoms and comparisons from left to right, each with its quantified variables."""
    match formula:
        case Not(body):
            return Not(map_leaves(body, change, bound))
        case Connective(name, parts):
            return Connective(name, tuple(map_leaves(part, change, bound) for part in parts))
        case Quantified(existential, names, body):
            return Quantified(existential, names, map_leaves(body, change, bound | set(names)))
    return change(formula, bound)


def substitute(formula: Formula, values: dict[str, Term]) -> Formula:
    """Replaces free variables."""

    def change(leaf: AtomicFormula | Comparison, bound: frozenset[str]) -> Formula:
        free = {name: term for name, term in values.items() if name not in bound}
        return replace(leaf, arguments=tuple(substitute_term(t, free) for t in leaf.arguments))

    return map_leaves(formula, change)


def is_variable_name(name: str) -> bool:
    return name[0].islower() or name[0] == "_"


def show_constant(value: Value) -> str:
    if isinstance(value, str) and _BARE_CONSTANT.fullmatch(value) and not is_variable_name(value):
        return value
    return show_value(value)


def show_call(name: str, arguments: Sequence[str]) -> str:
    return f"{name}({','.join(arguments)})" if arguments else name


def show_ground(name: str, values: Sequence[Value]) -> str:
    return show_call(name, [show_constant(value) for value in values])


def show_term(term: Term, nested: bool = False) -> str:
    if isinstance(term, Var):
        return "+" * term.per_constant + term.name
    if isinstance(term, Const):
        return show_constant(term.value)
    if term.name not in ARITHMETIC:
        return show_call(term.name, [show_term(argument) for argument in term.arguments])
    text = f" {term.name} ".join(show_term(argument, nested=True) for argument in term.arguments)
    return f"({text})" if nested else text


def show_formula(formula: Formula, binding: int = -1) -> str:
    """The text, in brackets unless it binds more tightly than `CONNECTIVES[binding]`."""
    match formula:
        case AtomicFormula(name, arguments, either_sign):
            return "*" * either_sign + show_call(name, [show_term(term) for term in arguments])
        case Not(body):
            return "!" + show_formula(body, len(CONNECTIVES))
        case Comparison(name, arguments):
            text = f" {name} ".join(show_term(term, nested=True) for term in arguments)
            own = len(CONNECTIVES)
        case Connective(name, parts):
            own = CONNECTIVES.index(name)
            text = f" {name} ".join(show_formula(part, own) for part in parts)
        case Quantified(existential, names, body):
            own = 0
            text = f"{'EXIST' if existential else 'FORALL'} {', '.join(names)} {show_formula(body)}"
    return text if own > binding else f"({text})"
