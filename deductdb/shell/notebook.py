"""The IPython extension, with `%%datalog` for a cell and `%datalog` for one query."""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from keyword import iskeyword
from typing import Any, NoReturn

from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand
from IPython.display import display

from deductdb.analysis.parameters import written_parameters
from deductdb.analysis.singletons import warn_of_singletons
from deductdb.errors import Error, ProgramError, UsageError
from deductdb.library.database import Database, connect
from deductdb.library.result import Result
from deductdb.library.rules.dependencies import named_relations, used_predicates
from deductdb.library.rules.groups import grouped
from deductdb.library.sources import is_tabular
from deductdb.shell import terminal
from deductdb.shell.repl.statements import hinting_at_queries
from deductdb.syntax.reader import parse_program, parse_query
from deductdb.syntax.tree import Clause, Program, Query

_VIEWS = ("draw", "why", "why-not", "explain")
_USAGE = f"usage: %%datalog [NAME...] [--db VARIABLE] [{'|'.join(f'--{v}' for v in _VIEWS)}]"


class _MagicParser(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        self.add_argument("names", nargs="*")
        self.add_argument("--db")
        views = self.add_mutually_exclusive_group()
        for view in _VIEWS:
            views.add_argument(f"--{view}", dest="view", action="store_const", const=view)

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, hint=_USAGE)


class NotebookSession:
    """A database, with what a notebook's cells and variables have put in it."""

    def __init__(self, db: Database, variables: dict[str, Any]) -> None:
        self.db = db
        self._variables = variables
        self._cells: dict[str, str] = {}
        """The cell that last defined each predicate or constraint."""
        self._frames: set[str] = set()

    def run(self, program: Program, cell: str, view: str | None = None) -> list[Any]:
        """Gives what each query asks for. After an error, the session is as it was."""
        groups = grouped(program.clauses)
        earlier = [name for name, owner in self._cells.items() if owner == cell or name in groups]
        before, frames = self.db.checkpoint([*earlier, *groups]), set(self._frames)
        try:
            for name in earlier:
                self.db.add(Program(), replace=True, origin=f"<cell for {name}>")
            for name, clauses in groups.items():
                self.db.add(Program(tuple(clauses)), replace=True, origin=f"<cell for {name}>")
            used, _ = self._needed([*program.clauses, *program.queries])
            self._read_frames({*used, *groups})
            if any(clause.head is None for clause in program.clauses):
                self.db.check()
            answers = self._answers(program.queries, view)
        except BaseException:
            self.db.restore(before)
            self._frames = frames
            raise
        for name in earlier:
            if self._cells.pop(name) != cell and groups[name][0].head:
                terminal.note(f"note: this replaces the earlier definition of {name}")
        self._cells.update(dict.fromkeys(groups, cell))
        return answers

    def _needed(self, starts: Sequence[Clause | Query]) -> tuple[set[str], list[Clause | Query]]:
        """The predicates that some statements use, directly or not, and all the statements."""
        names: set[str] = set()
        statements = list(starts)
        weighted = False
        for statement in statements:
            used = used_predicates(statement)
            if isinstance(statement, Clause) and statement.weight:
                used = named_relations(statement)
                if not weighted:  # The other formulas may bear on the same atoms.
                    statements += (c for c in self.db.clauses() if c.weight or not c.head)
                weighted = True
            for name in sorted(used - names):
                names.add(name)
                statements += self.db.clauses(name)
        return names, statements

    def _read_frames(self, names: set[str]) -> None:
        """Copies them anew, since a frame may have changed in place."""
        folded = {name.casefold() for name in names}
        for name in [each for each in self._frames if each.casefold() in folded]:
            self._frames.remove(name)
            if name in self.db.tables():
                self.db.unregister(name)
        given = [name for name in sorted(names) if is_tabular(self._variables.get(name))]
        # Such a variable is often an old answer of the very predicate, which must not feed it.
        hidden = [name for name in given if self._is_defined(name)]
        for name in given:
            if name not in hidden:
                self._register(name)
            elif not isinstance(self._variables[name], Result):
                what = "has clauses" if self.db.clauses(name) else "is a table"
                terminal.note(f"note: {name} {what}, so the variable of that name is not read")

    def _is_defined(self, name: str) -> bool:
        """Weighted rules alone leave room for a frame of true atoms."""
        clauses = self.db.clauses(name)
        if clauses and isinstance(self._variables[name], Result):
            return True
        return any(not clause.weight for clause in clauses) or bool(self.db.table(name))

    def _register(self, name: str) -> None:
        source = self._variables[name]
        try:
            self.db.register(name, source, source.columns if isinstance(source, Result) else None)
        except Error as error:
            raise type(error)(f"the variable {name}: {error.message}", hint=error.hint) from None
        self._frames.add(name)

    def _parameters(self, queries: Sequence[Query]) -> dict[str, Any]:
        values = {}
        for each in written_parameters(self._needed(queries)[1]):
            if each.name in self._variables:
                values[each.name] = self._variables[each.name]
            elif each.name not in self.db.parameters:
                hint = f"set the notebook's variable {each.name}"
                raise ProgramError(f"${each.name} has no value", each.position, hint)
        return values

    def _answers(self, queries: Sequence[Query], view: str | None) -> list[Any]:
        if view in (None, "draw"):
            results = self.db.ask(queries, self._parameters(queries)) if queries else []
            return [each.draw() if view else each for each in results]
        ask: Any = {"why": self.db.why, "why-not": self.db.why_not}.get(view or "", self.db.explain)
        return [ask(query, **self._parameters([query])) for query in queries]


