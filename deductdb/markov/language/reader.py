"""Reads Alchemy's `.mln` and `.db` files."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lark import Token

from deductdb.errors import LimitError, Position, ProgramError, Source
from deductdb.library.arguments import as_path, as_text
from deductdb.markov.language.evidence import Evidence
from deductdb.markov.language.formulas import (
    Apply,
    AtomicFormula,
    Comparison,
    Const,
    Formula,
    Var,
    walk,
)
from deductdb.markov.language.model import Model, Signature, WeightedFormula
from deductdb.markov.language.parsing import FormulaBuilder, bare_constant, parse
from deductdb.syntax.reader import read_source
from deductdb.union_find import UnionFind
from deductdb.values.kinds import Row, Value

MAX_WEIGHT = 1e9
MAX_RANGE = 10_000_000

_SQLITE_HEADER = b"SQLite format 3\0"
_TRUTH = {"!": False, "?": None}


def read_model(path: str | os.PathLike[str], *others: str | os.PathLike[str]) -> Model:
    """One model from one or several files."""
    return _model([read_source(as_path(each)) for each in (path, *others)])


def parse_model(text: str, name: str = "<model>") -> Model:
    return _model([Source(name, as_text("the model", text))])


def read_evidence(path: str | os.PathLike[str]) -> Evidence:
    file = as_path(path)
    if _is_sqlite(file):
        hint = "give it with --db, or to database_evidence"
        raise ProgramError(f"{file} is a SQLite database, not a file of atoms", hint=hint)
    source = read_source(file)
    return parse_evidence(source.text, source.name)


def _is_sqlite(path: Path) -> bool:
    """The names of both kinds of file end in `.db`."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    except OSError:
        return False


def parse_evidence(text: str, name: str = "<evidence>") -> Evidence:
    builder = FormulaBuilder(Source(name, as_text("the evidence", text)))
    evidence = Evidence(name)
    for node in parse(builder.source, "evidence"):
        if isinstance(node, Token):
            head, _, arguments = node[:-1].partition("(")
            row = tuple([bare_constant(argument.strip()) for argument in arguments.split(",")])
            truth = _TRUTH.get(head[0], True)
            evidence.add_atom(head.lstrip("!?"), row, truth, builder.name_position(node))
            continue
        first, symbol, *rest = node.children
        row, position = tuple(map(builder.constant, rest)), builder.name_position(symbol)
        if node.data == "fact":
            evidence.add_atom(str(symbol), row, _TRUTH.get(first, True), position)
        else:
            evidence.add_values(str(symbol), [(*row, builder.constant(first))], position)
    return evidence


def parse_formula(text: str, name: str) -> tuple[Formula, Position]:
    builder = FormulaBuilder(Source(name, text.strip()))
    [node] = parse(builder.source, "single")
    return builder.formula(node), builder.position(node)


def parse_queries(text: str, model: Model) -> list[AtomicFormula]:
    """Atoms such as `Friends(x, Anna)`. A bare name stands for all the atoms of a predicate."""
    builder = FormulaBuilder(Source("<query>", text.strip()))
    atoms = []
    for node in parse(builder.source, "queries"):
        atom = builder.formula(node)
        if not isinstance(atom, AtomicFormula) or any(
            isinstance(term, Apply) for term in atom.arguments
        ):
            raise ProgramError("a query is a predicate or an atom", builder.position(node))
        if not atom.arguments:
            places = range(len(model.signature(atom.name, atom.position).types))
            atom = replace(atom, arguments=tuple(Var(f"x{place}") for place in places))
        model.variable_types(atom)
        atoms.append(atom)
    return atoms


def _model(sources: Sequence[Source]) -> Model:
    reader = _ModelReader()
    for source in sources:
        builder = FormulaBuilder(source)
        for node in parse(source, "model"):
            getattr(reader, node.data)(builder, node)
    signatures = reader.signatures or _implied_signatures(reader.statements)
    model = Model(signatures, (), reader.constants, reader.function_values)
    typed = [replace(s, types=model.variable_types(s.formula)) for s in reader.statements]
    return replace(model, statements=typed)


