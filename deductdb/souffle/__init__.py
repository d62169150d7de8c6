"""Runs Soufflé programs, with their input and output directives."""

from deductdb.souffle.running import load_program, run_program

__all__ = ["load_program", "run_program"]
