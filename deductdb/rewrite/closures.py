"""Recognises a transitive closure, and writes it as a linear recursion in either direction.

These three recursive rules give the same closure of `p(X, Y) :- e(X, Y)`:

    p(X, Z) :- p(X, Y), e(Y, Z).    % left-linear: keeps X, and extends the path at its end
    p(X, Z) :- e(X, Y), p(Y, Z).    % right-linear: keeps Z
    p(X, Z) :- p(X, Y), p(Y, Z).    % non-linear

The planner runs any of them as a closure operator. Magic sets take the form that keeps the bound
column, since that asks for no other values of it.
"""

from dataclasses import replace
from itertools import permutations

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    base_rules,
    call,
    carried_columns,
    distinct_variables,
    equality,
    fresh_variables,
    group_columns,
    recursive_rules,
    without,
)
from deductdb.analysis.variables import binds, substitute_body, substitute_rule, variables_of
from deductdb.syntax.tree import Assignment, Atom, Literal
from deductdb.values.expressions import Call, Expression, Variable, variable_names

ASSOCIATIVE = ("+", "*", "least", "greatest")


def is_closure(definition: Definition) -> bool:
    """Whether a predicate, alone in its recursion, is the closure of its facts and base rules.

    Let B be those rows, L the edges that linear rules add at the start of a path, and R those that
    they add at its end. The predicate is L* B R*. That is the closure of B if L and R lie in B, and
    either one of them is B or a non-linear rule joins two paths.
    """
    if definition.arity != 2 or definition.aggregates:
        return False
    steps: tuple[set[str], set[str]] = (set(), set())
    nonlinear = False
    for rule in recursive_rules(definition):
        if _joins_two_paths(definition, rule) and len(rule.body) == 2:
            nonlinear = True
        elif found := _step(definition, rule):
            steps[found[0]].add(canonical_form(found[1]))
        else:
            return False
    base = set(map(canonical_form, base_rules(definition)))
    complete = bool(base) and base in steps and not definition.facts
    return steps[0] | steps[1] <= base and (nonlinear or complete)


def path_operator(definition: Definition) -> str | None:
    """The associative operator by which a non-linear `min` or `max` over paths combines weights.

    It is `+` for `p(X, Z, min(A + B)) :- p(X, Y, A), p(Y, Z, B)`, and None unless every recursive
    rule has that form.
    """
    ends = group_columns(definition)
    if len(ends) != 2 or definition.arity != 3:
        return None
    weight = 3 - sum(ends)
    operators = set()
    for rule in recursive_rules(definition):
        weights = [atom.arguments[weight] for atom in atoms_of(rule.body, [definition.name])]
        match without(rule.body, *atoms_of(rule.body)):
            case (Assignment(total, Call(operator) as value),) if (
                _joins_two_paths(definition, rule)
                and total == rule.head[weight]
                and terms_of(value, operator) in (weights, weights[::-1])
                and operator in ASSOCIATIVE
            ):
                operators.add(operator)
            case _:
                return None
    return operators.pop() if len(operators) == 1 else None


def terms_of(value: Expression, operator: str) -> list[Expression]:
    """The operands of a chain of one operator, without the checks on the signs of factors."""
    if isinstance(value, Call) and value.function in (operator, "non_negative"):
        return [term for argument in value.arguments for term in terms_of(argument, operator)]
    return [value]


def linearize(definition: Definition, column: int, operator: str | None = None) -> Definition:
    """The same paths by linear rules that keep `column`, and add one edge at the other end.

    The definition is a closure without facts, or has the `path_operator` that is given.
    """
    base = base_rules(definition)
    steps = (_extension(definition, rule, column, operator) for rule in base)
    return replace(definition, rules=(*base, *steps))


def _extension(definition: Definition, edge: Rule, column: int, operator: str | None) -> Rule:
    """The linear rule that extends a path by a row of the base rule `edge`."""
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
    """For a linear rule, the column that it keeps, and a rule for the edges that it adds."""
    paths = atoms_of(rule.body, [definition.name])
    if len(paths) != 1 or not distinct_variables(paths[0].arguments):
        return None
    path, rest = paths[0].arguments, without(rule.body, paths[0])
    for kept in carried_columns(rule, paths[0]):
        middle, moved = path[1 - kept], rule.head[1 - kept]
        # Path and edge must meet in a join, so that null connects nothing, as in a closure.
        if variable_names(middle)[0] in binds(*atoms_of(rest)):
            return kept, Rule((moved, middle) if kept else (middle, moved), rest)
    return None


def canonical_form(rule: Rule) -> str:
    """A key that two rules share only if they differ just in variable names and literal order."""
    ends = {name: Variable(str(index)) for index, name in enumerate(variable_names(*rule.head))}
    blanks = dict.fromkeys(variables_of(*rule.body), Variable("")) | ends

    def sort_key(literal: Literal) -> str:
        return repr(substitute_body([literal], blanks))

    body = tuple(sorted(rule.body, key=sort_key))
    names = dict.fromkeys((*ends, *variables_of(*body)))
    numbers = {name: Variable(str(index)) for index, name in enumerate(names)}
    return repr(substitute_rule(Rule(rule.head, body), numbers))
