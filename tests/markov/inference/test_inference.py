import math
from itertools import combinations

import pytest

from deductdb import ConstraintError, DataError, Error, LimitError, UsageError, markov
from deductdb.markov.grounding import grounder

METHODS = ("auto", "exact", "gibbs", "mcsat")


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def clique(size, weight):
    return f"t = {{1, ..., {size}}}\nP(t)\n{weight} P(x) <=> P(y)\n"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("model", "evidence", "query", "expected"),
    [
        ("1.5 R(x) => S(x)", "R(A)", "S", {"S(A)": 0.8176}),
        ("H(x) v S(x).", "", "H(A),S(A)", {"H(A)": 2 / 3, "S(A)": 2 / 3}),
        ("H(x) ^ S(x).", "", "H(A),S(A)", {"H(A)": 1, "S(A)": 1}),
        ("H(x) <=> S(x).\n1 H(x)", "", "S(A)", {"S(A)": sigmoid(1)}),
    ],
)
def test_textbook_cases(infer, method, model, evidence, query, expected):
    tolerance = 0.02 if method in ("gibbs", "mcsat") else 5e-5
    answer = infer(model, evidence, query, method=method)
    assert dict(answer) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("model", "evidence", "query", "expected"),
    [
        ("2 P(x) ^ Q(x)", "", "P(A)", {"P(A)": sigmoid(1)}),
        ("-1 P(x) => Q(x)", "P(A)\n!P(B)", "Q", {"Q(A)": sigmoid(-1), "Q(B)": 0.5}),
        ("1 P(x) v Q(y)", "!Q(A)\n!Q(B)\nQ(C)", "P(A)", {"P(A)": sigmoid(2)}),
        ("t = {A, B}\nP(t)\nEXIST x P(x).", "", "P", {"P(A)": 2 / 3, "P(B)": 2 / 3}),
        ("1 EXIST x P(x) ^ Q(x)", "Q(A)\nP(B)", "P", {"P(A)": sigmoid(1 / 4)}),
        ("1 *P(x) v Q(x)", "P(A)\n!P(B)", "Q", {"Q(A)": sigmoid(1), "Q(B)": sigmoid(1)}),
        ("1 S(x, y) ^ x != y => P(x)", "S(A, A)\nS(B, A)", "P", {"P(A)": 0.5, "P(B)": sigmoid(1)}),
        ("P(t)\nt f(t)\n1 P(f(x))", "B = f(A)\nB = f(B)", "P", {"P(A)": 0.5, "P(B)": sigmoid(2)}),
        ("t = {1, 2}\nP(t)\nQ(t)\n1 Q(i) => P(i+1)", "Q(1)\nQ(2)", "P(2)", {"P(2)": sigmoid(1)}),
        ("f = {1, ..., 3}\nR(t, f!)", "!R(A, 1)\nR(B, 1)", "R", {"R(A,2)": 0.5, "R(A,3)": 0.5}),
        ("1 P(x)", 'P(A)\n?P("b c")', "P(A),P", {"P(A)": 1, 'P("b c")': sigmoid(1)}),
        ("S(t, t)\n1 S(x, y)", "!S(A, B)", "S(x, x)", {"S(A,A)": sigmoid(1), "S(B,B)": sigmoid(1)}),
        ("999 P(x) => Q(x)\n-999 Q(x)", "P(A)", "Q", {"Q(A)": 0.5}),
    ],
)
def test_meaning(infer, model, evidence, query, expected):
    assert dict(infer(model, evidence, query)) == pytest.approx(expected)


def test_smoking(shared, smoking):
    evidence = markov.read_evidence(shared / "mln/smoking/smoking-test.db")
    answer = markov.infer(markov.parse_model(smoking), evidence, "Smokes,Cancer")
    assert answer["Smokes(John)"] == pytest.approx(0.7623, abs=5e-5)
    assert answer["Cancer( Katherine )"] == pytest.approx(0.5857, abs=5e-5)
    assert "Smokes(Ivan)" not in answer


def test_a_bayesian_network(shared):
    answer = markov.infer(markov.read_model(shared / "mln/tutorial/alarm.mln"), None, "HYPOVOLEMIA")
    assert answer.methods == {"exact": 1}
    assert answer["HYPOVOLEMIA(HYPOVOLEMIATRUE)"] == pytest.approx(0.2, abs=1e-4)


