"""What every pass is given besides the program."""

from dataclasses import field

from deductdb.cost.cardinality import Cardinalities
from deductdb.immutable import immutable
from deductdb.options import Options


@immutable
class PassContext:
    options: Options
    tables: Cardinalities
    """The statistics of the stored tables. A pass copies them to add its own estimates."""
    notes: list[str] = field(default_factory=list)
    """The choices that passes made, and why, for `explain` to show."""
    whole: set[str] = field(default_factory=set)
    """The predicates that a pass made, and that magic sets must leave whole."""


def uses_closures(options: Options) -> bool:
    """Whether a transitive closure runs as a closure operator, rather than as its rules."""
    return options.closure != "off" and not (options.strategy and options.closure == "auto")
