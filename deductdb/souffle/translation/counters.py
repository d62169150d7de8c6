"""`autoinc()`: numbers the matches of a rule's body in sorted order, so that all runs agree.

    id(x, autoinc()) :- name(x).

becomes

    id#numbered1(x, row_number()) :- name(x) order by x.
    id(x, first + n - 1) :- id#numbered1(x, n), id#first1(first).

Each rule's numbers go on from those of the rule before, as with Soufflé's one counter.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count

from deductdb.analysis.core import Rule
from deductdb.analysis.rules import atoms_of, call, numbered, occurrences
from deductdb.analysis.strata import stratify
from deductdb.analysis.variables import (
    Body,
    all_expressions,
    expressions_of,
    inner_bodies,
    map_expressions,
    signed_atoms,
    substitute_body,
    variables_of,
)
from deductdb.errors import ProgramError
from deductdb.souffle.parser.refusals import refusal
from deductdb.souffle.translation.functors import COUNTER
from deductdb.syntax.tree import Atom, Clause, Head, Literal, Ordering, Reduction, SortKey
from deductdb.values.aggregates import COUNT
from deductdb.values.expressions import Call, Constant, Expression, Variable, variable_names, walk
from deductdb.values.names import generated, is_wildcard


def with_counters(clauses: list[Clause]) -> list[Clause]:
    reads: defaultdict[str, dict[str, None]] = defaultdict(dict)
    plain, counting = [], []
    for clause in clauses:
        assert clause.head
        reads[clause.head.predicate].update(
            (a.predicate, None) for a, _ in signed_atoms(clause.body)
        )
        if _counters([*_results(clause.head), *all_expressions(clause.body)]):
            counting.append((clause.head, clause))
        else:
            plain.append(clause)
    levels = {name: level for level, each in enumerate(stratify(reads)) for name in each.names}
    first: Atom | None = None
    counting.sort(key=lambda pair: levels[pair[0].predicate])
    for number, (head, clause) in enumerate(counting, 1):
        if any(levels.get(a.predicate) == levels[head.predicate] for a in atoms_of(clause.body)):
            raise ProgramError("autoinc() cannot stand in a recursive rule", clause.position)
        first, made = _numbering(head, clause, number, first)
        plain += made
    return plain


def _results(head: Head) -> list[Expression]:
    return [each for each in head.arguments if isinstance(each, Variable | Constant | Call)]


def _counters(expressions: Iterable[Expression]) -> list[Call]:
    parts = (part for each in expressions for part in walk(each))
    return [part for part in parts if isinstance(part, Call) and part.function == COUNTER]


def _split(body: Body) -> tuple[Body, Body]:
    """The literals that hold before a number is drawn, and those that need the number."""
    for literal in body:
        for inner in _counters(all_expressions(e for own in inner_bodies(literal) for e in own)):
            raise refusal("counters (autoinc) in aggregates and negations", inner.position)
    late = [each for each in body if _counters(expressions_of(each))]
    while True:
        early = [each for each in body if each not in late]
        computed = set(variables_of(*late)).difference(variables_of(*atoms_of(early)))
        computed -= {each.variable.name for each in early if hasattr(each, "variable")}
        more = [each for each in early if not computed.isdisjoint(variables_of(each))]
        if not more:
            return tuple(early), tuple(late)
        late += more


def _matched(body: Body, uses: Counter[str]) -> Iterator[str]:
    """The variables that tell matches apart. An atom that shares none is only a test."""
    for literal in body:
        names = variable_names(*expressions_of(literal)[: 1 if inner_bodies(literal) else None])
        if any(uses[name] > 1 for name in names):
            yield from names


def _numbering(
    head: Head, clause: Clause, number: int, first: Atom | None
) -> tuple[Atom, list[Clause]]:
    """The clauses for one rule, and the atom that gives the first number of the next."""
    early, late = _split(clause.body)
    at = clause.position
    names = list(
        dict.fromkeys(_matched(early, occurrences(Rule(tuple(_results(head)), clause.body))))
    )
    renaming = {n: Variable(generated("match", i)) for i, n in enumerate(names) if is_wildcard(n)}
    row = tuple(renaming.get(name, Variable(name)) for name in names) or (Constant(0),)
    place, start, size = numbered("counter", 3)
    matches, following = (generated(head.predicate, f"{s}{number}") for s in ("numbered", "next"))
    counters = _counters([*_results(head), *all_expressions(late)])
    uses = len(counters)
    offsets = count(-uses)
    starting: Body = (replace(first, arguments=(start,)),) if first else ()

    def after(counted: Expression, offset: int) -> Expression:
        steps = call(
            "wrapping_add", call("wrapping_mul", counted, Constant(uses)), Constant(offset)
        )
        return call("wrapping_add", start, steps) if first else steps

    def drawn(expression: Expression) -> Expression:
        if not isinstance(expression, Call):
            return expression
        if expression.function == COUNTER:
            return after(place, next(offsets))
        return replace(expression, arguments=tuple(map(drawn, expression.arguments)))

    keys = tuple(SortKey(each) for each in row if isinstance(each, Variable))
    ordering = Ordering(keys=keys, position=counters[0].position)
    ranked = Head(matches, (*row, call("row_number")), at)
    rest: list[Literal] = [map_expressions(each, drawn) for each in late]
    body = (Atom(matches, (*row, place), None, at), *starting, *substitute_body(rest, renaming))
    every = Atom(matches, numbered("column", len(row) + 1), None, at)
    total = Reduction(size, COUNT.name, Constant(1), (every,), at)
    return Atom(following, (), None, at), [
        Clause(ranked, substitute_body(early, renaming), at, ordering),
        Clause(replace(head, arguments=tuple(map(drawn, _results(head)))), body, at),
        Clause(Head(following, (after(size, 0),), at), (*starting, total), at),
    ]
