"""Error hints for syntax and names that belong to SQL, Prolog or another Datalog."""

import re

from deductdb.values.aggregates import NAMED_AGGREGATES

SCHEMA_HINT = "a period ends a clause; a table in a schema goes in backticks: `schema.table`(X)"
AGGREGATE_HINT = (
    "aggregates are in lower case, as in total(G, sum(X)) :- p(G, X), or S = sum { X : p(_, X) }"
)
_ORDER_HINT = "a rule or a query ends with per G order by X desc limit 3 offset 6, in that order"
_WEIGHT_HINT = "a colon follows a weight, as in 1.5: head :- body. or 2: :- body."
IN_HINT = "write X in [1, 2] or not X in [1, 2], in lower case"
COMMENT_HINT = "% and // start a comment; write mod for a remainder and div for a quotient"
CLOCK_NAMES = ("now", "today", "current_date", "current_time", "current_timestamp")
CLOCK_HINT = "write today() or now()"
DATE_OF_TIMESTAMP = "substr(to_text(T), 1, 10)"
FIELD_HINT = 'a period ends a clause; a field of a record is read as in R["name"]'

_SQL = r"(?i:select|with|create|insert|update|delete|drop|alter|pragma)\s+[^\s(:.]"

# In `R.name`, the parser takes the name for the start of the next statement.
_BEFORE_FIELD = re.compile(r"(?:\b[A-Z_]\w*|\])\.\Z")
_FIELD = re.compile(r"[^\W\d]\w*+(?!\()")

# Each pattern is tried where the faulty statement starts.
_FOR_STATEMENT = (
    (_SQL, "this looks like SQL; a query over a table is written ?- table(column: X)."),
    (r":-\s*(dynamic|table|discontiguous)\s", "predicates need no declaration; leave this out"),
    (r"\.(decl|input|output|type|comp|pragma)\b", "run Soufflé programs with deductdb souffle"),
    (r"[-+]?[0-9.]+\s*::(?!-)", "write one colon, and the log of the odds: 0.85: p is 70% true"),
    (r"([-+]?[0-9.]+\s+[^\W\d]\w*\(|([-+]?[0-9.]+|\?)\s*:-)", _WEIGHT_HINT),
    (
        r"(\?|[-+]?[0-9.]+)\s*:\s*\w+(\([^()]*\))?\s*[,;]",
        "a weighted rule has one head; write a rule for each, or 2: :- not p(X), not q(X), r(X).",
    ),
    (
        r"(\$?[^\W\d]\w*|[0-9.]+\s*(%|/\s*[0-9.]+))\s*:\s*\w+\(",
        "a weight is a number or ?, as in 1.5: head :- body.",
    ),
    (r"(\?|[-+]?[0-9.]+)\s*:\s*(not\s|!)", "a head cannot be negated; give a negative weight"),
    (r"#include\b", "run Soufflé programs with deductdb souffle"),
    (r"(?<=\w\.)\w+\(", SCHEMA_HINT),
    (r"not\s|!", "a head cannot be negated; a rule with no head forbids its body"),
    (r'[\w" ]++[,;\t][^\n(]*+\n|[\[{]\s*["\[{]', "this looks like data; read it with --load"),
)

