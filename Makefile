PYTHON ?= python3

.PHONY: demo test bench

demo: .venv/demo-ready
	.venv/bin/trueodds demo

test: .venv/test-ready
	.venv/bin/python -m pytest -n 2 --dist loadfile

bench: .venv-peers/ready
	.venv-peers/bin/python benchmarks/speed.py

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/demo-ready: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --quiet --editable .
	touch $@

.venv/test-ready: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --quiet --editable ".[test]"
	touch $@

.venv-peers/ready: pyproject.toml benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --editable . --requirement benchmarks/peers.txt
	touch $@
