"""Exported SQL gives floats where a function chooses between integers and floats."""

import pytest
import sqlalchemy as sa

from tests.support.statements import sql

TABLE = "CREATE TABLE t (n bigint, x double precision)"


@pytest.mark.parametrize(
    ("expression", "values"),
    [
        ("if(N > 1, 0, X)", {0, 0.5}),
        ("if(N > 1, N, 2.5) * 2", {4, 5}),
        ("if(N > 1, N, if(N > 0, 0.25, null))", {2, 0.25}),
        ("coalesce(X, 7)", {0.5, 7}),
        ("greatest(N, 1.5)", {1.5, 2}),
    ],
)
def test_integers_and_floats_share_a_column(opened, target, expression, values):
    sql(target, TABLE, "INSERT INTO t VALUES (1, 0.5), (2, NULL)")
    db, query = opened(target), f"t(N, X), Y = {expression}"
    answered = {row[-1] for row in db.query(query)}
    assert answered == values and int in map(type, answered)
    assert {row[-1] for row in sql(target, db.to_sql(query))} == values


def test_an_integer_that_no_float_equals_fails_the_statement(opened, postgres_url):
    sql(postgres_url, TABLE, f"INSERT INTO t VALUES ({2**53 + 1}, 0.5)")
    statement = opened(postgres_url).to_sql("t(N, X), Y = if(N > 1, N, X)")
    with pytest.raises(sa.exc.DataError):
        sql(postgres_url, statement)
