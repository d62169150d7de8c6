"""The dependency graph of predicates, and its strongly connected components in order."""

from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from deductdb.analysis.core import CoreProgram, Definition
from deductdb.analysis.variables import signed_atoms
from deductdb.immutable import immutable

_Node = TypeVar("_Node")

Reads = Mapping[str, Collection[str]]
"""The predicates that each predicate reads. Those that are not keys read nothing."""


@immutable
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
        groups: list[tuple[str, ...]] = [(n,) for n in TopologicalSorter(others).static_order()]
    except CycleError:
        groups = _components(others)
    return [Stratum(names, len(names) > 1 or names[0] in reads[names[0]]) for names in groups]


def _components(reads: Reads) -> list[tuple[str, ...]]:
    """Tarjan's algorithm, since importing networkx takes longer than most programs run."""
    place = {name: index for index, name in enumerate(reads)}
    groups: list[tuple[str, ...]] = []
    stack: list[str] = []
    low: dict[str, int] = {}
    """The lowest place on the stack that a name leads to, or past the end once it has a group."""
    path = [("", -1, iter(reads))]
    while True:
        name, height, successors = path[-1]
        for other in successors:
            if other not in low:
                low[other] = len(stack)
                path.append((other, len(stack), iter(reads[other])))
                stack.append(other)
                break
        else:
            path.pop()
            if not path:
                return groups
            low[name] = min(low[each] for each in (name, *reads[name]))
            if low[name] == height:
                groups.append(tuple(sorted(stack[height:], key=place.__getitem__)))
                low.update(dict.fromkeys(stack[height:], len(reads)))
                del stack[height:]


def reading_path(reads: Reads, reader: str, read: str) -> list[str]:
    """A shortest chain of predicates from `reader` to `read`, each of which reads the next."""
    import networkx

    graph = networkx.DiGraph()
    graph.add_nodes_from(reads)
    graph.add_edges_from((other, name) for name, others in reads.items() for other in others)
    return list(reversed(networkx.shortest_path(graph, read, reader)))


def reachable(reads: Mapping[_Node, Collection[_Node]], roots: Iterable[_Node]) -> set[_Node]:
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
