"""Small queries and edits on core rules, shared by the rewrites, the lowering and provenance."""

from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.strata import strata, stratify
from deductdb.analysis.variables import (
    Body,
    FreshNames,
    all_expressions,
    binds,
    map_atoms,
    needs,
    variables_of,
    walk_literals,
)
from deductdb.syntax.tree import Atom, Condition, Literal, Range, Reduction
from deductdb.values.aggregates import AGGREGATES, aggregates_in
from deductdb.values.expressions import Call, Constant, Expression, Variable, variable_names, walk
from deductdb.values.functions import is_fallible
from deductdb.values.names import generated

T = TypeVar("T")


def call(function: str, *arguments: Expression) -> Call:
    return Call(function, arguments)


def equality(left: Expression, right: Expression) -> Condition:
    return Condition(call("=", left, right))


def variables(names: Iterable[str]) -> tuple[Variable, ...]:
    return tuple(map(Variable, names))


def numbered(stem: str, count: int) -> tuple[Variable, ...]:
    return variables(generated(stem, index) for index in range(count))


def distinct_variables(arguments: Sequence[Expression]) -> bool:
    return len({part.name for part in arguments if isinstance(part, Variable)}) == len(arguments)


def atoms_of(body: Iterable[Literal], among: Container[str] | None = None) -> list[Atom]:
    """The positive atoms of a body, or only those of some predicates."""
    atoms = (literal for literal in body if isinstance(literal, Atom))
    return [atom for atom in atoms if among is None or atom.predicate in among]


def without(body: Iterable[Literal], *dropped: Literal) -> tuple[Literal, ...]:
    return tuple(each for each in body if not any(each is other for other in dropped))


def with_literals(rule: Rule, *literals: Literal) -> Rule:
    return replace(rule, body=(*rule.body, *literals))


def occurrences(rule: Rule) -> Counter[str]:
    """How often each variable stands in a rule."""
    parts = (part for each in (*rule.head, *all_expressions(rule.body)) for part in walk(each))
    return Counter(part.name for part in parts if isinstance(part, Variable))


def fresh_variables(rule: Rule) -> FreshNames:
    return FreshNames((*variable_names(*rule.head), *variables_of(*rule.body)))


def fresh_predicates(core: CoreProgram) -> FreshNames:
    return FreshNames((*core.definitions, *core.tables))


def may_fail(literal: Literal) -> bool:
    """Whether evaluating a literal can be an error, such as a division by zero or an overflow."""
    if isinstance(literal, Atom):
        return False
    totals = (each for each in walk_literals([literal]) if isinstance(each, Reduction))
    return any(map(is_fallible, all_expressions([literal]))) or any(
        AGGREGATES[each.function].adds for each in totals
    )


def counts_duplicates(functions: Iterable[str | None] | None) -> bool:
    """Whether it matters to these aggregates how often a body matches."""
    return any(each.counts_duplicates for each in aggregates_in(functions))


def has_totals(definitions: Iterable[Definition]) -> bool:
    """Whether any of these has an aggregate, such as `sum`, that needs its input to be final."""
    return not all(each.recurses for own in definitions for each in aggregates_in(own.aggregates))


def guarded(
    rule: Rule,
    guard: str,
    values: Sequence[Expression],
    fresh: FreshNames,
    before: Sequence[Expression] = (),
    after: Sequence[Expression] = (),
) -> Rule:
    """The rule restricted to where `guard(*before, *values, *after)` holds.

    The guard atom comes first, then one equality for each value. It has variables of its own, so
    where it holds 1 and the body finds 1.0, the head still gets 1.0.
    """
    listed = [fresh.variable("M") for _ in values]
    atom = Atom(guard, (*before, *listed, *after))
    return replace(rule, body=(atom, *map(equality, values, listed), *rule.body))


def copy_rule(predicate: str, arity: int) -> Rule:
    """The rule that gives all the rows of a predicate."""
    columns = numbered("X", arity)
    return Rule(columns, (Atom(predicate, columns),))


def facts_apart(definition: Definition) -> tuple[Definition, Definition]:
    """Moves a predicate's facts to a new one. Gives the predicate, which copies that, and that."""
    facts = Definition(
        generated(definition.name, "facts"), definition.arity, facts=definition.facts
    )
    rules = (copy_rule(facts.name, facts.arity),) if facts.facts else ()
    return replace(definition, rules=rules + definition.rules, facts=()), facts


def copied_by(rule: Rule) -> str | None:
    """The relation whose rows a rule gives unchanged, if that is all that it does."""
    match rule.body:
        case (Atom(predicate, arguments),) if arguments == rule.head:
            return predicate if distinct_variables(arguments) else None
    return None


