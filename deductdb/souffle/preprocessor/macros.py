"""Defines and expands macros.

Each token carries a *hide set*: the macros that it came from, which it may not call again. That is
how C keeps a macro that names itself from expanding for ever.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from deductdb.errors import Position, ProgramError
from deductdb.immutable import immutable

COMMENT = r"//(?:\\\r?\n|[^\n])*|/\*(?s:.*?)\*/"
STRING = r'"(?:\\\r?\n|\\.|[^"\\\n])*"'
CHARACTER = r"""'(?:[ -&(-\[\]-~]|\\[abfnrtv\\'"]|\\[0-3]?[0-7]{1,2}|\\x[0-9A-Fa-f]{2})'"""
NUMBER = r"[0-9][\w.]*"
IDENTIFIER = r"[A-Za-z_]\w*"
TOKEN = re.compile(
    rf"(?P<space>(?:\s|\\\r?\n|{COMMENT})+)|{STRING}|{CHARACTER}|{NUMBER}|{IDENTIFIER}"
    r"|##|\.\.\.|&&|\|\||<<|>>|[<>=!]=|.",
    re.ASCII,
)

MAX_DEPTH = 100
_STEPS = 1_000_000
_STEPS_PER_CHARACTER = 50

MacroToken = tuple[str, frozenset[str]]
_NONE: frozenset[str] = frozenset()
_PARAMETERS = re.compile(rf"(?:{IDENTIFIER},)*(?:{IDENTIFIER}|(?:{IDENTIFIER})?\.\.\.)|", re.ASCII)


def tokens_of(text: str) -> list[str]:
    """Each run of white space and comments becomes one space."""
    return [" " if each.lastgroup else each[0] for each in TOKEN.finditer(text)]


@immutable
class Macro:
    body: tuple[str, ...]
    parameters: tuple[str, ...] | None = None
    """None for a macro that is used without parentheses."""
    variadic: bool = False


class Macros:
    """The macros that are defined at one point of a program."""

    def __init__(self) -> None:
        self.defined: dict[str, Macro] = {"__FILE__": Macro(()), "__LINE__": Macro(())}
        self._steps_left = _STEPS

    def allow_for(self, text: str) -> None:
        """A longer program may expand to more."""
        self._steps_left += _STEPS_PER_CHARACTER * len(text)

    def define(self, definition: str, at: Position) -> None:
        """`definition` is what follows `#define`."""
        name, *body = tokens_of(definition.strip()) or [""]
        if not re.fullmatch(IDENTIFIER, name) or name == "defined":
            raise ProgramError("a macro needs a name", at)
        parameters, variadic = None, False
        if body[:1] == ["("]:
            end = body.index(")") if ")" in body else 0
            listed = "".join(body[1:end]).replace(" ", "")
            if not end or not _PARAMETERS.fullmatch(listed):
                raise ProgramError(f"the parameters of the macro {name} are malformed", at)
            names = listed.split(",") if listed else []
            parameters = tuple(each.removesuffix("...") or "__VA_ARGS__" for each in names)
            variadic, body = listed.endswith("..."), body[end + 1 :]
            if len(set(parameters)) < len(parameters):
                raise ProgramError(f"the macro {name} names a parameter twice", at)
        self.defined[name] = Macro(_checked_body(body, parameters, at), parameters, variadic)

    def expand(self, tokens: Sequence[str], following: Iterator[str], at: Position) -> list[str]:
        """Expands the tokens. A macro at their end takes its arguments from `following`."""
        more = ((text, _NONE) for text in following)
        given = [(text, _NONE) for text in tokens]
        return [text for text, _ in self._expand(given, lambda: next(more, None), at, 0)]

    def _expand(
        self,
        tokens: list[MacroToken],
        more: Callable[[], MacroToken | None],
        at: Position,
        depth: int,
    ) -> list[MacroToken]:
        if depth > MAX_DEPTH:
            raise ProgramError(f"calls of macros are nested more than {MAX_DEPTH} deep", at)
        pending, done = tokens[::-1], []

        def take() -> MacroToken | None:
            return pending.pop() if pending else more()

        while pending:
            name, hidden = token = pending.pop()
            macro = self.defined.get(name)
            if macro is None or name in hidden:
                done.append(token)
                continue
            arguments: dict[str, list[MacroToken]] = {}
            if macro.parameters is not None:
                skipped = []
                while (after := take()) and after[0] == " ":
                    skipped.append(after)
                if not after or after[0] != "(":
                    done += token, *skipped
                    pending += [after] if after else []
                    continue
                arguments, closing = _arguments(name, macro, take, at)
                hidden &= closing
            elif not macro.body and name in ("__FILE__", "__LINE__"):
                place = _quoted(at.source.name) if name == "__FILE__" else str(at.line)
                macro = Macro((place,))
            hidden |= {name}
            result = self._substituted(macro, arguments, at, depth)
            self._steps_left -= len(hidden) + sum(len(text) + 2 for text, _ in result)
            if self._steps_left < 0:
                raise ProgramError("this macro expands to too much text", at)
            pending += [(text, own | hidden if own else hidden) for text, own in reversed(result)]
        return done

    def _substituted(
        self, macro: Macro, arguments: dict[str, list[MacroToken]], at: Position, depth: int
    ) -> list[MacroToken]:
        """The body with its parameters replaced, and `#` and `##` applied."""
        body = macro.body
        result: list[MacroToken] = []
        expanded: dict[str, list[MacroToken]] = {}
        previous: list[MacroToken] = []
        for index, text in enumerate(body):
            if text == "##" or (text == "#" and macro.parameters is not None):
                continue
            before = body[index - 1] if index else ""
            if text not in arguments:
                part = [(text, _NONE)]
            elif before == "#":
                part = [(_quoted("".join(text for text, _ in arguments[text])), _NONE)]
                before = body[index - 2] if index > 1 else ""
            elif before == "##" or body[index + 1 : index + 2] == ("##",):
                part = arguments[text]
            else:
                if text not in expanded:
                    expanded[text] = self._expand(arguments[text], lambda: None, at, depth + 1)
                part = expanded[text]
            if before == "##" and previous:
                if part:
                    pasted = tokens_of(result.pop()[0] + part[0][0])
                    part = [*((each, _NONE) for each in pasted), *part[1:]]
                elif macro.variadic and result[-1][0] == ",":
                    result.pop()  # As in GCC, `, ## __VA_ARGS__` leaves no comma before nothing.
                    previous = []
            if part or before != "##":
                previous = part
            result += part
        return result


