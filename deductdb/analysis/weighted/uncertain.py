"""The uncertain predicates of a program, and the ways in which atoms may refer to them."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache

from deductdb.analysis.catalog import Catalog, PendingWarning
from deductdb.analysis.names import by_position, check_width, spelling
from deductdb.analysis.predicates import gather_predicates, wrong_arity
from deductdb.analysis.rules import numbered
from deductdb.analysis.variables import FreshNames, signed_atoms
from deductdb.errors import ProgramError
from deductdb.syntax.readings import MOST_PROBABLE, PROBABILITY, false_atoms_name, inner_atom
from deductdb.syntax.show import show_literal, show_name
from deductdb.syntax.tree import Atom, Clause, Declaration, Head, Program
from deductdb.values.expressions import Call, variable_names
from deductdb.values.functions import USER_PREFIX


class UncertainPredicates:
    """Those in the head of a weighted rule."""

    def __init__(self, program: Program, catalog: Catalog, functions: Collection[str]) -> None:
        self._find = cache(catalog.find)
        self._functions = functions
        self._defined = {clause.head.predicate for clause in program.clauses if clause.head}
        self._defined.update(each.predicate for each in program.declarations)
        self.heads = {
            c.head.predicate: c.head for c in program.clauses[::-1] if c.head and c.weight
        }
        """The first weighted head of each."""
        own = tuple(c for c in program.clauses if c.head and c.head.predicate in self.heads)
        self._predicates = gather_predicates(Program(own), catalog)
        self._tables = {
            name: table
            for name in self.heads
            if (table := self._find(name)) and spelling(table) == name
        }

    def resolved(self, name: str) -> str:
        """The name under which clauses add to the table that this name finds, if they do."""
        if name not in self._defined and (table := self._find(name)):
            return spelling(table) if spelling(table) in self._defined else name
        return name

    def named_in(self, clause: Clause) -> list[str]:
        """The uncertain predicates in the head of a clause, or read directly by its body."""
        names = [clause.head.predicate] if clause.head else []
        names += (self.resolved(atom.predicate) for atom, _ in signed_atoms(clause.body))
        return [name for name in dict.fromkeys(names) if name in self.heads]

    def has_table(self, name: str) -> bool:
        return name in self._tables

    def check_table(self, name: str) -> None:
        if table := self._tables.get(name):
            advice = (
                "; its rows are the true atoms, so give the predicate another name, and a plain"
                " rule that picks the columns"
            )
            check_width(table, self.arity(name), self.heads[name].position, advice)

    def arity(self, name: str) -> int:
        return self._predicates[name].arity

    def columns(self, name: str) -> tuple[str, ...] | None:
        if table := self._tables.get(name):
            return tuple(column.name for column in table.columns)
        return self._predicates[name].columns

    def declaration(self, name: str) -> Declaration:
        """For the true atoms, which exist even if no fact, rule or table gives any."""
        columns = tuple(variable_names(*numbered("column", self.arity(name))))
        stored = name if name in self._tables else None
        return Declaration(name, columns, stored, position=self.heads[name].position)

    def denial(self, atom: Atom) -> Atom | None:
        """The atom of `not_P` with the same arguments, if there is such a predicate or table."""
        name = self.resolved(false_atoms_name(atom.predicate))
        if name in self.heads:
            raise ProgramError(
                f"{name} holds the false atoms of {atom.predicate}, so it cannot be uncertain",
                self.heads[name].position,
                f"give a rule of {atom.predicate} a negative weight",
            )
        table = None if name in self._defined else self._find(name)
        if name not in self._defined and not table:
            return None
        if table:
            advice = (
                f"; its rows are the false atoms of {atom.predicate}, so rename one of the two,"
                " and pick the columns in a plain rule"
            )
            check_width(table, len(atom.arguments), atom.position, advice)
        own = self.columns(atom.predicate) or ()
        by_name = table and own and _folded(own) == _folded(each.name for each in table.columns)
        return Atom(name, atom.arguments, own if by_name else None, atom.position)

    def reading(self, atom: Atom) -> Atom | None:
        """The uncertain atom that a `probability` or `most_probable` reads, if this is one."""
        if not (inner := inner_atom(atom)):
            return None
        if (name := self.resolved(inner.predicate)) not in self.heads:
            return None
        written = atom.arguments[0]
        may_be_value = (
            not isinstance(written, Call)
            or not written.function.startswith(USER_PREFIX)
            or inner.predicate in self._functions
        )
        if may_be_value and (atom.predicate in self._defined or self._find(atom.predicate)):
            return None
        return replace(inner, predicate=name)

    def positional(self, atom: Atom, names: FreshNames) -> Atom:
        """An atom of an uncertain predicate, with an argument for each column."""
        name = self.resolved(atom.predicate)
        self.check_table(name)
        if atom.columns is None:
            if len(atom.arguments) != self.arity(name):
                raise wrong_arity(self._predicates[name], len(atom.arguments), atom.position)
            return replace(atom, predicate=name)
        if columns := self.columns(name):
            return by_position(atom, name, columns, names)
        raise ProgramError(
            f"unknown column {show_name(atom.columns[0])}: {name} has no named columns",
            atom.position,
            "give its arguments in order, or name the columns in a head",
        )

    def positional_head(self, head: Head) -> Head:
        """`gather_predicates` has checked that a head with names has those of its predicate."""
        if head.columns is None:
            return head
        given = dict(zip(map(str.casefold, head.columns), head.arguments, strict=True))
        arguments = (given[name.casefold()] for name in self.columns(head.predicate) or ())
        return Head(head.predicate, tuple(arguments), head.position)

    def read_directly(self, atom: Atom) -> ProgramError:
        shown = show_literal(atom)
        return ProgramError(
            f"{self.resolved(atom.predicate)} is uncertain, so read it as"
            f" {PROBABILITY}({shown}, P) or {MOST_PROBABLE}({shown})",
            atom.position,
            "a weighted rule has it as its head; only weighted rules and constraints read it"
            " directly",
        )

    def warn_of_ignored_table(self, name: str, read: Collection[str]) -> None:
        """One in another letter case is easily taken for evidence, unless a rule reads it."""
        table = None if name in self._tables else self._find(name)
        if table and len(table.columns) == self.arity(name) and table.name not in read:
            PendingWarning(
                f"{self.heads[name].position}: the rows of {table.name} are no evidence for {name}",
                f"spell the head {show_name(table.name)}, exactly like the table",
            ).warn()


def _folded(names: Iterable[str]) -> list[str]:
    return sorted(map(str.casefold, names))
