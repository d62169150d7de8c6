"""Lets an executor skip a helper relation that no rule will use.

    h(A, C) :- e(A, B), e(B, C).
    p(A, D) :- h(A, C), rare(C, D).

Here `h` is of no use if `rare` is empty. So `rare` becomes a *guard* of the step for `h`, and that
step moves to just before the one for `p`, by when `rare` is known.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from deductdb.algebra import walk
from deductdb.algebra.plan import Define, Fixpoint, Project, RollUp, Step, Union
from deductdb.analysis.core import CoreProgram
from deductdb.analysis.rules import may_fail
from deductdb.values.names import is_generated


def guard_helpers(steps: Sequence[Step], program: CoreProgram) -> tuple[Step, ...]:
    helpers = _helpers(steps, program)
    if not helpers:
        return tuple(steps)
    # For each helper, the relation that each reader adds to and the inputs that it requires.
    readers: defaultdict[str, list[tuple[str, set[str]]]] = defaultdict(list)
    for define in (define for step in steps for define in walk.defines(step)):
        for branch in (each for each in walk.branches(define) if isinstance(each, Project)):
            read = {scan.relation for scan in walk.scans(branch)} & helpers
            required = {scan.relation for scan in walk.required_scans(branch)} if read else set()
            for name in read - {define.relation}:
                readers[name].append((define.relation, required))

    # Steps sort by their places. One that moves goes before its first reader.
    places: dict[str, tuple[int, ...]] = {
        name: (number, len(steps))
        for number, step in enumerate(steps)
        for name in walk.relations(step)
    }
    guards: dict[str, set[str]] = {}
    for number, step in reversed(list(enumerate(steps))):
        for name in filter(readers.__contains__, reversed(walk.relations(step))):
            needs = (required | guards.get(reader, set()) for reader, required in readers[name])
            guards[name] = set.intersection(*needs) - {name}
            later = any(places.get(guard, ()) > places[name] for guard in guards[name])
            if later and isinstance(step, Define):
                first = min(places[reader] for reader, _ in readers[name])
                places[name] = (*first[:-1], number, len(steps))

    def guarded(define: Define) -> Define:
        place = places[define.relation]
        known = [each for each in guards.get(define.relation, ()) if places.get(each, ()) < place]
        return replace(define, guards=tuple(sorted(known))) if known else define

    found: list[Step] = []
    for step in sorted(steps, key=lambda step: places[walk.relations(step)[0]]):
        if isinstance(step, Fixpoint):
            seeds, rounds = (tuple(map(guarded, each)) for each in (step.seeds, step.rounds))
            found.append(replace(step, seeds=seeds, rounds=rounds))
        else:
            found.append(guarded(step) if isinstance(step, Define) else step)
    return tuple(found)


def _helpers(steps: Sequence[Step], program: CoreProgram) -> set[str]:
    """The planner's own relations that only ordinary rules read, and that can raise no error."""
    found, excluded = set(), {goal.predicate for goal in program.goals}
    for step in steps:
        if isinstance(step, RollUp):
            for member in step.members:
                excluded.update((member.groups, *(relation for relation, _ in member.needs)))
        if not (isinstance(step, Fixpoint) or (isinstance(step, Define) and walk.branches(step))):
            excluded.update(walk.relations(step))
            excluded.update(scan.relation for scan in walk.scans(step))
            continue
        for define in walk.defines(step):
            definition = program.definitions.get(define.relation)
            plain = isinstance(define.source, Union) and not define.window
            if definition and plain and is_generated(define.relation):
                literals = (literal for rule in definition.rules for literal in rule.body)
                if not any(map(may_fail, literals)):
                    found.add(define.relation)
    return found - excluded
