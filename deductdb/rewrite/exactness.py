"""Which columns hold no floats. Only their sums are the same in whatever order they are added."""

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import atoms_of
from deductdb.syntax.tree import Assignment, Reduction
from deductdb.values.expressions import Call, Constant, Expression, Variable
from deductdb.values.functions import function_named

_MAY_HOLD_FLOATS = ("any", "float", "number")

_Column = tuple[str, int]


def holds_no_floats(core: CoreProgram, predicate: str, column: int) -> bool:
    pending = [(predicate, column)]
    seen = set(pending)
    for name, index in pending:
        if name in core.tables:
            if core.tables[name].columns[index].type in _MAY_HOLD_FLOATS:
                return False
            continue
        sources = _definition_sources(core.definitions[name], index)
        if sources is None:
            return False
        pending += sources - seen
        seen |= sources
    return True


def _definition_sources(definition: Definition, index: int) -> set[_Column] | None:
    """The columns that a column's values come from, or None if it may get floats of its own."""
    if definition.aggregates and definition.aggregates[index] == "avg":
        return None
    if any(isinstance(fact[index], float) for fact in definition.facts):
        return None
    found: set[_Column] = set()
    for rule in definition.rules:
        sources = _rule_sources(rule, index)
        if sources is None:
            return None
        found |= sources
    return found


def _rule_sources(rule: Rule, index: int) -> set[_Column] | None:
    binders = {
        each.variable: each for each in rule.body if isinstance(each, Assignment | Reduction)
    }
    pending: list[Expression] = [rule.head[index]]
    reached: set[Expression] = set()
    while pending:
        match part := pending.pop():
            case Variable():
                binder = binders.pop(part, None)
                if isinstance(binder, Reduction):
                    return None
                reached.add(part)
                pending += [binder.value] if binder else []
            case Call(function, arguments) if not function_named(function).gives_float:
                pending += arguments
            case Constant(value) if not isinstance(value, float):
                pass
            case _:
                return None
    places = ((atom, *each) for atom in atoms_of(rule.body) for each in enumerate(atom.arguments))
    return {(atom.predicate, place) for atom, place, argument in places if argument in reached}
