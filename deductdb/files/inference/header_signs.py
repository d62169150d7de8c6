"""What sets a row of text apart from the rows below it, as a header is."""

import re
from collections import Counter
from collections.abc import Sequence

_MANY_ROWS = 20
"""Among so many, a row of data is seldom the only one of its kind."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_ONLY_NAMES = re.compile(
    "ancestor|arg|attribute|callee|caller|category|child|col|column|descendant|description|dest"
    "|destination|dst|from|id|key|label|name|parent|predicate|source|src|status|target|title|to"
    "|type|val|value"
)
_NAMES_OR_VALUES = re.compile(
    "access|account|action|actor|address|after|age|airline|airport|alias|amount|animal"
    "|area|artist|assembly|author|base|before|body|book|boss|branch|brand|by|cell|children|city"
    "|class|client|code|colou?r|comment|commit|company|component|cost|country|course|customer"
    "|data|date|day|dep|department|depend|dependency|dependent|dept|director|doc|document|edge"
    "|email|emp|employee|end|entity|event|father|field|file|film|first|folder|follow|followee"
    "|follower|friend|fruit|full|function|gender|genre|group|head|host|hypernym|hyponym|input|item"
    "|job|kid|kind|language|last|left|level|link|location|manager|material|member|message|method"
    "|mgr|module|mother|movie|need|next|no|node|note|number|object|of|office|on|org|origin|output"
    "|owner|package|page|part|path|perm|permission|person|phone|pkg|place|prereq|prerequisite"
    "|price|privilege|product|project|property|region|relation|report|require|resource|right|role"
    "|section|service|sex|sku|start|state|station|step|str|string|student|sub|subclass|subject"
    "|subpart|super|superclass|supervisor|supplier|table|tag|tail|task|teacher|team|term|text"
    "|thing|time|town|txt|unit|url|user|username|var|variable|version|what|who|whom|word|zip"
)


def stands_apart(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    names = [cell for cell in header if cell]
    apart = [_has_own_form(cell, column, rows) for column, cell in enumerate(header) if cell]
    if has_usual_names(names) or all(apart):
        return True
    if len(rows) >= _MANY_ROWS:
        return any(apart) or _share_linked(rows) >= 0.98
    return any(apart) and all(len(name) == 1 for name in names)


def has_usual_names(row: Sequence[str]) -> bool:
    """One word such as `owner` may be a value, so it takes most of a row to make a header."""
    names = [cell for cell in row if cell]
    return any(map(_names_an_id, names)) or 2 * sum(map(_is_usual_name, names)) > len(names)


def is_only_a_name(cell: str) -> bool:
    return _names_an_id(cell) or _all_in(_words(cell), _ONLY_NAMES)


def _names_an_id(cell: str) -> bool:
    return _words(cell)[-1:] in (["id"], ["name"])


def _is_usual_name(cell: str) -> bool:
    return _all_in(_words(cell), _ONLY_NAMES, _NAMES_OR_VALUES)


def _words(cell: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(cell)]


def _all_in(words: Sequence[str], *lists: re.Pattern[str]) -> bool:
    return bool(words) and all(
        any(known.fullmatch(word) or known.fullmatch(word.removesuffix("s")) for known in lists)
        for word in words
    )


def _has_own_form(cell: str, column: int, rows: Sequence[Sequence[str]]) -> bool:
    below = {_form(row[column]) for row in rows if column < len(row) and row[column]}
    return bool(below) and _form(cell) not in below


def _form(cell: str) -> tuple[bool, ...]:
    start = (len(cell) == 1, cell[:1].isupper(), cell[:1].isalpha())
    return (*start, any(map(str.isdigit, cell[:100])), *map(cell.__contains__, ".@/:_"))


def _share_linked(rows: Sequence[Sequence[str]]) -> float:
    """The share of rows with a value that another row has too, as a header has not."""
    counts = Counter(cell for row in rows for cell in set(row) if cell)
    return sum(any(counts[cell] > 1 for cell in row) for row in rows) / (len(rows) or 1)