@magics_class
class DatalogMagics(Magics):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self._shell = shell
        self._current = NotebookSession(connect(), shell.user_ns)
        self._sessions = {self._current.db: self._current}

    @no_var_expand
    @line_cell_magic
    def datalog(self, line: str, cell: str | None = None) -> Any:
        """Runs Datalog. DataFrames are relations by their names, and $name is a variable.

        %%datalog [NAME...] [--db VARIABLE] [--draw|--why|--why-not|--explain]
            Defines the cell's predicates anew, and shows each query's answer or assigns it to a
            NAME. --db chooses the Database for this cell and later ones.
        %datalog QUERY
            Gives the answer to one query or, with none, the Database.
        """
        source = f"In[{len(self._shell.history_manager.input_hist_raw) - 1}]"
        with _plain_messages():
            if cell is not None:
                return self._run_cell(line, cell, source)
            if not line.strip():
                return self._current.db
            return self._current.run(Program((), (parse_query(line, source),)), cell="")[0]

    def _run_cell(self, line: str, cell: str, source: str) -> Any:
        given = _MagicParser().parse_intermixed_args(line.split())
        for name in given.names:
            if not name.isidentifier() or iskeyword(name):
                raise UsageError(f"{name!r} cannot be the name of a variable", hint=_USAGE)
        session = self._current if given.db is None else self._session_of(given.db)
        with hinting_at_queries():
            program = parse_program(f"\n{cell}", source)  # The first line is %%datalog.
            _check_queries(len(program.queries), given.names, given.view)
            warn_of_singletons(program)
            answers = session.run(program, self._cell_id() or cell, given.view)
        self._current = session
        if given.names:
            self._shell.user_ns.update(zip(given.names, answers, strict=True))
            return None
        for answer in answers[:-1]:
            display(answer)
        return answers[-1] if answers else None

    def _session_of(self, variable: str) -> NotebookSession:
        db = self._shell.user_ns.get(variable)
        if not isinstance(db, Database):
            raise UsageError(
                "--db takes the name of a variable that holds a Database",
                hint='set db = deductdb.connect("company.db"), and write --db db',
            )
        return self._sessions.setdefault(db, NotebookSession(db, self._shell.user_ns))

    def _cell_id(self) -> str | None:
        """Notebook editors send one with each cell. Terminals and batch runners do not."""
        request = self._shell.get_parent() if hasattr(self._shell, "get_parent") else {}
        found: str | None = request.get("metadata", {}).get("cellId")
        return found


def _check_queries(count: int, names: Sequence[str], view: str | None) -> None:
    if not count and (names or view):
        raise UsageError("the cell has no query", hint="a query starts with ?-")
    if names and len(names) != count:
        raise UsageError(f"give one name for each query: the cell has {count}", hint=_USAGE)


@contextmanager
def _plain_messages() -> Iterator[None]:
    """An error still stops the notebook, but neither it nor a warning shows Python's frames."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = terminal.warn
            yield
    except Error as error:
        text = terminal.escape_controls(terminal.without_passwords(f"error: {error}"))
        vars(error)["_render_traceback_"] = text.splitlines
        raise


def add_magics(shell: Any) -> None:
    shell.register_magics(DatalogMagics(shell))
