"""A plan as a tree of labels in the usual symbols, which `printing` and `drawing` lay out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from deductdb.algebra import walk
from deductdb.algebra.plan import (
    TCCR,
    TCPO,
    Aggregate,
    AntiJoin,
    Closure,
    Define,
    Expand,
    Extend,
    Fixpoint,
    Iteration,
    Join,
    Operator,
    Project,
    Reduce,
    Scan,
    Select,
    SemiJoin,
    Step,
    Union,
    Unit,
    Values,
)
from deductdb.analysis.hints import counted
from deductdb.syntax.show import show_name, show_ordering
from deductdb.values.expressions import Constant, Expression, Variable
from deductdb.values.show import show_expression

_PARTS = {"all": "", "delta": "Δ", "old": "old "}


@dataclass(frozen=True, slots=True, eq=False)
class OutlineNode:
    label: str
    children: Sequence["OutlineNode"] = ()
    reads: str | None = None
    """The relation, if this is a scan."""


def outline(step: Step) -> OutlineNode:
    if isinstance(step, Define):
        return _define(step)
    names = ", ".join(map(show_name, walk.relations(step)))
    if isinstance(step, Fixpoint):
        kind = "naive" if step.strategy == "naive" else "semi-naive"
        limit = "" if step.invents == "nothing" else ", under the limit on work"
        seeds = OutlineNode("first", [_define(each) for each in step.seeds if walk.branches(each)])
        rounds = OutlineNode("each round, until nothing is new", list(map(_define, step.rounds)))
        return OutlineNode(f"{kind} fixpoint of {names}{limit}", (seeds, rounds))
    if isinstance(step, Iteration):
        title = f"iteration of {names}, until a round keeps no row"
        return OutlineNode(title, list(map(_define, step.defines)))
    parts: list[OutlineNode] = []
    for member in step.members:
        sources = (member.groups, *(relation for relation, _ in member.needs))
        order = [OutlineNode(show_name(name), reads=name) for name in sources]
        parts += (
            OutlineNode(f"{show_name(member.levels)} ← order by need", order),
            _define(member.define),
        )
    return OutlineNode(f"roll-up of {names}, a level at a time", parts)


def _define(define: Define) -> OutlineNode:
    source = define.source
    if isinstance(source, Aggregate):
        functions = ", ".join(function or "group" for function in source.functions)
        node = OutlineNode(f"γ {functions}", (_union(source.input),))
    else:
        node = _union(source) if isinstance(source, Union) else _closure(source)
    if define.window:
        columns = [Variable(f"#{place + 1}") for place in range(define.arity)]
        ranks = (f"#{place + 1} = {function}()" for place, function in define.window.ranks)
        text = ", ".join([*ranks, show_ordering(define.window.written(columns))])
        node = OutlineNode(f"τ {text.rstrip(', ')}", (node,))
    return OutlineNode(f"{show_name(define.relation)} ← {node.label}", node.children)


def _closure(closure: Closure) -> OutlineNode:
    label = type(closure).__name__
    if isinstance(closure, TCPO):
        label += ", edges partitioned" if closure.partitioned else ", edges copied"
    elif isinstance(closure, TCCR):
        label += ", composing in turn"
    return OutlineNode(label, list(map(_scan, walk.closure_inputs(closure))))


def _union(union: Union) -> OutlineNode:
    branches = list(map(_branch, union.branches))
    return branches[0] if len(branches) == 1 else OutlineNode("∪" if branches else "∅", branches)


def _branch(branch: Project | Values) -> OutlineNode:
    if isinstance(branch, Values):
        return OutlineNode(counted(len(branch.rows), "fact"))
    return OutlineNode(f"π {_list(branch.outputs) or '()'}", (_pipeline(branch.input, "one row"),))


def _pipeline(operator: Operator, unit: str = "this row") -> OutlineNode:
    first, *rest = walk.pipeline(operator)
    node = _scan(first) if isinstance(first, Scan) else OutlineNode(unit)
    for part in rest:
        node = _operator(part, node)
    return node


def _operator(operator: Operator, left: OutlineNode) -> OutlineNode:
    match operator:
        case Select(_, test):
            return OutlineNode(f"σ {show_expression(test)}", (left,))
        case Extend(_, column, value):
            return OutlineNode(f"ε {column} = {show_expression(value)}", (left,))
        case Expand(_, column, start, stop, step):
            bounds = (start, stop) if step == Constant(1) else (start, stop, step)
            return OutlineNode(f"ε {column} ∈ range({_list(bounds)})", (left,))
        case Join(_, right, keys):
            return OutlineNode(f"⋈ {_keys(keys)}" if keys else "×", (left, _pipeline(right)))
        case Reduce(_, right, column, function, argument):
            return OutlineNode(f"γ {column} = {function}({argument})", (left, _pipeline(right)))
    assert isinstance(operator, SemiJoin | AntiJoin)
    symbol = "⋉" if isinstance(operator, SemiJoin) else "▷"
    match operator.right:
        case Join(Unit(), right, keys):
            return OutlineNode(f"{symbol} {_keys(keys)}".rstrip(), (left, _pipeline(right)))
    return OutlineNode(symbol, (left, _pipeline(operator.right)))


def _scan(scan: Scan) -> OutlineNode:
    columns = ", ".join(column or "_" for column in scan.columns)
    return OutlineNode(
        f"{_PARTS[scan.part]}{show_name(scan.relation)}({columns})", reads=scan.relation
    )


def _keys(keys: Iterable[tuple[str, str]]) -> str:
    return ", ".join(f"{left} = {right}" for left, right in keys)


def _list(expressions: Iterable[Expression]) -> str:
    return ", ".join(map(show_expression, expressions))
