import pytest

from deductdb import Error, markov

DECLARED = "P(t)\nQ(t)\nR(t)\nS(t, t)\nt f(t)\n"


def statement(text):
    [only] = markov.parse_model(DECLARED + text).statements
    return only


@pytest.mark.parametrize(
    ("text", "bracketed"),
    [
        ("!P(x) ^ Q(x) v R(x)", "((!P(x)) ^ Q(x)) v R(x)"),
        ("P(x) v Q(x) ^ R(x)", "P(x) v (Q(x) ^ R(x))"),
        ("P(x) v Q(x) => R(x)", "(P(x) v Q(x)) => R(x)"),
        ("P(x) => Q(x) <=> R(x)", "(P(x) => Q(x)) <=> R(x)"),
        ("P(x) <=> Q(x) => R(x)", "P(x) <=> (Q(x) => R(x))"),
        ("EXIST y P(x) v S(x, y)", "EXIST y (P(x) v S(x, y))"),
        ("P(x) => FORALL y, z S(y, z) v Q(y)", "P(x) => (FORALL y, z (S(y, z) v Q(y)))"),
        ("P(x) ^\n Q(x)\n => R(x) // why\n", "(P(x) ^ Q(x)) => R(x)"),
        ("P(v) v /* or */ Q(v)", "(P(v)) v (Q(v))"),
        ("S(x, y) => x = f(y)", "S(x, y) => (x = f(y))"),
    ],
)
def test_binding(text, bracketed):
    assert statement(text) == statement(bracketed)
    assert statement(str(statement(text))) == statement(text)


@pytest.mark.parametrize(
    ("text", "weight", "hard"),
    [
        ("1.5 P(x)", 1.5, False),
        ("-2 P(x)", -2, False),
        ("+.5 !P(x)", 0.5, False),
        ("1e-3 (P(x) v Q(x))", 0.001, False),
        ("2 *P(x)", 2, False),
        ("P(x).", None, True),
        ("P(x)", None, False),
    ],
)
def test_weights(text, weight, hard):
    assert (statement(text).weight, statement(text).hard) == (weight, hard)


def test_declarations():
    model = markov.parse_model(
        'face = {1, ..., 4, Edge, "a b"}\r\nRoll(throw, face!)\r\nRoll(t, +f)'
    )
    assert model.constants == {"face": [1, 2, 3, 4, "Edge", "a b"]}
    assert str(model.signatures["Roll"]) == "Roll(throw,face!)"
    assert [str(each) for each in model.statements] == ["Roll(t,+f)"]


def test_evidence():
    evidence = markov.parse_evidence('P(A)\n!P(B) // no\n\n?P( C )\nS("x y", -3)\nP(007)\nB = f(A)')
    assert evidence.atoms == {
        "P": {("A",): True, ("B",): False, ("C",): None, ("007",): True},
        "S": {("x y", -3): True},
    }
    assert evidence.functions == {"f": [("A", "B")]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 P(x) => => Q(x)", "syntax error"),
        ("1 P(x", "syntax error"),
        ("1 P(x) & Q(x)", "unexpected '&'"),
        ("1 Pp(x)", "Pp is not declared"),
        ("1 P(x, y)", "P takes 1 argument, not 2"),
        ("1 P(x).", "both a weight and a period"),
        ("1e300 P(x)", "a weight is at most"),
        ("1 f(x)", "f is not a predicate"),
        ("1 P(x) v y = z", "has no type"),
        ("1 S(x, y!)", "only where a predicate is declared"),
        ("U(u) U(u) U(u)", "syntax error"),
        ("n = {5, ..., 1}", "two rising integers"),
        ("1 " + "!" * 5000 + "P(x)", "nested more than"),
    ],
)
def test_a_mistake_is_shown_with_its_line(text, message):
    with pytest.raises(Error, match=message) as caught:
        markov.parse_model(DECLARED + text)
    assert caught.value.position.line == 6


def test_a_variable_has_one_type():
    with pytest.raises(Error, match="x has the type a, but this place takes b"):
        markov.parse_model("P(a)\nQ(b)\n1 P(x) => Q(x)")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("P(A)\n!P(A)", "both true and false"),
        ("P(A)\nP(a)", "expected a constant"),
        ("P(A)\nPp(A)", "did you mean P"),
        ("P(A)\nS(A)", "S takes 2 arguments"),
        ("P(A)\n0.5 P(B)", "syntax error"),
    ],
)
def test_a_mistake_in_evidence(infer, text, message):
    with pytest.raises(Error, match=message) as caught:
        infer(DECLARED, text, "Q")
    assert caught.value.position.line == 2


def test_every_shared_file(shared):
    refused = {}
    for path in shared.glob("mln/*/*.mln"):
        try:
            model = markov.read_model(path)
        except Error as error:
            refused[path.name] = (error.position.line, error.message)
        else:
            assert markov.parse_model(str(model)) == model
    assert refused == {"seg.mln": (11, "Infield is not declared")}
    assert all(markov.read_evidence(path).atoms for path in shared.glob("mln/*/*.db"))


@pytest.mark.parametrize("parse", [markov.parse_evidence, markov.parse_model])
@pytest.mark.parametrize(
    ("text", "hinted"),
    [
        ("P(New York, B)", True),
        ("P('new york')", True),
        ("P(A)\nP(B, Ann@example.org)", True),
        ('P("a (b)", “C”)', True),
        ("P(A,)", False),
        ("P(A", False),
        ('P("a(b") & Q(B)', False),
    ],
)
def test_a_constant_that_needs_quotes_gets_that_hint(parse, text, hinted):
    with pytest.raises(Error, match="syntax error") as caught:
        parse(text)
    assert ("double quotes" in str(caught.value)) == hinted