# Each pattern is tried at the unexpected text.
_FOR_PLACE = (
    (r"(?<==)<", "write <= for less than or equal"),
    (r"(?<==)>", "write >= for greater than or equal"),
    (r"(?<==)(=|:=)|:=", "write = to compare or to bind; a rule is written head :- body."),
    (r"(?<=<)>|\\=|≠", "write != for not equal"),
    (r"[≤≥]", "write <= or >="),
    (r"[-=]>|(?<=-)>|[→⇒]", "write the conclusion first, as in head :- body, and ; for cases"),
    (r":\s+-", "write :- with no space"),
    (r"\\\+|[~¬]|(?<=NOT |Not )", "write not, in lower case, for negation"),
    (r"(?<=!)[.,]", "there is no cut; every answer is found, in no order"),
    (r"(?i:is)\b", "write X = expression to bind X, and X = null to test for null"),
    (r"(?i:and)\b|[&∧]", "write a comma for and"),
    (r"(?i:or)\b|[|∨]", "write ; for or, and concat(A, B) to join text"),
    (r"(?i:(not\s+)?in)\b", IN_HINT),
    (r"(?i:i?like)\b", "the tests for text are contains, starts_with, ends_with and matches"),
    (r"(?i:group\s+by)\b", "the other arguments of a head are the group: total(G, sum(X))"),
    (r"(?i:nulls\s+(first|last))\b", "nulls come last; coalesce(X, Least) puts them elsewhere"),
    (r"(?i:(per|order|sort|limit|offset|asc|desc)\b(?!\())|(?<=order )", _ORDER_HINT),
    (r"(?<=if\(not )|(?<=if\()!", "put such a test in brackets, as in if((not X in L), A, B)"),
    (r"(?i:between)\b", "write Lo <= X, X <= Hi"),
    (r"(?<=(?i:\(distinct ))", "write count_distinct(X)"),
    (r"\^", "write ** for a power"),
    (r"(?<=\()\*", "write count() to count matches, and _ for a column that you do not need"),
    (r":\s*\{|(?<=count)<|(?<=sum|min|max|avg)<", AGGREGATE_HINT),
    (
        r"(?<=[(, ])[?$][\w{]",
        "a variable starts with a capital, and a parameter with $, as in $Day",
    ),
    (r"(?<=\))\?", "a query starts with ?- and ends with a period"),
    (r"(?<=')'|(?<=\")\"", "write a backslash before a quote inside a string"),
    (r"(?<=[\"'])[(:]", "the name of a table or column goes in backticks, not quotes"),
    (r"[“”‘’]", "use straight quotes"),
    (r"[，。（）；：]", "use ASCII punctuation"),
    (r"#|--", "a comment starts with % or //"),
    (r"(?<=\w)\.\w+\(", SCHEMA_HINT),
    (r"(?<=\w)\.\w+\s*[,).@]|(?<=[0-9])[^\W\d]", "text that is not one word goes in quotes"),
    (r"\x00", "a program is a UTF-8 text file"),
)

_OTHER_NAMES = {
    NAMED_AGGREGATES: AGGREGATE_HINT,
    ("mean", "average"): "the aggregate is called avg",
    ("findall", "bagof", "setof", "aggregate_all"): AGGREGATE_HINT,
    ("mod", "div"): "mod and div stand between their operands, as in X mod 2",
    ("pow", "power"): "write X ** Y",
    CLOCK_NAMES: CLOCK_HINT,
    ("member", "memberchk"): "write X in List",
    ("nth", "nth1"): "write List[N], or entry(List, N, X)",
    ("date", "to_date"): f"the date of a timestamp T is {DATE_OF_TIMESTAMP}",
    ("strftime", "extract", "date_part"): "the parts of a date are year, month, day and weekday",
    (
        "probability",
        "most_probable",
    ): "write probability(p(X), P) or most_probable(p(X)) as an atom",
    ("ln",): "log is the natural logarithm",
    ("ifnull", "nvl", "isnull"): "write coalesce(X, Other), or X = null to test for null",
    ("cast", "int", "float", "str"): "to_int, to_float and to_text convert",
    ("not",): "write not in lower case",
    ("between",): "range(X, Lo, Hi) holds for each integer from Lo up to but without Hi",
    ("write", "writeln", "print", "nl", "format"): "nothing prints; ask a query, as in ?- p(X).",
}


def hint_for_syntax(text: str, statement: int, place: int) -> str | None:
    """For a statement that starts at one index of the text and goes wrong at another."""
    before = text[max(statement - 100, 0) : statement]
    if _BEFORE_FIELD.search(before) and _FIELD.match(text, statement):
        return FIELD_HINT
    for start, table in ((statement, _FOR_STATEMENT), (place, _FOR_PLACE)):
        for pattern, hint in table:
            if re.compile(pattern).match(text, start):
                return hint
    return None


def hint_for_name(name: str) -> str | None:
    """For a predicate or a function that is unknown here but well known elsewhere."""
    return next((hint for names, hint in _OTHER_NAMES.items() if name.lower() in names), None)


def follows_schema(text: str, start: int) -> bool:
    """Whether the clause at `start` is probably the second half of `schema.table(...)`."""
    return re.compile(r"(?<=\w\.)").match(text, start) is not None
