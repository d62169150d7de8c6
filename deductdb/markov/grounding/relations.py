"""The evidence as tables of an in-memory database, in which grounding rules run."""

from array import array
from collections.abc import Callable, Sequence
from itertools import count

import numpy as np

from deductdb.library.database import connect
from deductdb.library.result import Result
from deductdb.markov.arguments import Settings
from deductdb.markov.arrays import Array
from deductdb.markov.grounding.world import World
from deductdb.options import Engine
from deductdb.storage.memory import MemoryTable
from deductdb.syntax import tree
from deductdb.values.aggregates import COUNT
from deductdb.values.expressions import Constant, Expression, Variable
from deductdb.values.kinds import Value

COUNT_ROWS = tree.HeadAggregate(COUNT.name, Constant(1))


class Relations:
    """Tables are registered when a rule first mentions them."""

    def __init__(self, world: World, settings: Settings) -> None:
        self.world = world
        self.sizes: dict[str, int] = {}
        self._names: dict[tuple[str, str], str] = {}
        self._serials = count()
        self._rules: list[tree.Clause] = []
        self._db = connect(threads=settings.threads, max_memory=settings.max_memory)

    def close(self) -> None:
        self._db.close()

    def register(self, rows: Array) -> str:
        columns = rows.T if rows.shape[1] else np.zeros((1, len(rows)))
        return self._register([array("q", c.astype(np.int64).tobytes()) for c in columns])

    def atom(self, table: str, arguments: Sequence[Expression]) -> tree.Atom:
        # A table has at least one column.
        return tree.Atom(table, tuple(arguments) or (Constant(0),))

    def domain(self, kind: str, code: Expression) -> tree.Atom:
        size = len(self.world.domains[kind])
        return self._use("domain", kind, [code], lambda: self.register(np.arange(size)[:, None]))

    def same(self, kind: str, one: Expression, other: Expression) -> tree.Atom:
        """Equality as a table, so that it can bind variables as a guard does."""
        pairs = np.arange(len(self.world.domains[kind]))[:, None].repeat(2, axis=1)
        return self._use("same", kind, [one, other], lambda: self.register(pairs))

    def value(self, kind: str, code: Expression, value: Expression) -> tree.Atom:
        values = self.world.domains[kind]
        columns: list[Sequence[Value]] = [array("q", range(len(values))), values]
        return self._use("value", kind, [code, value], lambda: self._register(columns))

    def true(self, name: str, arguments: Sequence[Expression]) -> tree.Atom:
        return self._use("true", name, arguments, lambda: self.register(self.world.true[name]))

    def false(self, name: str, arguments: Sequence[Expression]) -> tree.Atom:
        """Matches the atoms of an open-world predicate that are known to be false."""
        rows = self.world.exceptions[name]
        return self._use("false", name, arguments, lambda: self.register(rows))

    def possible(self, name: str, arguments: Sequence[Expression]) -> tree.Atom:
        """Matches the atoms of a closed-world predicate that are true or unknown."""
        parts = (self.world.true[name], self.world.exceptions[name])
        if not len(parts[1]):
            return self.true(name, arguments)
        return self._use("possible", name, arguments, lambda: self.register(np.concatenate(parts)))

    def candidate(self, name: str, arguments: Sequence[Expression]) -> tree.Atom:
        rows = self.world.candidates[name]
        return self._use("candidate", name, arguments, lambda: self.register(rows))

    def define(
        self,
        head: Sequence[Expression | tree.HeadAggregate],
        bodies: Sequence[Sequence[tree.Literal]],
    ) -> tree.Atom:
        """Adds a predicate with a rule for each body, and gives an atom that matches all of it."""
        name = f"rule{next(self._serials)}"
        self._rules += [tree.Clause(tree.Head(name, tuple(head)), tuple(body)) for body in bodies]
        return tree.Atom(name, tuple(Variable(f"C{place}") for place in range(len(head))))

    def solve(self, atoms: Sequence[tree.Atom], engine: Engine = "auto") -> dict[str, list[Array]]:
        """The columns of defined predicates, by their names."""
        if not atoms:
            return {}
        self._db.add(tree.Program(tuple(self._rules)))
        self._rules.clear()
        results = self._db.ask([tree.Query((atom,)) for atom in atoms], {"engine": engine})
        return {a.predicate: _columns(r) for a, r in zip(atoms, results, strict=True)}

    def _register(self, columns: Sequence[Sequence[Value]]) -> str:
        name = f"table{next(self._serials)}"
        self._db.register(name, MemoryTable([f"c{i}" for i in range(len(columns))], columns))
        self.sizes[name] = len(columns[0])
        return name

    def _use(
        self, role: str, name: str, arguments: Sequence[Expression], register: Callable[[], str]
    ) -> tree.Atom:
        if (role, name) not in self._names:
            self._names[role, name] = register()
        return self.atom(self._names[role, name], arguments)


def _columns(result: Result) -> list[Array]:
    columns = []
    for index in range(len(result.columns)):
        places, values = result.answer.coded_column(index)
        # The list of values may hold more than this column does, and not only integers.
        used, inverse = np.unique(np.asarray(places, np.uint32), return_inverse=True)
        columns.append(np.array([values[place] for place in used.tolist()], np.int64)[inverse])
    return columns
