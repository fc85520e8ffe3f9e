PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint

demo: .venv/demo
	$(BIN)/onmoe run river-imagesegments --compare --report build/report.html
	$(BIN)/onmoe run river-airlinepassengers --time month --delay 3mo --save build/airline.model --report build/forecast.html
	$(BIN)/onmoe forecast build/airline.model --steps 3 --quantiles 0.1,0.9

test: .venv/test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/demo: EXTRAS = plot
.venv/test: EXTRAS = test
.venv/lint: EXTRAS = test,lint
.venv/demo .venv/test .venv/lint: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[$(EXTRAS)]'
	touch $@