def group_columns(definition: Definition) -> list[int]:
    """The columns that are not aggregates."""
    return [index for index, function in enumerate(definition.functions) if function is None]


def weight_columns(definition: Definition) -> list[int]:
    """The columns that are aggregates."""
    return [index for index, function in enumerate(definition.aggregates or ()) if function]


def rename_predicates(definition: Definition, names: Mapping[str, str]) -> Definition:
    """The definition with its bodies reading other predicates."""

    def rename(atom: Atom) -> Atom:
        return replace(atom, predicate=names.get(atom.predicate, atom.predicate))

    rules = (replace(rule, body=map_atoms(rule.body, rename)) for rule in definition.rules)
    return replace(definition, rules=tuple(rules))


def recursions(core: CoreProgram) -> list[dict[str, Definition]]:
    """The definitions of each recursive stratum."""
    found = (stratum.names for stratum in strata(core) if stratum.recursive)
    return [{name: core.definitions[name] for name in names} for names in found]


def extremum_recursions(core: CoreProgram) -> list[dict[str, Definition]]:
    """The recursions that go through `min` or `max`, and through no other aggregate."""
    if not any(each.aggregates for each in core.definitions.values()):
        return []
    found = (each for each in recursions(core) if not has_totals(each.values()))
    return [members for members in found if any(each.aggregates for each in members.values())]


def base_rules(definition: Definition) -> tuple[Rule, ...]:
    """The rules that do not read their own predicate."""
    return tuple(rule for rule in definition.rules if not atoms_of(rule.body, [definition.name]))


def recursive_rules(definition: Definition) -> tuple[Rule, ...]:
    return tuple(rule for rule in definition.rules if atoms_of(rule.body, [definition.name]))


def carried_columns(rule: Rule, atom: Atom) -> list[int]:
    """The columns that a rule copies from a recursive atom to its head, and uses nowhere else."""
    uses = occurrences(rule)
    return [
        index
        for index, (given, taken) in enumerate(zip(rule.head, atom.arguments, strict=True))
        if isinstance(given, Variable) and given == taken and uses[given.name] == 2
    ]


def in_dependency_order(body: Sequence[Literal]) -> list[Literal]:
    """Atoms, then each literal that binds a variable after those that it needs, then tests."""
    visible = set(binds(*body))
    others = [each for each in body if not isinstance(each, Atom)]
    binders = {name: each for each in others for name in binds(each)}
    reads = {name: needs(each, visible) for name, each in binders.items()}
    ordered = (binders[name] for stratum in stratify(reads) for name in stratum.names)
    return [*atoms_of(body), *ordered, *(each for each in others if not binds(each))]


def ranges_as_tests(body: Body, outer: Iterable[str]) -> Body:
    """Turns each range whose variable is bound elsewhere, or is in `outer`, into a test."""
    bound = {*outer, *binds(*(each for each in body if not isinstance(each, Range)))}
    changed: list[Literal] = []
    for literal in body:
        if isinstance(literal, Range) and literal.variable.name in bound:
            literal = _membership(literal)
        elif isinstance(literal, Range):
            bound.add(literal.variable.name)
        changed.append(literal)
    return tuple(changed)


def _membership(span: Range) -> Condition:
    value, start, stop, step = span.variable, span.start, span.stop, span.step
    rising = call("<=", start, value), call("<", value, stop)
    if step == Constant(1):
        whole = call("=", call("attempt", call("floor", value)), value)
        return Condition(call("and", *rising, whole), span.position)
    falling = call(">=", start, value), call(">", value, stop)
    between = call(
        "or",
        call("and", call(">", step, Constant(0)), *rising),
        call("and", call("<", step, Constant(0)), *falling),
    )
    offsets = (call("attempt", call("mod", each, step)) for each in (value, start))
    return Condition(call("and", between, call("=", *offsets)), span.position)


def with_definitions(core: CoreProgram, changed: Mapping[str, Definition]) -> CoreProgram:
    return replace(core, definitions={**core.definitions, **changed}) if changed else core


def connected(items: Sequence[T], links: Callable[[T], Iterable[Hashable]]) -> list[list[T]]:
    """The connected components of items that are joined by shared links, each breadth first."""
    held = [list(links(item)) for item in items]
    holders: dict[Hashable, list[int]] = {}
    for index, own in enumerate(held):
        for link in own:
            holders.setdefault(link, []).append(index)
    seen: set[int] = set()
    groups = []
    for start in range(len(items)):
        if start in seen:
            continue
        seen.add(start)
        group = [start]
        for index in group:
            near = dict.fromkeys(other for link in held[index] for other in holders.pop(link, ()))
            group += (other for other in near if other not in seen)
            seen.update(near)
        groups.append([items[index] for index in group])
    return groups
