"""What weighted rules mean, where the generated programs do not reach, and what is refused."""

import math
from datetime import date

import pytest

import deductdb
from deductdb.syntax.reader import parse_program
from deductdb.syntax.show import show_clause


def chance(weight):
    return pytest.approx(1 / (1 + math.exp(-weight)))


def chances(result):
    return {row[0] if len(row) == 2 else row[:-1]: row[-1] for row in result}


PEOPLE = """
    create table smokes(person text);  create table not_smokes(person text);
    create table friends(one text, other text, since integer);
    insert into smokes values ('ann');  insert into not_smokes values ('cy');
    insert into friends values ('ann', 'bob', 1), ('ann', 'bob', 1), ('ann', 'bob', 2),
        ('ann', 'cy', 1), ('cy', 'dan', 1);"""


@pytest.mark.parametrize(
    ("atom", "times"), [("friends(one: X, other: Y)", 1), ("friends(X, Y, _)", 2)]
)
def test_tables_are_evidence_and_each_binding_counts_once(run, engine, atom, times):
    program = f"1.5: smokes(Y) :- Smokes(person: X), {atom}. ?- probability(smokes(Who), P)."
    assert chances(run(program, PEOPLE, engine=engine)) == {"ann": 1, "bob": chance(1.5 * times)}


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("2: p(a). -1: p(b). p(c).", {"a": chance(2), "b": chance(-1), "c": 1}),
        ("1: p(a). 1: p(a).", {"a": chance(2)}),
        ("0: p(a).", {"a": 0.5}),
        ("n(1). n(2). 1: p(X) :- n(X). p(X) :- n(X), X > 1.", {1: chance(1), 2: 1}),
        ("n(1). n(2). 1: p(X) :- n(X). not_p(X) :- n(X), X > 1.", {1: chance(1)}),
        ("n(1). 1: p(X) :- n(X). p(2 * sum(X)) :- n(X).", {1: chance(1), 2: 1}),
        ("n(1). n(3). 1: p(X mod 2) :- n(X).", {1: chance(2)}),
        ("n(1). m(1.0). 1: p(X) :- n(X). 1: p(X) :- m(X).", {1: chance(2)}),
        ("n(null). n(a). 1: p(X) :- n(X).", {None: chance(1), "a": chance(1)}),
        ("n([1]). n(2). 1: p(X) :- n(X).", {(1,): chance(1), 2: chance(1)}),
        ("e(a, 1). e(a, 2). 1: p(X) :- e(X, 1), count { e(X, _) } > 1.", {"a": chance(1)}),
        ("e(a, 1). e(a, 2). n(a). 1: p(X) :- e(X, _) ; n(X).", {"a": chance(1)}),
        ("1: p(a). :- p(a).", {"a": 0}),
        ("1: p(a). :- not p(_).", {"a": 1}),
        ("n(1). 1: p(X) :- n(X), X > 1.", {}),
        ("1: q(a). 1: q(b). 2: p(X) :- probability(q(X), P), P > 0.7, X != b.", {"a": chance(2)}),
    ],
)
def test_probabilities(run, engine, program, expected):
    assert chances(run(f"{program} ?- probability(p(X), P).", engine=engine)) == expected


def test_a_rule_that_only_reads_a_predicate_bears_on_it(run):
    [(p,)] = run("0: rain. 2: wet :- rain. not_wet. ?- probability(rain, P).")
    assert p == chance(-2)


def test_readings_stand_wherever_atoms_do(db):
    db.execute("""
        n(1). n(2). n(3). -1: p(X) :- n(X). 2: p(X) :- n(X), X > 1.
        expected(sum(P)) :- probability(p(_), P).
        left_out(X) :- n(X), not most_probable(p(X)).""")
    assert list(db.query("expected(E)")) == [(pytest.approx(1 + 1 / (1 + math.exp(-1))),)]
    assert list(db.query("left_out(X)")) == [(1,)]
    assert list(db.query("N = count { most_probable(p(_)) }")) == [(2,)]
    assert list(db.query("probability(p(X), P) order by P limit 1")) == [(1, chance(-1))]
    assert list(db.query("probability(p(X), P)", X=2)) == [(2, chance(1))]
    assert list(db.query("n(X), probability(p(X + 2), P)")) == [(1, chance(1))]
    assert db.query("most_probable(p(2))")
    assert not db.query("most_probable(p(1))")


def test_named_columns_and_unusual_names(db):
    db.execute("""
        1: likes(who: ann, what: tea).  2: likes(what: jam, who: bob).  likes(what: ale, who: cy).
        1: `a b`(1).  1: count(1).  1: year(1).  1: `c d`.""")
    result = db.query("probability(likes(what: W, who: P), Chance)")
    assert result.columns == ("W", "P", "Chance")
    assert chances(result) == {
        ("tea", "ann"): chance(1),
        ("jam", "bob"): chance(2),
        ("ale", "cy"): 1,
    }
    for atom in ("`a b`(1)", "count(1)", "year(1)", "`c d`", "likes(what: tea)"):
        assert list(db.query(f"probability({atom}, P)")) == [(chance(1),)]


