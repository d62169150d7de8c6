"""Builds the syntax tree from the parser's nodes, whose meaning depends on where they stand."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable
from itertools import count
from typing import Any

from deductdb.errors import Position, ProgramError, Source
from deductdb.syntax import aggregates, constants, hints, pitfalls
from deductdb.syntax.parsers import Node
from deductdb.syntax.readings import READINGS, as_expression
from deductdb.syntax.tree import (
    PAIR,
    Atom,
    Clause,
    Condition,
    Disjunction,
    Head,
    HeadAggregate,
    Literal,
    Negation,
    Ordering,
    Query,
    Reduction,
    SortKey,
    Weight,
)
from deductdb.values.aggregates import NAMED_AGGREGATES
from deductdb.values.compare import COMPARISONS
from deductdb.values.expressions import (
    CONS,
    INDEX,
    LIST,
    RECORD,
    Call,
    Constant,
    Expression,
    Parameter,
    Variable,
)
from deductdb.values.functions import FUNCTIONS, NAMED_FUNCTIONS, NAMED_TESTS, USER_PREFIX
from deductdb.values.names import generated, wildcard

MAX_NESTING = 100
MAX_WEIGHT = 10**9

_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_LIKE_KEYWORDS = ("NULL", "Null", "None", "TRUE", "True", "FALSE", "False")
_NAMES = ("NAME", "QUOTED_NAME")
_NUMERIC_OPERANDS = ("NUMBER", "call", "group", "sign")


def too_deep(position: Position) -> ProgramError:
    return ProgramError(
        f"brackets and operators are nested more than {MAX_NESTING} deep",
        position,
        "give the parts names of their own, as in Part = A + B",
    )


class TreeBuilder:
    """Builds the statements of one source."""

    def __init__(self, source: Source, saved: bool = False) -> None:
        self._source = source
        self._saved = saved
        self._statement_start = self._statement_end = 0
        self._wildcards = count(1)
        self._like_keywords: list[Variable] = []
        self._parameter: Parameter | None = None
        """The latest in this statement."""
        self._reductions: list[Reduction] = []
        """Aggregates in braces that were taken out of expressions, and await their place."""
        self._totals = count(1)
        self._aggregating = False
        """Whether an aggregate may be called here: in a head or a key, and not in another."""

    def clause(self, node: Node) -> Clause:
        self._begin(node)
        weight, position = None, self._place(node)
        if node.type == "weighted":
            weight, node = self._weight(node.parts[0]), node.parts[1]
        head = self._head(node.parts[0]) if node.type == "clause" else None
        body, ordering = self._ordered_body(node.parts[2:-1] if head else node.parts[1:-1])
        self._refuse_misspelt_keywords(_LIKE_KEYWORDS)
        if head is None and not weight and self._parameter:
            hint = "it must hold after every write, whoever makes it"
            raise ProgramError(
                "a constraint cannot have a parameter", self._parameter.position, hint
            )
        return Clause(head, body, position, ordering, weight)

    def _weight(self, token: Any) -> Weight:
        text = token.value[:-1].rstrip()
        if text == "?":
            return Weight(None)
        if abs(value := float(text)) > MAX_WEIGHT:
            hint = "a rule that must always hold is a constraint, as in :- p(X), not q(X)."
            raise ProgramError(f"a weight is at most {MAX_WEIGHT:,}", self._place(token), hint)
        return Weight(value + 0.0)

    def query(self, node: Node) -> Query:
        self._begin(node)
        parts = [part for part in node.parts if part.type not in ("QUERY", "PERIOD")]
        body, ordering = self._ordered_body(parts)
        # A column of an answer may well be called True.
        self._refuse_misspelt_keywords(("NULL",))
        return Query(body, self._place(node), ordering)

    def _ordered_body(self, parts: list[Any]) -> tuple[tuple[Literal, ...], Ordering | None]:
        body = self._body(parts[0], 0) if parts else ()
        ordering = self._ordering(parts[1]) if parts[1:] else None
        return (*body, *self._reductions), ordering

    def _ordering(self, node: Node) -> Ordering:
        given = {part.type: part.parts[1:] for part in node.parts}
        per = [self._expression(each, 0) for each in given.get("per", ())]
        limit, offset = (
            self._expression(given[word][0], 0) if word in given else None
            for word in ("limit", "offset")
        )
        keys = []
        for key in given.get("order", ())[1:]:
            value = self._with_aggregates(key.parts[0])
            if isinstance(value, Constant):
                hint = "order by a variable or an expression, as in t(price: P) order by P"
                raise ProgramError("this key is a constant", self._place(key.parts[0]), hint)
            keys.append(SortKey(value, key.parts[1:] == ["desc"]))
        return Ordering(tuple(per), tuple(keys), limit, offset, self._place(node))

    def _begin(self, statement: Node) -> None:
        self._statement_start, self._statement_end = statement.start_pos, statement.end_pos
        self._wildcards = count(1)
        self._like_keywords.clear()
        self._parameter = None
        self._reductions = []
        self._totals = count(1)

    def _refuse_misspelt_keywords(self, names: tuple[str, ...]) -> None:
        """Read as a variable that occurs once, the NULL of `X = NULL` would match anything."""
        if not self._like_keywords:
            return
        uses = Counter(variable.name for variable in self._like_keywords)
        for variable in self._like_keywords:
            if variable.name in names and uses[variable.name] == 1:
                raise ProgramError(
                    f"{variable.name} is a variable here, and would match anything",
                    variable.position,
                    "null, true and false are written in lower case",
                )

    def _report(self, found: Iterable[ProgramError]) -> None:
        for pitfall in found:
            if not self._saved:
                raise pitfall
            warnings.warn(str(pitfall), stacklevel=1)

    def _place(self, node: Any) -> Position:
        return Position(self._source, node.start_pos, node.end_pos)

    def _name(self, token: Any) -> str:
        name: str = token.value
        if token.type == "QUOTED_NAME":
            return name[1:-1].replace("``", "`")
        if (index := constants.stray_symbol(name)) is not None:
            position = Position(self._source, token.start_pos + index, token.start_pos + index + 1)
            raise ProgramError(
                f"syntax error: unexpected {name[index]!r} in a name",
                position,
                "put text in quotes, and the name of a table or column in backticks",
            )
        return name

    def _predicate(self, node: Any) -> tuple[str, list[Any]]:
        """The name and the arguments of `p(...)` or a bare `p`."""
        if node.type == "call":
            return self._name(node.parts[0]), node.parts[2:-1]
        if node.type == "NAME" and constants.is_variable(node):
            hint = f"a predicate with a capital and no arguments is written {node}()"
            raise ProgramError(f"{node} is a variable, not a predicate", self._place(node), hint)
        return self._name(node), []

    def _head(self, node: Any) -> Head:
        name, arguments = self._predicate(node)
        if "#" in name:
            raise ProgramError("the name of a derived predicate cannot hold #", self._place(node))
        columns = None
        if any(argument.type == "column" for argument in arguments):
            if hints.follows_schema(self._source.text, node.start_pos):
                message = "this would define a predicate, and name its columns"
                raise ProgramError(message, self._place(node), hints.SCHEMA_HINT)
            columns = tuple(map(self._column_name, arguments))
            arguments = [argument.parts[1] for argument in arguments]
        return Head(name, tuple(map(self._head_argument, arguments)), self._place(node), columns)

    def _head_argument(self, node: Any) -> Expression | HeadAggregate:
        value = self._with_aggregates(node)
        return aggregates.aggregate_called(value, ()) or value

    def _with_aggregates(self, node: Any) -> Expression:
        self._aggregating = True
        value = self._expression(node, 0)
        self._aggregating = False
        return value

    def _reduction(self, node: Node, depth: int) -> Variable:
        """The variable that stands for `sum { T : body }` in its expression."""
        word, _, *given, inner, _ = node.parts
        function, position = word.value, self._place(node)
        if function not in NAMED_AGGREGATES:
            hint = f"the aggregates are {', '.join(NAMED_AGGREGATES)}"
            raise ProgramError(f"unknown aggregate {function}", self._place(word), hint)
        outer, self._reductions = (self._reductions, self._aggregating), []
        self._aggregating = False
        parts = given[0].parts if given and given[0].type == "conjunction" else given
        values = [self._expression(part, depth + 1) for part in parts]
        body = (*self._body(inner, depth + 1), *self._reductions)
        self._reductions, self._aggregating = outer
        if not (total := aggregates.aggregate_of(function, values, position)):
            raise aggregates.wrong_argument_count(function, len(values), position, braces=True)
        value = total.value if total.key is None else Call(PAIR, (total.value, total.key))
        result = Variable(generated("V", f"t{next(self._totals)}", "temporary"), position)
        self._reductions.append(Reduction(result, function, value, body, position))
        return result

    def _body(self, node: Any, depth: int) -> tuple[Literal, ...]:
        if depth > MAX_NESTING:
            raise too_deep(self._place(node))
        match node.type:
            case "group":
                return self._body(node.parts[1], depth + 1)
            case "conjunction":
                return tuple([each for part in node.parts for each in self._body(part, depth)])
            case "disjunction":
                alternatives = [self._body(part, depth) for part in node.parts]
                return (Disjunction(tuple(alternatives), self._place(node)),)
            case "negated":
                operand = node.parts[1]
                inner = operand.parts[1] if operand.type == "group" else operand
                return (Negation(self._body(inner, depth + 1), self._place(node)),)
        outer, self._reductions = self._reductions, []
        literals = (self._simple_literal(node, depth), *self._reductions)
        self._reductions = outer
        return literals

    def _simple_literal(self, node: Any, depth: int) -> Literal:
        position = self._place(node)
        if node.type == "infix" and node.parts[1] in COMPARISONS:
            comparison = self._infix(node, depth)
            self._report(pitfalls.clock_words(comparison))
            return Condition(comparison, position)
        if node.type == "membership":
            test = Condition(self._membership(node, depth), position)
            return Negation((test,), position) if node.parts[1] == "not" else test
        if node.type == "NAME" and node in ("true", "false"):
            return Condition(Call("=", (self._word(node, position), Constant(1))), position)
        if node.type not in ("call", *_NAMES) or (
            node.type == "NAME" and constants.is_variable(node)
        ):
            self._report(pitfalls.commented_operand(position, self._statement_start))
        if node.type == "call" or node.type in _NAMES:
            return self._atom(node, depth)
        hint = "compare it with something, or bind it to a variable, as in X = 1 + 2"
        raise ProgramError("this is a value, where an atom or a test is needed", position, hint)

    def _atom(self, node: Any, depth: int) -> Atom:
        name, arguments = self._predicate(node)
        columns, values = None, list[Expression]()
        if any(argument.type == "column" for argument in arguments):
            columns = tuple(map(self._column_name, arguments))
            arguments = [argument.parts[1] for argument in arguments]
        elif READINGS.get(name) == len(arguments) and _is_no_value(arguments[0]):
            values.append(as_expression(self._atom(arguments.pop(0), depth + 1)))
        values += [self._expression(argument, depth) for argument in arguments]
        self._report(pitfalls.backspace_in_pattern(name, values))
        return Atom(name, tuple(values), columns, self._place(node))

    def _column_name(self, node: Any) -> str:
        if node.type != "column":
            hint = "name every argument, or none"
            raise ProgramError("this argument has no column name", self._place(node), hint)
        return self._name(node.parts[0])

    def _expression(self, node: Any, depth: int) -> Expression:
        position = self._place(node)
        if depth > MAX_NESTING:
            raise too_deep(position)
        if node.type in _NUMERIC_OPERANDS or (node.type == "NAME" and constants.is_variable(node)):
            self._report(pitfalls.commented_operand(position, self._statement_start))
        if node.type not in ("NUMBER", "STRING") and node.end_pos + 1 == self._statement_end:
            self._report(pitfalls.dotted_field(position))
        match node.type:
            case "NAME":
                return self._word(self._name(node), position)
            case "PARAMETER":
                self._parameter = Parameter(node.value[1:], position)
                return self._parameter
            case "NUMBER":
                return Constant(constants.read_number(node.value, position), position)
            case "STRING":
                return Constant(constants.read_string(node.value, position), position)
            case "BYTES":
                return Constant(constants.read_bytes(node.value, position), position)
            case "group":
                return self._expression(node.parts[1], depth + 1)
            case "aggregate":
                return self._reduction(node, depth)
            case "sign":
                return self._signed(node, depth)
            case "call":
                return self._call(node, depth)
            case "list_literal":
                return self._list(node, depth)
            case "record":
                return self._record(node, depth)
            case "index":
                operands = [self._expression(part, depth + 1) for part in node.parts[::2]]
                return Call(INDEX, tuple(operands), position)
            case "infix" if node.parts[1] not in COMPARISONS:
                return self._infix(node, depth)
        raise _not_a_value(node.type, position)

    def _membership(self, node: Node, depth: int) -> Call:
        element, items = node.parts[0], node.parts[-1]
        if items.type == "group" and items.parts[1].type == "conjunction":
            raise ProgramError("a list is in square brackets", self._place(items), hints.IN_HINT)
        operands = self._expression(element, depth + 1), self._expression(items, depth + 1)
        return Call("in", operands, self._place(node))

    def _list(self, node: Node, depth: int) -> Expression:
        parts = node.parts[1:-1]
        items = [self._expression(part, depth + 1) for part in parts if part.type != "BAR"]
        if len(items) < len(parts):
            return Call(CONS, tuple(items), self._place(node))
        return _compound(LIST, items, self._place(node))

    def _record(self, node: Node, depth: int) -> Expression:
        fields: dict[str, Expression] = {}
        for key, value in (field.parts for field in node.parts[1:-1]):
            place = self._place(key)
            name = constants.read_string(key.value, place) if key.type == "STRING" else None
            name = self._name(key) if name is None else name
            if name in fields:
                raise ProgramError(f"the field {key} is given twice", place, "give it once")
            fields[name] = self._expression(value, depth + 1)
        parts = [part for name, value in fields.items() for part in (Constant(name), value)]
        return _compound(RECORD, parts, self._place(node))

    def _word(self, name: str, position: Position) -> Expression:
        if name == "_":
            return Variable(wildcard(next(self._wildcards)), position)
        if constants.is_variable(name):
            variable = Variable(name, position)
            if name in _LIKE_KEYWORDS:
                self._like_keywords.append(variable)
            return variable
        return Constant(constants.KEYWORDS.get(name, name), position)

    def _signed(self, node: Node, depth: int) -> Expression:
        sign, operand = node.parts
        position = self._place(node)
        if operand.type == "NUMBER":
            digits = f"-{operand}" if sign == "-" else operand.value
            return Constant(constants.read_number(digits, position), position)
        value = self._expression(operand, depth + 1)
        if sign == "-":
            return Call("neg", (value,), position)
        return Call("+", (Constant(0), value), position)

    def _infix(self, node: Node, depth: int) -> Call:
        left, symbol, right = node.parts
        if _DATE.fullmatch(self._source.text, node.start_pos, node.end_pos):
            hint = "a date is text in quotes; put spaces round - to subtract"
            raise ProgramError("this date would be read as a subtraction", self._place(node), hint)
        operands = self._expression(left, depth + 1), self._expression(right, depth + 1)
        return Call(symbol.value, operands, self._place(node))

    def _test(self, node: Any, depth: int) -> Expression:
        """The first argument of `if`: comparisons and tests, perhaps with `not`, `,` and `;`."""

        def conjunction(body: tuple[Literal, ...]) -> Expression:
            tests = tuple(map(test, body))
            return tests[0] if len(tests) == 1 else Call("and", tests)

        def test(literal: Literal) -> Expression:
            match literal:
                case Condition():
                    return literal.test
                case Negation(body):
                    return Call("not", (conjunction(body),))
                case Disjunction(alternatives):
                    return Call("or", tuple(map(conjunction, alternatives)))
                case Atom(name, values, None, position) if name in NAMED_TESTS:
                    return Call(name, values, position)
                case Atom(name, values, None, position) if values:
                    call = Call(USER_PREFIX + name, values, position)
                    return Call("!=", (call, Constant(0)), position)
            hint = "compare something, as in if(X > 0, X, 0)"
            raise ProgramError("the first argument of if must be a test", self._place(node), hint)

        return conjunction(self._body(node, depth))

    def _call(self, node: Node, depth: int) -> Call:
        name, arguments = self._predicate(node)
        aggregating = self._aggregating
        if aggregates.is_reserved(name) and not aggregating:
            raise aggregates.misplaced(name, len(arguments), self._place(node))
        self._aggregating = aggregating and not aggregates.is_reserved(name)
        if name == "if" and len(arguments) == 3:
            branches = (self._expression(each, depth + 1) for each in arguments[1:])
            return Call(name, (self._test(arguments[0], depth + 1), *branches), self._place(node))
        built_in = name in NAMED_FUNCTIONS or name in NAMED_TESTS
        values = [self._expression(argument, depth + 1) for argument in arguments]
        self._aggregating = aggregating
        if aggregates.is_reserved(name) and not aggregates.aggregate_of(name, values, None):
            raise aggregates.wrong_argument_count(name, len(values), self._place(node))
        self._report(pitfalls.backspace_in_pattern(name, values))
        return Call(name if built_in else USER_PREFIX + name, tuple(values), self._place(node))


def _is_no_value(node: Any) -> bool:
    """Whether it is an atom that could not be read as an expression."""
    if node.type != "call":
        return bool(node.type == "QUOTED_NAME")
    return aggregates.is_reserved(node.parts[0]) or any(x.type == "column" for x in node.parts)


def _compound(function: str, parts: list[Expression], position: Position) -> Expression:
    """A list or a record of constants is a constant."""
    values = [part.value for part in parts if isinstance(part, Constant)]
    if len(values) == len(parts):
        return Constant(FUNCTIONS[function].apply(*values), position)
    return Call(function, tuple(parts), position)


def _not_a_value(kind: str, position: Position) -> ProgramError:
    if kind == "column":
        hint = "the arguments of a function go by position"
        return ProgramError("only an atom or a head can name columns", position, hint)
    if kind == "QUOTED_NAME":
        hint = "backticks are for tables and columns; text goes in quotes"
        return ProgramError("this is a name, where a value is needed", position, hint)
    hint = "choose a value as in if(X > 1, 1, 0), or name a column as in p(column: X)"
    return ProgramError("this is a condition, where a value is needed", position, hint)
