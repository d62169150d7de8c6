"""Helpers for the wording of messages and error hints."""

from collections.abc import Iterable


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    """A hint that offers the nearest known name, if one is near."""
    from difflib import get_close_matches

    spellings = {each.casefold(): each for each in known}
    nearest = get_close_matches(name.casefold(), spellings, n=1)
    return f"did you mean {spellings[nearest[0]]}?" if nearest else None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
