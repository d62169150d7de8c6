"""The rewrites in their order."""

from deductdb.analysis.core import CoreProgram
from deductdb.analysis.monotonicity import check_best_values
from deductdb.analysis.rules import recursions
from deductdb.analysis.strata import prune
from deductdb.options import Options
from deductdb.rewrite.aliases import inline_aliases
from deductdb.rewrite.candidates import inline_candidates
from deductdb.rewrite.closures import is_closure
from deductdb.rewrite.fold_constants import fold_constants
from deductdb.rewrite.magic.transformation import bind_goals
from deductdb.rewrite.normalize_closures import reveal_closures
from deductdb.rewrite.projection import project_between_joins
from deductdb.rewrite.splitting import split_long_bodies


def rewrite(core: CoreProgram, options: Options, notes: list[str]) -> CoreProgram:
    """A program with the same answers. What was done to it, and why, is added to `notes`."""
    core = inline_candidates(inline_aliases(fold_constants(core)))
    core = prune(check_best_values(core))
    if uses_closures(options):
        core = reveal_closures(core)
    core = split_long_bodies(core)
    if options.magic:
        core = inline_aliases(bind_goals(core, _forced_closures(core, options), notes))
    return project_between_joins(core)


def uses_closures(options: Options) -> bool:
    return options.closure != "off" and not (options.strategy and options.closure == "auto")


def _forced_closures(core: CoreProgram, options: Options) -> list[str]:
    """A closure operator that was asked for by name is not replaced by a search."""
    if options.closure in ("auto", "off"):
        return []
    alone = (members for members in recursions(core) if len(members) == 1)
    return [name for members in alone for name, each in members.items() if is_closure(each)]
