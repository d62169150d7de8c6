"""Name resolution: finds what each name in a body stands for, and orders named columns."""

from collections.abc import Collection, Mapping

from deductdb.analysis import builtins
from deductdb.analysis.catalog import Catalog, Table
from deductdb.analysis.hints import counted, did_you_mean
from deductdb.analysis.parameters import with_constants
from deductdb.analysis.predicates import Predicate, wrong_arity
from deductdb.analysis.variables import Body, FreshNames, map_bodies, map_expressions
from deductdb.errors import Position, ProgramError
from deductdb.immutable import immutable
from deductdb.syntax.hints import hint_for_name
from deductdb.syntax.readings import READINGS, inner_atom
from deductdb.syntax.show import show_name
from deductdb.syntax.tree import Atom, Literal
from deductdb.values.expressions import Call, Constant, Expression
from deductdb.values.functions import NAMED_FUNCTIONS
from deductdb.values.names import generated, is_generated, user_name

_MOST_LISTED = 20


@immutable
class Environment:
    """What exists outside the program."""

    catalog: Catalog
    functions: Collection[str]
    constants: Mapping[str, Constant]
    """The parameters that are compiled as constants."""


class Resolver:
    """With no environment, any name that the program does not define is taken for a table."""

    def __init__(self, predicates: Mapping[str, Predicate], outside: Environment | None) -> None:
        self._predicates = predicates
        self._outside = outside
        self._found: dict[str, Table | None] = {}
        self.tables: dict[str, Table] = {}
        self.stored: dict[str, str] = {}
        """The key of the table that a predicate also takes rows from."""
        for predicate in predicates.values():
            self._link_to_table(predicate)

    def _find(self, name: str) -> Table | None:
        if self._outside and name not in self._found:
            self._found[name] = self._outside.catalog.find(name)
        return self._found.get(name)

    def _key(self, table: Table) -> str:
        key = spelling(table)
        if key in self._predicates:
            key = generated(key, "stored")
        self.tables[key] = table
        return key

    def _link_to_table(self, predicate: Predicate) -> None:
        declaration = predicate.declaration
        name = declaration.stored if declaration else predicate.name
        if name is None or self._outside is None or (is_generated(name) and not declaration):
            return
        table = self._find(name)
        if table is None and declaration:
            raise self._unknown_predicate(name, declaration.position)
        if table is not None and (declaration or spelling(table) == name):
            advice = "" if declaration else "; give a predicate of your own another name"
            check_width(table, predicate.arity, predicate.position, advice)
            self.stored[predicate.name] = self._key(table)

    def extends_table(self, name: str) -> bool:
        """Whether this predicate is a table to which the program adds rows."""
        return name in self.stored and self._predicates[name].declaration is None

    def expression(self, expression: Expression) -> Expression:
        functions = self._outside.functions if self._outside else None
        if self._outside and self._outside.constants:
            expression = with_constants(expression, self._outside.constants)
        return builtins.resolve_calls(expression, functions)

    def body(self, body: Body, names: FreshNames) -> Body:
        resolved: list[Literal] = []
        for written in body:
            if isinstance(written, Atom):
                resolved += self._atom(written, names)
            else:
                literal = map_expressions(written, self.expression)
                resolved.append(map_bodies(literal, lambda inner: self.body(inner, names)))
        return tuple(resolved)

    def _atom(self, atom: Atom, names: FreshNames) -> Body:
        name = atom.predicate
        if not self._is_known(name):
            if name in READINGS:
                raise _not_a_reading(atom, self._predicates)
            raise self._unknown_predicate(name, atom.position)
        atom = Atom(name, tuple(map(self.expression, atom.arguments)), atom.columns, atom.position)
        if name in self._predicates:
            return (self._derived(atom, self._predicates[name], names),)
        if self._outside is None:
            return (atom,)
        if table := self._find(name):
            key = spelling(table) if self.extends_table(spelling(table)) else self._key(table)
            return (_on_table(atom, key, table, names),)
        if atom.columns is not None:
            hint = "give its arguments in order"
            raise ProgramError(f"{name} has no named columns", atom.position, hint)
        if name in self._outside.functions:
            return (builtins.function_test(atom),)
        return builtins.built_in_literals(atom, names)

    def _is_known(self, name: str) -> bool:
        return (
            self._outside is None
            or name in self._predicates
            or name in self._outside.functions
            or name in builtins.BUILT_IN_PREDICATES
            or self._find(name) is not None
        )

    def _derived(self, atom: Atom, predicate: Predicate, names: FreshNames) -> Atom:
        if atom.columns is None:
            if len(atom.arguments) != predicate.arity:
                raise wrong_arity(predicate, len(atom.arguments), atom.position)
            return atom
        if predicate.declaration:
            return by_position(atom, predicate.name, predicate.declaration.columns, names)
        if predicate.name in self.stored:
            return _on_table(atom, predicate.name, self.tables[self.stored[predicate.name]], names)
        if self._outside is None:
            return atom
        if predicate.columns:
            return by_position(atom, predicate.name, predicate.columns, names)
        raise ProgramError(
            f"unknown column {show_name(atom.columns[0])}: {predicate.name} has no named columns",
            atom.position,
            f"clauses define it, so give its {counted(predicate.arity, 'argument')} in order,"
            " or name the columns in a head",
        )

    def _unknown_predicate(self, name: str, position: Position | None) -> ProgramError:
        tables = self._outside.catalog.names() if self._outside else ()
        own = (each for each in self._predicates if not is_generated(each))
        hint = (
            did_you_mean(name, map(show_name, [*tables, *own]))
            or hint_for_name(name)
            or did_you_mean(name, builtins.BUILT_IN_PREDICATES)
            or "no fact, rule, table or view has this name"
        )
        if name in NAMED_FUNCTIONS:
            hint = f"{name} is a function; write Y = {name}(X)"
        return ProgramError(f"unknown predicate {show_name(name)}", position, hint)


