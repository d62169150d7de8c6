"""`connect`, and the object that it gives."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar, overload

from deductdb.algebra.plan import Closure
from deductdb.analysis.catalog import Table
from deductdb.collector import collector_paused
from deductdb.errors import UsageError
from deductdb.forking import critical
from deductdb.library import inspection, sources
from deductdb.library.arguments import (
    as_name,
    as_path,
    as_queries,
    as_text,
    changed,
    check_flags,
    check_optional_texts,
    wrong_type,
)
from deductdb.library.checkpoints import Checkpoint
from deductdb.library.opening import open_session
from deductdb.library.request import Request, request_of
from deductdb.library.result import Result
from deductdb.library.rules import defining
from deductdb.library.session import Session
from deductdb.library.writes import constraints, deleting, inserting, saving, tracking
from deductdb.library.writes.materializing import materialize
from deductdb.library.writes.transactions import Transactions, interruptible
from deductdb.options import Options
from deductdb.syntax.reader import parse_program, read_source
from deductdb.syntax.tree import Clause, Program, Query

if TYPE_CHECKING:
    from deductdb.library.pooling import Lease, SessionPool
    from deductdb.library.views import View
    from deductdb.provenance.attempts import WhyNot
    from deductdb.provenance.tree import Proof

_Function = TypeVar("_Function", bound=Callable[..., object])


@interruptible
def connect(
    target: object = None,
    *,
    readonly: bool = False,
    create: bool = True,
    cluster: object = None,
    progress: Callable[[str], None] | None = None,
    **options: Any,
) -> "Database":
    """Opens a database, with the rules that were saved in it.

    The target is a path, a URL, a SQLAlchemy Engine, Connection or Session, a `sqlite3`
    connection, or nothing for a database in memory. `progress` is called during long work with
    a line that says what is going on. The options are those of `deductdb.options.Options`.
    """
    return Database(
        open_session(
            target, readonly=readonly, create=create, cluster=cluster, progress=progress, **options
        )
    )


class Database:
    """A database, and the clauses of one session with it. Threads may share it.

    Wherever a query is taken, a keyword gives the value of the `$Name` of that name or, if there
    is none, of the query's variable. Other keywords are options, for that call alone.
    """

    def __init__(self, session: Session) -> None:
        self._opened = session
        self._transactions = Transactions(session)
        self._copies: SessionPool | None = None

    @property
    def _session(self) -> Session:
        self._opened.check_open()
        return self._opened

    def close(self) -> None:
        """Drops unsaved clauses. A connection or an engine that was passed in stays open."""
        self._opened.close()
        if self._copies:
            self._copies.clear()

    def using(self, target: object) -> "Database":
        """This program on one request's SQLAlchemy Session, Connection or Engine.

        It has the unsaved clauses, functions, registered relations, options and parameters of this
        object, and the tables and saved rules of the target. Once closed, its plans serve the next
        request.
        """
        pool = self._pool()
        return LeasedDatabase(pool.take(target) or pool.open(target))

    def _pool(self) -> "SessionPool":
        session = self._session
        if self._copies is None:
            from deductdb.library.pooling import SessionPool

            self._copies = SessionPool(session)
        return self._copies

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Database {self._opened.store.name}{', closed' if self._opened.closed else ''}>"

    @property
    def options(self) -> Options:
        return self._opened.options

    @property
    def parameters(self) -> dict[str, object]:
        """The value of each `$Name` for calls that give none. Change it in place."""
        return self._opened.parameters

    def configure(self, **options: Any) -> None:
        """Changes options for every later query."""
        self._session.options = changed(self.options, options)

    # Clauses

    @interruptible
    def execute(self, text: str) -> list[Result]:
        """Adds the clauses of a text, all or none, and gives the results of its queries."""
        program = parse_program(as_text("the program", text), "<text>")
        with self._notifying():
            return defining.add_and_answer(self._session, program)

    @interruptible
    def load(
        self, path: object, dialect: str | None = None, *, macros: str | None = None
    ) -> list[Result]:
        """Like `execute` for a file, but replaces the rules of the predicates that it defines.

        Whatever an earlier read of the same file gave is dropped. The dialect may be `souffle`,
        and then `macros` are those of its `-M`.
        """
        file = as_path(path)
        check_optional_texts(dialect=dialect, macros=macros)
        if dialect == "souffle":
            from deductdb.souffle import load_program

            spooled = self._session.executor.has_cluster
            load_program(self, file, macros or "", lambda: self._session.functions, spooled)
            return []
        if dialect is not None:
            raise UsageError(f"there is no dialect {dialect!r}", hint='the only one is "souffle"')
        if macros is not None:
            raise UsageError("only a Soufflé program has macros", hint='give dialect="souffle"')
        source = read_source(file)
        program = parse_program(source.text, source.name)
        with self._notifying():
            return defining.add_and_answer(self._session, program, origin=str(file.resolve()))

    def add(self, program: Program, replace: bool = False, origin: str | None = None) -> None:
        """Adds the clauses of a parsed program. `origin` names its file, for a later replace."""
        if not isinstance(program, Program):
            raise wrong_type("the program", "a Program", program)
        check_flags(replace=replace)
        check_optional_texts(origin=origin)
        with self._notifying(), self._session.lock, collector_paused():
            self._session.clauses.add(program, replace, origin)

    @interruptible
    def retract(self, text: str) -> int:
        """Removes the clauses in a text, or all those of the predicate that it names."""
        with self._notifying():
            return defining.retract(self._session, as_text("what to retract", text))

    def clauses(self, predicate: str | None = None) -> list[Clause]:
        """The clauses in force, saved or not."""
        with self._session.locked():
            clauses = self._session.clauses
            if predicate is None:
                return list(clauses.program().clauses)
            return clauses.of(as_text("the predicate", predicate))

    def predicates(self) -> dict[str, int]:
        """The arity of each predicate that has clauses or is declared."""
        with self._session.locked():
            return self._session.clauses.arities()

    def checkpoint(self, predicates: Iterable[str] | None = None) -> Checkpoint:
        """Notes the registered relations, and the unsaved clauses of these predicates or of all."""
        if isinstance(predicates, str) or not isinstance(predicates, Iterable | None):
            raise wrong_type("the predicates", "a list of names", predicates)
        return Checkpoint(self._session, predicates)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Goes back to a checkpoint. Restore the latest first, and none from before a save."""
        if not isinstance(checkpoint, Checkpoint):
            raise wrong_type("the checkpoint", "a Checkpoint", checkpoint)
        with self._notifying():
            checkpoint.restore(self._session)

    # Relations and functions from Python

    def tables(self) -> list[str]:
        """The names of the tables, the views and the registered relations."""
        with self._session.reading():
            return list(self._session.store.names())

    def table(self, name: str) -> Table | None:
        """The table that a predicate of this name would read."""
        with self._session.reading():
            return self._session.store.find(as_text("the name", name))

    @interruptible
    def register(self, name: str, source: object, columns: Sequence[str] | None = None) -> None:
        """Makes a relation for this session, in place of any table of that name.

        A data frame, an Arrow table, a graph or an iterable of rows is copied. An ORM class, a
        Table or a `select()` is read afresh by each query. `columns` names the columns.
        """
        with self._notifying():
            self._session.store.attach(as_name("the name", name), sources.relation(source, columns))

    def unregister(self, name: str) -> None:
        """Drops a relation that `register` or `load_file` made."""
        if as_text("the name", name) not in self._session.store.attached:
            raise UsageError(f"{name} is not registered")
        with self._notifying():
            self._session.store.detach(name)

    @interruptible
    def load_file(self, /, name: str, path: object, **file_options: Any) -> None:
        """Makes a relation of a file for this session."""
        spooled = self._session.executor.has_cluster
        self.register(name, sources.loaded_file(as_path(path), file_options, spooled))

    @overload
    def function(self, function: _Function, /, *, name: str | None = None) -> _Function: ...

    @overload
    def function(
        self, function: str | None = None, /, *, name: str | None = None
    ) -> Callable[[_Function], _Function]: ...

    def function(self, function: Any = None, /, *, name: str | None = None) -> Any:
        """A decorator that lets rules call a Python function, by its own name or another."""
        if function is None or isinstance(function, str):
            return lambda decorated: self.function(decorated, name=function or name)
        defining.add_function(self._session, function, name)
        return function

    # Queries

    @interruptible
    def query(self, text: str, /, *, stats: bool = False, **parameters: object) -> Result:
        """Answers a query. Asking the same text again reuses its plan."""
        return self._opened.ask(self._request(text, parameters, stats))[0]

    @interruptible
    def ask(
        self,
        queries: Sequence[Query],
        parameters: Mapping[str, object] | None = None,
        stats: bool = False,
    ) -> list[Result]:
        """Answers parsed queries from one snapshot, deriving only once what they share."""
        if not isinstance(parameters, Mapping | None):
            raise wrong_type("the parameters", "a dictionary", parameters)
        return self._session.ask(
            request_of(self._opened.options, as_queries(queries), parameters or {}, stats)
        )

    @interruptible
    def watch(self, query: str | Query, /, **parameters: object) -> "View":
        """A query's answer that can be brought up to date at the cost of what has changed."""
        from deductdb.library.views import View

        return View(self._session, self._request(query, parameters))

    def run_plan(self, operator: Closure, *, stats: bool = False) -> Result:
        """Runs a closure operator that was built with `deductdb.algebra.operators`."""
        from deductdb.library.closures import run_closure

        return run_closure(self._session, operator, stats)

    def validate(self) -> None:
        """Raises ProgramError for a fault in any clause. A query looks only at those it needs."""
        defining.validate(self._session)

    @interruptible
    def check(self) -> None:
        """Raises ConstraintError if any rows break a constraint."""
        constraints.check(self._session)

    @interruptible
    def learn(self, /, **parameters: object) -> dict[str, float]:
        """Learns the weights written `?` from the data, and puts them in the session's rules.

        It gives each weight by the text of its rule. `save` keeps them.
        """
        from deductdb.library.weighted.learning import learn

        with self._notifying():
            return learn(self._session, request_of(self._opened.options, [], parameters, False))

    @interruptible
    def explain(
        self,
        query: str | Query | Sequence[Query],
        /,
        *,
        format: str = "text",
        stats: bool = False,
        **parameters: object,
    ) -> str:
        """The plan of a query as `text`, or for Graphviz the plan (`dot`) or predicates (`graph`).

        With `stats` it runs the query, and adds what happened.
        """
        queries = query if isinstance(query, str) else as_queries(query)
        request = request_of(self._opened.options, queries, parameters, stats)
        return inspection.explain(self._session, request, as_text("format", format))

    @interruptible
    def why(self, query: str | Query, /, **parameters: object) -> "Proof":
        """The shallowest proof of a fact or, if the query has variables, of one of its answers."""
        from deductdb.provenance.why import why

        return inspection.investigate(self._session, self._request(query, parameters), why)

    @interruptible
    def why_not(self, query: str | Query, /, **parameters: object) -> "WhyNot":
        """How far each rule that could have given a fact gets, and the literal that stops it."""
        from deductdb.provenance.why_not import why_not

        return inspection.investigate(self._session, self._request(query, parameters), why_not)

    @interruptible
    def to_sql(
        self, query: str | Query, /, dialect: str | None = None, **parameters: object
    ) -> str:
        """One standalone statement for `sqlite` or `postgresql`, by default for this database."""
        check_optional_texts(dialect=dialect)
        return inspection.as_sql(self._session, self._request(query, parameters), dialect)

    @interruptible
    def select(self, query: str | Query, /, **parameters: object) -> Any:
        """A SQLAlchemy `select()` of a query's answer, to run or to use in other queries."""
        return inspection.as_select(self._session, self._request(query, parameters))

    # Writes

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Makes the writes in a `with` block one change, checked against constraints at its end."""
        with critical(), self._transactions.begin():
            yield

    @property
    def in_transaction(self) -> bool:
        return self._transactions.active

    @interruptible
    def insert(self, table: str, rows: object, columns: Sequence[str] | None = None) -> int:
        """Adds rows to a table, which it creates if need be, and says how many.

        The rows are tuples, dictionaries, or anything else that `register` copies.
        """
        batches = sources.batches(rows, columns)
        with self._transactions.begin() as connection:
            return inserting.insert(self._session, connection, as_name("the table", table), batches)

    @interruptible
    def import_file(self, /, table: str, path: object, **file_options: Any) -> int:
        """Adds the rows of a file to a table, which it creates if need be, and says how many."""
        name, file = as_name("the table", table), as_path(path)
        with self._transactions.begin() as connection:
            return inserting.import_file(self._session, connection, name, file, file_options)

    @interruptible
    def delete(self, target: str | Query, /, rows: object = None, **parameters: object) -> int:
        """Deletes these rows of a table or, given a query, the rows that its first atom matches.

        Says how many went, duplicates included.
        """
        request = self._request(target, parameters)
        with self._transactions.begin() as connection:
            if rows is None:
                return deleting.delete_matches(self._session, connection, request)
            if parameters:
                raise UsageError("give delete either rows or a query with parameters")
            name = as_name("the table", target)
            return deleting.delete_rows(
                self._session, connection, name, sources.batches(rows, size=None)
            )

    @interruptible
    def materialize(
        self,
        query: str | Query,
        /,
        table: str | None = None,
        *,
        replace: bool = False,
        live: bool | None = None,
        **parameters: object,
    ) -> int:
        """Writes a predicate or a query's answer to a table, and says how many rows it has.

        Without `replace`, it replaces only a table that it made itself. A `live` table is saved
        with the clauses that it needs, and every write updates it, until `live=False`.
        """
        check_flags(replace=replace, live=False if live is None else live)
        request = self._request(query, parameters)
        name = None if table is None else as_name("the table", table)
        return materialize(self._session, self._transactions, request, name, replace, live)

    @interruptible
    def track(self, table: str) -> None:
        """Installs triggers and a log, from which views learn what other programs change."""
        with self._transactions.begin() as connection:
            tracking.track(self._session, connection, as_name("the table", table))

    @interruptible
    def untrack(self, table: str) -> None:
        """Removes the triggers and the log of a table, if it has them."""
        with self._transactions.begin() as connection:
            tracking.untrack(self._session, connection, as_name("the table", table))

    @interruptible
    def save(self, path: object = None, *, overwrite: bool = False) -> saving.Saved:
        """Writes the session's facts to tables, and its rules beside them.

        `overwrite` lets it replace rules that another session has saved in the meantime. Given
        the path of a new file, it saves in a copy of this SQLite database instead.
        """
        check_flags(overwrite=overwrite)
        if path is None:
            return saving.save(self._session, self._transactions, overwrite)
        return saving.save_copy(self._session, as_path(path))

    @property
    def unsaved(self) -> bool:
        """Whether closing now would lose clauses."""
        return saving.has_unsaved(self._session)

    @contextmanager
    def _notifying(self) -> Iterator[None]:
        """Tells views of a change to the session. In a transaction, its commit does."""
        yield
        if not self.in_transaction:
            self._opened.notify()

    def _request(
        self, query: object, keywords: Mapping[str, object], stats: bool = False
    ) -> Request:
        queries = [query] if isinstance(query, Query) else as_text("the query", query)
        return request_of(self._opened.options, queries, keywords, stats)


class LeasedDatabase(Database):
    """What `using` gives. Closing it, or dropping it, hands its session on."""

    def __init__(self, lease: "Lease") -> None:
        self._lease = lease
        super().__init__(lease.session)

    def watch(self, query: str | Query, /, **parameters: object) -> "View":
        self._lease.reusable = False
        return super().watch(query, **parameters)

    def _pool(self) -> "SessionPool":
        self._lease.reusable = False
        return super()._pool()

    def close(self) -> None:
        if self._opened.closed:
            return
        if not self._lease.can_end():
            super().close()
            return
        # From now on the session is another request's, and this object must not reach it.
        self._opened = copy.copy(self._opened)
        self._opened.closed = True
        self._transactions = Transactions(self._opened)
        self._lease.end()

    def __del__(self) -> None:
        if not self._opened.closed and self._lease.can_end():
            self._lease.end()
