"""Good orders and bindings for bodies that are written in bad ones."""

from itertools import permutations

import pytest

from deductdb.cost.join_order import order_joins
from deductdb.cost.statistics import Distribution, Statistics
from deductdb.syntax.reader import parse_program


def table(rows, *distinct, indexed=()):
    return Statistics(rows, tuple(map(Distribution.uniform, distinct)), indexed)


SHOP = {
    "customer": table(1e5, 1e5, 1e5, indexed={0, 1}),
    "purchase": table(1e6, 1e6, 1e5, 1e4, 3, indexed={0, 1, 2}),
    "product": table(1e4, 1e4, 50, indexed={0}),
    "status": table(3, 3, 3),
}


def ordered(literals, tables=SHOP, **options):
    (query,) = parse_program(f"?- {', '.join(literals)}.").queries
    return order_joins(query.body, tables.__getitem__, **options)


def names(order):
    return [step.literal.predicate for step in order.steps]


PURCHASES = ["status(S, T)", "product(P, K)", "purchase(O, C, P, S)", 'customer(C, "ann")']


def test_a_key_leads_and_a_tiny_table_does_not():
    orders = {tuple(names(ordered(body))) for body in permutations(PURCHASES)}
    (order,) = orders
    assert order[0] == "customer"
    assert order.index("purchase") < order.index("product")
    assert ordered(PURCHASES).result.rows == pytest.approx(10)


def test_no_cross_product_where_atoms_connect():
    tables = {f"e{n}": table(1000 + n, 500, 500) for n in range(30)}
    body = [f"e{n}(V{n}, V{n + 1})" for n in (*range(0, 30, 2), *range(1, 30, 2))]
    for step in ordered(body, tables).steps[1:]:
        assert any(argument.name in step.before.values for argument in step.literal.arguments)


def test_a_skewed_join_waits():
    skewed = Distribution(1e4, 1e4, 4)
    even = Distribution.uniform(1e4)
    tables = {
        "a": Statistics(2e4, (even, skewed)),
        "b": Statistics(2e4, (skewed, even)),
        "c": table(3e4, 3e4, 3e4),
    }
    assert names(ordered(["a(X, Y)", "b(Y, Z)", "c(Z, W)"], tables))[-1] == "a"


def test_an_existing_index_decides_between_equals():
    for indexed, other in permutations("ab"):
        tables = {indexed: table(1e5, 1e5, indexed={0}), other: table(1e5, 1e5)}
        assert names(ordered(["a(X)", "b(X)"], tables)) == [other, indexed]


def test_avoided_prefixes():
    best = ordered(PURCHASES)
    other = ordered(PURCHASES, avoided=best.prefixes)
    assert len(best.prefixes) == 2
    assert set(best.prefixes).isdisjoint(other.prefixes)
    assert sorted(names(other)) == sorted(names(best))
    assert len(ordered(PURCHASES, avoided=range(16)).steps) == 4


@pytest.mark.parametrize(
    "body", list(permutations(["flag(P, on)", "owner(D, 7)", "below(P, D)"])), ids=" ".join
)
def test_the_selective_binding_is_passed_into_a_recursion(database, body):
    size = 4000
    db = database(
        f"""below(P, D) :- folder(P, D).
        below(P, D) :- folder(P, F), below(F, D).
        seen(P) :- {", ".join(body)}.""",
        "native",
        folder=[(n, n // 2) for n in range(1, size)],
        flag=[(n, "on" if n % 10 else "off") for n in range(size)],
        owner=[(size // 8 + n, n) for n in range(size // 2)],
    )
    result = db.query("seen(P)", stats=True)
    root = size // 8 + 7
    below = {n for n in range(size) if root in (n // 2, n // 4, n // 8) and n % 10}
    assert {person for (person,) in result} == below
    assert sum(step.derived for step in result.stats.steps) < 100
