"""Which recursions can invent values without end.

Values flow from column to column of a stratum. They can keep changing only where a cycle of that
flow passes through a function that makes new values.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import atoms_of
from deductdb.analysis.strata import reachable, stratify
from deductdb.analysis.variables import binds, expressions_of, needs
from deductdb.errors import Position
from deductdb.immutable import immutable
from deductdb.syntax.tree import Assignment, Atom
from deductdb.values.expressions import Call, variable_names, walk
from deductdb.values.functions import function_named


@immutable
class _Flow:
    source: str
    target: str
    invents: bool = False
    position: Position | None = None


def invention(
    stratum: Sequence[Definition],
) -> tuple[Literal["nothing", "values", "rows"], Position | None]:
    """What may grow without end, as `Fixpoint.invents` has it, and a rule that makes it grow."""
    members = {each.name: each for each in stratum}
    if any(each.unlimited for each in stratum):
        return "nothing", None
    flows = [
        flow
        for each in stratum
        for number, rule in enumerate(each.rules)
        for flow in _flows(each.name, number, rule, members)
    ]
    if not any(flow.invents for flow in flows):
        return "nothing", None
    targets: dict[str, list[str]] = {}
    for flow in flows:
        targets.setdefault(flow.source, []).append(flow.target)
    component = {place: each for each in stratify(targets) for place in each.names}
    cycles = [
        flow
        for flow in flows
        if flow.invents and component[flow.source] is component.get(flow.target)
    ]
    if not cycles:
        return "nothing", None
    growing = reachable(targets, (flow.target for flow in cycles))
    grouping = (
        _column(each.name, index)
        for each in stratum
        for index in range(each.arity)
        if not (each.aggregates and each.aggregates[index])
    )
    return "values" if growing.isdisjoint(grouping) else "rows", cycles[0].position


def _column(predicate: str, index: int) -> str:
    return f"{index} of {predicate}"


def _flows(
    name: str, number: int, rule: Rule, members: Mapping[str, Definition]
) -> Iterator[_Flow]:
    """The flow through a rule, from the columns that it reads by way of variables to its head."""

    def place(variable: str) -> str:
        return f"{variable} in rule {number} of {name}"

    recursive = atoms_of(rule.body, members)
    if not recursive:
        return
    finite = set(binds(*(atom for atom in atoms_of(rule.body) if atom.predicate not in members)))
    for atom in recursive:
        for index, argument in enumerate(atom.arguments):
            for variable in set(variable_names(argument)) - finite:
                yield _Flow(_column(atom.predicate, index), place(variable))
    visible = set(binds(*rule.body))
    for literal in rule.body:
        if isinstance(literal, Atom) or finite.issuperset(binds(literal)):
            continue
        calls = (part for each in expressions_of(literal) for part in walk(each))
        invents = not isinstance(literal, Assignment) or any(
            isinstance(part, Call) and function_named(part.function).invents for part in calls
        )
        for variable in needs(literal, visible):
            yield _Flow(place(variable), place(binds(literal)[0]), invents, rule.position)
    for index, argument in enumerate(rule.head):
        for variable in variable_names(argument):
            yield _Flow(place(variable), _column(name, index))
