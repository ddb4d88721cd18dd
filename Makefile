PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint kafka chaos soak bench installs

demo: .venv/has-daemon
	$(BIN)/dicewatch demo --open

test: .venv/has-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: .venv/has-daemon
	$(BIN)/python -m tests.support.kafka

chaos: .venv/has-test
	$(BIN)/python -m tests.chaos.campaign
	$(BIN)/python -m tests.chaos.takeover
	$(BIN)/python -m tests.chaos.quotas

soak: .venv/has-test
	$(BIN)/python -m tests.chaos.soak

bench: .venv/has-test .venv/has-bench
	$(BIN)/python -m tests.bench

installs: .venv/has-test
	$(BIN)/python -m tests.installs

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-daemon: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@ .venv/has-daemon
