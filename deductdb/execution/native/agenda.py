"""Sets up the runtime's agenda, which orders the groups of a recursive min or max."""

from collections.abc import Mapping

from deductdb.algebra.plan import Fixpoint
from deductdb.execution.native.codegen.aggregates import IMPROVING_ORDER
from deductdb.execution.native.jit.memory import freed_with
from deductdb.execution.native.relations import Relation, RowRelation
from deductdb.execution.native.runtime.evaluation.agenda import Agenda, AgendaMember, free_agenda
from deductdb.values.aggregates import AGGREGATES


def new_agenda(owner: object, step: Fixpoint, relations: Mapping[str, Relation]) -> Agenda:
    """Null for a fixpoint without a min or max. Its queues are freed with `owner`."""
    if not any(any(define.functions) for define in step.seeds):
        return Agenda(0)
    members = AgendaMember.new(len(step.seeds))
    agenda = freed_with(owner, Agenda.new().keeping(members), free_agenda)
    agenda.members = members
    for define in step.seeds:
        relation = relations[define.relation]
        if isinstance(relation, RowRelation):
            member = members + agenda.member_count
            agenda.member_count += 1
            member.rows = relation.native
            for column, function in enumerate(define.functions):
                if function and not member.better:
                    member.column = column
                    member.better = IMPROVING_ORDER[AGGREGATES[function].better]
    return agenda
