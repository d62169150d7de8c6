"""Soufflé's dialect of Datalog.

`preprocessor` and `parser` read a program, `translation` checks it and turns it into deductdb's
syntax tree, and `io` carries out its input and output directives. `functions` holds the functors
whose meaning differs from that of deductdb's own functions.
"""

from deductdb.souffle.parser.reader import read_program
from deductdb.souffle.running import Run, find_warnings, load_program
from deductdb.souffle.user_functors import load_implementations

__all__ = ["Run", "find_warnings", "load_implementations", "load_program", "read_program"]