class _ModelReader:
    """Has a method for each kind of line in the grammar."""

    def __init__(self) -> None:
        self.signatures: dict[str, Signature] = {}
        self.statements: list[WeightedFormula] = []
        self.constants: dict[str, list[Value]] = {}
        self.function_values = Evidence("the model")

    def type_declaration(self, builder: FormulaBuilder, node: Any) -> None:
        name, *members = node.children
        if name.data != "name":
            raise ProgramError("expected the name of a type", builder.position(name))
        values = self.constants.setdefault(str(name.children[0]), [])
        listed = [None if isinstance(m, Token) else builder.constant(m) for m in members]
        for place, value in enumerate(listed):
            if value is None:
                ends = listed[max(place - 1, 0) : place + 2 : 2]
                values.extend(_between(ends, builder.name_position(members[place])))
            else:
                values.append(value)

    def function_declaration(self, builder: FormulaBuilder, node: Any) -> None:
        result, name, *arguments = map(str, node.children)
        position = builder.name_position(node.children[1])
        signature = Signature(name, (*arguments, result), is_function=True, position=position)
        if self.signatures.setdefault(name, signature) != signature:
            raise ProgramError(f"{name} is already declared as {self.signatures[name]}", position)

    def statement(self, builder: FormulaBuilder, node: Any) -> None:
        weight, body, period = node.children
        position = builder.position(node)
        if weight and period:
            hint = "a hard formula ends in a period and has no weight"
            raise ProgramError("this formula has both a weight and a period", position, hint)
        if weight and abs(float(weight)) > MAX_WEIGHT:
            hint = "make the formula hard: drop the weight and end it with a period"
            raise ProgramError(f"a weight is at most {MAX_WEIGHT:g} in size", position, hint)
        if not weight and not period and self._declare(body, position):
            return
        formula = builder.formula(body)
        if not weight and not period and (value := _function_value(formula)):
            self.function_values.add_values(value[0], [value[1]], position)
            return
        number = float(weight) if weight else None
        self.statements.append(WeightedFormula(formula, {}, number, bool(period), position))

    def _declare(self, node: Any, position: Position) -> bool:
        """A lone atom is a declaration where it is the first of its predicate."""
        if closed := node.data == "either_sign":
            [node] = node.children
        if node.data not in ("call", "name"):
            return False
        name, *places = node.children
        if any(place.data not in ("name", "exclusive") for place in places):
            return False
        types = tuple(str(place.children[0]) for place in places)
        exclusive = tuple(i for i, place in enumerate(places) if place.data == "exclusive")
        signature = Signature(str(name), types, exclusive, closed=closed, position=position)
        return self.signatures.setdefault(str(name), signature) is signature


def _between(ends: list[Value], position: Position) -> range:
    match ends:
        case [int(low), int(high)] if high - low > MAX_RANGE:
            raise LimitError(f"a range has at most {MAX_RANGE:,} constants", position)
        case [int(low), int(high)] if low <= high:
            return range(low + 1, high)
    raise ProgramError("... stands between two rising integers, as in {1, ..., 6}", position)


def _function_value(formula: Formula) -> tuple[str, Row] | None:
    match formula:
        case Comparison("=", (Const() as result, Apply(name, arguments))):
            row = tuple(term.value for term in (*arguments, result) if isinstance(term, Const))
            return (name, row) if len(row) == len(arguments) + 1 else None
    return None


def _implied_signatures(statements: Sequence[WeightedFormula]) -> dict[str, Signature]:
    """Infers signatures for a model without declarations: a variable name implies one type."""
    same_type = UnionFind()
    first: dict[str, AtomicFormula] = {}
    for statement in statements:
        for node in walk(statement.formula):
            if isinstance(node, AtomicFormula):
                first.setdefault(node.name, node)
                for place, term in enumerate(node.arguments):
                    if isinstance(term, Var):
                        same_type.union((node.name, place), term.name)
            elif isinstance(node, Comparison):
                same_type.union(*(t.name for t in node.arguments if isinstance(t, Var)))
    names: dict[Hashable, str] = {}
    signatures = {}
    for name, atom in first.items():
        roots = [same_type[name, place] for place in range(len(atom.arguments))]
        types = tuple(names.setdefault(root, f"type{len(names) + 1}") for root in roots)
        signatures[name] = Signature(name, types, position=atom.position)
    return signatures
