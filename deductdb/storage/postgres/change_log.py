"""The change log of a PostgreSQL table.

Transactions do not commit in the order of their entries. So a position is a snapshot, and the
changes since are the entries of the transactions that it did not see.

An entry has a sign: 1 for an inserted row, -1 for a deleted one, and 0 for a gap. A gap stands for
changes that the log lacks, all made by transactions up to its `horizon`.
"""

from collections.abc import Hashable
from typing import NamedTuple

from deductdb.storage.change_log import KEPT_ENTRIES, PREFIX, TRIM_EVERY, Logged, log_name
from deductdb.storage.connection import Connection
from deductdb.storage.stored import StoredTable, from_clause, quote, value_sql
from deductdb.values.convert import to_value

_ROW_TRIGGER, _TRUNCATE_TRIGGER = f"{PREFIX}rows", f"{PREFIX}truncate"

# The settings make the text of a row read back exactly, whatever the writer's session has set.
_FUNCTION = """
CREATE FUNCTION {log}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET DateStyle = ISO SET IntervalStyle = iso_8601
SET extra_float_digits = 1 SET lc_monetary FROM CURRENT AS {body}
"""
# Trimming must neither wait for another writer nor fail it. A transaction remembers how far it
# has trimmed, as the index still lists the entries that it deleted.
_BODY = """
DECLARE
    earlier bigint;
    latest bigint;
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        INSERT INTO {log} (sign, horizon) VALUES (0, txid_current()) RETURNING number INTO latest;
    END IF;
    IF TG_OP IN ('DELETE', 'UPDATE') THEN
        INSERT INTO {log} (sign, entry) VALUES (-1, OLD::text) RETURNING number INTO earlier;
    END IF;
    IF TG_OP IN ('INSERT', 'UPDATE') THEN
        INSERT INTO {log} (sign, entry) VALUES (1, NEW::text) RETURNING number INTO latest;
    END IF;
    IF earlier % {every} = 0 OR latest % {every} = 0 THEN
        earlier := coalesce(nullif(current_setting({trimmed}, true), '')::bigint, 0);
        latest := currval(pg_get_serial_sequence({log_text}, 'number')) - {kept};
        BEGIN
            WITH gone AS (
                DELETE FROM {log} WHERE ctid = ANY (ARRAY(
                    SELECT ctid FROM {log} WHERE number > earlier AND number <= latest
                    FOR UPDATE SKIP LOCKED))
                RETURNING greatest(writer, horizon) AS writer)
            INSERT INTO {log} (sign, horizon, number)
            SELECT 0, max(writer), latest + {kept} FROM gone HAVING count(*) > 0;
            PERFORM set_config({trimmed}, latest::text, true);
        EXCEPTION WHEN serialization_failure THEN
            NULL;
        END;
    END IF;
    RETURN NULL;
END
"""
# Only those who may read all of the table may read its log. A policy that named the table as a
# regclass would keep it from being dropped.
_INSTALL = """
CREATE TABLE {log} (
    number bigserial, writer bigint NOT NULL DEFAULT txid_current(), sign smallint NOT NULL,
    entry text, horizon bigint);
CREATE INDEX ON {log} (number);
CREATE INDEX ON {log} (writer, number);
ALTER TABLE {log} REPLICA IDENTITY FULL, ENABLE ROW LEVEL SECURITY;
CREATE POLICY readers ON {log} FOR SELECT USING ((
    SELECT to_regclass({table_text})::oid = {oid} AND has_table_privilege({oid}::oid, 'SELECT')
           AND NOT row_security_active({oid}::oid)));
GRANT SELECT ON {log} TO PUBLIC;
INSERT INTO {log} (sign, horizon) VALUES (0, txid_current());
{function};
REVOKE ALL ON FUNCTION {log}() FROM PUBLIC;
CREATE TRIGGER {rows} AFTER INSERT OR UPDATE OR DELETE ON {table}
    FOR EACH ROW EXECUTE FUNCTION {log}();
CREATE TRIGGER {truncate} AFTER TRUNCATE ON {table} EXECUTE FUNCTION {log}();
ALTER TABLE {table} ENABLE ALWAYS TRIGGER {rows}, ENABLE ALWAYS TRIGGER {truncate}
"""
_LOG_OF = f"""
    SELECT p.pronamespace::regnamespace::text || '.' || quote_ident(p.proname)
    FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
    WHERE tgrelid = to_regclass(%s) AND tgname = '{_ROW_TRIGGER}'
"""
# It is null unless the table and each partition log rows of one shape. It changes with whatever
# alters rows and fires no trigger. A standby's snapshots do not list the open transactions.
_SIGNATURE = f"""
    WITH RECURSIVE tree(member) AS (
        SELECT to_regclass(%(table)s)::oid
        UNION SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = member)
    SELECT CASE WHEN bool_and(coalesce(tgenabled = 'A' AND relpersistence = 'p', false))
                     AND count(DISTINCT shape) = 1 AND NOT pg_is_in_recovery()
                     AND has_table_privilege(to_regclass(%(log)s), 'SELECT')
           THEN md5(concat(
               string_agg(concat_ws(' ', c.oid, relfilenode, g.oid, g.xmin, changed), ' '
                          ORDER BY c.oid),
               (SELECT sum(hashtext(enumlabel || oid::text)) FROM pg_enum),
               pg_postmaster_start_time(), current_database(), current_user)) END
    FROM tree JOIN pg_class c ON c.oid = member
    LEFT JOIN pg_trigger g ON tgrelid = member AND tgname = '{_ROW_TRIGGER}'
                              AND tgfoid = to_regprocedure(%(log)s || '()'),
    LATERAL (SELECT array_agg(attname ORDER BY attnum) FILTER (WHERE NOT attisdropped) AS shape,
                    array_agg(xmin::text ORDER BY attnum) AS changed
             FROM pg_attribute WHERE attrelid = member AND attnum > 0) AS a
"""
_END = """
    txid_current_snapshot()::text, txid_current_if_assigned(),
    (SELECT max(number) FROM {log} WHERE writer = (SELECT txid_current_if_assigned()))
"""
# One statement, so that the entries and the new position are of one snapshot.
_SINCE = """
    WITH unseen AS (
        SELECT * FROM {log}
        WHERE writer >= {oldest} AND writer != {writer}
          AND NOT txid_visible_in_snapshot(writer, '{snapshot}')
        UNION ALL SELECT * FROM {log} WHERE writer = {writer} AND number > {number})
    SELECT {end}, ({signature}) = %(signature)s AND (SELECT max(number) FROM {log}) IS NOT NULL
           AND ({number} = 0 OR EXISTS (SELECT FROM {log} WHERE number = {number}))
           AND NOT EXISTS (SELECT FROM {log} WHERE sign = 0 AND horizon >= {oldest}
                           AND number IN (SELECT number FROM unseen)),
           changed.*
    FROM (SELECT) AS always LEFT JOIN (
        SELECT l.sign, {values}
        FROM unseen AS l, unnest(ARRAY[CAST(l.entry AS {row_type})]) AS t
        WHERE l.sign != 0) AS changed ON true
"""


