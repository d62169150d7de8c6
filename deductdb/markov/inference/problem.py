"""Prepares inference: grounds the model, and simplifies it by the hard clauses."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from deductdb.errors import LimitError, ProgramError, UsageError
from deductdb.markov.arguments import Names, Settings, as_predicates
from deductdb.markov.arrays import Array, contains, joined
from deductdb.markov.grounding.grounder import Grounder
from deductdb.markov.grounding.lazy import DeferredClauses, ground_or_defer
from deductdb.markov.grounding.network import Network
from deductdb.markov.grounding.size_estimates import room, show_bytes
from deductdb.markov.grounding.world import UNKNOWN, AtomNames, World, all_rows
from deductdb.markov.inference.graph import GraphLayout, build_graph
from deductdb.markov.inference.satisfiability import satisfy
from deductdb.markov.inference.workers import Workers
from deductdb.markov.language.clauses import expanded
from deductdb.markov.language.evidence import Evidence
from deductdb.markov.language.formulas import (
    AtomicFormula,
    Const,
    Term,
    Var,
    show_constant,
    variables,
)
from deductdb.markov.language.model import Model, domains_of

_BYTES_PER_ANSWER = 400
_USUAL_VARIABLE = re.compile(r"\w\d*'*")


@dataclass(frozen=True, slots=True)
class GroundProblem:
    names: AtomNames
    atoms: Array
    """The keys of the atoms to report, ascending."""
    decided: Array
    """For each of them, the value that evidence or unit propagation fixes, or UNKNOWN."""
    layout: GraphLayout
    """The connected components that contain an undecided query atom."""
    solution: Array
    """A state in which the hard clauses hold."""
    notes: list[str]

    def slots(self) -> tuple[Array, Array]:
        """A mask of the query atoms that are in the network, and their slots in the graph."""
        known = self.layout.network.atoms
        present = contains(known, self.atoms)
        return present, self.layout.slots[np.searchsorted(known, self.atoms[present])]


@dataclass(frozen=True, slots=True)
class Problem:
    world: World
    predicates: list[str]
    """The query predicates."""
    ground: GroundProblem
    deferred: DeferredClauses | None
    """The clauses that are left for lazy grounding. `ground` has nothing that is linked to them."""


def ground_problem(
    network: Network, atoms: Array, decided: Array, names: AtomNames, workers: Workers
) -> GroundProblem:
    """`decided` has the value that the evidence gives each of the query's `atoms`, or UNKNOWN."""
    unknown, decided = atoms[decided == UNKNOWN], decided.copy()
    network = network.only(network.hard | (network.weights != 0))
    forced, solution = satisfy(network, names, workers)
    decided[contains(network.atoms, atoms)] = forced[contains(atoms, network.atoms)]
    rest = network.given(forced)
    rest = rest.over(rest.reached_from(contains(unknown, rest.atoms)))
    layout = build_graph(rest)
    state = layout.state(solution[contains(rest.atoms, network.atoms)])
    return GroundProblem(names, atoms, decided, layout, state, [])


def open_predicates(
    model: Model, evidence: Evidence, queried: Sequence[str], open: Names, closed: Names
) -> list[str]:
    opened, shut = as_predicates("open", open, model), as_predicates("closed", closed, model)
    if both := [name for name in opened if name in shut]:
        raise UsageError(f"{both[0]} cannot be both open and closed")
    shut = [*shut, *(name for name in model.predicates if model.signatures[name].closed)]
    return [
        name
        for name in model.predicates
        if name in opened or (name not in shut and (name in queried or name not in evidence.atoms))
    ]


def build_problem(
    model: Model,
    evidence: Evidence,
    queries: Sequence[AtomicFormula],
    open: Sequence[str],
    known: bool,
    workers: Workers,
) -> Problem:
    """`known` also reports the atoms that the evidence decides."""
    settings = workers.settings
    _check_weights(model)
    model, notes = with_constants_of(queries, model, evidence)
    world = World(expanded(model, [evidence]), evidence, open)
    notes += (note for query in queries for note in _check_variables(query, world))
    atoms = np.unique(joined(_matches(query, world, known, settings) for query in queries))
    decided = np.full(len(atoms), UNKNOWN)
    for name, part in world.split(atoms):
        decided[part] = world.truth(name, atoms[part])
    unknown = atoms[decided == UNKNOWN]

    settings.report("grounding")
    whole = [q.name for q in queries if len(variables(q)) == len(q.arguments) and q.name in open]
    with Grounder(world, settings) as grounder:
        if settings.method in ("auto", "bp", "walksat"):
            network, deferred = ground_or_defer(grounder, unknown, whole)
        else:
            network, deferred = grounder.blanket(unknown, whole), None
    ground = ground_problem(network, atoms, decided, world, workers)
    predicates = list(dict.fromkeys(query.name for query in queries))
    notes += _empty_queries(world, predicates)
    undecided = {name for name, _ in world.split(unknown)}
    notes += (
        f"no formula mentions {name}, so the model says nothing about its unknown atoms"
        for name in sorted(undecided - model.mentioned)
    )
    notes += (
        f"{name} is declared closed, so its atoms that are not listed are false"
        for name in predicates
        if model.signatures[name].closed and name not in open
    )
    return Problem(world, predicates, replace(ground, notes=notes), deferred)


