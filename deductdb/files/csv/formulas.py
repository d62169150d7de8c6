"""Guards against CSV injection: text that a spreadsheet would run gets a leading apostrophe.

Other programs read these files too, so `@scope/name`, `+4915112345678` and `-5` are left alone.
Apostrophes before a formula get one more, which makes the guard reversible.
"""

import re

from deductdb.files import cells
from deductdb.files.options import SEPARATORS

_START = re.compile(r"'*\s*([-+@=])\s*(.+)", re.DOTALL)
_CALL_OR_LINK = re.compile(r"^[-+@]*[A-Za-z][\w.]*\s*\(|[A-Za-z][0-9.]{0,3}\(|\||![\w$']")
_OPERATOR = re.compile(r"[\w)\"]\s*(?:[*^&]|(?<![0-9][eE])\+)\s*[-\w(\"$]")
_APOSTROPHE = re.compile(f"^{cells.EXACT}?'.*", re.MULTILINE)


def is_formula(text: str) -> bool:
    """Whether the text, after any apostrophes, calls a function, links to a program or computes."""
    if not (match := _START.match(text)):
        return False
    sign, rest = match.groups()
    return sign == "=" or bool(_CALL_OR_LINK.search(rest) or _OPERATOR.search(rest))


def unguard(chunk: str) -> str:
    """A chunk of a column without the apostrophes that the guard adds."""
    return _APOSTROPHE.sub(_unguarded, chunk) if "'" in chunk else chunk


def _unguarded(match: re.Match[str]) -> str:
    cell, text = match[0], cells.text_of(match[0])
    # With the guard off, the writer quotes such text to show that the apostrophe is its own.
    is_own = cells.EXACT in cell and text == text.strip() and not needs_quotes(text, SEPARATORS)
    return cell.replace("'", "", 1) if is_formula(text) and not is_own else cell


def needs_quotes(text: str, separators: str) -> bool:
    return any(character in text for character in separators + '"\r\n')
