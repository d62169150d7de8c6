"""Tables and views as predicates."""

import pytest

from deductdb import EvaluationError

SHOP = """
create table Employee(Id integer, name text, reports_to integer);
insert into Employee values (1, 'ann', null), (2, 'bob', 1), (3, 'cy', 1);
create view boss as select reports_to as id from Employee;
create table "Order Details"("Unit Price" real, code text);
insert into "Order Details" values (1.5, '01'), (2.5, '2');
create table sale(item text, amount integer);
insert into sale values ('a', 5), ('a', 5), ('b', 1);
"""


@pytest.mark.parametrize(
    ("program", "answer"),
    [
        ("?- Employee(2, N, _).", {"bob"}),
        ("?- EMPLOYEE(REPORTS_TO: 1, id: E).", {2, 3}),
        ("?- employee(name: N, reports_to: null).", {"ann"}),
        ("?- employee(id: E), not boss(id: E).", {2, 3}),
        ("?- `Order Details`(`Unit Price`: P).", {1.5, 2.5}),
        ("?- `order details`(code: _C), employee(id: to_int(_C), name: N).", {"ann", "bob"}),
        ("employee(I) :- Employee(I, _, 1). ?- employee(I).", {2, 3}),
        ("sale(c, 2). ?- sale(item: I).", {"a", "b", "c"}),
        ("sale(c, 2). ?- SALE(item: I).", {"a", "b", "c"}),
        ("sale(a, 5). sale(c, 2). sale(c, 2). t(sum(A)) :- sale(_, A). ?- t(S).", {13}),
        ("sale(I, A + 1) :- sale(I, A), A < 3. t(count()) :- sale(_, _). ?- t(N).", {5}),
        ("Employee(1, ann, null). t(count()) :- Employee(_, _, _). ?- t(N).", {3}),
    ],
)
def test_tables(ask, program, answer):
    assert ask(program, SHOP) == answer


@pytest.mark.parametrize(
    "program",
    [
        "?- `Order Details`(P, 2).",
        "?- `Order Details`(P, _C), _C = 2.",
        "?- `Order Details`(P, _C), _C > 5.",
        "?- employee(id: '1', name: N).",
    ],
)
def test_a_constant_of_another_kind_than_its_column_is_rejected(refusal, program):
    error = refusal(program, SHOP)
    assert "which holds" in error.message
    assert "to_int" in error.hint


def test_an_error_in_a_query_names_no_predicate(ask):
    with pytest.raises(EvaluationError, match="1:1: division by zero"):
        ask("?- sale(_, A), X = A / 0.", SHOP)


def test_text_is_exact_whatever_the_collation(ask):
    sql = """create table w(s text collate nocase, t text collate rtrim);
        insert into w values ('Ab', 'x'), ('ab', 'x ');"""
    assert ask("?- w(ab, T).", sql) == {"x "}
    assert ask("?- w(S, x).", sql) == {"Ab"}
    assert ask("?- w(A, _), w(B, _), A < B.", sql) == {("Ab", "ab")}


@pytest.mark.parametrize(
    "program",
    [
        "?- employee(id: X), sale(item: X).",
        "?- employee(id: X), sale(item: Y), X = Y.",
        "?- employee(id: X), not sale(item: X).",
        "item(X) :- sale(X, _). ?- item(X), employee(id: X).",
        "n(1). ?- n(X), sale(item: X).",
    ],
)
def test_a_join_of_text_with_numbers_is_rejected(refusal, program):
    error = refusal(program, SHOP)
    assert "sale.item" in error.message
    assert "to_int" in error.hint


@pytest.mark.parametrize(
    ("program", "message", "hint"),
    [
        ("?- employe(id: X).", "unknown predicate employe", "did you mean Employee?"),
        ("?- OrderDetails(P, _).", "unknown predicate", "did you mean `Order Details`?"),
        ("?- employee(nam: X).", "unknown column nam", "did you mean name?"),
        ("?- employee(zzz: X).", "unknown column zzz", "Id, name, reports_to"),
        ("?- employee(X, Y).", "has 3 columns, not 2", "Id, name, reports_to"),
        ("?- employee(id: X, ID: Y).", "named twice", "once"),
        ("?- employee(id: X, Y).", "no column name", "every argument"),
        ("sale(1). ?- sale(X).", "has 2 columns, not 1", "another name"),
        ("p(1). ?- p(id: X).", "no named columns", "in order"),
    ],
)
def test_mistakes(refusal, program, message, hint):
    error = refusal(program, SHOP)
    assert message in error.message
    assert hint in error.hint
