"""Code for the operators of a branch, each inside the loops of the one before."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from deductdb.algebra import walk
from deductdb.algebra.plan import (
    AntiJoin,
    Expand,
    Extend,
    Join,
    Operator,
    Project,
    Reduce,
    Scan,
    Select,
    SemiJoin,
    Unit,
)
from deductdb.execution.native.codegen import aggregates
from deductdb.execution.native.codegen.bounds import lower_and_upper_bound
from deductdb.execution.native.codegen.expressions import ExpressionEmitter
from deductdb.execution.native.codegen.scans import ScanAccess, ScanEmitter
from deductdb.execution.native.codegen.scope import BoundValue, KernelScope
from deductdb.execution.native.codegen.writer import KernelWriter
from deductdb.execution.native.relations import BandIndex, PairRelation, RowRelation
from deductdb.execution.native.runtime.buffers import Extent
from deductdb.execution.native.store import RelationStore
from deductdb.execution.native.tasks import SERIAL
from deductdb.values.aggregates import AGGREGATES
from deductdb.values.expressions import (
    Call,
    Constant,
    Expression,
    Parameter,
    Variable,
    variable_names,
)

_FEW_ROWS = 32
_ONCE = Extent.new()
_ONCE.stop = 1


class BranchEmitter:
    def __init__(self, branch: Project, store: RelationStore) -> None:
        self.branch = branch
        self.out = KernelWriter()
        self.scope = KernelScope(self.out)
        self.scans = ScanEmitter(self.out, self.scope, store.execution)
        self.expressions = ExpressionEmitter(
            self.out, self.scope, store, store.branch_types(branch)
        )
        self._store = store
        self.has_decimals = store.execution.dictionary.has_decimals
        self._wants_one_match = False
        self.extent, self.grain = _ONCE, SERIAL
        self.kept: list[object] = []
        """What the kernel's arguments point to."""

    def emit(self, counted: bool, prefer_sets: bool) -> list[BoundValue]:
        """Opens all the loops, and gives the outputs.

        With `counted`, duplicates matter. With `prefer_sets`, the outermost loop reads bitmaps
        rather than rows where it can, which removes duplicates early.
        """
        stages = _stages(self.branch.input)
        if stages and self._drive(stages[0], counted, prefer_sets, len(stages) > 1):
            stages = stages[1:]
        else:
            self.out.count("start", "stop")
        self._emit_stages(stages, counted)
        return [self.expressions.value(output) for output in self.branch.outputs]

    def _drive(self, stage: Operator, counted: bool, prefer_sets: bool, more: bool) -> bool:
        """Makes the first scan the loop that threads share, unless an index lookup is better."""
        if not isinstance(stage, Join):
            return False
        scan, tests = _scan_and_tests(stage.right)
        delta = scan.part == "delta"
        if not delta and any(map(_constant_key, tests)):
            return False
        access = ScanAccess(*self._store.source(scan), {}, counted)
        projects = more and None in scan.columns
        self.extent, self.grain = self.scans.drive(access, delta, prefer_sets or projects)
        self._require(tests)
        return True

    def _emit_stages(self, stages: Sequence[Operator], counted: bool) -> None:
        stages = _probes_first(stages)
        for place, stage in enumerate(stages):
            self._stage(stage, stages[place + 1 :], counted)

    def _stage(self, stage: Operator, later: Sequence[Operator], counted: bool) -> None:
        match stage:
            case Select():
                self.expressions.require(stage.test)
            case Extend():
                self.scope.bindings[stage.column] = self.expressions.value(stage.value)
            case Expand():
                self._expand(stage)
            case Join():
                access, tests = self._access(stage, counted)
                if not self._join_band(access, later):
                    self.scans.join(access)
                self._require(tests)
            case SemiJoin() | AntiJoin():
                self._exists(stage)
            case Reduce():
                self._reduce(stage)

    def _join_band(self, access: ScanAccess, later: Sequence[Operator]) -> bool:
        """A join need not try every row of its key, if later tests bound its other columns."""
        relation, names, execution = access.relation, access.names, self._store.execution
        if self._store.changes_in_place:
            return False
        if isinstance(relation, RowRelation) and relation.native.keeps_best:
            return False
        if isinstance(relation, PairRelation) if relation.growing else len(relation) < _FEW_ROWS:
            return False
        free = [name for column, name in enumerate(names) if column not in access.bound]
        lower, upper = lower_and_upper_bound(free, self.scope.bindings, later)
        bounds = [bound for bound in (lower, upper) if bound]
        # One bound leaves half of a key's rows, so it helps only where one match is enough.
        decides = self._wants_one_match and not any(isinstance(each, Join) for each in later)
        if len(bounds) < (2 if access.bound and not decides else 1):
            return False
        relation = relation.as_rows(execution)
        index = BandIndex(relation, names.index(bounds[0].column), names.index(bounds[-1].column))
        index.native.growing = relation.growing
        index.native.needs_modest_numbers = any(each.solved or each.unsigned for each in bounds)
        index.native.unsigned = any(each.unsigned for each in bounds)
        if access.bound:
            columns = tuple(sorted(access.bound))
            index.native.keys = relation.index(execution, columns, ordered=True)
        self.kept.append(index)
        cells = (
            self.expressions.cell(each.value) if each else "Cell(0)" for each in (lower, upper)
        )
        self.scans.join_band(replace(access, relation=relation), index, *cells)
        return True

    def _require(self, tests: Iterable[Expression]) -> None:
        for test in tests:
            self.expressions.require(test)

    def _access(self, join: Join, counted: bool) -> tuple[ScanAccess, list[Expression]]:
        """The scan of a join with all the equalities that can be looked up, and the other tests."""
        scan, tests = _scan_and_tests(join.right)
        relation, names = self._store.source(scan)
        keys: list[tuple[str, Expression]] = [(right, Variable(left)) for left, right in join.keys]
        keys += filter(None, map(_constant_key, tests))
        others = [test for test in tests if not _constant_key(test)]
        bound: dict[int, BoundValue] = {}
        for name, value in keys:
            if names.index(name) in bound:
                others.append(Call("=", (Variable(name), value)))
            else:
                bound[names.index(name)] = self.expressions.value(value)
        return ScanAccess(relation, names, bound, counted), others

    def _expand(self, stage: Expand) -> None:
        out = self.out
        bounds = [self.expressions.value(each) for each in (stage.start, stage.stop, stage.step)]
        cells = [self.scope.cell(bound) for bound in bounds]
        out.require(" and ".join(f"{cell}.kind == INTEGER" for cell in cells))
        start, stop, step = (f"{cell}.bits" for cell in cells)
        upcoming = out.let("number", start)
        out.loop(f"{upcoming} < {stop} if {step} > 0 else {step} and {upcoming} > {stop}")
        out.spend()
        binding = self.scope.bindings[stage.column] = BoundValue(cell=self.scope.new_cell())
        out.line(f"fill({binding.cell}, INTEGER, {upcoming})")
        out.line(
            f"{upcoming} = {stop} if sum_overflows({upcoming}, {step}) else {upcoming} + {step}"
        )
        self.scans.enumerated.append(binding)

    def _exists(self, stage: SemiJoin | AntiJoin) -> None:
        out = self.out
        stages = _stages(stage.right)
        wanted = isinstance(stage, SemiJoin)
        if len(stages) == 1 and isinstance(stages[0], Join):
            access, tests = self._access(stages[0], counted=False)
            if access.is_probe and not tests:
                (self.scans.join if wanted else self.scans.exclude)(access)
                return
        self._single_inputs(stage.right)
        found, done = out.let("found", "0"), out.fresh("done")
        with self.scope.nested(), self.scans.nested():
            outer, self._wants_one_match = self._wants_one_match, True
            self._emit_stages(stages, counted=False)
            self._wants_one_match = outer
            out.line(f"{found} = 1; goto({done!r})")
        out.line(f"label({done!r})")
        out.require(found if wanted else f"not {found}")

    def _reduce(self, stage: Reduce) -> None:
        out, scope = self.out, self.scope
        self._single_inputs(stage.right, stage.argument)
        function = AGGREGATES[stage.function]
        total = out.declare("total", "on_stack(RunningTotal, 1)")
        out.line(f"clear_total({total})")
        seen = aggregates.new_seen_values() if function.distinct else None
        # Any number that no earlier row has left values under will do as the group.
        group = out.let("group", f"{out.argument(seen.native)}.count") if seen is not None else ""
        with scope.nested(), self.scans.nested():
            self._emit_stages(_stages(stage.right), counted=function.counts_duplicates)
            value = scope.bindings[stage.argument]
            scope.single(value)
            matches = aggregates.count_matches(out, scope, self.scans.enumerated, [function])
            if function.better:
                better = aggregates.IMPROVING_ORDER[function.better]
                out.line(f"improve(worker, Ids({total}.address), {scope.cell(value)}, {better})")
            elif seen is not None:
                self.kept.append(seen)
                rows, key = out.argument(seen.native), scope.key(value)
                out.line(f"count_if_new(worker, {total}, {rows}, {group}, {key})")
            elif function.counts:
                out.line(f"{total}.count += {aggregates.count_values(scope, value, matches)}")
            else:
                out.line(f"add_to_sum(worker, {total}, {scope.cell(value)})")
        result = scope.bindings[stage.column] = BoundValue(
            self.expressions.may_be_float(Variable(stage.column))
        )
        out.serial |= function.distinct or self.has_decimals
        if function.better:
            result.id = out.let("id", f"Ids({total}.address)[0]")
            return
        result.cell = scope.new_cell()
        aggregate = out.argument(self._store.execution.callbacks.aggregate(function.name, stage))
        method = aggregates.finishing_method(function)
        out.line(f"finish_total(worker, {total}, {method}, {aggregate}, {result.cell})")

    def _single_inputs(self, plan: Operator, *also: str) -> None:
        """A subquery runs for one row, so loop over the members of any set that it reads."""
        names = list(also)
        for operator in walk.operators(plan):
            names += variable_names(*walk.expressions(operator))
            if isinstance(operator, Join):
                names += (left for left, _ in operator.keys)
            elif isinstance(operator, Reduce):
                names.append(operator.argument)
        for name in names:
            if name in self.scope.bindings:
                self.scope.single(self.scope.bindings[name])


