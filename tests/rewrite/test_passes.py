"""Runs each pass on the programs of its fixture file, and compares the rules that it gives.

A file holds cases of this form. A relation without clauses is a table of 1,000 rows, or of 3 if its
name is `start`. `query#0` holds the answers, and names with `#` are made by the compiler.

    %% What the case shows
    the program before, with a query
    % after
    the rules after, or "% unchanged"
"""

import re
import sys
from pathlib import Path

import pytest

from deductdb.algebra.plan import Plan
from deductdb.algebra.printing import show_plan
from deductdb.analysis.catalog import Column, Table
from deductdb.analysis.check import analyse
from deductdb.analysis.variables import signed_atoms
from deductdb.cost.cardinality import stored_cardinalities
from deductdb.options import Options
from deductdb.rewrite.context import PassContext
from deductdb.rewrite.pipeline import PASSES
from deductdb.syntax.reader import parse_program

FIXTURES = Path(__file__).parent / "fixtures"
NAMED = {each.__name__: each for each in PASSES}
# Magic sets apply these, for each demand that they suit.
FACTORING = dict.fromkeys(("linear_recursion", "path_constraints"), NAMED["magic_sets"])


class IntegerTables:
    def __init__(self, program):
        bodies = (each.body for each in (*program.clauses, *program.queries))
        atoms = (atom for body in bodies for atom, _ in signed_atoms(body))
        defined = {"range", *(clause.head.predicate for clause in program.clauses)}
        self.arities = {a.predicate: len(a.arguments) for a in atoms if a.predicate not in defined}

    def find(self, name):
        if name not in self.arities:
            return None
        columns = tuple(Column(f"c{index}", "integer") for index in range(self.arities[name]))
        return Table(name, columns, size=3 if name == "start" else 1000)

    def names(self):
        return self.arities


def cases(path):
    for case in re.split(r"^%% ", path.read_text(), flags=re.MULTILINE)[1:]:
        title, _, text = case.partition("\n")
        before, after = text.split("% after\n")
        yield pytest.param(path.stem, before, after.strip(), id=f"{path.stem}: {title}")


def core_of(text):
    program = parse_program(text)
    return analyse(program, program.queries, IntegerTables(program), {}, ())


def rules_of(core):
    section = show_plan(Plan((), core.tables, core.goals, (), core)).split("\n\n")[0]
    return [line.strip() for line in section.splitlines()[1:]]


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [case for path in sorted(FIXTURES.glob("*.dl")) for case in cases(path)],
)
def test_a_pass_gives_the_rules_of_its_fixture(name, before, after):
    core = core_of(before)
    rewritten = rules_of(
        (NAMED | FACTORING)[name](core, PassContext(Options(), stored_cardinalities(core, None)))
    )
    if after == "% unchanged":
        assert rewritten == rules_of(core)
    else:
        assert sorted(rewritten) == sorted(after.splitlines())
        assert rewritten != rules_of(core)


@pytest.mark.parametrize("name", NAMED)
def test_a_pass_has_a_fixture_and_opens_with_an_example(name):
    assert any(case.values[2] != "% unchanged" for case in cases(FIXTURES / f"{name}.dl"))
    opening = sys.modules[NAMED[name].__module__].__doc__
    assert re.search(r"^Before.*:-.*^After.*:-", opening, re.MULTILINE | re.DOTALL)
