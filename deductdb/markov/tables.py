"""Evidence from a database's tables and predicates, and answers into its tables."""

from collections.abc import Sequence

from deductdb.analysis.hints import counted
from deductdb.errors import DataError, UsageError
from deductdb.library.arguments import as_name, wrong_type
from deductdb.library.database import Database
from deductdb.markov.arguments import as_model
from deductdb.markov.language.evidence import Evidence
from deductdb.markov.language.model import Model, Signature
from deductdb.storage.memory import MemoryTable
from deductdb.syntax import tree
from deductdb.values.compare import canonical
from deductdb.values.expressions import Variable
from deductdb.values.kinds import Row

_PREFIXES = {"": True, "not_": False, "unknown_": None}
_STAGING = "markov answer"


def database_evidence(db: Database, model: Model) -> Evidence:
    """The rows of each table or Datalog predicate that is named like a predicate of the model.

    `P` holds true atoms, `not_P` false ones and `unknown_P` unknown ones. The table of a function
    has the result in its last column. Rows with a null are skipped.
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
        if any(isinstance(value, bytes) for row in rows for value in row):
            raise DataError(f"{signature.name} has bytes in the database, which are no constants")
        if signature.is_function:
            evidence.add_values(signature.name, rows)
            continue
        evidence.atoms.setdefault(signature.name, {})
        for row in rows:
            evidence.add_atom(signature.name, row, truth)
    return evidence


def _query(db: Database, name: str, signature: Signature, model: Model) -> tree.Query | None:
    """Selects all rows of the relation of this name or, failing that, in another letter case."""
    arities = db.predicates()
    if table := db.table(name):
        arities.setdefault(table.name, len(table.columns))
    alike = (n for n in arities if n.casefold() == name.casefold() and n not in model.signatures)
    if (found := name if name in arities else next(alike, None)) is None:
        return None
    if arities[found] != len(signature.types):
        raise DataError(
            f"{found} has {counted(arities[found], 'column')} in the database, "
            f"but the model declares {signature}",
            hint=f"pick its columns with a rule, whose head spells {name} in another letter case "
            "than the table",
        )
    arguments = tuple(Variable(f"V{place}") for place in range(arities[found]))
    return tree.Query((tree.Atom(found, arguments),))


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
