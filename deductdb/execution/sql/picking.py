"""`arg_min`, `arg_max` and `median`, which SQL lacks, from window functions and plain aggregates.

Each input is first given its place in its group. An aggregate then sees only the inputs at the
places that it wants, and null for the others.
"""

from collections.abc import Sequence

from deductdb.execution.sql.dialects.base import SqlDialect
from deductdb.execution.sql.fragments import Fragment
from deductdb.execution.sql.ordering import over
from deductdb.execution.sql.refusals import Unsupported
from deductdb.execution.sql.terms import EXACT_AS_FLOAT, Kind, Term, beyond, formula
from deductdb.values.aggregates import AGGREGATES, MEDIAN, MIDDLE_MEAN, MIN, key_column


def picks(function: str | None) -> bool:
    return function is not None and bool(AGGREGATES[function].key or AGGREGATES[function].holistic)


def picked_inputs(
    dialect: SqlDialect, functions: Sequence[str | None], inputs: Sequence[Term]
) -> tuple[list[str | None], list[Term]]:
    """Plain aggregates and their inputs. Each median adds a last column, for a mean of two."""
    groups = [term for function, term in zip(functions, inputs, strict=True) if function is None]
    plain, terms = list(functions), list(inputs)
    for column, (function, value) in enumerate(zip(functions, inputs, strict=True)):
        if function == MEDIAN.name:
            place = over(dialect, Fragment("row_number()"), groups, [(value, False)])
            count = over(dialect, Fragment("count({0})", value.sql), groups)
            middle = "CASE WHEN 2 * {1} - {2} @ THEN {0} END"
            plain[column] = MIN.name
            terms[column] = formula(middle.replace("@", "= 1"), value.kind, value, place, count)
            plain.append(MIDDLE_MEAN.name)
            terms.append(formula(middle.replace("@", "IN (0, 2)"), value.kind, value, place, count))
        elif function and AGGREGATES[function].holistic:
            raise Unsupported(f"{dialect.name} has nothing that means exactly what {function} does")
        elif (beside := key_column(functions, column)) is not None:
            key, greatest = inputs[beside], functions[beside] != MIN.name
            rank = over(dialect, Fragment("rank()"), groups, [(key, greatest)])
            best = "CASE WHEN {1} IS NOT NULL AND {2} = 1 THEN {0} END"
            plain[column], terms[column] = MIN.name, formula(best, value.kind, value, key, rank)
    return plain, terms


def picked_results(functions: Sequence[str | None], results: Sequence[Term]) -> list[Term]:
    """From the results of the aggregates that `picked_inputs` gave."""
    means = iter(results[len(functions) :])
    return [
        _either(result, next(means)) if function == MEDIAN.name else result
        for function, result in zip(functions, results, strict=False)
    ]


def _either(middle: Term, mean: Term) -> Term:
    # One column of PostgreSQL has one type, so there an integer becomes a float.
    large = [beyond("{0}", EXACT_AS_FLOAT)] * (
        middle.kind is Kind.INTEGER and mean.kind is Kind.FLOAT
    )
    kind = mean.kind if large or middle.kind in (mean.kind, Kind.NULL) else Kind.ANY
    return formula("coalesce({0}, {1})", kind, middle, mean, unless=large)