def test_the_new_words_stay_usable_as_names(db):
    db.execute("probability(rain, 0.3). probability(1, 0.4). most_probable(sun). 1: rain. 1: p(1).")
    assert list(db.query("probability(rain, P)")) == [(0.3,)]
    assert list(db.query("probability(abs(-1), P)")) == [(0.4,)]
    assert list(db.query("most_probable(X)")) == [("sun",)]
    assert list(db.query("probability(p(1), P)")) == [(chance(1),)]


def test_dates_keep_their_type(db):
    db.register("holiday", [(date(2024, 12, 25),)])
    db.execute("1: snow(D) :- holiday(D).")
    assert list(db.query("probability(snow(D), P)")) == [(date(2024, 12, 25), chance(1))]
    assert db.query("probability(snow($Day), _)", Day=date(2024, 12, 25))


def test_a_head_must_fit_its_table(refusal):
    error = refusal("1: friends(ann). ?- most_probable(friends(X)).", PEOPLE)
    assert "the table friends has 3 columns, not 1" in str(error)


def test_a_constant_in_one_of_many_rules_is_checked(refusal):
    rules = "".join(f"1: p(X) :- friends(X, {name}, _)." for name in "abcdefgh5")
    error = refusal(f"{rules} ?- most_probable(p(X)).", PEOPLE)
    assert "compares the number 5 with the column friends.other" in str(error)


def test_a_table_in_another_letter_case_gets_a_warning(run):
    with pytest.warns(UserWarning, match="rows of smokes are no evidence for Smokes"):
        run("1: Smokes(bob). ?- probability(Smokes(X), P).", PEOPLE)


def test_a_weight_that_has_no_effect_gets_a_warning(db):
    db.execute("n(1). 2: :- n(1).")
    db.check()
    with pytest.warns(UserWarning, match="this weight has no effect"):
        db.validate()


@pytest.mark.parametrize(
    "text",
    [
        "1.5: p(X) :- n(X).",
        "-2: :- p(X), p(Y), X != Y.",
        "?: p(1).",
        "1e-07: p.",
        "q(X) :- probability(`a b`(c: X), P), most_probable(count(P)), most_probable(`c d`()).",
    ],
)
def test_it_is_shown_as_it_is_read(text):
    assert [show_clause(each) for each in parse_program(text).clauses] == [text]


RULES = "n(1). n(2). e(1, 2). 1: p(X) :- n(X). 1: r(X, Y) :- e(X, Y).\n"


@pytest.mark.parametrize(
    ("text", "message", "place"),
    [
        ("q(X) :- p(X). ?- q(X).", "probability(p(X), P) or most_probable(p(X))", "p(X)"),
        ("?- n(X), not p(X).", "p is uncertain", "p(X)"),
        ("p(3) :- p(1).", "p is uncertain", "p(1)"),
        ("?- probability(n(X), P).", "n is not uncertain", "n(X)"),
        ("1: tall(1). ?- probability(tal(X), P).", "did you mean tall", "tal(X)"),
        ("?- probability(p(1)) > 0.5.", "probability(p(X), P)", "probability(p(1))"),
        ("?- probability(p(X)).", "probability(p(X), P)", "probability(p(X))"),
        ("?- probability(p(X, Y), P).", "p takes 1 argument, not 2", "p(X, Y)"),
        ("?- probability(p(a: X), P).", "p has no named columns", "p(a: X)"),
        ("1: p(1, 2).", "wrong arity", "p(1, 2)"),
        ("not_p(1, 2).", "not_p takes 2 arguments, not 1", "p(X)"),
        ("1: not_p(1).", "cannot be uncertain", "not_p(1)"),
        ("1: p(Y) :- n(_).", "Y is not bound", "Y"),
        ("1: p(X) :- m(X).", "unknown predicate m", "m(X)"),
        ("1: p(sum(X)) :- n(X).", "cannot have an aggregate", "sum(X)"),
        ("1: p(X) :- n(X) limit 1.", "cannot have an order", "limit 1"),
        (":- count { p(_) } > 1.", "aggregate over the uncertain", "count { p(_) }"),
        (":- n(X), not (r(X, Y), p(Y)).", "share a local variable", "not (r(X, Y), p(Y))"),
        ("1: p(X) :- n(X) ; r(X, _).", "more than one clause", "r(X, _)"),
        ("1: p(X) :- most_probable(p(X)).", "depends on itself", "most_probable(p(X))"),
        (
            "1: p(X) :- q(X). q(X) :- probability(p(X), _).",
            "depends on itself",
            "probability(p(X), _)",
        ),
        ("1: p(1 div (X - 1)) :- n(X).", "zero", None),
        ("1: p(X) :- n(X), X > $Least.", "a rule of p needs the parameter $Least", "$Least"),
        ("?: p(3).", "has not been learned", "?: p(3)."),
        ("p(1). not_p(1).", "p(1) is given as both true and false", None),
        ("p(1). :- p(X), X < 2.", "1 row breaks this constraint: X = 1", ":- p(X), X < 2."),
        (":- p(1). :- not p(1).", "contradiction", None),
        ("1e999: p(3).", "a weight is at most", "1e999:"),
        ("1.5 p(X) :- n(X).", "a colon follows a weight", "1"),
        ("2:- p(1).", "a colon follows a weight", "2"),
        ("0.3::p(3).", "write one colon", ":"),
        ("$W: p(3).", "a weight is a number", "$"),
        ("1: not p(3).", "give a negative weight", "p"),
    ],
)
def test_refusals(db, text, message, place):
    with pytest.raises(deductdb.Error) as raised:
        db.execute(f"{RULES}{text} ?- probability(p(X), P).")
    assert message in str(raised.value)
    assert place is None or raised.value.position.text == place
    assert "#" not in str(raised.value)


