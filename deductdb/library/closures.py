"""Runs a closure operator that was built by hand, over the relations that it names."""

from deductdb.algebra import operators
from deductdb.algebra.plan import Closure
from deductdb.library.arguments import wrong_type
from deductdb.library.request import request_of
from deductdb.library.result import Result
from deductdb.library.session import Session
from deductdb.library.weighted.tables import inferred_among
from deductdb.syntax.tree import Atom, Query
from deductdb.values.expressions import Variable


def run_closure(session: Session, operator: Closure, stats: bool) -> Result:
    if not isinstance(operator, Closure):
        raise wrong_type("the operator", "an ITC, TCCR, TCPO or CondensedClosure", operator)
    pair = (Variable("X"), Variable("Y"))
    queries = [Query((Atom(name, pair),)) for name in operators.inputs(operator)]
    request = request_of(session.options, queries, {}, stats)
    with session.reading():
        core = session.analyse(request)
        if inferred_among(core.tables.values()):
            core = session.inference.supplied(core, request)
        plan = operators.plan_closure(operator, core, session.options)
        return session.run(plan, request)[0]
