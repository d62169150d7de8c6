"""Other things to ask of a query than its answer: its plan, its SQL, and its provenance."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from deductdb.algebra.plan import Plan
from deductdb.analysis.core import CoreProgram
from deductdb.errors import ProgramError, UsageError
from deductdb.execution.answer import Answer
from deductdb.library.request import Request
from deductdb.library.session import Session
from deductdb.library.weighted.tables import inferred_among, refuse_inferred, tables_under
from deductdb.syntax.show import show_clause, show_name
from deductdb.values.kinds import Value

FORMATS = ("text", "dot", "graph")
_Statement = TypeVar("_Statement")
_Finding = TypeVar("_Finding")
_Evaluate = Callable[[CoreProgram], list[Answer]]


def explain(session: Session, request: Request, format: str) -> str:
    from deductdb.algebra.drawing import graph_dot, plan_dot
    from deductdb.algebra.folding import PrintedTree
    from deductdb.execution.report import show_stats

    if format not in FORMATS:
        raise UsageError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    if request.stats and format != "text":
        raise UsageError("stats are shown only in the text format")
    with session.reading():
        if format == "graph":
            return graph_dot(session.analyse(request))
        plan = session.plan(request)
        grounding = _grounding_plans(session, plan, request) if format == "text" else ""
        plan = session.completed(plan, request) if request.stats else plan
        shown = plan.factored or plan
        if format == "dot":
            return plan_dot(shown)
        results = session.run(plan, request) if request.stats else []
        if results and (stats := results[0].stats):
            text = _plan_text(shown, (stats.executor, stats.reason))
            return PrintedTree(f"{text}\n\n{show_stats(stats)}{grounding}")
        text = _plan_text(shown, session.executor.choose(shown, request.options))
        return PrintedTree(text + grounding)


def _plan_text(plan: Plan, executor: tuple[str, str]) -> str:
    from deductdb.algebra.printing import show_plan

    if executor[0] != "cluster":
        return show_plan(plan, executor)
    from deductdb.execution.cluster.explain import partitioning_outline

    return show_plan(plan, executor, partitioning_outline(plan))


def _grounding_plans(session: Session, plan: Plan, request: Request) -> str:
    """The plans that ground the networks which a plan reads, as text to follow its own."""
    networks = {each.source.network: each for each in inferred_among(plan.tables.values())}
    text = ""
    for network, table in networks.items():
        own = session.lower(table.grounding, request.options)
        names = ", ".join(show_name(each.name) for each in network.predicates)
        rules = "".join(f"\n  {show_clause(rule)}" for rule in network.rules)
        text += f"\n\ninference for {names} comes first, on the groundings of{rules}\n\n"
        text += _plan_text(own, session.executor.choose(own, request.options))
        text += _grounding_plans(session, own, request)
    return text


def as_sql(session: Session, request: Request, dialect: str | None) -> str:
    from deductdb.execution.sql.export import to_sql

    return _export(
        session, request, lambda plan: to_sql(plan, session.store, dialect, request.parameters)
    )


def as_select(session: Session, request: Request) -> Any:
    from deductdb.execution.sql.export import to_select

    return _export(
        session, request, lambda plan: to_select(plan, session.store, request.parameters)
    )


def _export(session: Session, request: Request, write: Callable[[Plan], _Statement]) -> _Statement:
    """Magic sets can turn a recursion that SQL expresses into one that it does not."""
    with session.reading():
        plan = session.plan(request)
        hint = "materialize the answer, and read that table in SQL"
        refuse_inferred(plan.tables.values(), "exported SQL", hint)
        for window in plan.windows.values():
            window.span(request.parameters)
        try:
            return write(plan)
        except ProgramError:
            if not request.options.magic:
                raise
        return write(session.plan(replace(request, options=replace(request.options, magic=False))))


def investigate(
    session: Session,
    request: Request,
    question: Callable[[CoreProgram, Mapping[str, Value], _Evaluate], _Finding],
) -> _Finding:
    """Every program that the question needs is run on one snapshot."""

    def evaluate(program: CoreProgram) -> list[Answer]:
        plan = session.lower(program, request.options)
        return [result.answer for result in session.run(plan, request)]

    with session.reading():
        core = session.analyse(request)
        session.store.pin(tables_under(core.tables.values()))
        return question(core, request.parameters, evaluate)