def test_a_network_that_does_not_fit_names_its_rule(db):
    db.register("n", [(each,) for each in range(300)])
    db.execute("1: p(X) :- n(X). 1: :- p(X), p(Y), X < Y.")
    with pytest.raises(deductdb.LimitError, match="this rule has 44,850 groundings") as raised:
        db.query("probability(p(1), P)", max_memory=10**7, engine="sql")
    assert raised.value.position.text.startswith("1: :-")


def test_rules_that_differ_in_constants_share_a_query(db):
    db.insert("has", [(mail, f"w{word}") for mail in range(300) for word in (mail, mail + 1)])
    db.execute("".join(f"{word / 100}: spam(M) :- has(M, w{word})." for word in range(300)))
    db.execute("".join(f"-1: spam({mail})." for mail in range(299)))
    found = chances(db.query("probability(spam(M), P), M < 299"))
    assert found == {mail: chance((2 * mail + 1) / 100 - 1) for mail in range(299)}
    assert db.explain("probability(spam(M), P)").count("← π") < 20


def test_at_least_one_of_many_is_one_clause(db):
    db.insert("option", [("s", each) for each in range(1000)])
    db.execute("1: pick(S, X) :- option(S, X). :- option(S, _), not pick(S, _).")
    assert len(db.query("most_probable(pick(S, X))", max_memory=5 * 10**7)) == 1000


@pytest.mark.parametrize("weight", ["1", "?"])
@pytest.mark.parametrize(("label", "key"), [("1", 1), (1, "1")])
def test_evidence_that_no_candidate_can_equal_is_refused(db, weight, label, key):
    db.insert("account", [(key,)], ["id"])
    db.insert("fraud", [(label,)], ["id"])
    db.execute(f"{weight}: fraud(A) :- account(A).")
    with pytest.raises(deductdb.ProgramError, match=r"fraud\.id.*text never equals a number"):
        db.learn() if weight == "?" else db.query("probability(fraud(A), P)")


def test_saved_facts_may_mix_kinds_as_before(db):
    db.execute("p(a). 1: p(1).")
    db.save()
    assert chances(db.query("probability(p(X), P)")) == {"a": 1, 1: chance(1)}


@pytest.mark.parametrize(("table", "role"), [("fraud", "true"), ("not_fraud", "false")])
def test_a_table_of_evidence_with_further_columns(db, table, role):
    db.insert(table, [(1, "a note")], ["id", "note"])
    with pytest.raises(deductdb.ProgramError, match=f"its rows are the {role} atoms"):
        db.execute("1: fraud(2). ?- probability(fraud(A), P).")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("1: p(a). ?- probability(p(X)).", "probability takes 2 arguments, not 1"),
        ("1: p(a). ?- most_probable(p(X), _).", "most_probable takes 1 argument, not 2"),
        ("1: p(a); p(b).", "a weighted rule has one head"),
        ("?: p(X), q(X) :- r(X).", "a weighted rule has one head"),
        ("1/2: p(a).", "a weight is a number"),
        ("W: p(X) :- r(X, W).", "a weight is a number"),
    ],
)
def test_common_slips(db, text, said):
    with pytest.raises(deductdb.ProgramError, match=said):
        db.execute(text)


def test_a_slip_in_the_body_is_not_blamed_on_the_weight(db):
    with pytest.raises(deductdb.ProgramError) as raised:
        db.execute("1: p(X) :- r(X) s(X).")
    assert "a weight is" not in str(raised.value)
