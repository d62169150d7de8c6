"""The dependency graph of predicates, and its strongly connected components in order."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from deductdb.analysis.core import CoreProgram, Definition
from deductdb.analysis.variables import signed_atoms

if TYPE_CHECKING:
    import networkx

Reads = Mapping[str, Collection[str]]
"""The predicates that each predicate reads. Those that are not keys read nothing."""


@dataclass(frozen=True, slots=True)
class Stratum:
    names: tuple[str, ...]
    recursive: bool


def dependencies(definition: Definition) -> dict[str, bool]:
    """The relations that a definition reads, and whether under a negation or a reduction."""
    found: dict[str, bool] = {}
    for rule in definition.rules:
        for atom, negative in signed_atoms(rule.body):
            found[atom.predicate] = negative or found.get(atom.predicate, False)
    return found


def strata(core: CoreProgram) -> list[Stratum]:
    """The definitions in groups, each after all that it reads."""
    return stratify({name: dependencies(each) for name, each in core.definitions.items()})


def stratify(reads: Reads) -> list[Stratum]:
    others = {name: [n for n in read if n != name and n in reads] for name, read in reads.items()}
    try:
        # Importing networkx takes longer than most queries, and only mutual recursion needs it.
        groups: list[tuple[str, ...]] = [(n,) for n in TopologicalSorter(others).static_order()]
    except CycleError:
        groups = _components(others)
    return [Stratum(names, len(names) > 1 or names[0] in reads[names[0]]) for names in groups]


def _components(reads: Reads) -> list[tuple[str, ...]]:
    import networkx

    place = {name: index for index, name in enumerate(reads)}
    condensed = networkx.condensation(_graph(reads))
    return [
        tuple(sorted(condensed.nodes[node]["members"], key=place.__getitem__))
        for node in networkx.topological_sort(condensed)
    ]


def reading_path(reads: Reads, reader: str, read: str) -> list[str]:
    """A shortest chain of predicates from `reader` to `read`, each of which reads the next."""
    import networkx

    return list(reversed(networkx.shortest_path(_graph(reads), read, reader)))


def _graph(reads: Reads) -> "networkx.DiGraph":
    import networkx

    graph = networkx.DiGraph()
    graph.add_nodes_from(reads)
    graph.add_edges_from((other, name) for name, read in reads.items() for other in read)
    return graph


def reachable(reads: Reads, roots: Iterable[str]) -> set[str]:
    """The roots and all that they read, directly or not."""
    found = set(roots)
    pending = list(found)
    while pending:
        new = [name for name in reads.get(pending.pop(), ()) if name not in found]
        found.update(new)
        pending += new
    return found


def prune(core: CoreProgram) -> CoreProgram:
    """The program without the definitions and tables that no goal needs."""
    reads = {name: dependencies(definition) for name, definition in core.definitions.items()}
    needed = reachable(reads, (goal.predicate for goal in core.goals))
    return CoreProgram(
        {name: each for name, each in core.definitions.items() if name in needed},
        {name: table for name, table in core.tables.items() if name in needed},
        core.goals,
    )
