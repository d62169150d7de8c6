import importlib.metadata
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from deductdb.errors import install_hint

ROOT = Path(__file__).resolve().parent.parent


def test_a_wheel_holds_every_module_and_grammar(tmp_path):
    # Built from a copy, since setuptools would also take what an earlier build left behind.
    for folder in ("deductdb", "grammar"):
        shutil.copytree(
            ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, tmp_path)
    sources = {str(path.relative_to(tmp_path)) for path in tmp_path.glob("*/**/*.*")}
    expected = {name if name.startswith("deductdb/") else f"deductdb/{name}" for name in sources}

    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True)

    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
    assert {"deductdb/py.typed", "deductdb/grammar/datalog.lark"} <= expected


@pytest.mark.parametrize("extra", ["cluster", "markov", "parquet", "postgresql", "xlsx"])
def test_an_install_hint_names_the_packages_of_its_extra(extra):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    expected = ["pip", "install", *project["optional-dependencies"][extra]]
    given = shlex.split(install_hint(extra))
    assert [word.partition(">=")[0] for word in given] == [e.partition(">=")[0] for e in expected]


def test_an_install_hint_for_a_clone_that_is_not_installed(monkeypatch):
    def requires(name):
        raise importlib.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(importlib.metadata, "requires", requires)
    assert install_hint("xlsx").endswith("pip install '.[xlsx]'")


def test_nothing_sends_users_to_a_package_index_for_deductdb():
    files = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("deductdb/**/*.py")]
    from_index = re.compile(r"pip install ['\"]?deductdb|deductdb\[")
    assert [file for file in files if from_index.search(file.read_text(encoding="utf-8"))] == []
