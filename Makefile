# Each target makes the virtual environment that it needs. PYTHON must be 3.11 or newer.
PYTHON ?= python3

EXTRAS_demo :=
EXTRAS_test := [test]
EXTRAS_lint := [test,lint]
EXTRAS_benchmarks := [benchmarks]

.PHONY: demo test lint benchmarks clean

demo: .venv-demo/installed
	.venv-demo/bin/deductdb run examples/wordnet/wordnet.dl --load hypernym=examples/wordnet/hypernym.csv.gz

# Many tests start a process, which would else compile the source anew under PYTHONDONTWRITEBYTECODE.
test: .venv-test/installed
	.venv-test/bin/python -m compileall -q deductdb
	.venv-test/bin/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv-lint/installed
	.venv-lint/bin/ruff check
	.venv-lint/bin/ruff format --check
	.venv-lint/bin/mypy
	.venv-lint/bin/lint-imports

benchmarks: .venv-benchmarks/installed
	.venv-benchmarks/bin/python -m benchmarks.workloads $(ARGS)

clean:
	rm -rf .venv-demo .venv-test .venv-lint .venv-benchmarks build dist

.venv-%/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --editable ".$(EXTRAS_$*)"
	@touch $@