def _checked_body(
    tokens: list[str], parameters: tuple[str, ...] | None, at: Position
) -> tuple[str, ...]:
    """The body without the spaces at its ends, around `##` and after `#`."""
    padded = ["##", *tokens, "##"]
    body = tuple(
        text
        for before, text, after in zip(padded, tokens, padded[2:], strict=False)
        if text != " " or (before not in ("#", "##") and after != "##")
    )
    if "##" in body[:1] + body[-1:]:
        raise ProgramError("## cannot begin or end a macro", at)
    operands = (after for text, after in zip(body, (*body[1:], ""), strict=False) if text == "#")
    if parameters is not None and not set(operands) <= set(parameters):
        raise ProgramError("# must be followed by a parameter of the macro", at)
    return body


def _arguments(
    name: str, macro: Macro, take: Callable[[], MacroToken | None], at: Position
) -> tuple[dict[str, list[MacroToken]], frozenset[str]]:
    """Reads up to the closing parenthesis, and gives its hide set too."""
    parameters = macro.parameters or ()
    arguments: list[list[MacroToken]] = [[]]
    depth = 0
    while (token := take()) and (token[0] != ")" or depth):
        depth += (token[0] == "(") - (token[0] == ")")
        in_rest = macro.variadic and len(arguments) == len(parameters)
        if token[0] == "," and not depth and not in_rest:
            arguments.append([])
        elif token[0] != " " or (arguments[-1] and arguments[-1][-1][0] != " "):
            arguments[-1].append(token)
    if not token:
        raise ProgramError(f"the arguments of the macro {name} are never closed", at)
    arguments = [each[:-1] if each and each[-1][0] == " " else each for each in arguments]
    if not parameters and arguments == [[]]:
        arguments = []
    if macro.variadic and len(arguments) == len(parameters) - 1:
        arguments.append([])
    if len(arguments) != len(parameters):
        raise ProgramError(
            f"the macro {name} has arity {len(parameters)}, not {len(arguments)}", at
        )
    return dict(zip(parameters, arguments, strict=True)), token[1]


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def joined(tokens: Sequence[str]) -> str:
    """The text of tokens. Words that came to stand side by side are kept apart."""
    pieces: list[str] = []
    after_word = False
    for text in tokens:
        is_word = text[0].isalnum() or text[0] == "_"
        pieces.append(" " + text if is_word and after_word else text)
        after_word = is_word
    return "".join(pieces)
