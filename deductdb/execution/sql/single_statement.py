"""A whole plan as one statement: a common table expression for each relation."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from deductdb.algebra import walk
from deductdb.algebra.closure import expand_closure
from deductdb.algebra.plan import (
    Aggregate,
    Closure,
    Define,
    Fixpoint,
    Iteration,
    Plan,
    Project,
    RollUp,
    Step,
)
from deductdb.analysis.core import Goal
from deductdb.execution.limits import predicates_of
from deductdb.execution.sql import recursion
from deductdb.execution.sql.access import AccessPath, accesses_of_step
from deductdb.execution.sql.dialects.base import SqlDialect
from deductdb.execution.sql.fragments import CommonTable, Fragment, Sql, with_tables
from deductdb.execution.sql.inlining import Inlining
from deductdb.execution.sql.recursion import Recursion
from deductdb.execution.sql.refusals import Unsupported
from deductdb.execution.sql.sources import ScanSource, derived_source, literal_source, stored_source
from deductdb.execution.sql.terms import Kind, Term
from deductdb.execution.sql.translator import QueryBlock, SelectTranslator
from deductdb.execution.sql.windows import WindowTranslator
from deductdb.storage.store import Store
from deductdb.storage.stored import from_clause, quote
from deductdb.values.expressions import Variable
from deductdb.values.names import user_name

_LONGEST_NAME_BYTES = 48
# SQLite copies a common table expression to each place that uses it.
_MOST_COPIES = 5000
_DEEPEST = 150
_WORK_OF_A_ROW = 100
_FEW_ROWS = 10
_PADDING = "generate_series(1, 100)"
"""PostgreSQL counts these rows, which are never read. If it expected a relation to have one row, it
would join it in a nested loop, whose time is the product of the real sizes."""


def most_rows(max_work: int) -> int:
    """The row limit that replaces `max_work` where the database's work cannot be counted."""
    return max(max_work // _WORK_OF_A_ROW, 1)


def expanded_steps(plan: Plan) -> list[Step]:
    def parts(step: Step) -> Sequence[Step]:
        closure = isinstance(step, Define) and isinstance(step.source, Closure)
        return expand_closure(step) if closure else [step]  # type: ignore[arg-type]

    return [part for step in plan.steps for part in parts(step)]


def written_rows(plan: Plan, store: Store) -> int:
    """How many facts and rows from outside the database one statement would have to hold."""
    defines = (define for step in plan.steps for define in walk.defines(step))
    branches = (branch for define in defines for branch in walk.branches(define))
    facts = sum(len(branch.rows) for branch in branches if not isinstance(branch, Project))
    return facts + sum(table.size for table in plan.tables.values() if store.in_memory(table))


def obstacle(steps: Iterable[Step]) -> Unsupported | None:
    """Why the shape of these steps keeps them from being one statement."""
    copies: dict[str, int] = {}
    depths: dict[str, int] = {}
    for step in steps:
        if isinstance(step, Iteration):
            return Unsupported(f"{predicates_of(step)} chooses or drops rows round by round")
        if isinstance(step, RollUp):
            reason = f"{predicates_of(step)} is totalled level by level, unlike a WITH RECURSIVE"
            return Unsupported(reason, step.position)
        if isinstance(step, Fixpoint) and (cause := recursion.obstacle(step)):
            return Unsupported(cause, step.position)
        read = [scan.relation for scan in walk.scans(step)]
        size = 1 + sum(copies.get(relation, 0) for relation in read)
        depth = 1 + max((depths.get(relation, 0) for relation in read), default=0)
        if size > _MOST_COPIES or depth > _DEEPEST:
            return Unsupported("the program is too large for one statement")
        copies.update(dict.fromkeys(walk.relations(step), size))
        depths.update(dict.fromkeys(walk.relations(step), depth))
    return None


class SingleStatement:
    """Writes one goal's statement. `most_rows` bounds each recursion that invents values."""

    def __init__(
        self,
        plan: Plan,
        store: Store,
        dialect: SqlDialect,
        parameter: Callable[[str], Term],
        most_rows: int,
    ) -> None:
        self._plan = plan
        self._store = store
        self._most_rows = most_rows
        self._builds_sets = not dialect.reorders_joins
        self._translator = SelectTranslator(
            dialect, self._source, parameter, builds_sets=self._builds_sets
        )
        self._sources: dict[str, ScanSource] = {}
        self._from_recursion: set[str] = set()
        self._padded: set[str] = set()
        self._tables: list[CommonTable] = []
        self._names = Names(["json_each", "steps"])
        for table in plan.tables.values():
            if not store.in_memory(table):
                self._names.reserve(from_clause(table))

    def query(self, goal: Goal, present: Callable[[Term, int], Term] | None = None) -> Sql:
        """The SELECT of a goal. `present` may convert each column of the answer."""
        steps = needed_steps(expanded_steps(self._plan), goal.predicate)
        if refusal := obstacle(steps):
            raise refusal
        last, arity = steps[-1] if steps else None, len(goal.columns)
        only_rule = isinstance(last, Define) and (len(walk.branches(last)) == 1 or goal.ordered)
        inlining = Inlining(steps, goal.predicate, builds_sets=self._builds_sets)
        if self._translator.dialect.reorders_joins:
            self._padded = _joined_with_derived(self._plan, steps)
        for step in steps[:-1] if only_rule else steps:
            self._add(step, inlining)
            read = (scan.relation for scan in walk.scans(step))
            if isinstance(step, Fixpoint) or not self._from_recursion.isdisjoint(read):
                self._from_recursion.update(walk.relations(step))
        if only_rule and isinstance(last, Define):
            [block] = self._blocks(last)
            block.outputs = block.outputs[:arity]
        else:
            block = self._translator.read(self._relation(goal.predicate), range(arity))
        if present:
            safe = map(self._translator.dialect.safe, block.outputs)
            block.outputs = [present(term, place) for place, term in enumerate(safe)]
        if (
            not goal.ordered
            and block.sources
            and (only_rule or goal.predicate in self._plan.tables)
        ):
            block.distinct = True
        query = self._translator.select(block, goal.columns, self._translator.kinds([block]))
        return with_tables(self._tables, query)

    def _source(self, access: AccessPath) -> ScanSource:
        return self._relation(access.scan.relation)

    def _relation(self, relation: str) -> ScanSource:
        if relation not in self._sources:
            table, dialect = self._plan.tables[relation], self._translator.dialect
            if rows := self._store.in_memory(table):
                arity = len(table.columns)
                values = literal_source(list(rows.rows()), arity, dialect)
                translator = self._translator
                block = (
                    translator.read(values, range(arity)) if rows.size else translator.empty(arity)
                )
                self._define(relation, [block], rows.names, bag=True)
            else:
                self._sources[relation] = stored_source(table, dialect)
        return self._sources[relation]

    def _add(self, step: Step, inlining: Inlining) -> None:
        inline = inlining.inlines(step)
        if isinstance(step, Fixpoint):
            self._recurse(step, inline=inline)
            return
        assert isinstance(step, Define)
        bag = (
            bool(step.window)
            or isinstance(step.source, Aggregate)
            or not inlining.needs_distinct(step)
        )
        self._define(step.relation, self._blocks(step), _column_names(step), bag=bag, inline=inline)

    def _blocks(self, step: Define) -> list[QueryBlock]:
        translator = self._translator
        if step.window:
            return [WindowTranslator(translator, step).block()]
        blocks = [translator.branch(branch, step.arity) for branch in walk.branches(step)]
        blocks = blocks or [translator.empty(step.arity)]
        if isinstance(step.source, Aggregate):
            return [translator.aggregate(blocks, step.source.functions, step)]
        return blocks

    def _define(
        self,
        relation: str,
        blocks: Sequence[QueryBlock],
        columns: Sequence[str],
        *,
        bag: bool,
        inline: bool = False,
    ) -> None:
        names, kinds = Names().each(columns), self._translator.kinds(blocks)
        name = self._common(relation, blocks, names, kinds, bag=bag, inline=inline)
        self._sources[relation] = derived_source(name, names, kinds)

    def _common(
        self,
        relation: str,
        blocks: Sequence[QueryBlock],
        names: Sequence[str],
        kinds: Sequence[Kind],
        *,
        bag: bool,
        inline: bool = False,
        limit: int | None = None,
    ) -> str:
        name = self._names.fresh(relation)
        query = self._translator.union(blocks, names, kinds, bag=bag)
        if relation in self._padded and names:
            nulls = self._translator.empty(len(names)).outputs
            padding = QueryBlock(
                sources=[Fragment(_PADDING)], tests=[Fragment("(SELECT false)")], outputs=nulls
            )
            query = Fragment(
                "({0}) UNION ALL {1}", query, self._translator.select(padding, names, kinds)
            )
        if inline and bag and any(len(b.sources) > 1 and b.limit is None for b in blocks):
            # The rows are streamed, but an OFFSET keeps these joins apart from the reader's.
            query = Fragment(f"{{0}}\nLIMIT {self._translator.dialect.no_limit} OFFSET 0", query)
        if limit:
            query = Fragment(f"{{0}}\nLIMIT {limit} OFFSET 0", query)
        self._tables.append(CommonTable(name, query, hint="" if inline else "MATERIALIZED"))
        return quote(name)

    def _recurse(self, step: Fixpoint, *, inline: bool) -> None:
        first = step.seeds[0]
        columns = Names().each(
            _column_names(*(d for d in walk.defines(step) if d.relation == first.relation))
        )
        built = Recursion(step, self._translator, self._sources.update, columns)
        endless = step.invents != "nothing"
        name = self._names.fresh(first.relation + "_unchecked" * endless)
        follows = not self._from_recursion.isdisjoint(scan.relation for scan in walk.scans(step))
        table = built.table(name, self._names.fresh("latest"), follows_another=follows)
        # SQLite would compute all of an endless recursion first, if its bounded copy is read twice.
        hint = "NOT MATERIALIZED" if endless else "MATERIALIZED"
        self._tables.append(table if inline and not endless else table._replace(hint=hint))
        source, layout = quote(name), built.layout
        if step.most_paths and Kind.DECIMAL not in layout.kinds:
            # Its values do not grow longer, so a plain LIMIT bounds it.
            every = layout.sources(source)[first.relation]
            rows = [self._translator.read(every, range(first.arity))]
            source = self._common(
                first.relation, rows, layout.names, layout.kinds, bag=True, limit=step.most_paths
            )
            self._sources[first.relation] = built.complete(source, step.most_paths)
            return
        if endless:
            rows = [built.bounded(name, step.most_paths or self._most_rows)]
            source = self._common(first.relation, rows, layout.names, layout.kinds, bag=True)
        self._sources.update(layout.sources(source))


class Names:
    """Readable names that differ in more than case, also when cut to PostgreSQL's length."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def reserve(self, sql: str) -> None:
        """Marks every name in a piece of SQL as taken."""
        self._taken.update(re.findall(r"\w+", sql.casefold()))

    def fresh(self, hint: str) -> str:
        word = re.sub(r"\W+", "_", hint).strip("_") or "answer"
        name = stem = word.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
        number = 1
        while name.casefold() in self._taken:
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name.casefold())
        return name

    def each(self, hints: Iterable[str]) -> list[str]:
        return [self.fresh(hint) for hint in hints]


def _joined_with_derived(plan: Plan, steps: Sequence[Step]) -> set[str]:
    """The relations that may be large, in steps that search such a relation."""
    large = {
        name
        for name, known in plan.statistics.items()
        if name not in plan.tables and known.rows > _FEW_ROWS
    }
    found: set[str] = set()
    for step in steps:
        accesses = list(accesses_of_step(step))
        searched = {each.scan.relation for each in accesses if each.keys and each.repeated}
        if not large.isdisjoint(searched):
            found.update(each.scan.relation for each in accesses)
    return found & large


def _column_names(*defines: Define) -> list[str]:
    """The variables in the head of the first rule, where they are the user's."""
    branches = (branch for define in defines for branch in walk.branches(define))
    head = next((branch.outputs for branch in branches if isinstance(branch, Project)), ())
    named: Mapping[int, str] = {
        place: user_name(output.name).strip("_")
        for place, output in enumerate(head)
        if isinstance(output, Variable)
    }
    return [named.get(place) or f"c{place}" for place in range(defines[0].arity)]


def needed_steps(steps: Sequence[Step], relation: str) -> list[Step]:
    wanted, found = {relation}, []
    for step in reversed(steps):
        if not wanted.isdisjoint(walk.relations(step)):
            found.append(step)
            wanted.update(scan.relation for scan in walk.scans(step))
    return found[::-1]
