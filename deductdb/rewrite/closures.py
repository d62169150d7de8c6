"""Recognises a transitive closure, however it is written, and writes it to run either way."""

from dataclasses import replace
from itertools import permutations

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    call,
    distinct_variables,
    equality,
    fresh_variables,
    group_columns,
    occurrences,
    without,
)
from deductdb.analysis.variables import binds, substitute_body, substitute_rule, variables_of
from deductdb.syntax.tree import Assignment, Atom, Literal
from deductdb.values.expressions import Call, Expression, Variable, variable_names

ASSOCIATIVE = ("+", "least", "greatest")


def base_rules(definition: Definition) -> tuple[Rule, ...]:
    return tuple(rule for rule in definition.rules if not atoms_of(rule.body, [definition.name]))


def recursive_rules(definition: Definition) -> tuple[Rule, ...]:
    return tuple(rule for rule in definition.rules if atoms_of(rule.body, [definition.name]))


def is_closure(definition: Definition) -> bool:
    """Whether a predicate, alone in its recursion, is the closure of its facts and base rules.

    With B for those, L for the steps that rules add at the start of a path and R for those at its
    end, the predicate is L* B R*. That is B's closure if L and R lie in B and one of them is B.
    """
    if definition.arity != 2 or definition.aggregates:
        return False
    steps: tuple[set[str], set[str]] = (set(), set())
    doubles = False
    for rule in recursive_rules(definition):
        if _joins_two_paths(definition, rule) and len(rule.body) == 2:
            doubles = True
        elif found := _step(definition, rule):
            steps[found[0]].add(shape(found[1]))
        else:
            return False
    base = set(map(shape, base_rules(definition)))
    complete = bool(base) and base in steps and not definition.facts
    return steps[0] | steps[1] <= base and (doubles or complete)


def doubling_operator(definition: Definition) -> str | None:
    """How a `min` or `max` over paths combines two weights, if it only ever joins two paths."""
    ends = group_columns(definition)
    if len(ends) != 2 or definition.arity != 3:
        return None
    weight = 3 - sum(ends)
    operators = set()
    for rule in recursive_rules(definition):
        weights = [atom.arguments[weight] for atom in atoms_of(rule.body, [definition.name])]
        match without(rule.body, *atoms_of(rule.body)):
            case (Assignment(total, Call(operator, (first, second))),) if (
                _joins_two_paths(definition, rule)
                and total == rule.head[weight]
                and weights in ([first, second], [second, first])
                and operator in ASSOCIATIVE
            ):
                operators.add(operator)
            case _:
                return None
    return operators.pop() if len(operators) == 1 else None


def anchored(definition: Definition, column: int, operator: str | None = None) -> Definition:
    """The same paths by linear rules that keep one end as it is, and extend the other.

    For a closure without facts, or for paths whose weights combine by `operator`.
    """
    base = base_rules(definition)
    steps = (_extension(definition, rule, column, operator) for rule in base)
    return replace(definition, rules=(*base, *steps))


def _extension(definition: Definition, edge: Rule, column: int, operator: str | None) -> Rule:
    (moving,) = set(group_columns(definition)) - {column}
    fresh = fresh_variables(edge)
    path: list[Expression] = [fresh.variable("W")] * definition.arity
    head, body = list(edge.head), list(edge.body)
    path[column] = head[column] = fresh.variable("End")
    path[moving] = middle = edge.head[column]
    if not (isinstance(middle, Variable) and middle.name in binds(*atoms_of(body))):
        path[moving] = fresh.variable("Via")
        body.append(equality(path[moving], middle))
    if operator:
        weight, total = 3 - column - moving, fresh.variable("W")
        body.append(Assignment(total, call(operator, path[weight], head[weight])))
        head[weight] = total
    return Rule(tuple(head), (Atom(definition.name, tuple(path)), *body), edge.position)


def _joins_two_paths(definition: Definition, rule: Rule) -> bool:
    """Whether the atoms of a rule are `p(X, Y), p(Y, Z)` and its head is `p(X, Z)`."""
    atoms = atoms_of(rule.body)
    if [atom.predicate for atom in atoms] != [definition.name] * 2:
        return False
    start, end = group_columns(definition)
    names = variable_names(*atoms[0].arguments, *atoms[1].arguments)
    return len(names) == 2 * definition.arity - 1 and any(
        (first[start], first[end], second[end]) == (rule.head[start], second[start], rule.head[end])
        and isinstance(first[end], Variable)
        for first, second in permutations(atom.arguments for atom in atoms)
    )


def _step(definition: Definition, rule: Rule) -> tuple[int, Rule] | None:
    """The end that a linear rule keeps, and as a rule, the edges that it adds at the other."""
    paths = atoms_of(rule.body, [definition.name])
    if len(paths) != 1 or not distinct_variables(paths[0].arguments):
        return None
    path, rest = paths[0].arguments, without(rule.body, paths[0])
    for kept in carried_columns(rule, paths[0]):
        middle, moved = path[1 - kept], rule.head[1 - kept]
        # The middle must be a join, as it is in a closure: one that null does not satisfy.
        if variable_names(middle)[0] in binds(*atoms_of(rest)):
            return kept, Rule((moved, middle) if kept else (middle, moved), rest)
    return None


def carried_columns(rule: Rule, atom: Atom) -> list[int]:
    """The columns that go from a recursive atom to the head, and nowhere else."""
    uses = occurrences(rule)
    return [
        index
        for index, (given, taken) in enumerate(zip(rule.head, atom.arguments, strict=True))
        if isinstance(given, Variable) and given == taken and uses[given.name] == 2
    ]


def shape(rule: Rule) -> str:
    """Equal for two rules only if they differ in no more than names and the order of literals."""
    ends = {name: Variable(str(index)) for index, name in enumerate(variable_names(*rule.head))}
    blanks = dict.fromkeys(variables_of(*rule.body), Variable("")) | ends

    def outline(literal: Literal) -> str:
        return repr(substitute_body([literal], blanks))

    body = tuple(sorted(rule.body, key=outline))
    names = dict.fromkeys((*ends, *variables_of(*body)))
    numbers = {name: Variable(str(index)) for index, name in enumerate(names)}
    return repr(substitute_rule(Rule(rule.head, body), numbers))
