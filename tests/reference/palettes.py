"""The values and the operations that one program draws on.

Either of 1 and 1.0 may stand for both, and near 2**53 arithmetic tells them apart. So no palette
has floats, large integers and arithmetic at once.
"""

from dataclasses import dataclass

NUMBER, TEXT = "number", "text"
WHOLE = ("+", "-", "*", "div", "mod", "abs")
ORDERED = ("count", "count_distinct", "min", "max")


@dataclass(frozen=True)
class Domain:
    sql_type: str
    values: tuple

    @property
    def sort(self):
        """Only columns of one sort are joined. Untyped ones are treated as numbers."""
        return TEXT if self.sql_type == "TEXT" else NUMBER


@dataclass(frozen=True)
class Palette:
    domains: tuple
    operators: tuple = (*WHOLE, "/", "floor", "ceil")
    aggregates: tuple = (*ORDERED, "sum", "avg")
    rows: int = 9
    small: bool = True
    """Its numbers can be added round a cycle without failing."""


SMALL = Domain("BIGINT", (0, 1, 2, 3, 4))
SIGNED = Domain("BIGINT", (1, 2, 0, -1, 3, None))
FLOATS = Domain("DOUBLE PRECISION", (1.0, 2.0, 0.0, 0.5, 2.5, -1.5, None))
WORDS = Domain("TEXT", ("a", "b", "A", "ab", "", "é'ß%", None))
DAYS = Domain("TEXT", ("2024-01-31", "2024-02-29", "2023-12-31", "2024-03-04", "2025-02-28", None))
LARGE = Domain("BIGINT", (1, 0, -1, 2**31, 2**53 + 1, 2**62, 2**63 - 1, -(2**63), None))
MIXED = Domain("", (1, 1.0, 2, 0, -0.0, 2.5, "1", "01", "a", None))
EXTREME = Domain("", (2**53, 2.0**53, 2**53 + 1, 2**63 - 1, 2.0**63, -(2**63), -(2.0**63), "a"))

TYPED = (
    Palette((SMALL,), WHOLE, (*ORDERED, "sum")),
    Palette((SIGNED,)),
    Palette((SMALL, SIGNED, FLOATS)),
    Palette((SMALL, WORDS)),
    Palette((WORDS, WORDS, SIGNED)),
    Palette((DAYS, SMALL), WHOLE, (*ORDERED, "sum")),
    Palette((LARGE,), WHOLE, (*ORDERED, "sum"), rows=12, small=False),
    Palette((Domain("BIGINT", tuple(range(20))),), WHOLE, rows=35),
)
"""Those that PostgreSQL's columns can hold."""

EVERY = (
    *TYPED,
    Palette((MIXED,), rows=12, small=False),
    Palette((EXTREME,), (), ORDERED, rows=12, small=False),
)
