"""The regular expressions of C++ (ECMAScript's, with POSIX classes), rewritten for `re`.

They match bytes, not characters.
"""

import re
from functools import lru_cache

_TOKEN = re.compile(
    rb"""(?P<set>\[\^?(?:\[:\w+:\]|\\.|[^\]\\])*\])
    |(?P<open>\((?:\?[:=!])?)
    |(?P<repeat>(?:[*+?]|\{\d+(?:,\d*)?\})\??)
    |\\(?:x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|c[A-Za-z]|[1-9]\d*|.)
    |.""",
    re.VERBOSE | re.DOTALL,
)
_MEMBER = re.compile(rb"\[:\w+:\]|\\(?:x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|c[A-Za-z]|.)|.", re.DOTALL)
_SPECIAL = {b".": rb"[^\n\r]", b"$": rb"\Z", b"^": b"^", b"|": b"|"}
_CLASSES = {
    b"alnum": rb"0-9A-Za-z", b"alpha": rb"A-Za-z", b"blank": rb" \t", b"cntrl": rb"\0-\x1f\x7f",
    b"digit": rb"\d", b"graph": rb"!-~", b"lower": rb"a-z", b"print": rb" -~",
    b"punct": rb"!-/:-@\[-`{-~", b"space": rb"\s", b"upper": rb"A-Z", b"xdigit": rb"0-9A-Fa-f",
    b"d": rb"\d", b"s": rb"\s", b"w": rb"\w",
}  # fmt: skip


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> re.Pattern[bytes] | None:
    """None if the pattern is malformed."""
    try:
        return re.compile(_rewrite(pattern.encode()))
    except (re.error, LookupError, OverflowError, RecursionError, ValueError):
        return None


def _rewrite(pattern: bytes) -> bytes:
    groups: list[list[bytes]] = [[]]
    for token in _TOKEN.finditer(pattern):
        text, terms = token[0], groups[-1]
        if token["open"]:
            groups.append([text])
        elif text == b")":
            groups[-2].append(b"".join(groups.pop()) + text)
        elif token["repeat"]:
            if terms[-1] in (b"|", b"(", b"(?:", b"(?=", b"(?!"):
                raise ValueError("nothing to repeat")
            # A repetition may be repeated, which `re` would read as possessive or refuse.
            terms[-1] = b"(?:" + terms[-1] + b")" + text
        elif text in (b"{", b"[", b"\\"):
            raise ValueError("not closed")
        else:
            terms.append(_set(text[1:-1]) if token["set"] else _SPECIAL.get(text) or _single(text))
    (terms,) = groups
    return b"".join(terms)


def _set(members: bytes) -> bytes:
    negation = b"^" if members.startswith(b"^") else b""
    if members == negation:
        return rb"[\s\S]" if negation else rb"[^\s\S]"
    parts = (
        member if member == b"-" else _single(member)
        for member in _MEMBER.findall(members[len(negation) :])
    )
    return b"[" + negation + b"".join(parts).replace(b"--", rb"-\-") + b"]"


def _single(text: bytes) -> bytes:
    """One character, escape or named class."""
    if text.startswith(b"[:"):
        return _CLASSES[text[2:-2]]
    if re.fullmatch(rb"\\([bBdDsSwWfnrtv]|\d+|x..)", text):
        return text
    if text.startswith(rb"\u"):
        return re.escape(bytes([int(text[2:], 16)]))
    if text.startswith(rb"\c") and len(text) == 3:
        return re.escape(bytes([text[2] % 32]))
    return re.escape(text[-1:])
