"""A plan as text: its rules, its strata, its operators, and why they were chosen."""

from collections.abc import Iterable, Iterator, Mapping

from deductdb.algebra.outline import OutlineNode, outline
from deductdb.algebra.plan import Plan
from deductdb.analysis.core import CoreProgram, Definition, Goal
from deductdb.analysis.hints import counted
from deductdb.analysis.strata import strata
from deductdb.cost.statistics import Statistics, roughly
from deductdb.syntax.show import show_clause, show_name
from deductdb.syntax.tree import Clause, Head, HeadAggregate
from deductdb.values.aggregates import key_column
from deductdb.values.expressions import Call, Constant, Expression

_MOST_FACTS_SHOWN = 5


def show_plan(
    plan: Plan, executor: tuple[str, str] | None = None, partitioning: Iterable[OutlineNode] = ()
) -> str:
    """`executor` is the name of the one that runs the plan, and the reason for it."""
    choices = [*plan.notes, f"executor {executor[0]}: {executor[1]}"] if executor else plan.notes
    trees = (line for step in plan.steps for line in _tree_lines(outline(step)))
    sections = {
        "Rules": _rule_lines(plan.program) if plan.program else (),
        "Strata": _stratum_lines(plan.program, plan.statistics) if plan.program else (),
        "Plan": (*trees, *map(_answer_line, plan.goals)),
        "Partitioning": (line for node in partitioning for line in _tree_lines(node)),
        "Choices": choices,
    }
    return "\n\n".join(filter(None, (_section(*each) for each in sections.items())))


def _section(title: str, lines: Iterable[str]) -> str:
    body = "".join(f"\n  {line}" for line in lines)
    return body and title + body


def _rule_lines(program: CoreProgram) -> Iterator[str]:
    for stratum in strata(program):
        for each in map(program.definitions.__getitem__, stratum.names):
            if len(each.facts) > _MOST_FACTS_SHOWN:
                yield f"% {counted(len(each.facts), 'fact')} of {show_name(each.name)}"
            else:
                for fact in each.facts:
                    yield show_clause(Clause(Head(each.name, tuple(map(Constant, fact))), ()))
            for rule in each.rules:
                ordering = each.window.written(rule.head) if each.window else None
                yield show_clause(Clause(_head(each, rule.head), rule.body, None, ordering))


def _head(definition: Definition, values: tuple[Expression, ...]) -> Head:
    if definition.window:
        ranks = {column: Call(function, ()) for column, function in definition.window.ranks}
        return Head(definition.name, tuple(ranks.get(*each) for each in enumerate(values)))
    functions = definition.functions
    keys = (key_column(functions, column) for column in range(definition.arity))
    arguments = (
        HeadAggregate(function, value, None, None if key is None else values[key])
        if function
        else value
        for function, value, key in zip(functions, values, keys, strict=True)
    )
    return Head(definition.name, tuple(arguments))


def _stratum_lines(program: CoreProgram, statistics: Mapping[str, Statistics]) -> Iterator[str]:
    for name, table in program.tables.items():
        yield f"0. {show_name(name)} (stored, about {counted(table.size, 'row')})"
    for number, stratum in enumerate(strata(program), 1):
        names = ", ".join(map(show_name, stratum.names))
        remarks = ["recursive"] * stratum.recursive
        if rows := sum(statistics[name].rows for name in stratum.names if name in statistics):
            remarks.append(f"estimated {counted(roughly(rows), 'row')}")
        yield f"{number}. {names} ({', '.join(remarks)})" if remarks else f"{number}. {names}"


def _answer_line(goal: Goal) -> str:
    return f"answer: {show_name(goal.predicate)}({', '.join(goal.columns)})"


def _tree_lines(root: OutlineNode) -> Iterator[str]:
    pending = [(root, "", "")]
    while pending:
        node, lead, indent = pending.pop()
        yield lead + node.label
        for place, child in enumerate(reversed(node.children)):
            twig, stem = ("├─ ", "│  ") if place else ("└─ ", "   ")
            pending.append((child, indent + twig, indent + stem))
