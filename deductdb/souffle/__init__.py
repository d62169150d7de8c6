"""Soufflé's dialect of Datalog.

`parser` reads a program, `translation` checks it and turns it into deductdb's syntax tree, and
`io` carries out its input and output directives. `functions` holds the functors whose meaning
differs from that of deductdb's own functions.
"""

from deductdb.souffle.parser.reader import read_program
from deductdb.souffle.running import find_warnings, load_program, run_program

__all__ = ["find_warnings", "load_program", "read_program", "run_program"]
