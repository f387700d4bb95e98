PYTHON ?= python3
BIN := .venv/bin
PLAIN := .venv/.plain
READY := .venv/.installed
# The table and the verdict, out of all that `evaluate` prints.
BRIEFLY := awk 'NR >= 3 && NR <= 10; /^Next:/ { print "\n" last } { last = $$0 }'
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$(PATH)

.PHONY: setup openmp demo test docs lint format

setup: $(READY)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

$(PLAIN): pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(READY): pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --requirement requirements-dev.txt --editable '.[all]'
	touch $@ $(PLAIN)

# LightGBM's wheels use the system's OpenMP, which slim images and macOS lack.
openmp: $(PLAIN)
	@if ! $(BIN)/python -c 'import lightgbm' 2>/dev/null; then \
	  if [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
	    apt-get update -qq && apt-get install -y -qq --no-install-recommends libgomp1; \
	  else \
	    echo 'LightGBM needs OpenMP. Run `sudo apt-get install libgomp1`, or on macOS `brew install libomp`.' >&2; \
	    exit 1; \
	  fi; \
	fi

demo: openmp
	@mkdir -p out
	@echo '== With no labels: three files of answers, one a model'
	cd out && ../$(BIN)/python ../examples/split.py
	$(BIN)/tiebreak fit out/answers -o out/selector
	$(BIN)/tiebreak select out/answers --selector out/selector -o out/picks.jsonl
	@echo; echo '== Those picks, checked against the gold answers'
	$(BIN)/tiebreak grade out/answers out/gold.jsonl -o out/graded.jsonl
	$(BIN)/tiebreak evaluate out/graded.jsonl --selector out/selector > out/no-labels.txt
	@echo; $(BRIEFLY) out/no-labels.txt
	@echo; echo '== With labels: a selector that learns from them, cross-validated'
	$(BIN)/tiebreak evaluate out/graded.jsonl --html out/report.html > out/labels.txt
	@echo; $(BRIEFLY) out/labels.txt
	@echo; echo 'The picks are in out/picks.jsonl, and the full findings in out/report.html.'

test: $(READY)
	$(BIN)/pytest

# Rewrites the output that the docs show, and the API page.
docs: $(READY)
	REFRESH_DOCS=1 $(BIN)/pytest tests/test_docs.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
