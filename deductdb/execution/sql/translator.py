"""Turns the operators of a branch into one SELECT."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import count

from deductdb.algebra import plan, walk
from deductdb.execution.sql import picking
from deductdb.execution.sql.access import AccessPath, accesses_along
from deductdb.execution.sql.dialects.base import SqlDialect
from deductdb.execution.sql.fragments import Fragment, Sql, joined, labelled
from deductdb.execution.sql.inlining import membership
from deductdb.execution.sql.refusals import TOO_DEEP, Unsupported
from deductdb.execution.sql.sources import ScanSource, literal_source
from deductdb.execution.sql.terms import Kind, Term, formula, places, truth_as_integer
from deductdb.storage.stored import quote
from deductdb.values.aggregates import AGGREGATES
from deductdb.values.compare import COMPARISONS
from deductdb.values.expressions import (
    Call,
    Constant,
    Expression,
    Parameter,
    Variable,
    variable_names,
)
from deductdb.values.functions import is_fallible

_MOST_UNION_TERMS = 400
_MOST_NESTED_SELECTS = 40
"""PostgreSQL can take minutes to plan more."""
_HOLDS = Fragment("1 AS holds")
_NOT_IN = "CASE WHEN {0} IN ({1}) THEN 0 ELSE 1 END"
"""Unlike NOT IN, it holds where a null leaves the answer unknown."""


@dataclass(slots=True)
class QueryBlock:
    """The parts of a SELECT, before the kinds of its columns are settled."""

    scope: dict[str, Term] = field(default_factory=dict)
    sources: list[Sql] = field(default_factory=list)
    tests: list[Sql] = field(default_factory=list)
    fallible_tests: list[Sql] = field(default_factory=list)
    """Tests that can raise an error. They come last, so that the others filter their rows."""
    groups: list[Sql] = field(default_factory=list)
    outputs: list[Term] = field(default_factory=list)
    distinct: bool = False
    order: list[Sql] = field(default_factory=list)
    limit: Sql | None = None
    offset: Sql | None = None
    cost: float = math.inf
    """The rows that the whole branch is expected to touch, unless this block is correlated."""
    searched_by: Term | None = None
    """A key by which SQLite searches the index of the latest source."""
    forced_lookups: int = 0

    def query(self, columns: Sequence[Sql]) -> Sql:
        clauses = (
            ("SELECT DISTINCT" if self.distinct else "SELECT", ", ", columns or [_HOLDS]),
            ("\nFROM", "\nCROSS JOIN ", self.sources),  # That fixes their join order in SQLite.
            ("\nWHERE", "\nAND ", self.tests + self.fallible_tests),
            (" GROUP BY", ", ", self.groups),
            (" ORDER BY", ", ", self.order),
            ("\nLIMIT", "", [self.limit] if self.limit else []),
            (" OFFSET", "", [self.offset] if self.offset else []),
        )
        written = [joined(mark, parts, f"{word} {{}}") for word, mark, parts in clauses if parts]
        query = joined("", written)
        query.depth += 1
        if query.depth > _MOST_NESTED_SELECTS:
            raise Unsupported(TOO_DEEP)
        return query


class SelectTranslator:
    """Translates the branches of one statement. `source` says what each scan reads."""

    def __init__(
        self,
        dialect: SqlDialect,
        source: Callable[[AccessPath], ScanSource],
        parameter: Callable[[str], Term],
        *,
        builds_sets: bool = False,
    ) -> None:
        self._builds_sets = builds_sets
        self.dialect = dialect
        self._source = source
        self._parameter = parameter
        self._aliases = (f"t{number}" for number in count(1))

    def branch(self, branch: plan.Project | plan.Values, arity: int) -> QueryBlock:
        if isinstance(branch, plan.Values):
            if not branch.rows:
                return self.empty(arity)
            return self.read(literal_source(branch.rows, arity, self.dialect), range(arity))
        try:
            outputs = variable_names(*branch.outputs)
            block = self._pipeline(branch.input, None, outputs, branch.cost or math.inf)
            block.outputs = [self._value(output, block) for output in branch.outputs]
        except Unsupported as refusal:
            refusal.position = branch.position
            raise
        return block

    def constant_value(self, expression: Expression) -> Term:
        """An expression without variables."""
        return self.dialect.safe(self._value(expression, QueryBlock()))

    def empty(self, arity: int) -> QueryBlock:
        return QueryBlock(tests=[Fragment("1 = 0")], outputs=[self.dialect.constant(None)] * arity)

    def read(self, source: ScanSource, columns: Sequence[int]) -> QueryBlock:
        block = QueryBlock()
        alias = self._add(source, block)
        block.outputs = [source.column(place, alias) for place in columns]
        return block

    def kinds(self, blocks: Sequence[QueryBlock]) -> list[Kind]:
        columns = zip(*(block.outputs for block in blocks), strict=True)
        return [reduce(self.dialect.unify, (term.kind for term in terms)) for terms in columns]

    def select(self, block: QueryBlock, names: Sequence[str], kinds: Sequence[Kind]) -> Sql:
        terms = zip(block.outputs, kinds, strict=True)
        values = [self.dialect.cast(self.dialect.safe(term), kind).sql for term, kind in terms]
        return block.query(labelled(values, names))

    def union(
        self,
        blocks: Sequence[QueryBlock],
        names: Sequence[str],
        kinds: Sequence[Kind],
        *,
        bag: bool,
    ) -> Sql:
        while len(blocks) > _MOST_UNION_TERMS:
            parts = [
                blocks[at : at + _MOST_UNION_TERMS]
                for at in range(0, len(blocks), _MOST_UNION_TERMS)
            ]
            blocks = [self.union_all(part, kinds) for part in parts]
        if len(blocks) == 1 and not bag and blocks[0].sources:
            blocks = [replace(blocks[0], distinct=True)]
        selects = [self.select(block, names, kinds) for block in blocks]
        return joined(" UNION ALL " if bag else " UNION ", selects)

    def union_all(self, blocks: Sequence[QueryBlock], kinds: Sequence[Kind]) -> QueryBlock:
        """A block that reads the UNION ALL of these."""
        names = [f"c{place}" for place in range(len(kinds))]
        return self.subquery(self.union(blocks, names, kinds, bag=True), names, kinds)

    def subquery(self, query: Sql, names: Sequence[str], kinds: Sequence[Kind]) -> QueryBlock:
        alias = next(self._aliases)
        terms = [Term(Fragment(f'{alias}."{n}"'), k) for n, k in zip(names, kinds, strict=True)]
        return QueryBlock(sources=[Fragment(f"({{0}}) AS {alias}", query)], outputs=terms)

    def aggregate(
        self,
        blocks: Sequence[QueryBlock],
        functions: Sequence[str | None],
        where: plan.Define | plan.Reduce,
    ) -> QueryBlock:
        inputs = self.union_all(blocks, self.kinds(blocks))
        if any(map(picking.picks, functions)):
            plain, inputs.outputs = picking.picked_inputs(self.dialect, functions, inputs.outputs)
            totals = self.aggregate([inputs], plain, where)
            totals.outputs = picking.picked_results(functions, totals.outputs)
            return totals
        columns = list(zip(functions, inputs.outputs, strict=True))
        groups = [term for function, term in columns if function is None]
        window = f"PARTITION BY {places(len(groups))}" if groups else ""
        splitter = f"4 * sum(abs({{{len(groups)}}} * 1.0)) OVER ({window})"
        splitters = {
            place: formula(splitter, Kind.FLOAT, *groups, term)
            for place, (function, term) in enumerate(columns)
            if function and AGGREGATES[function].adds and self.dialect.needs_splitter(term.kind)
        }
        if splitters:
            inputs.outputs += splitters.values()
            inputs = self.union_all([inputs], self.kinds([inputs]))
            splitters = dict(zip(splitters, inputs.outputs[len(functions) :], strict=True))
        columns = list(zip(functions, inputs.outputs, strict=False))
        inputs.groups = [term.sql for function, term in columns if function is None]
        inputs.outputs = [
            self._aggregated(function, term, splitters.get(place, term), where)
            if function
            else term
            for place, (function, term) in enumerate(columns)
        ]
        return inputs

    def _aggregated(
        self, function: str, value: Term, splitter: Term, where: plan.Define | plan.Reduce
    ) -> Term:
        aggregate = AGGREGATES[function]
        if aggregate.adds:
            return self.dialect.total(function, value, splitter, where)
        if aggregate.monotone:
            return self.dialect.extreme(function, value)
        template = "count(DISTINCT {0})" if aggregate.distinct else "count({0})"
        return formula(template, Kind.INTEGER, value)

    def _add(self, source: ScanSource, block: QueryBlock) -> str:
        alias = next(self._aliases)
        block.sources.append(Fragment(f"{source.sql} AS {alias}"))
        if source.restriction:
            block.tests.append(source.restriction(alias))
        return alias

    def _pipeline(
        self,
        operator: plan.Operator,
        outer: QueryBlock | None,
        outputs: Sequence[str] = (),
        cost: float = math.inf,
    ) -> QueryBlock:
        if outer and not outer.sources:
            cost = outer.cost
        block = QueryBlock(dict(outer.scope) if outer else {}, cost=cost)
        stages = walk.pipeline(operator)
        accesses = accesses_along(stages, nested=outer is not None)
        for stage in stages:
            self._apply(stage, block, accesses, outputs)
        return block

    def _apply(
        self,
        stage: plan.Operator,
        block: QueryBlock,
        accesses: Iterator[AccessPath],
        outputs: Sequence[str],
    ) -> None:
        match stage:
            case plan.Scan():
                self._scan(next(accesses), block)
            case plan.Select():
                for test in self._searchable(stage.test):
                    tests = block.fallible_tests if is_fallible(test) else block.tests
                    tests.append(self._filter(test, block).sql)
            case plan.Join():
                self._join(stage, next(accesses), block)
            case plan.Extend():
                self._extend(stage, block, is_output=stage.column in outputs)
            case plan.Expand():
                self._expand(stage, block)
            case plan.SemiJoin() | plan.AntiJoin():
                matched = self._member(stage, block) or self._exists(stage, block)
                block.tests.append(_tied(matched, block).sql)
            case plan.Reduce():
                self._reduce(stage, block)

    def _scan(self, access: AccessPath, block: QueryBlock) -> tuple[ScanSource, str]:
        source = self._source(access)
        alias = self._add(source, block)
        for place, name in enumerate(access.scan.columns):
            if name is not None:
                block.scope[name] = source.column(place, alias)
        return source, alias

    def _join(self, stage: plan.Join, access: AccessPath, block: QueryBlock) -> None:
        """Holds the database to the index lookup that the planner counted on."""
        follows, earlier_tests = bool(block.sources), len(block.tests)
        source, alias = self._scan(access, block)
        table, columns = source.table, access.scan.columns
        searched = [
            left
            for left, right in stage.keys
            if follows and table and table.columns[columns.index(right)].indexed
        ]
        reorders = self.dialect.reorders_joins
        block.searched_by = block.scope[searched[0]] if searched and not reorders else None
        for left, right in stage.keys:
            block.tests.append(self._test(Call("=", (Variable(right), Variable(left))), block).sql)
        for selection in walk.pipeline(stage.right)[1:]:
            self._apply(selection, block, iter(()), ())
        if table and searched and reorders and block.cost < table.size:
            # OFFSET keeps PostgreSQL from merging the subquery into a join of its own choice.
            read = (column for column, name in zip(table.columns, columns, strict=True) if name)
            names = Fragment(", ".join(f"{alias}.{quote(column.name)}" for column in read))
            tests = joined("\nAND ", block.tests[earlier_tests:])
            del block.tests[earlier_tests:]
            template = f"LATERAL (SELECT {{0}}\nFROM {{1}}\nWHERE {{2}} OFFSET 0) AS {alias}"
            block.sources[-1] = Fragment(template, names, block.sources[-1], tests)
            block.forced_lookups += 1

    def _searchable(self, test: Expression) -> list[Expression]:
        """Tests that mean the same, with the bounds of a `range` in a form that an index serves."""
        match test:
            case Call("and", parts):
                simpler = [each for part in parts for each in self._searchable(part)]
                if not any(map(is_fallible, simpler)):
                    return simpler
            case Call("<=", (Constant() as start, value)):
                return [Call(">=", (value, start))]
            case Call("<=", (Call("range_bound", (Parameter(name) as given,)), value)):
                if self._parameter(name).kind is Kind.INTEGER:
                    return [Call(">=", (value, given))]
            case Call("<", (value, Call("range_bound", (Parameter(name) as given,)))):
                if self._parameter(name).kind is Kind.INTEGER:
                    return [Call("<", (value, given))]
        return [test]

    def _filter(self, test: Expression, block: QueryBlock) -> Term:
        """A comparison with a constant stays one that an index of several columns can serve."""
        match test:
            case Call(name, (Variable(), Constant() | Parameter())) if (
                block.searched_by and name in COMPARISONS
            ):
                column, fixed = (self._value(each, block) for each in test.arguments)
                return self.dialect.compare(name, self.dialect.safe(column), _tied(fixed, block))
        return _tied(self._test(test, block), block)

    def _exists(self, stage: plan.SemiJoin | plan.AntiJoin, block: QueryBlock) -> Term:
        negation = "NOT " if isinstance(stage, plan.AntiJoin) else ""
        matches = self._pipeline(stage.right, block).query([Fragment("1")])
        return Term(Fragment(f"{negation}EXISTS ({{0}})", matches), Kind.TEST)

    def _member(self, stage: plan.SemiJoin | plan.AntiJoin, block: QueryBlock) -> Term | None:
        """A lookup in a common table expression as IN, for which SQLite builds one set."""
        lookup = membership(stage)
        if lookup is None or not self._builds_sets:
            return None
        if self._source(next(accesses_along(walk.pipeline(lookup.right), nested=True))).table:
            return None
        members = self._pipeline(lookup.right, None)
        query = members.query([members.scope[right].sql for _, right in lookup.keys])
        keys = [self.dialect.safe(block.scope[left]).sql for left, _ in lookup.keys]
        values = joined(", ", keys, "({})" if len(keys) > 1 else "{}")
        template = "{0} IN ({1})" if isinstance(stage, plan.SemiJoin) else _NOT_IN
        return Term(Fragment(template, values, query), Kind.TEST)

    def _extend(self, stage: plan.Extend, block: QueryBlock, *, is_output: bool) -> None:
        term = block.scope[stage.column] = self._value(stage.value, block)
        if is_fallible(stage.value) and not (is_output and self.dialect.fails_statement):
            block.fallible_tests.append(self.dialect.succeeded(term).sql)

    def _expand(self, stage: plan.Expand, block: QueryBlock) -> None:
        bounds = (self.dialect.safe(self._value(bound, block)) for bound in walk.expressions(stage))
        start, stop, step = (self.dialect.cast(bound, Kind.INTEGER).sql for bound in bounds)
        source, term = self.dialect.integers(start, stop, step, next(self._aliases))
        block.sources.append(source)
        block.scope[stage.column] = term

    def _reduce(self, stage: plan.Reduce, block: QueryBlock) -> None:
        matches = self._pipeline(stage.right, block, [stage.argument])
        matches.outputs = [matches.scope[stage.argument]]
        total = self.aggregate([matches], [stage.function], stage)
        [result] = total.outputs
        query = total.query([self.dialect.safe(result).sql])
        size = 20 * len(matches.sources) + matches.outputs[0].size
        block.scope[stage.column] = Term(Fragment("({0})", query), result.kind, size=size)

    def _value(self, expression: Expression, block: QueryBlock) -> Term:
        return truth_as_integer(self._term(expression, block))

    def _test(self, expression: Expression, block: QueryBlock) -> Term:
        whole = Call("and", (expression,))
        if computed := self.dialect.in_python(whole, partial(self._value, block=block)):
            return formula("{0} = 1", Kind.TEST, computed)
        term = self.dialect.safe(self._term(expression, block))
        if term.kind is Kind.TEST:
            return term
        return self.dialect.compare("!=", term, self.dialect.constant(0))

    def _term(self, expression: Expression, block: QueryBlock) -> Term:
        match expression:
            case Variable(name):
                return block.scope[name]
            case Constant(value):
                return self.dialect.constant(value)
            case Parameter(name):
                return self._parameter(name)
        operand = partial(self._value, block=block)
        return self.dialect.in_python(expression, operand) or self._call(expression, block)

    def _call(self, call: Call, block: QueryBlock) -> Term:
        name = call.function
        if name in ("and", "or", "not"):
            tests = [self._test(argument, block) for argument in call.arguments]
            if name == "not":
                return formula("CASE WHEN {0} THEN 1 ELSE 0 END = 0", Kind.TEST, *tests)
            template = places(len(tests), f" {name.upper()} ") or f"1 = {int(name == 'and')}"
            return formula(f"({template})", Kind.TEST, *tests)
        operands = [self._value(argument, block) for argument in call.arguments]
        if name == "is_null":
            return formula("{0} IS NULL", Kind.TEST, *map(self.dialect.safe, operands))
        if name in COMPARISONS:
            return self.dialect.compare(name, *map(self.dialect.safe, operands))
        return self.dialect.call(name, operands)


def _tied(term: Term, block: QueryBlock) -> Term:
    """The same value, written so that it seems to depend on the key of the latest index search.

    SQLite takes a recursion to have a million rows or more. If a table that it searches for each of
    them has a test of its own, SQLite first reads that whole table into a Bloom filter.
    """
    if block.searched_by is None:
        return term
    return replace(term, sql=Fragment("iif(1, {0}, {1})", term.sql, block.searched_by.sql))
