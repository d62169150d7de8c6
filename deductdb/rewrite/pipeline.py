"""The rewrite passes, in the order in which they run.

A pass takes a program in core form and gives one with the same answers, without the predicates
that it has made unnecessary. To add one, put it in a module of its name that opens with an
example, list it in `PASSES`, and write its cases in tests/rewrite/fixtures/NAME.dl.
"""

from collections.abc import Callable

from deductdb.analysis.core import CoreProgram
from deductdb.analysis.strata import prune
from deductdb.rewrite.computed_keys import computed_keys
from deductdb.rewrite.context import PassContext
from deductdb.rewrite.equivalence_classes import equivalence_classes
from deductdb.rewrite.fold_constants import fold_constants
from deductdb.rewrite.inline import inline
from deductdb.rewrite.keys_first import keys_first
from deductdb.rewrite.list_joins import list_joins
from deductdb.rewrite.magic.transformation import magic_sets
from deductdb.rewrite.normalize_closures import normalize_closures
from deductdb.rewrite.push_extrema import push_extrema
from deductdb.rewrite.push_projections import push_projections
from deductdb.rewrite.seed_ranges import seed_ranges
from deductdb.rewrite.share_aggregates import share_aggregates
from deductdb.rewrite.split_disjunctions import split_disjunctions
from deductdb.rewrite.split_long_bodies import split_long_bodies

Pass = Callable[[CoreProgram, PassContext], CoreProgram]

PASSES: tuple[Pass, ...] = (
    list_joins,
    fold_constants,
    inline,
    push_extrema,
    equivalence_classes,
    normalize_closures,
    seed_ranges,
    split_long_bodies,
    magic_sets,
    inline,  # Magic sets leave predicates that only copy another.
    share_aggregates,
    keys_first,
    split_disjunctions,
    computed_keys,
    push_projections,
)


def rewrite(core: CoreProgram, context: PassContext) -> CoreProgram:
    """A program with the same answers."""
    core = prune(core)
    for apply in PASSES:
        core = apply(core, context)
    return core
