from operator import or_

from deductdb.analysis.dataflow import by_column, solve


def _reach(edge, facts):
    start, end = edge
    if start in facts:
        yield end, facts[start] | {start}


def test_a_rule_runs_again_when_a_key_that_it_missed_appears():
    edges = [("c", "a"), ("b", "c"), ("a", "b"), ("x", "y")]
    found = solve({"a": frozenset()}, edges, _reach, or_)
    assert found == dict.fromkeys("abc", frozenset("abc"))


def test_a_chain_in_the_worst_order_takes_linear_work():
    runs = []

    def transfer(number, facts):
        runs.append(number)
        yield number + 1, facts[number]

    facts = {number: number == 0 for number in range(501)}
    assert all(solve(facts, reversed(range(500)), transfer, or_).values())
    assert len(runs) < 1000


def test_columns_are_joined_one_by_one():
    assert by_column(max)((1, 5), (2, 3)) == (2, 5)
