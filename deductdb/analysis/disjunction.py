"""Turns a body with disjunctions into conjunctions, without exponential growth."""

from collections.abc import Collection, Sequence

from deductdb.analysis.binding import bind, complete, core_test
from deductdb.analysis.builtins import SOLVABLE_SUM
from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.resolved import Definitions, ResolvedClause
from deductdb.analysis.variables import Body, all_expressions, variables_of, walk_literals
from deductdb.errors import ProgramError
from deductdb.syntax.tree import Condition, Disjunction, Literal
from deductdb.values.expressions import Call, Constant, Expression, variable_names
from deductdb.values.functions import is_fallible

FEW_BRANCHES = 32
"""Up to this many conjunctions are made by multiplying the alternatives out."""
MAX_BRANCHES = 1000


def branches(
    body: Body, clause: ResolvedClause, definitions: Definitions, kept: Collection[str] = ()
) -> list[Body]:
    """Core bodies whose union gives the head's rows, and the `kept` variables where bound."""
    found = multiply_out(body, (), clause, FEW_BRANCHES)
    if found is None:
        found = _through_helpers(body, {*kept, *variable_names(*clause.head)}, clause, definitions)
    return [complete(each, (), clause.head, clause) for each in found]


def multiply_out(
    body: Body, outer: Collection[str], clause: ResolvedClause, most: int
) -> list[Body] | None:
    """The disjunctive normal form, or None if it adds over `most` parts to those written."""
    most += _alternative_count(body)
    done: list[Body] = []
    pending = [body]
    while pending:
        body = _with_tests_joined(pending.pop(), outer, clause)
        if _has_disjunction(body):
            pending += reversed(_choices(body))
        else:
            done.append(body)
        if len(done) + len(pending) > most:
            return None
    return done


def too_many_cases(clause: ResolvedClause) -> ProgramError:
    return ProgramError(
        f"the alternatives of this body make over {MAX_BRANCHES:,} different cases",
        clause.position,
        "define a predicate for each group of alternatives",
    )


def joined(connective: str, tests: Sequence[Expression]) -> Expression:
    if not tests:
        return Call("=", (Constant(int(connective == "and")), Constant(1)))
    return tests[0] if len(tests) == 1 else Call(connective, tuple(tests))


def _has_disjunction(body: Body) -> bool:
    return any(isinstance(literal, Disjunction) for literal in body)


def _alternative_count(body: Body) -> int:
    return sum(len(d.alternatives) for d in walk_literals(body) if isinstance(d, Disjunction))


def _choices(body: Body) -> list[Body]:
    """The body once for each alternative of its first disjunction."""
    index, first = next((i, d) for i, d in enumerate(body) if isinstance(d, Disjunction))
    return [(*body[:index], *alternative, *body[index + 1 :]) for alternative in first.alternatives]


def _with_tests_joined(body: Body, outer: Collection[str], clause: ResolvedClause) -> Body:
    """A disjunction of tests that has nothing to bind becomes one test."""
    tests = {
        index: test
        for index, literal in enumerate(body)
        if isinstance(literal, Disjunction) and (test := _as_one_test(literal))
    }
    if not tests:
        return body
    bound = bind(body, outer, clause, null_binds=False).bound
    return tuple(
        Condition(tests[index], literal.position)
        if index in tests and bound.issuperset(variable_names(tests[index]))
        else literal
        for index, literal in enumerate(body)
    )


def _as_one_test(literal: Literal) -> Expression | None:
    if isinstance(literal, Condition):
        return core_test(literal.test)
    if not isinstance(literal, Disjunction):
        return None
    alternatives = []
    for alternative in literal.alternatives:
        tests = [test for test in map(_as_one_test, alternative) if test]
        if len(tests) < len(alternative):
            return None
        alternatives.append(joined("and", tests))
    return joined("or", alternatives)


def _through_helpers(
    body: Body, kept: set[str], clause: ResolvedClause, definitions: Definitions
) -> list[Body]:
    # An expression that can fail goes in the last rule if possible, after all its guards.
    for failures_wait in (True, False):
        chain = _HelperChain(kept, clause, definitions, failures_wait)
        if chain.build(body):
            for name, rules in chain.helpers.items():
                definitions.add(Definition(name, len(rules[0].head), tuple(rules)))
            return chain.last_links
    raise too_many_cases(clause)


class _HelperChain:
    """Takes one disjunction at a time. A helper carries forward the variables still in use.

    Choices that leave the same variables bound and the same literals to do share a helper.
    """

    def __init__(
        self, kept: set[str], clause: ResolvedClause, definitions: Definitions, failures_wait: bool
    ) -> None:
        self._kept = kept
        self._clause = clause
        self._definitions = definitions
        self._failures_wait = failures_wait
        self._helper_of: dict[tuple[tuple[str, ...], Body], str] = {}
        self._pending: list[Body] = []
        self.helpers: dict[str, list[Rule]] = {}
        self.last_links: list[Body] = []

    def build(self, body: Body) -> bool:
        allowed = MAX_BRANCHES + 4 * _alternative_count(body)
        self._pending.append(body)
        while self._pending and allowed >= 0:
            body = _with_tests_joined(self._pending.pop(), (), self._clause)
            for choice in _choices(body) if _has_disjunction(body) else [body]:
                allowed -= 1
                if _has_disjunction(choice):
                    self._add_link(choice)
                else:
                    self.last_links.append(choice)
        return allowed >= 0

    def _add_link(self, body: Body) -> None:
        held = tuple(each for each in body if self._failures_wait and _may_fail(each))
        others = tuple(each for each in body if each not in held)
        binding = bind(others, (), self._clause, null_binds=False)
        rest = (*binding.waiting, *held)
        live = tuple(sorted(binding.bound & {*self._kept, *variables_of(*rest)}))
        if (name := self._helper_of.get((live, rest))) is None:
            name = self._helper_of[live, rest] = self._definitions.names.name(
                self._clause.predicate
            )
            self._pending.append((self._clause.atom(name, live), *rest))
        self.helpers.setdefault(name, []).append(self._clause.rule(live, binding.ready))


def _may_fail(literal: Literal) -> bool:
    return not isinstance(literal, Disjunction) and any(
        isinstance(part, Call) and (part.function == SOLVABLE_SUM or is_fallible(part))
        for part in all_expressions([literal])
    )
