PYTHON ?= python3
VENV ?= .venv
DEMO_VENV ?= .venv-demo
BIN := $(VENV)/bin
TOOLS := .tools/forge
TYPED := $(wildcard autofix rules scripts)

.PHONY: test quick coverage tools lint format demo clean

PORTABLE := portable-3.10 portable-3.14

# The other Pythons are tried while torch is being installed.
test:
	$(MAKE) -j 2 lint $(PORTABLE) tools
	$(BIN)/pytest -n 2

# Some tests of every package, in under two minutes.
quick: $(VENV)/.installed
	$(BIN)/pytest -n 2 @tests/quick.txt

# Apart from `test`, since measuring every subprocess about doubles the time.
coverage: $(VENV)/.installed tools
	$(BIN)/pytest -n 2 --cov

# The tests that need no torch, on the oldest and the newest Python.
portable-%:
	@if ! command -v micromamba >/dev/null; then \
		echo 'micromamba is not on the PATH, so Python $* is not tried.'; [ -z "$$CI" ]; \
	else \
		{ [ -x .tools/python-$*/bin/python ] || micromamba create --quiet --yes \
			--prefix "$(abspath .tools)/python-$*" --override-channels --channel conda-forge 'python=$*' pip; } && \
		.tools/python-$*/bin/python -m pip install --quiet --editable '.[portable]' && \
		.tools/python-$*/bin/python -m pytest -q -p no:cacheprovider @tests/portable.txt; \
	fi

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(TYPED)

format: $(VENV)/.installed
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

# Repairs a scratch copy, so the example keeps its bug. diff exits with 1 when the files differ.
demo: $(DEMO_VENV)/.installed
	@scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	cp examples/actor_critic.py "$$scratch" && \
	echo '$$ autofix actor_critic.py' && \
	(cd "$$scratch" && "$(abspath $(DEMO_VENV))/bin/autofix" actor_critic.py) && echo && \
	{ diff -u -L a/actor_critic.py -L b/actor_critic.py \
		examples/actor_critic.py "$$scratch/actor_critic.py"; test $$? -eq 1; }

# The bot's tests start Gitea and run actionlint. Without these they skip, or fail under CI=true.
tools:
	@if [ -x $(TOOLS)/bin/gitea ] && [ -x $(TOOLS)/bin/actionlint ]; then :; \
	elif command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix "$(abspath $(TOOLS))" \
			--override-channels --channel conda-forge 'gitea=1.25' 'actionlint=1.7' || \
		echo 'Gitea and actionlint could not be installed.'; \
	else echo 'micromamba is not on the PATH, so Gitea and actionlint are not installed.'; fi

# torch goes first, or another package could pull in a newer and far larger build. An editable
# install has no bytecode, which costs every run a fifth of a second where Python may not write it.
$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet torch==2.13.0
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	$(BIN)/python -m compileall -q autofix rules
	touch $@

# The tool alone: it needs no torch.
$(DEMO_VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(DEMO_VENV)
	$(DEMO_VENV)/bin/python -m pip install --quiet --editable .
	touch $@

clean:
	rm -rf .venv .venv-demo .tools build dist *.egg-info
	rm -rf tests/__pycache__ .hypothesis .mypy_cache .pytest_cache .ruff_cache
