"""Plans a rule of which only the first rows are wanted.

A search for any rows stops when it has enough. So does a search in order, if its outermost loop
reads the first key from an index.
"""

from dataclasses import replace

from deductdb.algebra.lowering import lower_rule
from deductdb.algebra.plan import Project
from deductdb.analysis.core import Rule
from deductdb.analysis.window import Window
from deductdb.cost.cardinality import expected_count
from deductdb.cost.join_order import StatisticsOf, order_joins
from deductdb.syntax.tree import Atom


def lower_page(rule: Rule, window: Window, statistics: StatisticsOf) -> Project:
    whole = lower_rule(rule, statistics)
    if not window.limit or window.partition:
        return whole
    wanted = expected_count(window.limit) + expected_count(window.offset)
    share = min(wanted / max(order_joins(rule.body, statistics).result.rows, 1), 1)
    if not window.sorts:
        return replace(whole, cost=whole.cost * share)
    choices = [whole]
    for place, atom in enumerate(rule.body if window.keys else ()):
        key = rule.head[window.keys[0].column]
        if isinstance(atom, Atom) and any(
            atom.arguments[column] == key for column in statistics(atom.predicate).indexed
        ):
            in_order = lower_rule(rule, statistics, first=place)
            choices.append(replace(in_order, cost=in_order.cost * share))
    return min(choices, key=lambda each: each.cost)