def test_open_and_closed(infer):
    model, evidence = "1 P(x) => Q(x)\n1 Q(x) => R(x)", "P(A)\nQ(B)"
    assert infer(model, evidence, "R").open == ["R"]
    assert infer(model, evidence, "R")["R(A)"] == 0.5
    assert infer(model, "P(A)", "R").open == ["Q", "R"]
    assert infer(model, evidence, "R", open="Q")["R(A)"] > 0.6
    assert infer(model, "P(A)", "R", closed=["Q"])["R(A)"] == 0.5
    assert list(infer(model, "?R(A)\nR(B)\nP(C)", "R", closed="R")) == ["R(A)"]
    assert list(infer(model, "?R(A)\nR(B)\nP(C)", "R", closed="R", known=True)) == ["R(A)", "R(B)"]


def test_components_are_solved_apart(infer):
    answer = infer(clique(40, 0.01) + "Q(t)\n1 Q(x)", "", "P,Q")
    assert answer.methods == {"exact": 40, "gibbs": 1}
    assert answer["Q(7)"] == pytest.approx(sigmoid(1))
    assert answer["P(7)"] == pytest.approx(0.5, abs=0.02)
    assert answer.converged and 0 < answer.error <= 0.01
    assert infer(clique(40, 0.01) + "Q(t)\n1 Q(x)", "", "Q(1)").methods == {"exact": 1}


def test_a_long_chain_is_exact(infer):
    answer = infer("t = {1, ..., 500}\nP(t)\n2 P(i) <=> P(i+1)", "P(1)", "P")
    assert answer.methods == {"exact": 1}
    assert answer["P(4)"] == pytest.approx(0.5 + math.tanh(0.5) ** 3 / 2)


def test_grounding_follows_the_query(infer, monkeypatch):
    model = "1 Link(x, y) ^ P(x) => P(y)\n-0.5 P(x)"
    evidence = "P(0)\n" + "\n".join(f"Link({i}, {i + 1})" for i in range(40) if i % 5 != 4)
    whole = dict(infer(model, evidence, "P(2),P(12)"))
    monkeypatch.setattr(grounder, "MAX_EAGER", 0)
    assert dict(infer(model, evidence, "P(2),P(12)")) == pytest.approx(whole)


def test_a_small_blanket_in_a_network_too_large_to_ground(infer):
    model = "t = {1, ..., 30000}\nP(t, t)\nQ(t, t)\n1 P(x, y) => Q(x, y)"
    assert infer(model, "P(1, 2)", "Q(1, 2)", open="P")["Q(1,2)"] == pytest.approx(sigmoid(1))


def test_a_huge_network_is_refused(infer):
    model = "t = {1, ..., 300}\nP(t)\nS(t, t)\n1 P(x)\n1 S(x, y) ^ S(y, z) => S(x, z)"
    with pytest.raises(LimitError, match="26,999,700 groundings") as caught:
        infer(model, "", "S", max_memory=2**28)
    assert caught.value.position.line == 5
    with pytest.raises(LimitError, match="S has 1,000,000,000,000,000 atoms"):
        infer("t = {1, ..., 100000}\nS(t, t, t)", "", "S")


def test_exact_is_refused_where_it_cannot_be(infer):
    with pytest.raises(LimitError, match="one of 40 atoms"):
        infer(clique(40, 0.01), "", "P", method="exact")


@pytest.mark.parametrize("method", ["gibbs", "mcsat"])
def test_a_seed_repeats_on_any_number_of_threads(infer, method):
    runs = [
        dict(infer(clique(12, 0.1), "P(1)", "P", method=method, seed=seed, threads=threads))
        for seed, threads in [(1, 1), (1, 3), (2, 3)]
    ]
    assert runs[0] == runs[1] != runs[2]


def test_chains_that_disagree_are_reported(infer):
    answer = infer(clique(210, 1), "", "P", max_samples=500, method="gibbs")
    assert not answer.converged and answer.error > 0.05
    assert "the chains disagree" in answer.notes[0]


def test_strong_weights_do_not_trap_the_chains(infer):
    answer = infer(clique(10, 3) + "0.1 P(x)", "", "P", method="mcsat")
    assert answer["P(1)"] == pytest.approx(sigmoid(1), abs=0.02)


def test_gibbs_leaves_hard_clauses_to_mcsat(infer):
    answer = infer("H(x) <=> S(x).", "", "H(A)", method="gibbs")
    assert answer.methods == {"mcsat": 1}
    assert any("MC-SAT" in note for note in answer.notes)


