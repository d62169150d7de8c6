"""What a run did, as text."""

from collections.abc import Iterator, Sequence

from deductdb.algebra import walk
from deductdb.analysis.hints import counted
from deductdb.cost.statistics import roughly
from deductdb.errors import Position
from deductdb.execution.context import Stats, StepStats

_FIRST_ROUNDS_SHOWN = 20
_LAST_ROUNDS_SHOWN = 4
_WIDEST_RULE = 80


def show_stats(stats: Stats) -> str:
    kept = sum(sum(step.new_rows) for step in stats.steps)
    derived = sum(step.derived for step in stats.steps)
    seconds = sum(step.seconds for step in stats.steps)
    lines = [
        f"executor {stats.executor}: {stats.reason}",
        *stats.notes,
        *(line for step in stats.steps for line in _step_lines(step)),
        f"in all: {counted(derived, 'tuple')} derived, {kept:,} new, {_time(seconds)}",
    ]
    if stats.load_seconds or stats.compile_seconds:
        lines.append(
            f"loading took {_time(stats.load_seconds)}, compiling {_time(stats.compile_seconds)}"
        )
    return "\n  ".join(["Statistics", *lines])


def _step_lines(step: StepStats) -> Iterator[str]:
    tuples = f"{counted(step.derived, 'tuple')} derived, {sum(step.new_rows):,} new"
    if step.estimated_rows is not None:
        tuples += f" (estimated {roughly(step.estimated_rows):,})"
    yield f"{', '.join(step.relations)}: {tuples}, {_time(step.seconds)}"
    if len(step.new_rows) > 1:
        first, *rounds = step.new_rows
        yield f"  {counted(len(rounds), 'round')} after the first {first:,}: {_counts(rounds)}"
    rules: dict[Position, float] = {}
    for branch, seconds in step.branch_seconds:
        if branch.position:
            rules[branch.position] = rules.get(branch.position, 0.0) + seconds
    for position, seconds in rules.items():
        yield f"  {_time(seconds):>10}  {position}  {_abridged(position.text)}"
    for each in step.reorderings:
        when = f"after {each.after_steps:,} steps" if each.after_steps else "for the real sizes"
        scans = walk.scans(each.branch)
        order = ", ".join(f"Δ{s.relation}" if s.part == "delta" else s.relation for s in scans)
        yield f"  reordered {each.branch.position or 'a rule'} {when}: {order}"


def _counts(rounds: Sequence[int]) -> str:
    if len(rounds) <= _FIRST_ROUNDS_SHOWN + _LAST_ROUNDS_SHOWN:
        return " ".join(f"+{count:,}" for count in rounds)
    return f"{_counts(rounds[:_FIRST_ROUNDS_SHOWN])} ... {_counts(rounds[-_LAST_ROUNDS_SHOWN:])}"


def _abridged(rule: str) -> str:
    text = " ".join(rule.split())
    return text if len(text) <= _WIDEST_RULE else f"{text[: _WIDEST_RULE - 3]}..."


def _time(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"
