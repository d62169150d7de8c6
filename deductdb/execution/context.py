"""What one run of a plan is given, and what it reports."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from deductdb.algebra.plan import Project
from deductdb.immutable import immutable
from deductdb.options import Options
from deductdb.values.kinds import Value


@dataclass(frozen=True, slots=True)
class Reordering:
    """A rule's joins were put in another order while the query ran."""

    branch: Project
    after_steps: int
    """The rule's work until then, or 0 if it had not begun."""


@dataclass(slots=True)
class StepStats:
    relations: tuple[str, ...]
    estimated_rows: float | None = None
    """What the planner expected those relations to hold."""
    seconds: float = 0.0
    new_rows: list[int] = field(default_factory=list)
    """The rows that the seeds added, then those of each round. The last round adds none."""
    derived: int = 0
    """The rows that the branches gave, duplicates included."""
    branch_seconds: list[tuple[Project, float]] = field(default_factory=list)
    reorderings: list[Reordering] = field(default_factory=list)


@dataclass(slots=True)
class Stats:
    executor: str = ""
    reason: str = ""
    load_seconds: float = 0.0
    compile_seconds: float = 0.0
    work: int = 0
    """The native executor's steps after loading, each about one turn of an inner loop."""
    bytes_sent: int = 0
    """From one worker of a cluster to another."""
    barriers: int = 0
    """The times that a cluster's workers all waited for the client."""
    steps: list[StepStats] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@immutable
class Context:
    options: Options = field(default_factory=Options)
    parameters: Mapping[str, Value] = field(default_factory=dict)
    functions: Mapping[str, Callable[..., object]] = field(default_factory=dict)
    """The user's Python functions, by the name after `user:`."""
    stats: Stats | None = None
    """Filled in if given."""
    progress: Callable[[str], None] | None = None
    """Called often during long work, on the calling thread, with what is going on."""
