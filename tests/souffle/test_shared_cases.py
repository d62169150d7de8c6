"""Soufflé's own test programs. The whole set is run by ../shared/souffle-cases/check.py."""

import runpy

import pytest

CASES = [
    "evaluation/aggregate_witnesses",
    "evaluation/aggregates_complex",
    "evaluation/aggregates_nested",
    "evaluation/aliases",
    "evaluation/arithm",
    "evaluation/bad_regex",
    "evaluation/eqrel_mod",
    "evaluation/float_operations",
    "evaluation/inline_negation2",
    "evaluation/inline_unification",
    "evaluation/match",
    "evaluation/range",
    "evaluation/components3",
    "evaluation/inline_records",
    "evaluation/subsumption",
    "example/sort",
    "semantic/inherit_argument_override",
    "semantic/leq",
    "semantic/load_adt2",
    "semantic/subsumption_multiple_rules",
]


@pytest.mark.parametrize("name", CASES)
def test_case(folder, shared, name):
    rows = runpy.run_path(shared / "souffle-cases" / "check.py")["rows"]
    case = shared / "souffle-cases" / name
    folder.output((case / f"{case.name}.dl").read_text(), "-F", str(case / "facts"))
    expected = {file.name: rows(file) for file in case.glob("*.csv")}
    assert expected
    assert {name: rows(folder.path / name) for name in expected} == expected