def _stages(operator: Operator) -> Sequence[Operator]:
    """The operators in order. A first scan and its selections become a join without keys."""
    stages = walk.pipeline(operator)
    if isinstance(stages[0], Unit):
        return stages[1:]
    count = 1
    while count < len(stages) and isinstance(stages[count], Select):
        count += 1
    first = stages[count - 1]
    assert isinstance(first, Scan | Select)
    return [Join(Unit(), first, ()), *stages[count:]]


def _probes_first(stages: Sequence[Operator]) -> Sequence[Operator]:
    """Moves membership tests before comparisons, which take a set's members one by one."""
    ordered: list[Operator] = []
    tests: list[Operator] = []
    for stage in stages:
        if isinstance(stage, Select):
            tests.append(stage)
        elif _is_probe(stage):
            ordered.append(stage)
        else:
            ordered += *tests, stage
            tests = []
    return ordered + tests


def _is_probe(stage: Operator) -> bool:
    match stage:
        case Join(right=Scan(columns=columns), keys=keys):
            return len(columns) == len(keys) == 2
    return False


def _scan_and_tests(operator: Scan | Select) -> tuple[Scan, list[Expression]]:
    scan, *selections = walk.pipeline(operator)
    assert isinstance(scan, Scan)
    return scan, [test for selection in selections for test in walk.expressions(selection)]


def _constant_key(test: Expression) -> tuple[str, Expression] | None:
    match test:
        case Call("=", (Variable(name), Constant() | Parameter() as value)):
            return name, value
    return None
