PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PEERS := .venv-peers
PYTHONS ?= python3.11 python3.13
GYMNASIUMS ?= 1.0.0 1.1.0 1.2.2

.PHONY: demo test check docs figures install dist check-install check-gymnasium surface studies bench bench-windows bench-frames bench-align bench-audit bench-latent bench-frames-accuracy bench-faults bench-interrupts bench-placing bench-changes bench-accuracy bench-field bench-designs bench-effects bench-lags bench-coverage bench-plan bench-no-anchors bench-large bench-outside bench-fetch lock
.NOTPARALLEL:

demo: $(READY)
	@$(BIN)/leadline demo

test: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python scripts/check_private.py

# The variable silences the theme's notice about MkDocs 2, which pyproject.toml rules out. A warning fails the build.
docs: $(READY)
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

figures: $(READY)
	$(BIN)/python scripts/figures.py

install: $(READY)

dist: $(READY)
	$(BIN)/uv build --quiet --clear
	$(BIN)/python scripts/check_dist.py

check-install: dist
	$(BIN)/python scripts/check_install.py $(PYTHONS)

check-gymnasium: $(READY)
	$(BIN)/python scripts/check_gymnasium.py $(GYMNASIUMS)

surface: $(READY)
	$(BIN)/python tests/surface.py

studies: $(READY)
	$(BIN)/leadline study all --out build/studies
	cp build/studies/claims.csv docs/claims.csv

bench: bench-frames bench-align bench-audit bench-latent bench-lags bench-windows

bench-windows: $(READY) $(PEERS)/.ready
	$(BIN)/python benchmarks/window_speed.py --peer-python $(PEERS)/bin/python

bench-frames: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints requirements.lock --group bench
	$(BIN)/python benchmarks/frames_speed.py

bench-align: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints requirements.lock --group bench
	$(BIN)/python benchmarks/align_speed.py

bench-latent: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints requirements.lock --group bench
	$(BIN)/python benchmarks/latent_speed.py

bench-audit: $(READY)
	$(BIN)/python benchmarks/audit_speed.py

bench-frames-accuracy: $(READY)
	$(BIN)/python benchmarks/acting.py
	$(BIN)/python benchmarks/frames_accuracy.py
	$(BIN)/python benchmarks/faults.py
	$(BIN)/python benchmarks/real_frames.py
	$(BIN)/python examples/pointmaze.py

bench-interrupts: $(READY)
	$(BIN)/python benchmarks/interrupts.py

bench-placing: $(READY)
	$(BIN)/python benchmarks/placing.py

bench-changes: $(READY)
	$(BIN)/python benchmarks/changing_shifts.py

bench-faults: $(READY)
	$(BIN)/python benchmarks/fault_coverage.py

bench-no-anchors: $(READY)
	$(BIN)/python benchmarks/no_anchors.py

bench-accuracy: $(READY)
	$(BIN)/python benchmarks/accuracy.py
	$(BIN)/python benchmarks/latent_speed.py --decisions

bench-field: $(READY)
	$(BIN)/python benchmarks/field.py

bench-designs: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints requirements.lock --group bench
	$(BIN)/python benchmarks/designs.py

bench-effects: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints requirements.lock --group bench
	$(BIN)/python benchmarks/effects.py

bench-lags: $(READY)
	$(BIN)/python benchmarks/lag_speed.py
	$(BIN)/python benchmarks/large_default.py

bench-coverage: $(READY)
	$(BIN)/python benchmarks/window_coverage.py

bench-large: $(READY)
	$(BIN)/python benchmarks/large_logs.py

bench-outside: $(READY)
	$(BIN)/python benchmarks/outside_models.py

bench-fetch: $(READY)
	$(BIN)/python benchmarks/fetch_push.py

bench-plan: $(READY)
	$(BIN)/python benchmarks/plan_forecast.py

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make lock" --group dev pyproject.toml --output-file requirements.lock

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "leadline needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock uv

$(READY): pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --requirements requirements.lock --editable .
	$(BIN)/python -m compileall -q src
	@touch $@

$(PEERS)/.ready: pyproject.toml
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --upgrade "pip>=25.1"
	$(PEERS)/bin/python -m pip install --quiet --group peers
	@touch $@
