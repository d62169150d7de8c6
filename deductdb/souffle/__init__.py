"""Soufflé's dialect of Datalog.

`preprocessor` and `parser` read a program, `translation` checks it and turns it into deductdb's
syntax tree, and `io` carries out its input and output directives. `functions` holds the functors
whose meaning differs from that of deductdb's own functions.
"""

from deductdb.souffle.outline import ProgramText
from deductdb.souffle.preprocessor.expansion import preprocess
from deductdb.souffle.running import Run, load_program
from deductdb.souffle.user_functors import load_implementations

__all__ = ["ProgramText", "Run", "load_implementations", "load_program", "preprocess"]
