"""Proofs through a total that recurses in a cycle.

Such a total has inputs that rest on the total itself, so not all of them can be proved first. But
its own recursion only tests it against a lower bound, and there it is enough to prove inputs that
pass that test.
"""

from collections.abc import Callable, Sequence

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.monotonicity import has_monotone_totals
from deductdb.analysis.rules import in_dependency_order, recursions, weight_columns
from deductdb.provenance.show import Binding
from deductdb.syntax.tree import Assignment, Atom, Condition
from deductdb.values.aggregates import accumulator
from deductdb.values.evaluate import compile_expression
from deductdb.values.expressions import Expression, variable_names
from deductdb.values.kinds import Row, Value


def monotone_readings(core: CoreProgram) -> set[tuple[str, str]]:
    """Each predicate of such a recursion, with each total of it."""
    strata = (list(members.values()) for members in recursions(core))
    return {
        (reader.name, total.name)
        for stratum in filter(has_monotone_totals, strata)
        for reader in stratum
        for total in stratum
        if total.aggregates
    }


def passing(
    total: Definition, inputs: Sequence[Row], rule: Rule, atom: Atom, binding: Binding
) -> Callable[[int], bool]:
    """Is told of one input after another, by its place, and says if a rule's tests then hold."""
    so_far = {place: accumulator(total.functions[place] or "") for place in weight_columns(total)}

    def add(number: int) -> bool:
        changed: dict[str, Value] = {}
        for place, each in so_far.items():
            each.add(inputs[number][place])
            changed |= dict.fromkeys(variable_names(atom.arguments[place]), each.result())
        return _tests_hold(rule, binding, changed)

    return add


def _tests_hold(rule: Rule, binding: Binding, changed: dict[str, Value]) -> bool:
    def value(expression: Expression) -> Value:
        values = {**binding, **changed}
        return compile_expression(expression, list(values), {}, {})(list(values.values()))

    for literal in in_dependency_order(rule.body):
        match literal:
            case Assignment(variable, given) if changed.keys() & variable_names(given):
                changed[variable.name] = value(given)
            case Condition(test) if changed.keys() & variable_names(test) and not value(test):
                return False
    return True
