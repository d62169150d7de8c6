"""Learns the weights that are written `?`, and puts them in a session's rules."""

import warnings
from dataclasses import replace

from deductdb.errors import UsageError
from deductdb.library.request import Request
from deductdb.library.rules.clauses import Clauses
from deductdb.library.session import Session
from deductdb.library.weighted.solver import load_solver
from deductdb.library.weighted.tables import InferredTable, inferred_among, tables_under
from deductdb.syntax.show import show_clause
from deductdb.syntax.tree import Clause, Weight


def learn(session: Session, request: Request) -> dict[str, float]:
    """All of them, or after an error none."""
    learned: dict[Clause, float] = {}
    with session.locked():
        trial = session.clauses.copy()
    wanted = list(filter(_is_unlearned, trial.program().clauses))
    if not wanted:
        hint = "write ? for a weight, as in ?: smokes(Y) :- smokes(X), friends(X, Y)."
        raise UsageError("there are no weights to learn", hint=hint)
    request.read_afterwards = None if session.store.is_reading else ()
    for rule in wanted:
        if rule not in learned:
            _learn_network(session, request, trial, rule, learned)
    with session.lock:
        session.clauses.substitute(_weighted(learned))
    weights: dict[str, float] = {}
    for rule in wanted:
        text = show_clause(replace(rule, weight=None))
        weights[text] = weights.get(text, 0) + learned[rule]
    return weights


def _learn_network(
    session: Session, request: Request, trial: Clauses, rule: Clause, learned: dict[Clause, float]
) -> None:
    """Learns the network of a rule, from one snapshot, after those whose probabilities it reads."""
    solver = load_solver(rule.position)
    while True:
        asked = replace(request, learning=rule)
        with session.reading():
            [table] = inferred_among(session.analyse(asked, clauses=trial).tables.values())
            if not (earlier := _unlearned_below(table)):
                session.store.pin(tables_under([table]))
                with session.inference.grounded(table, asked, learning=True) as given:
                    weights, notes = solver.learn(given)
                break
        _learn_network(session, request, trial, earlier, learned)
    for note in notes:
        warnings.warn(note, stacklevel=1)
    learned.update((table.source.network.rules[place], value) for place, value in weights.items())
    trial.substitute(_weighted(learned))


def _unlearned_below(table: InferredTable) -> Clause | None:
    for inner in inferred_among(table.grounding.tables.values()):
        own = next(filter(_is_unlearned, inner.source.network.rules), None)
        if found := own or _unlearned_below(inner):
            return found
    return None


def _is_unlearned(clause: Clause) -> bool:
    return clause.weight == Weight(None)


def _weighted(learned: dict[Clause, float]) -> dict[Clause, Clause]:
    return {rule: replace(rule, weight=Weight(value)) for rule, value in learned.items()}
