"""SQL that is run with no help from deductdb."""

import sqlalchemy as sa


def sql(target, *statements):
    """Runs statements in one transaction, and gives the rows of the last."""
    url = target if isinstance(target, str) else f"sqlite:///{target}"
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        for statement in statements:
            result = connection.exec_driver_sql(statement.replace("%", "%%"))
        return sorted(map(tuple, result), key=repr) if result.returns_rows else None
