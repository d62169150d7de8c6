"""The shallowest proof of an answer."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    copy_rule,
    variables,
    with_definitions,
)
from deductdb.analysis.variables import binds
from deductdb.errors import EvaluationError, UsageError
from deductdb.provenance.derivations import DerivationGraph, proof_step
from deductdb.provenance.instances import (
    gather,
    gather_low,
    suits_low_heights,
)
from deductdb.provenance.queries import (
    AuxiliaryProgram,
    Evaluate,
    example,
    with_parameters,
    with_values,
)
from deductdb.provenance.shallowest import Proofs, prove
from deductdb.provenance.thresholds import monotone_readings
from deductdb.provenance.tree import Proof
from deductdb.values.kinds import Value
from deductdb.values.names import generated

_LOW_HEIGHTS = (1, 2, 3)
_HIGHEST_TO_DERIVE = 5


def why(core: CoreProgram, parameters: Mapping[str, Value], evaluate: Evaluate) -> Proof:
    """Proves the program's one goal or, if that has variables, one of its answers."""
    core = with_parameters(core, parameters)
    goal = core.definitions[core.goals[0].predicate]
    asked = goal.rules[0].position if goal.rules else None
    if goal.window:
        # Only some matches of its body are answers.
        goal = Definition(
            generated(goal.name, "answer"),
            goal.arity,
            (replace(copy_rule(goal.name, goal.arity), position=asked),),
        )
    rules = tuple(_with_one_answer(goal, core, evaluate))
    core = with_definitions(core, {goal.name: Definition(goal.name, 0, rules)})
    proofs = _low_proof(core, goal.name, evaluate) if rules and suits_low_heights(core) else None
    if proofs is None:
        instances = gather(core, goal.name, evaluate) if rules else {}
        if not any(each.matches for each in instances.get(goal.name, ())):
            raise UsageError("this does not hold, so it has no proof", asked, "ask why not")
        proofs = prove(DerivationGraph(core, instances).goal(goal.name))
        if proofs is None and (partial_totals := monotone_readings(core)):
            proofs = prove(DerivationGraph(core, instances, partial_totals).goal(goal.name))
    if proofs is None and any(
        each.retention and each.retention.subsumption for each in core.definitions.values()
    ):
        raise EvaluationError(
            "this holds, but only by way of a row that was subsumed or improved later",
            asked,
            "a proof is made of the rows that remain",
        )
    if proofs is None:
        raise EvaluationError(
            "this holds, but only by way of a min or max that was improved later",
            asked,
            "a proof is made of final values, and those alone go round in a circle here",
        )
    if len(proofs) == 1:
        return proofs[0]
    return proof_step("query", ", ".join(each.text for each in proofs) or "true", proofs)


def _low_proof(core: CoreProgram, goal: str, evaluate: Evaluate) -> Proofs | None:
    """Iterative deepening, for the first few heights."""

    def up_to(height: int) -> Proofs | None:
        return prove(DerivationGraph(core, gather_low(core, goal, evaluate, height)).goal(goal))

    # Rows that the goal does not need may fail, and the full search avoids those.
    with suppress(EvaluationError):
        for height in _LOW_HEIGHTS:
            if (proofs := up_to(height)) is not None:
                depth = max((each.depth for each in proofs), default=0)
                if depth <= height + 1:
                    return proofs
                # A higher fact under fewer other rules may give a shallower proof.
                return up_to(depth - 1) if depth - 1 <= _HIGHEST_TO_DERIVE else None
    return None


def _with_one_answer(goal: Definition, core: CoreProgram, evaluate: Evaluate) -> Iterable[Rule]:
    """The goal's rules, each with the values of one match for the variables of its atoms."""
    auxiliary = AuxiliaryProgram(core)
    columns = [binds(*atoms_of(rule.body)) for rule in goal.rules]
    asked = {
        index: auxiliary.define(goal.name, replace(rule, head=variables(columns[index])))
        for index, rule in enumerate(goal.rules)
        if columns[index]
    }
    answers = auxiliary.ask(list(asked.values()), evaluate)
    for index, rule in enumerate(goal.rules):
        if index not in asked:
            yield replace(rule, head=())
        elif len(answer := answers[asked[index]]):
            values = dict(zip(columns[index], example(answer), strict=True))
            yield Rule((), with_values(rule.body, values), rule.position)
