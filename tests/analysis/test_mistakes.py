"""What is rejected before anything runs, and what the message says."""

import pytest

import deductdb
from deductdb.syntax.reader import parse_program


def test_an_error_shows_the_file_the_line_and_a_hint(tmp_path):
    path = tmp_path / "family.dl"
    path.write_bytes("\ufeffparent(東京, b).\r\n?- parent(東京, X), parnet(X, _).\r\n".encode())
    with deductdb.connect() as db, pytest.raises(deductdb.ProgramError) as caught:
        db.load(path)
    assert str(caught.value).splitlines() == [
        f"{path}:2:19: unknown predicate parnet",
        "  ?- parent(東京, X), parnet(X, _).",
        "                      ^^^^^^^^^^^^",
        "hint: did you mean parent?",
    ]


# § marks the place that the error points to.
@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("p(1)§\np(2).", "missing period"),
        ("p(X) :- q(X)§\n?- p(X).", "missing period"),
        ("p§(1, 2.\n", "bracket is not closed"),
        ("p(1,§).", "expected a value"),
        ('p(§"abc).\np("d").', "string is not closed"),
        ("p(1). §/* note", "comment is never closed"),
        ("p(X) :- q(X) §/* note", "comment is never closed"),
        ("§`p(1).", "backtick"),
        (r'p("C:§\users").', "bad escape"),
        (r'p(§"\ud800").', "surrogate"),
        ("p(§x'abc').", "two hexadecimal digits"),
        ("p(1). p(§9223372036854775808).", "64-bit"),
        pytest.param(f"?- X = §{'9' * 10_000}.", "64-bit", id="long number"),
        ("p(§1e999).", "overflows a float"),
        ("p(a§€).", "quotes"),
        ("p(§“a”).", "straight quotes"),
        ("p(§2020-01-31).", "a date is text in quotes"),
        ("p('it'§'s').", "backslash"),
        ("SELECT §* FROM q;", "looks like SQL"),
        ("name§,age\nann,3\n", "--load"),
        ("§.decl p(x: number)", "deductdb souffle"),
        (":- dynamic §p/1.", "no declaration"),
        ("§-- note", "a comment starts with %"),
        ("?- q(X), X =§< 1.", "<="),
        ("?- q(X), X =§= 1.", "write ="),
        ("?- q(X), X <§> 1.", "!="),
        ("?- q(X), X §\\= 1.", "!="),
        ("?- q(X), §\\+ q(X).", "write not"),
        ("?- q(X), NOT §q(X).", "lower case"),
        ("?- q(X), Y §is X + 1.", "X = expression"),
        ("?- q(X) §AND q(Y).", "comma"),
        ("?- q(X), X in §(1, 2).", "X in [1, 2]"),
        ("?- q(X), 1 < X §< 3.", "each comparison by itself"),
        ("?- q(X), !§.", "no cut"),
        ("?- q(X), Y = X§ % 2.", "write mod"),
        ("?- q(X), Y = §mod(X, 2).", "X mod 2"),
        ("?- q(X), X = §NULL.", "lower case"),
        ("p(X) :- e(X, §True).", "lower case"),
        ("?- q(§id = 1).", "column: X"),
        ("?- main.§t(id: X).", "`schema.table`"),
        ("?- q(X), §X + 1.", "an atom or a test"),
        ("?- q(X), Y = §lenght(X).", "did you mean length?"),
        ("?- q(X), Y = §abs(X, 1).", "abs takes 1 argument, not 2"),
        ("?- q(X), §upper(X, Y).", "is a function"),
        ("?- q(X), matches(X, §'(').", "not a regular expression"),
        ("?- §findall(X, q(X), L).", "aggregates are in lower case"),
        ("p(count(§*)) :- q(_).", "count()"),
        ("p(count(distinct §X)) :- q(X).", "count_distinct"),
        ("p(§COUNT(X)) :- q(X). ?- p(N).", "lower case"),
        ("p(N) :- q(X), N = §count(X).", "T = count { X : p(X) }"),
        ("p(§max(X, Y)) :- e(X, Y).", "greatest"),
        ("p(min(X)) :- q(X). §p(max(X)) :- q(X).", "do not agree"),
        ("p(1). §p(1, 2).", "p takes 1 argument, not 2"),
        ("?- §q(X, Y).", "q takes 1 argument, not 2"),
        ("p(X) :- §missing(X). ?- p(X).", "unknown predicate missing"),
        ("p(§Émile).", "in quotes"),
        ("p(§X) :- q(x).", "x is a constant"),
        ("p(§Who) :- not q(Who).", "a negation binds nothing"),
        ("?- q(X), not e(X, §Y), not e(Y, X).", "only one not"),
        ("p(§Persn) :- q(Person).", "did you mean Person?"),
        ("p(§_) :- q(_).", "each _ is a new variable"),
        ("p(§X) :- q(X) ; q(Y).", "every alternative"),
        ("p(X) :- q(X), §Y > X.", "Y is not bound"),
        ("p(X) :- X = §Y + 1.", "Y is not bound"),
        ("p(X) :- q(X), not X < §Y.", "Y is not bound"),
        ("?- range(X, 0, §N).", "N is not bound"),
        ("win(X) :- e(X, Y), not §win(Y).", "win -> not win"),
        ("a :- not §b. b :- c. c :- q(1) ; a.", "a -> not b -> c -> a"),
    ],
)
def test_mistakes(refusal, program, words):
    error = refusal(program.replace("§", "") + "\n" * 2 * program.endswith(".") + "q(1). e(1, 2).")
    assert words in f"{error.message} {error.hint}"
    assert error.position.start == program.index("§")


@pytest.mark.parametrize(
    "content", [b"SQLite format 3\x00\x10\x00", b"\x1f\x8b\x08\x00", "p(1).".encode("utf-16")]
)
def test_a_file_that_is_not_a_program(tmp_path, content):
    path = tmp_path / "rules.dl"
    path.write_bytes(content)
    with deductdb.connect() as db, pytest.raises(deductdb.ProgramError, match="rules.dl:1"):
        db.load(path)


def test_every_prefix_of_a_program_is_read_or_refused():
    text = "p(1, 'a\\n'). /* c */ `t u`(X, sum(-Y ** 2)) :- e(a: X), not (q(X) ; Y != .5). ?- p."
    refused = 0
    for end in range(len(text) + 1):
        try:
            parse_program(text[:end])
        except deductdb.ProgramError as error:
            assert error.position.start <= end
            assert error.hint
            refused += 1
    assert 0 < refused < len(text)


def test_a_query_checks_only_the_rules_that_it_needs():
    with deductdb.connect() as db:
        db.execute("a(1). b(X) :- a(X). c(X) :- later(X).")
        assert list(db.query("b(X)")) == [(1,)]
        with pytest.raises(deductdb.ProgramError, match="later"):
            db.query("c(X)")
        with pytest.raises(deductdb.ProgramError, match="later"):
            db.validate()