class _LogSnapshot(NamedTuple):
    signature: str
    log: str
    snapshot: str
    writer: int | None
    """The reader's own transaction, if it had written. It may write more, or roll back."""
    number: int | None
    """The last entry of that transaction."""


class PostgresChangeLog:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def install(self, table: StoredTable) -> None:
        if self.position(table) is not None:
            return
        self.remove(table)
        oid, schema = self._place(table)
        name, log = f"{schema}.{quote(table.name)}", f"{schema}.{quote(log_name(table.name))}"
        body = _BODY.format(
            log=log,
            log_text=_literal(log),
            trimmed=_literal(f"deductdb.trimmed_{oid}"),
            every=TRIM_EVERY,
            kept=KEPT_ENTRIES,
        )
        self._connection.execute(
            _INSTALL.format(
                log=log,
                table=name,
                table_text=_literal(name),
                oid=oid,
                function=_FUNCTION.format(log=log, body=_literal(body)),
                rows=_ROW_TRIGGER,
                truncate=_TRUNCATE_TRIGGER,
            )
        )

    def remove(self, table: StoredTable) -> bool:
        """A table that was renamed has its log under the old name."""
        own = from_clause(StoredTable(log_name(table.name), (), table.schema))
        if table.columns:
            own = f"{self._place(table)[1]}.{quote(log_name(table.name))}"
        logs = [log for (log,) in self._connection.rows(_LOG_OF, [from_clause(table)])]
        if self._connection.rows("SELECT to_regclass(%s) IS NOT NULL", [own])[0][0]:
            logs.append(own)
        for log in logs:
            drop = f"DROP FUNCTION IF EXISTS {log}() CASCADE; DROP TABLE IF EXISTS {log}"
            self._connection.execute(drop)
        return bool(logs)

    def position(self, table: StoredTable) -> Hashable | None:
        logs = [] if table.is_computed else self._connection.rows(_LOG_OF, [from_clause(table)])
        for (log,) in logs:
            if signature := self._signature(table, log):
                [end] = self._connection.rows(f"SELECT {_END.format(log=log)}")
                return _LogSnapshot(signature, log, *end)
        return None

    def since(self, table: StoredTable, position: Hashable) -> Logged | None:
        assert isinstance(position, _LogSnapshot)
        if self._signature(table, position.log) != position.signature:
            return None
        log = position.log.replace("%", "%%")
        row_type = f"{self._place(table)[1]}.{quote(table.name)}"
        statement = _SINCE.format(
            log=log,
            snapshot=position.snapshot,
            oldest=min(int(position.snapshot.partition(":")[0]), position.writer or 2**63),
            writer=position.writer or 0,
            number=position.number or 0,
            end=_END.format(log=log),
            signature=_SIGNATURE,
            values=", ".join(map(value_sql, table.columns)).replace("%", "%%"),
            row_type=row_type.replace("%", "%%"),
        )
        names = {"table": from_clause(table), "log": position.log, "signature": position.signature}
        rows = self._connection.rows(statement, names)
        *end, is_whole = rows[0][:4]
        if not is_whole:
            return None
        changes = [(tuple(map(to_value, row[5:])), row[4]) for row in rows if row[4]]
        return Logged(changes, _LogSnapshot(position.signature, position.log, *end))

    def _signature(self, table: StoredTable, log: str) -> str | None:
        [(signature,)] = self._connection.rows(
            _SIGNATURE, {"table": from_clause(table), "log": log}
        )
        return str(signature) if signature else None

    def _place(self, table: StoredTable) -> tuple[int, str]:
        """The table's object id, and SQL for its schema."""
        statement = (
            "SELECT oid::bigint, relnamespace::regnamespace::text FROM pg_class"
            " WHERE oid = %s::text::regclass"
        )
        [(oid, schema)] = self._connection.rows(statement, [from_clause(table)])
        return oid, schema


def _literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
