"""Chooses how the relations of a step are stored, and recognises steps that have a quicker way."""

from collections import Counter
from collections.abc import Mapping, Sequence

from deductdb.algebra import walk
from deductdb.algebra.column_types import infer_types
from deductdb.algebra.plan import Aggregate, Define, Fixpoint, Iteration, Join, Project, Scan, Union
from deductdb.analysis.window import Window
from deductdb.execution.native.codegen.bounds import banded_relations
from deductdb.execution.native.relations import PairRelation, Relation, RowRelation
from deductdb.execution.native.store import RelationStore
from deductdb.values.aggregates import COUNT
from deductdb.values.expressions import Constant, Variable, variable_names

Branches = Sequence[tuple[Define, Project]]


def new_rows(define: Define, may_hold_floats: Sequence[bool]) -> RowRelation:
    key = [column for column, function in enumerate(define.functions) if function is None]
    relation = RowRelation(may_hold_floats, key)
    relation.growing = True
    return relation


def rows_of_iteration(step: Iteration, store: RelationStore) -> dict[str, Relation]:
    """Once its inputs exist, it is known which columns may hold floats."""
    branches = [(define, branch) for define in step.defines for branch in walk.branches(define)]
    types = infer_types(step.defines, branches, store.scan_types, store.parameter_types())
    return {
        each.relation: new_rows(each, [kind.may_hold_fractions for kind in types[each.relation]])
        for each in step.defines
    }


def new_relations(
    defines: Sequence[Define], branches: Branches, store: RelationStore, key: int | None
) -> dict[str, Relation]:
    """Sets of one or two columns without floats become bitmaps, and the rest arrays of rows.

    `key` is the column by which to key the bitmaps, or None to choose the better one.
    """
    types = infer_types(defines, branches, store.scan_types, store.parameter_types())
    votes = _passing_columns([each for each in branches if key is None and each[0].arity == 2])
    # Only rows can be kept sorted as they grow.
    banded = {name for _, branch in branches for name in banded_relations(branch)}
    relations: dict[str, Relation] = {}
    for define in defines:
        name = define.relation
        may_hold_floats = [column.may_hold_fractions for column in types[name]]
        is_plain = not any(may_hold_floats) and not any(define.functions) and not define.window
        if define.arity in (1, 2) and is_plain and name not in banded:
            chosen = int(votes[name, 0] > votes[name, 1]) if key is None else key
            relations[name] = PairRelation(define.arity, store.execution.threads, chosen)
        else:
            rows = relations[name] = new_rows(define, may_hold_floats)
            if name in store.keeping_kinds:
                keep_kinds_apart(rows)
    return relations


def keep_kinds_apart(relation: RowRelation) -> None:
    """Has an empty relation take 1 and 1.0 for two values when it looks for duplicates."""
    relation.native.unique.may_hold_floats = 0


def _passing_columns(branches: Branches) -> Counter[tuple[str, int]]:
    """For each column, how many branches copy a value to it that they neither test nor join on.

    Those can copy 32 values at a time, if the column holds the members of bitmaps and not their
    keys.
    """
    votes: Counter[tuple[str, int]] = Counter()
    for define, branch in branches:
        looked_at: set[str] = set()
        for operator in walk.operators(branch.input):
            looked_at.update(variable_names(*walk.expressions(operator)))
            if isinstance(operator, Join):
                looked_at.update(name for pair in operator.keys for name in pair)
        for column, output in enumerate(branch.outputs):
            votes[define.relation, column] += (
                isinstance(output, Variable) and output.name not in looked_at
            )
    return votes


def carried_column(step: Fixpoint) -> int | None:
    """For linear recursion on one binary relation, a column that every rule copies unchanged."""
    if len(step.seeds) != 1 or step.seeds[0].arity != 2 or not step.rounds:
        return None
    carried = {0, 1}
    for branch in walk.branches(step.rounds[0]):
        if not isinstance(branch, Project):
            return None
        own = [scan for scan in walk.scans(branch) if scan.relation == step.seeds[0].relation]
        if len(own) != 1 or own[0].part != "delta" or walk.pipeline(branch.input)[0] is not own[0]:
            return None
        carried = {c for c in carried if branch.outputs[c] == Variable(own[0].columns[c] or "")}
    return min(carried, default=None)


def copy_of(name: str, width: int) -> Project:
    """A branch that gives the rows of a relation as they are."""
    columns = tuple(map(str, range(width)))
    return Project(Scan(name, columns), tuple(map(Variable, columns)))


def counted_scan(define: Define) -> Scan | None:
    """The scan of a step that only counts all rows of a relation, whose size is known."""
    match define.source:
        case Aggregate(Union((Project(Scan() as scan, (Constant(value),)),)), (COUNT.name,)):
            return None if value is None else scan
    return None


def keeps_rows_of_window(define: Define, windows: Mapping[str, Window]) -> bool:
    """Whether a step only drops hidden keys from a window's rows, which then still all differ."""
    match define.source:
        case Union((Project(Scan(name, columns), outputs),)) if name in windows:
            kept = (Variable(column or "") in outputs for column in columns[: windows[name].width])
            return not define.window and all(kept)
    return False