def _not_a_reading(atom: Atom, predicates: Collection[str]) -> ProgramError:
    if inner := inner_atom(atom):
        others = () if inner.predicate in predicates else map(user_name, predicates)
        return ProgramError(
            f"{show_name(inner.predicate)} is not uncertain, so {atom.predicate} cannot read it",
            inner.position,
            did_you_mean(inner.predicate, others)
            or "a predicate is uncertain if a weighted rule has it as its head: 1.5: head :- body.",
        )
    hint = "the built-in ones take an atom, as in probability(p(X), P) and most_probable(p(X))"
    wanted, given = READINGS[atom.predicate], len(atom.arguments)
    if given != wanted and any(isinstance(each, Call) for each in atom.arguments[:1]):
        message = f"wrong arity: {atom.predicate} takes {counted(wanted, 'argument')}, not {given}"
        return ProgramError(message, atom.position, hint)
    return ProgramError(f"unknown predicate {atom.predicate}", atom.position, hint)


def spelling(table: Table) -> str:
    return f"{table.schema}.{table.name}" if table.schema else table.name


def _column_names(table: Table) -> tuple[str, ...]:
    return tuple(column.name for column in table.columns)


def _list_columns(columns: tuple[str, ...]) -> str:
    shown = ", ".join(map(show_name, columns[:_MOST_LISTED]))
    return f"its columns are {shown}{', ...' if len(columns) > _MOST_LISTED else ''}"


def check_width(table: Table, given: int, position: Position | None, advice: str) -> None:
    if given != len(table.columns):
        raise ProgramError(
            f"wrong arity: the table {show_name(spelling(table))} has"
            f" {counted(len(table.columns), 'column')}, not {given}",
            position,
            _list_columns(_column_names(table)) + advice,
        )


def _on_table(atom: Atom, key: str, table: Table, names: FreshNames) -> Atom:
    if atom.columns is not None:
        return by_position(atom, key, _column_names(table), names)
    check_width(table, len(atom.arguments), atom.position, "; name those you need, as in t(id: X)")
    return Atom(key, atom.arguments, None, atom.position)


def by_position(atom: Atom, key: str, columns: tuple[str, ...], names: FreshNames) -> Atom:
    given: dict[int, Expression] = {}
    for name, argument in zip(atom.columns or (), atom.arguments, strict=True):
        index = _column_index(name, columns, atom)
        if index in given:
            hint = "name it once, and compare its variable with ="
            raise ProgramError(f"the column {show_name(name)} is named twice", atom.position, hint)
        given[index] = argument
    arguments = [given.get(index) or names.variable("_") for index in range(len(columns))]
    return Atom(key, tuple(arguments), None, atom.position)


def _column_index(name: str, columns: tuple[str, ...], atom: Atom) -> int:
    if name in columns:
        return columns.index(name)
    alike = [column for column in columns if column.casefold() == name.casefold()]
    if len(alike) == 1:
        return columns.index(alike[0])
    column = f"column {show_name(name)} of {show_name(atom.predicate)}"
    if alike:
        hint = f"spell it exactly: {' or '.join(map(show_name, alike))}"
        raise ProgramError(f"ambiguous {column}", atom.position, hint)
    hint = did_you_mean(name, map(show_name, columns)) or _list_columns(columns)
    raise ProgramError(f"unknown {column}", atom.position, hint)
