"""Two dataflow analyses that narrow the search for a proof.

The search passes demand for a fact through its *key columns*. A join never matches null, so a
column that may hold one is no key. The search then finds the facts with any value there, which are
more than it needs and never fewer.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.dataflow import solve
from deductdb.analysis.rules import atoms_of, group_columns
from deductdb.analysis.variables import Body, binds
from deductdb.syntax.tree import Atom, Condition, Reduction
from deductdb.values.compare import COMPARISONS
from deductdb.values.expressions import Call, Constant, Variable, variable_names

Columns = Mapping[str, list[int]]
Constants = Mapping[str, dict[int, Constant]]


def naming_columns(definition: Definition) -> list[int]:
    """The columns that a rule's match and the fact that it leads to have in common."""
    if definition.window:
        return list(range(definition.arity - len(definition.window.ranks)))
    return group_columns(definition)


def key_columns(core: CoreProgram) -> dict[str, list[int]]:
    def transfer(item: tuple[str, Rule], keys: Columns) -> Iterator[tuple[str, list[int]]]:
        name, rule = item
        given = set(variable_names(*(rule.head[column] for column in keys[name])))
        for predicate, column in _maybe_null(rule.body, given):
            if predicate in core.definitions:
                arity = core.definitions[predicate].arity
                yield predicate, [other for other in range(arity) if other != column]

    keys = {name: naming_columns(definition) for name, definition in core.definitions.items()}
    return solve(keys, _rules(core), transfer, lambda old, new: [i for i in old if i in new])


def _rules(core: CoreProgram) -> Iterator[tuple[str, Rule]]:
    return ((name, rule) for name, each in core.definitions.items() for rule in each.rules)


def premises(body: Body) -> Iterator[Atom]:
    for literal in body:
        if isinstance(literal, Atom):
            yield literal
        elif isinstance(literal, Reduction):
            yield from premises(literal.body)


def fixed_columns(
    core: CoreProgram, goal: str, keys: Mapping[str, Sequence[int]]
) -> dict[str, dict[int, Constant]]:
    """The key columns that have one value in all the facts that a proof of the goal may use."""

    def transfer(
        item: tuple[str, Rule], fixed: Constants
    ) -> Iterator[tuple[str, dict[int, Constant]]]:
        name, rule = item
        if name not in fixed:
            return
        known = {rule.head[column]: value for column, value in fixed[name].items()}
        for atom in premises(rule.body):
            if atom.predicate in keys:
                given = ((i, atom.arguments[i]) for i in keys[atom.predicate])
                values = ((i, known.get(argument, argument)) for i, argument in given)
                yield atom.predicate, {i: each for i, each in values if isinstance(each, Constant)}

    def agreed(old: dict[int, Constant], new: dict[int, Constant]) -> dict[int, Constant]:
        return {column: value for column, value in old.items() if new.get(column) == value}

    return solve({goal: {}}, _rules(core), transfer, agreed)


def _maybe_null(body: Body, given: Set[str]) -> Iterator[tuple[str, int]]:
    """The columns of atoms that a match may fill with null. `given` variables are not null."""
    places = [
        (argument.name, atom.predicate, column)
        for atom in atoms_of(body)
        for column, argument in enumerate(atom.arguments)
        if isinstance(argument, Variable)
    ]
    uses = Counter(name for name, _, _ in places)
    present = {*given, *(name for name, count in uses.items() if count > 1)}
    for literal in body:
        match literal:
            case Condition(Call(function, sides)) if function in COMPARISONS:
                present.update(side.name for side in sides if isinstance(side, Variable))
    yield from ((predicate, column) for name, predicate, column in places if name not in present)
    for literal in body:
        if isinstance(literal, Reduction):
            # A variable from outside is joined wherever it stands in an inner atom.
            yield from _maybe_null(literal.body, present | set(binds(*body)))
