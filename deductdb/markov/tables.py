"""Evidence from a database's tables and predicates, and answers into its tables."""

import warnings
from collections.abc import Iterable, Sequence

from deductdb.analysis.hints import counted
from deductdb.errors import DataError, UsageError
from deductdb.library.arguments import as_name, wrong_type
from deductdb.library.database import Database
from deductdb.markov.arguments import as_model
from deductdb.markov.language.evidence import Evidence
from deductdb.markov.language.model import Model, Signature, domains_of
from deductdb.storage.memory import MemoryTable
from deductdb.syntax import tree
from deductdb.values.compare import canonical
from deductdb.values.expressions import Variable
from deductdb.values.kinds import Row, Value

_PREFIXES = {"": True, "not_": False, "unknown_": None}
_STAGING = "markov answer"


def database_evidence(db: Database, model: Model) -> Evidence:
    """The rows of each table or Datalog predicate that is named like a predicate of the model.

    `P` holds true atoms, `not_P` false ones and `unknown_P` unknown ones. The table of a function
    has the result in its last column. Rows with a null are skipped. One that is named like a type
    gives its constants.
    """
    model, db = as_model(model), _as_database(db)
    found = [
        (signature, truth, query)
        for signature in model.signatures.values()
        for prefix, truth in _PREFIXES.items()
        if not (prefix and (signature.is_function or prefix + signature.name in model.signatures))
        if (query := _query(db, prefix + signature.name, signature, model))
    ]
    evidence = Evidence("the database")
    results = db.ask([query for *_, query in found]) if found else []
    for (signature, truth, _), result in zip(found, results, strict=True):
        rows = [tuple(map(canonical, row)) for row in result.answer if None not in row]
        _refuse_bytes(signature.name, (value for row in rows for value in row))
        if signature.is_function:
            evidence.add_values(signature.name, rows)
            continue
        evidence.atoms.setdefault(signature.name, {})
        for row in rows:
            evidence.add_atom(signature.name, row, truth)
    for kind, used in domains_of(model, [evidence]).items():
        if (constants := _constants(db, kind, used, model)) is not None:
            _refuse_bytes(kind, constants)
            evidence.constants[kind] = constants
    return evidence


def _refuse_bytes(name: str, values: Iterable[Value]) -> None:
    if any(isinstance(value, bytes) for value in values):
        raise DataError(f"{name} has bytes in the database, which are no constants")


def _constants(db: Database, kind: str, used: Sequence[Value], model: Model) -> list[Value] | None:
    """The values of the relation that is named like a type, if there is one.

    Of several columns it takes the one of that name, or else the only one with every used constant.
    """
    folded = kind.casefold()
    if folded in map(str.casefold, model.signatures) or not (arities := _named_like(db, kind)):
        return None
    name = min(arities, key=lambda each: (arities[each] != 1, each != kind))
    [result] = db.ask([_all_rows(name, arities[name])])
    rows = list(result.answer)
    columns = [
        [canonical(row[place]) for row in rows if row[place] is not None]
        for place in range(arities[name])
    ]
    if len(columns) == 1:
        return columns[0]
    table = db.table(name)
    titles = [column.name.casefold() for column in table.columns] if table else []
    if folded in titles:
        return columns[titles.index(folded)]
    if len(fitting := [column for column in columns if set(used) <= set(column)]) == 1:
        return fitting[0]
    warnings.warn(
        f"{name} gives no constants, since it is unclear which of its columns holds each {kind}; "
        f"pick one with a rule whose head spells {name} in another letter case",
        stacklevel=3,
    )
    return None


def _named_like(db: Database, name: str) -> dict[str, int]:
    """The number of columns of each relation with this name, in any letter case."""
    arities = db.predicates()
    if table := db.table(name):
        arities.setdefault(table.name, len(table.columns))
    return {each: arity for each, arity in arities.items() if each.casefold() == name.casefold()}


def _all_rows(name: str, arity: int) -> tree.Query:
    arguments = tuple(Variable(f"V{place}") for place in range(arity))
    return tree.Query((tree.Atom(name, arguments),))


def _query(db: Database, name: str, signature: Signature, model: Model) -> tree.Query | None:
    """Selects all rows of the relation of this name or, failing that, in another letter case."""
    arities = _named_like(db, name)
    alike = (each for each in arities if each not in model.signatures)
    if (found := name if name in arities else next(alike, None)) is None:
        return None
    if arities[found] != len(signature.types):
        raise DataError(
            f"{found} has {counted(arities[found], 'column')} in the database, "
            f"but the model declares {signature}",
            hint=f"pick its columns with a rule, whose head spells {name} in another letter case "
            "than the table",
        )
    return _all_rows(found, arities[found])


def column_names(types: Sequence[str]) -> list[str]:
    """Names each column after its type, with its position added if the type is repeated."""
    folded = [name.casefold() for name in types]
    return [
        f"{name}{place}" if folded.count(name.casefold()) > 1 else name
        for place, name in enumerate(types, 1)
    ]


def check_table_name(table: str, model: Model) -> None:
    names = (prefix + name for prefix in _PREFIXES for name in model.signatures)
    if as_name("the table", table).casefold() in map(str.casefold, names):
        raise UsageError(
            f"a table named {table} is read as evidence, so it cannot take an answer",
            hint=f"choose another name, such as likely_{table.lower()}",
        )


def write_table(
    db: Database,
    model: Model,
    table: str,
    columns: Sequence[str],
    rows: Sequence[Row],
    replace: bool,
) -> int:
    check_table_name(table, model)
    values = [[row[place] for row in rows] for place in range(len(columns))]
    _as_database(db).register(_STAGING, MemoryTable(columns, values))
    query = tree.Query((tree.Atom(_STAGING, tuple(map(Variable, columns))),))
    try:
        return db.materialize(query, table, replace=replace)
    finally:
        db.unregister(_STAGING)


def _as_database(given: object) -> Database:
    if not isinstance(given, Database):
        raise wrong_type("the database", "what deductdb.connect gives", given)
    return given
