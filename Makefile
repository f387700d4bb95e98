PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$(PATH)

.PHONY: setup demo test lint format

setup: $(READY)

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements-dev.txt --editable '.[all]'
	touch $@

demo: $(READY)
	$(BIN)/tiebreak fit examples/train.jsonl -o out/selector
	$(BIN)/tiebreak select examples/test.jsonl --selector out/selector -o out/picks.jsonl
	$(BIN)/tiebreak evaluate examples/test.jsonl --selector out/selector --html out/report.html

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