@pytest.mark.parametrize(
    ("model", "evidence", "shown"),
    [
        ("P(x) => Q(x).\n1 R(x)", "P(A)\n!Q(A)", ["P(A) => Q(A)"]),
        ("P(x) => Q(x).\nQ(x) => !R(x).", "P(A)\nR(A)", ["Q(A), by <model>:1", "by <model>:2"]),
        ("P(x) <=> Q(x).\nP(x) <=> !Q(x).\n1 R(x)", "R(A)", ["P(A) v Q(A)", "!P(A) v !Q(A)"]),
        ("R(t, f!)", "R(A, 1)\nR(A, 2)", ["R(A,1)", "R(A,2)"]),
        ("R(t, f!)", "!R(A, 1)\n!R(A, 2)", ["R(A,"]),
        ("h = {1, 2}\nt = {A, B, C}\nR(t, h!)\nR(x, h) ^ R(y, h) => x = y.", "", ["exactly one"]),
    ],
)
def test_a_contradiction_is_shown(infer, model, evidence, shown):
    with pytest.raises(ConstraintError, match="contradiction") as caught:
        infer(model, evidence, "R")
    assert [text for text in shown if text not in str(caught.value)] == []


def test_maxwalksat_colours_a_graph(infer):
    edges = [(a, b) for a, b in combinations(range(45), 2) if a % 3 != b % 3 and a * b % 7 < 4]
    model = (
        "c = {1, 2, 3}\nHas(n, c!)\nEdge(n, n)\nEdge(x, y) ^ Has(x, c) => !Has(y, c).\n1 Has(1, 3)"
    )
    answer = infer(
        model, "\n".join(f"Edge({a}, {b})" for a, b in edges), "Has", markov.most_probable
    )
    colours = dict(answer.rows("Has"))
    assert answer.methods == {"walksat": 1} and len(answer) == len(colours) == 45
    assert all(colours[a] != colours[b] for a, b in edges)
    assert "Has(1, 3)" in answer


def test_conditional_probability(infer, smoking):
    def ask(formula, given=None):
        return infer(smoking, "Friends(A, B)", formula, markov.probability, given=given)

    assert ask("Cancer(A)", "Smokes(A)") == pytest.approx(sigmoid(1.126769))
    assert ask("Smokes(A) v !Smokes(A)") == 1
    with pytest.raises(ConstraintError, match="probability 0"):
        ask("Cancer(A)", "Smokes(A) ^ !Smokes(A)")
    with pytest.raises(Error, match="the variable x is free"):
        ask("Cancer(x)")
    with pytest.warns(UserWarning, match="only the query names the person Zoe"):
        assert ask("Cancer(Zoe)", "!Smokes(Zoe)") == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ("Canser", {}, "did you mean Cancer"),
        ("Cancer(A, B)", {}, "takes 1 argument"),
        ("!Cancer(A)", {}, "a query is a predicate or an atom"),
        ("", {}, "syntax error"),
        (7, {}, "the query must be text"),
        ("Cancer", {"open": "Smokes", "closed": "Smokes"}, "both open and closed"),
        ("Cancer", {"closed": "smokes"}, "did you mean Smokes"),
        ("Cancer", {"method": "walksat"}, "method must be one of"),
        ("Cancer", {"error": 0}, "error must be a number"),
        ("Cancer", {"seed": -1}, "seed must be a whole number from 0 to 18,446,744,073"),
        ("Cancer", {"sead": 1}, "no setting sead"),
    ],
)
def test_wrong_arguments(infer, smoking, query, options, message):
    with pytest.raises(Error, match=message):
        infer(smoking, "Smokes(A)", query, **options)


def test_a_model_needs_weights_and_is_not_a_path(infer):
    with pytest.raises(Error, match="this formula has no weight"):
        infer("P(t)\nP(x)", "", "P")
    with pytest.raises(UsageError, match="read_model"):
        markov.infer("model.mln", None, "P")


def test_a_type_with_no_constants_is_noted(infer):
    answer = infer("1 P(x)\nEXIST y Q(y) v P(x).", "", "P")
    assert not answer and "nothing names a constant" in answer.notes[0]


def test_two_values_of_a_function_name_their_file():
    model = markov.parse_model("S(t)\nt f(t)\n1 S(f(x))")
    evidence = markov.parse_evidence("A = f(A)\nB = f(A)", "values.db")
    with pytest.raises(DataError, match=r"f\(A\) is given the values A and B in .*values\.db"):
        markov.infer(model, evidence, "S")


@pytest.mark.parametrize("solve", [markov.infer, markov.most_probable])
def test_a_query_that_no_formula_mentions_gets_a_warning(solve):
    model = markov.parse_model("P(t)\nQ(t)\nKnown(t)\n1 P(x)")
    assert list(solve(model, markov.parse_evidence("Known(A)"), "P,Q,Known").notes) == [
        "no formula mentions Q, so the model says nothing about its unknown atoms"
    ]
