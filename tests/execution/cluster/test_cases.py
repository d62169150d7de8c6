"""The cases with known answers, and some of Soufflé's own programs, on three partitions."""

import pytest

import deductdb
from tests import test_cases as cases
from tests.souffle import test_shared_cases as souffle_cases
from tests.souffle.conftest import folder  # noqa: F401

pytestmark = pytest.mark.usefixtures("simulated", "all_large")

WITHOUT_DATA = {
    name: case for name, case in cases.CASES.items() if "load" not in case and "db" not in case
}


@pytest.mark.parametrize("case", WITHOUT_DATA.values(), ids=WITHOUT_DATA)
def test_case(case, tmp_path, monkeypatch):
    connect = deductdb.connect
    monkeypatch.setattr(
        deductdb, "connect", lambda *a, **options: connect(*a, **options, cluster=3)
    )
    cases.test_case(case, "auto", tmp_path)


@pytest.mark.parametrize("name", souffle_cases.CASES)
def test_souffle_case(folder, shared, name, monkeypatch):  # noqa: F811
    output = folder.output
    monkeypatch.setattr(folder, "output", lambda *given: output(*given, "--cluster", "3"))
    souffle_cases.test_case(folder, shared, name)
