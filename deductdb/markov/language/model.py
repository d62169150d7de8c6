"""A Markov logic network as it is declared: types, predicates and weighted formulas."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from deductdb.analysis.hints import counted, did_you_mean
from deductdb.errors import Position, ProgramError
from deductdb.files.output_file import output_file
from deductdb.library.arguments import as_path
from deductdb.markov.language.evidence import Evidence
from deductdb.markov.language.formulas import (
    ARITHMETIC,
    Apply,
    AtomicFormula,
    Comparison,
    Const,
    Formula,
    Term,
    Var,
    show_call,
    show_constant,
    show_formula,
    show_ground,
    walk,
)
from deductdb.values.compare import sort_key
from deductdb.values.kinds import Value


@dataclass(frozen=True, slots=True)
class Signature:
    """A predicate or a function. A function is a closed table whose last column is its result."""

    name: str
    types: tuple[str, ...]
    exclusive: tuple[int, ...] = ()
    """The arguments marked `!`. Their values are mutually exclusive and exhaustive."""
    is_function: bool = False
    closed: bool = False
    """Whether it is declared with Tuffy's `*`, so that atoms which are not listed are false."""
    position: Position | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        if self.is_function:
            return f"{self.types[-1]} {show_call(self.name, self.types[:-1])}"
        marked = [name + "!" * (place in self.exclusive) for place, name in enumerate(self.types)]
        return "*" * self.closed + show_call(self.name, marked)


@dataclass(frozen=True, slots=True)
class WeightedFormula:
    """A formula of a model. Its weight is None if it is hard, or is still to be learned."""

    formula: Formula
    types: Mapping[str, str]
    """The type of each variable."""
    weight: float | None = None
    hard: bool = False
    position: Position | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        weight = "" if self.weight is None else f"{self.weight!r}  "
        return weight + show_formula(self.formula) + "." * self.hard


@dataclass(frozen=True, slots=True)
class Model:
    """`str(model)` is the text of its `.mln` file."""

    signatures: Mapping[str, Signature]
    statements: Sequence[WeightedFormula]
    constants: Mapping[str, Sequence[Value]]
    """The constants that type declarations list."""
    function_values: Evidence = field(default_factory=Evidence)

    @property
    def predicates(self) -> list[str]:
        return [name for name, signature in self.signatures.items() if not signature.is_function]

    @property
    def mentioned(self) -> set[str]:
        """The predicates that occur in a formula."""
        nodes = (node for statement in self.statements for node in walk(statement.formula))
        return {node.name for node in nodes if isinstance(node, AtomicFormula)}

    def signature(self, name: str, position: Position | None = None) -> Signature:
        if name not in self.signatures:
            declare = f"declare it in the model, as in {name}(person)"
            hint = did_you_mean(name, self.signatures) or declare
            raise ProgramError(f"{name} is not declared", position, hint)
        return self.signatures[name]

    def predicate(self, name: str) -> Signature:
        if (signature := self.signature(name)).is_function:
            raise ProgramError(f"{name} is not a predicate", hint=f"it is declared as {signature}")
        return signature

    def checked_signature(
        self, name: str, arity: int, is_function: bool, position: Position | None
    ) -> Signature:
        signature = self.signature(name, position)
        declared = f"it is declared as {signature}"
        if signature.is_function != is_function:
            kind = "function" if is_function else "predicate"
            raise ProgramError(f"{name} is not a {kind}", position, declared)
        if arity != (expected := len(signature.types) - is_function):
            count = counted(expected, "argument")
            raise ProgramError(f"{name} takes {count}, not {arity}", position, declared)
        return signature

    def typed_terms(self, formula: Formula) -> Iterator[tuple[Term, str]]:
        """Each argument of a predicate or a function, with the type of its place."""
        for node in walk(formula):
            if isinstance(node, AtomicFormula) or (
                isinstance(node, Apply) and node.name not in ARITHMETIC
            ):
                arity, is_function = len(node.arguments), isinstance(node, Apply)
                signature = self.checked_signature(node.name, arity, is_function, node.position)
                yield from zip(node.arguments, signature.types, strict=False)

    def typed_constants(self, formula: Formula) -> Iterator[tuple[Value, str]]:
        terms = self.typed_terms(formula)
        return ((term.value, name) for term, name in terms if isinstance(term, Const))

    def variable_types(self, formula: Formula) -> dict[str, str]:
        types: dict[str, str] = {}
        for term, expected in (*self.typed_terms(formula), *self._equated_results(formula)):
            if isinstance(term, Var):
                found = types.setdefault(term.name, expected)
            elif isinstance(term, Apply) and term.name not in ARITHMETIC:
                found = self.signatures[term.name].types[-1]
            else:
                continue
            if found != expected:
                message = f"{term.name} has the type {found}, but this place takes {expected}"
                raise ProgramError(message, term.position)
        for node in walk(formula):
            if isinstance(node, Var) and node.name not in types:
                hint = "use it as an argument of a predicate; a constant starts with a capital"
                raise ProgramError(f"the variable {node.name} has no type", node.position, hint)
        return types

    def _equated_results(self, formula: Formula) -> Iterator[tuple[Term, str]]:
        for node in walk(formula):
            if isinstance(node, Comparison) and node.name in ("=", "!="):
                for one, other in (node.arguments, node.arguments[::-1]):
                    if isinstance(other, Apply) and other.name not in ARITHMETIC:
                        yield one, self.signatures[other.name].types[-1]

    def save(self, path: str | os.PathLike[str]) -> None:
        with output_file(as_path(path)) as file:
            file.write(str(self).encode())

    def __str__(self) -> str:
        types = [
            f"{name} = {{{', '.join(map(show_constant, values))}}}"
            for name, values in self.constants.items()
        ]
        values = [
            f"{show_constant(row[-1])} = {show_ground(name, row[:-1])}"
            for name, rows in self.function_values.functions.items()
            for row in rows
        ]
        sections = (types, map(str, self.signatures.values()), values, map(str, self.statements))
        return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


def domains_of(model: Model, databases: Iterable[Evidence]) -> dict[str, list[Value]]:
    """The constants of each type, in order: all that the model or the evidence mentions."""
    found: dict[str, set[Value]] = {name: set(values) for name, values in model.constants.items()}
    for signature in model.signatures.values():
        for name in signature.types:
            found.setdefault(name, set())
    for statement in model.statements:
        for value, name in model.typed_constants(statement.formula):
            found[name].add(value)
    for evidence in (model.function_values, *databases):
        for (name, arity, is_function), position in evidence.first_uses.items():
            model.checked_signature(name, arity, is_function, position)
        for kind, values in evidence.constants.items():
            found.setdefault(kind, set()).update(values)
        for name, rows in (*evidence.atoms.items(), *evidence.functions.items()):
            for place, kind in enumerate(model.signatures[name].types):
                found[kind].update(row[place] for row in rows)
    return {name: sorted(values, key=sort_key) for name, values in found.items()}
