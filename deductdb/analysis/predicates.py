"""Gathers the clauses of each predicate, and checks that their heads agree."""

from collections.abc import Sequence
from dataclasses import field, replace

from deductdb.analysis.catalog import Catalog
from deductdb.analysis.hints import counted
from deductdb.analysis.window import Window
from deductdb.errors import Position, ProgramError
from deductdb.immutable import entity
from deductdb.syntax.show import show_name
from deductdb.syntax.tree import Clause, Declaration, Head, Program
from deductdb.values.expressions import Constant
from deductdb.values.kinds import Row


@entity
class Predicate:
    name: str
    arity: int
    position: Position | None
    declaration: Declaration | None = None
    facts: list[Row] = field(default_factory=list)
    rules: list[tuple[Head, Clause]] = field(default_factory=list)
    """Every clause but the facts of constants."""
    aggregates: tuple[str | None, ...] | None = None
    """Known once its clauses are desugared, as is its window."""
    window: Window | None = None
    columns: tuple[str, ...] | None = None
    """The names that its heads give them."""


def gather_predicates(program: Program, catalog: Catalog | None = None) -> dict[str, Predicate]:
    """Named columns take the order of the table of that name, or else of the first head."""
    predicates = {
        each.predicate: Predicate(each.predicate, len(each.columns), each.position, each)
        for each in program.declarations
    }
    for clause in program.clauses:
        if (head := clause.head) is None:
            continue
        arity = len(head.arguments)
        predicate = predicates.get(head.predicate)
        if predicate is None:
            predicate = predicates[head.predicate] = Predicate(head.predicate, arity, head.position)
        elif arity != predicate.arity:
            raise wrong_arity(predicate, arity, head.position)
        if head.columns is not None:
            head = _in_column_order(head, predicate, catalog)
        row = [argument.value for argument in head.arguments if type(argument) is Constant]
        if len(row) == arity and not clause.body:
            predicate.facts.append(tuple(row))
        else:
            predicate.rules.append((head, clause))
    return predicates


def wrong_arity(predicate: Predicate, given: int, position: Position | None) -> ProgramError:
    place = f" at {predicate.position}" if predicate.position else ""
    return ProgramError(
        f"wrong arity: {predicate.name} takes {counted(predicate.arity, 'argument')}, not {given}",
        position,
        f"it is first defined{place} with {predicate.arity}; a predicate has one arity",
    )


def _in_column_order(head: Head, predicate: Predicate, catalog: Catalog | None) -> Head:
    given = head.columns or ()
    folded = [name.casefold() for name in given]
    if repeated := next((n for at, n in enumerate(given) if n.casefold() in folded[:at]), None):
        message = f"the column {show_name(repeated)} is named twice"
        raise ProgramError(message, head.position, "give each column a name of its own")
    if predicate.columns is None:
        table = catalog.find(predicate.name) if catalog else None
        stored = table.columns if table and table.name == predicate.name else ()
        predicate.columns = tuple(column.name for column in stored) or given
    wanted = [name.casefold() for name in predicate.columns]
    if sorted(wanted) != sorted(folded):
        raise ProgramError(
            f"the columns of {predicate.name} are {_listed(predicate.columns)},"
            f" not {_listed(given)}",
            head.position,
            "every head of a predicate names the same columns, which are its table's if it has one",
        )
    arguments = tuple(head.arguments[folded.index(name)] for name in wanted)
    return replace(head, arguments=arguments, columns=predicate.columns)


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(map(show_name, columns))