def with_constants_of(
    queries: Sequence[AtomicFormula], model: Model, evidence: Evidence
) -> tuple[Model, list[str]]:
    """The model with the constants that only the query names, and a note of each."""
    mentioned = dict.fromkeys(pair for query in queries for pair in model.typed_constants(query))
    domains = domains_of(model, [evidence]) if mentioned else {}
    constants, notes = dict(model.constants), []
    for value, kind in mentioned:
        if value not in domains[kind]:
            constants[kind] = [*constants.get(kind, ()), value]
            notes.append(f"only the query names the {kind} {show_constant(value)}")
    return replace(model, constants=constants), notes


def _check_weights(model: Model) -> None:
    for statement in model.statements:
        if statement.weight is None and not statement.hard:
            hint = "put a weight before it, end it with a period to make it hard, or learn weights"
            raise ProgramError("this formula has no weight", statement.position, hint)


def _check_variables(query: AtomicFormula, world: World) -> list[str]:
    """Refuses a variable spelled like a constant, and notes one that may be meant as one."""
    notes = []
    for term, kind in world.model.typed_terms(query):
        if not isinstance(term, Var) or term.position is None:
            continue
        quoted = show_constant(term.name)
        if term.name in world.codes[kind]:
            raise ProgramError(
                f"{term.name} is a variable here, but there is also a {kind} of that name",
                term.position,
                f"write {quoted} for that {kind}, or rename the variable to ask about every {kind}",
            )
        if term.name != kind and not _USUAL_VARIABLE.fullmatch(term.name):
            notes.append(
                f"{term.name} is a variable, so it stands for every {kind}; "
                f"write {quoted} for a constant"
            )
    return notes


def _matches(query: AtomicFormula, world: World, known: bool, settings: Settings) -> Array:
    """The keys of the groundings of a query. For a closed predicate, only the listed atoms."""
    name, types = query.name, world.model.signatures[query.name].types
    sizes = {
        term: len(world.domains[kind])
        for term, kind in zip(query.arguments, types, strict=True)
        if isinstance(term, Var)
    }
    codes: dict[Term, Array | int] = {}
    if name in world.open or not sizes:
        _check_count(query, math.prod(sizes.values()), settings)
        rows = all_rows(list(sizes.values()))
        codes.update(zip(sizes, rows.T, strict=True))
    else:
        rows = np.concatenate([world.true[name], world.exceptions[name]])
        codes.update(zip(query.arguments, rows.T, strict=True))
    columns = [
        world.codes[kind][term.value] if isinstance(term, Const) else codes[term]
        for term, kind in zip(query.arguments, types, strict=True)
    ]
    keys = world.keys(name, columns, len(rows))
    if sizes and name not in world.open:
        keys = keys[keys == world.row_keys(name, rows)]
    return keys if known or not sizes else keys[world.truth(name, keys) == UNKNOWN]


def _check_count(query: AtomicFormula, count: int, settings: Settings) -> None:
    if (needed := count * _BYTES_PER_ANSWER) > (limit := room(settings)):
        raise LimitError(
            f"the query is too large: {query.name} has {count:,} atoms; they need "
            f"{show_bytes(needed)}, and there is room for {show_bytes(limit)}",
            query.position,
            "give constants for some arguments, or close the predicate and list atoms as ?P(A)",
        )


def _empty_queries(world: World, predicates: Sequence[str]) -> list[str]:
    return [
        f"{name} has no atoms, since nothing names a constant of the type {kind}"
        for name in predicates
        for kind in dict.fromkeys(world.model.signatures[name].types)
        if not world.domains[kind]
    ]
