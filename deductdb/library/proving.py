"""Why an answer holds, and why another does not."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from deductdb.analysis.core import CoreProgram
from deductdb.execution.answer import Answer
from deductdb.library.request import Request
from deductdb.library.session import Session
from deductdb.values.kinds import Value

_Finding = TypeVar("_Finding")
_Evaluate = Callable[[CoreProgram], list[Answer]]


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
        session.store.pin(core.tables.values())
        return question(core, request.parameters, evaluate)
