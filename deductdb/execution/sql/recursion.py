"""Linear recursion as one recursive common table expression."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace

from deductdb.algebra import walk
from deductdb.algebra.plan import Aggregate, Define, Fixpoint, Project, Values
from deductdb.execution.limits import predicates_of
from deductdb.execution.sql.dialects.base import ENDLESS
from deductdb.execution.sql.fragments import CommonTable, Fragment, with_tables
from deductdb.execution.sql.inlining import keeps_duplicates
from deductdb.execution.sql.sources import ScanSource, derived_source
from deductdb.execution.sql.terms import Kind, formula, places
from deductdb.execution.sql.translator import QueryBlock, SelectTranslator
from deductdb.immutable import immutable
from deductdb.storage.stored import quote

_FEW_RELATIONS = 8
_WIDEST = 200
_MOST_BRANCHES = 100
_BYTES_PER_ROW = 25


def obstacle(step: Fixpoint) -> str | None:
    """Why the recursion cannot be a WITH RECURSIVE."""
    subject = f"the recursion of {predicates_of(step)}"
    if any(isinstance(define.source, Aggregate) for define in walk.defines(step)):
        return f"{subject} goes through an aggregate, which WITH RECURSIVE cannot do"
    branches = [branch for define in step.rounds for branch in walk.branches(define)]
    members = set(walk.relations(step))
    if any(_uses(branch, members) > 1 for branch in branches):
        return f"{subject} is not linear: a rule uses it more than once"
    if len(branches) > _MOST_BRANCHES or sum(seed.arity for seed in step.seeds) > _WIDEST:
        return f"{subject} is too large for one statement"
    return None


def suits_one_statement(step: Fixpoint) -> bool:
    """Each relation has its own columns, so the SQL grows with the square of their number."""
    return len(step.seeds) <= _FEW_RELATIONS and not obstacle(step)


def _uses(branch: Project | Values, members: Container[str]) -> int:
    scans = walk.scans(branch) if isinstance(branch, Project) else ()
    return sum(scan.relation in members for scan in scans)


def _damp(block: QueryBlock, *, strongly: bool) -> None:
    """Adds a test that always holds, and that PostgreSQL expects 1 row in 3, or in 200, to pass.

    It takes a recursion to have a hundred times its first rows, so one that starts from another
    looks huge. It would then spend longer compiling a small search than running it. But estimates
    that are too low lead to nested loops, so the first recursion is left looking large.
    """
    if block.forced_lookups and block.forced_lookups == len(block.sources) - 1 and block.scope:
        template = "num_nulls({0}) / 2 = 0" if strongly else "num_nulls({0}) < 2"
        block.tests.append(Fragment(template, next(iter(block.scope.values())).sql))


@immutable
class RecursionLayout:
    """The columns of each relation of a mutual recursion, within its one table.

    With several relations, the first column numbers the one that a row belongs to.
    """

    spans: Mapping[str, range]
    names: Sequence[str]
    kinds: Sequence[Kind]

    def sources(self, table: str) -> dict[str, ScanSource]:
        return {
            relation: self._source(table, span, number)
            for number, (relation, span) in enumerate(self.spans.items())
        }

    def _source(self, table: str, span: range, number: int) -> ScanSource:
        def owned(alias: str) -> Fragment:
            return Fragment(f"+{alias}.{quote(self.names[0])} = {number}")

        names, kinds = self.names[span.start : span.stop], self.kinds[span.start : span.stop]
        return derived_source(table, names, kinds, owned if len(self.spans) > 1 else None)


class Recursion:
    """Writes the WITH RECURSIVE of a fixpoint that has no `obstacle`.

    `rebind` tells the translator's scans where the relations of the recursion are.
    """

    def __init__(
        self,
        step: Fixpoint,
        translator: SelectTranslator,
        rebind: Callable[[Mapping[str, ScanSource]], None],
        names: Sequence[str] | None = None,
    ) -> None:
        self._step = step
        self._translator = translator
        self._rebind = rebind
        width, spans = int(len(step.seeds) > 1), {}
        for seed in step.seeds:
            spans[seed.relation] = range(width, width := width + seed.arity)
        if names is None or len(spans) > 1:
            names = [f"c{place}" for place in range(width)]
        self.layout = RecursionLayout(spans, names, [Kind.NULL] * width)

    def table(self, name: str, spare_name: str, *, follows_another: bool = False) -> CommonTable:
        translator, names = self._translator, self.layout.names
        seeds = self._blocks(self._step.seeds, uses=0) or [translator.empty(len(names))]
        several = sum(len(walk.branches(define)) for define in self._step.rounds) > 1
        indirect = several and translator.dialect.one_recursive_reference
        kinds, rounds = translator.kinds(seeds), None
        while rounds is None or kinds != self.layout.kinds:
            self.layout = replace(self.layout, kinds=kinds)
            self._rebind(self.layout.sources(quote(spare_name if indirect else name)))
            rounds = self._blocks(self._step.rounds, uses=1)
            for block in rounds:
                _damp(block, strongly=follows_another)
            kinds = [*map(translator.dialect.unify, kinds, translator.kinds(seeds + rounds))]
        if indirect:
            latest = Fragment(f"SELECT *\nFROM {quote(name)}")
            every = translator.union(rounds, names, kinds, bag=True)
            every = with_tables([CommonTable(spare_name, latest)], every)
            rounds = [translator.subquery(every, names, kinds)]
        if len(seeds) > _MOST_BRANCHES:
            seeds = [translator.union_all(seeds, kinds)]
        query = translator.union(seeds + rounds, names, kinds, bag=keeps_duplicates(self._step))
        return CommonTable(name, query, names)

    def bounded(self, name: str, most_rows: int) -> QueryBlock:
        """Reads the table, and fails the statement once its rows are too many or too long."""
        translator, layout = self._translator, self.layout
        dialect = translator.dialect
        source = derived_source(quote(name), layout.names, layout.kinds)
        rows = translator.read(source, range(len(layout.names)))
        length = places(len(rows.outputs), " + ")
        running = f"sum(1 + ({length}) / {_BYTES_PER_ROW}) OVER (ROWS UNBOUNDED PRECEDING)"
        rows.outputs.append(formula(running, Kind.INTEGER, *map(dialect.length_of, rows.outputs)))
        counted = translator.union_all([rows], [*layout.kinds, Kind.INTEGER])
        failure = dialect.failure(ENDLESS, Kind.INTEGER)
        test = f"CASE WHEN {{0}} > {most_rows} THEN {failure} ELSE 1 END = 1"
        counted.tests.append(Fragment(test, counted.outputs.pop().sql))
        return counted

    def complete(self, name: str, most_rows: int) -> ScanSource:
        """Reads a copy of the table that was cut off after `most_rows`, and fails if it was."""
        failure = self._translator.dialect.failure(ENDLESS, Kind.INTEGER)
        whole = f"(SELECT count(*) FROM {name}) < {most_rows}"
        test = f"CASE WHEN {whole} THEN 1 ELSE {failure} END = 1"
        return derived_source(name, self.layout.names, self.layout.kinds, lambda _: Fragment(test))

    def _blocks(self, defines: Sequence[Define], uses: int) -> list[QueryBlock]:
        """The branches that read the recursion `uses` times. Naive rounds also hold base rules."""
        return [
            self._widened(self._translator.branch(branch, define.arity), define.relation)
            for define in defines
            for branch in walk.branches(define)
            if _uses(branch, self.layout.spans) == uses
        ]

    def _widened(self, block: QueryBlock, relation: str) -> QueryBlock:
        spans, constant = self.layout.spans, self._translator.dialect.constant
        if len(spans) > 1:
            outputs = [constant(None)] * len(self.layout.names)
            outputs[0] = constant(list(spans).index(relation))
            outputs[spans[relation].start : spans[relation].stop] = block.outputs
            block.outputs = outputs
        return block
