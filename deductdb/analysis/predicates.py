"""Gathers the clauses of each predicate, and checks that their heads agree."""

from dataclasses import dataclass, field

from deductdb.analysis.hints import counted
from deductdb.errors import Position, ProgramError
from deductdb.syntax.tree import Clause, Declaration, Head, HeadAggregate, Program
from deductdb.values.expressions import Constant
from deductdb.values.kinds import Row


@dataclass(slots=True)
class Predicate:
    name: str
    arity: int
    position: Position | None
    declaration: Declaration | None = None
    facts: list[Row] = field(default_factory=list)
    rules: list[tuple[Head, Clause]] = field(default_factory=list)
    """Every clause but the facts of constants."""
    aggregates: tuple[str | None, ...] | None = None


def gather_predicates(program: Program) -> dict[str, Predicate]:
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
        row = [argument.value for argument in head.arguments if type(argument) is Constant]
        if len(row) == arity and not clause.body:
            predicate.facts.append(tuple(row))
        else:
            _add_rule(predicate, head, clause)
    return predicates


def wrong_arity(predicate: Predicate, given: int, position: Position | None) -> ProgramError:
    place = f" at {predicate.position}" if predicate.position else ""
    return ProgramError(
        f"wrong arity: {predicate.name} takes {counted(predicate.arity, 'argument')}, not {given}",
        position,
        f"it is first defined{place} with {predicate.arity}; a predicate has one arity",
    )


def _add_rule(predicate: Predicate, head: Head, clause: Clause) -> None:
    predicate.rules.append((head, clause))
    functions = tuple(
        argument.function if isinstance(argument, HeadAggregate) else None
        for argument in head.arguments
    )
    if not any(functions):
        return
    if predicate.aggregates not in (None, functions):
        shape = ", ".join(f"{each}(...)" if each else "_" for each in predicate.aggregates or ())
        raise ProgramError(
            f"the clauses of {predicate.name} do not agree on their aggregates",
            head.position,
            f"all feed one aggregation, and an earlier one is {predicate.name}({shape})",
        )
    predicate.aggregates = functions
