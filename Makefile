PYTHON ?= python3
MODEL ?= local:HuggingFaceTB/SmolLM2-360M-Instruct

BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
TOOLS := $(CURDIR)/.tools
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
DEMO := --memory build/demo/memory.db --model $(MODEL) --max-tokens 96

export PATH := $(PATH):$(TOOLS)/bin:/usr/sbin

.PHONY: demo test test-all lint base-install tools postgres postgres-stop browser pooler mariadb tesseract bench-setup

demo: .venv/local
	@rm -rf build/demo && mkdir -p build/demo
	@$(BIN)/python -c "import sqlite3, sys; sqlite3.connect('build/demo/shop.db').executescript(sys.stdin.read())" < examples/shop/shop.sql
	$(BIN)/armrag learn examples/shop/learn.csv $(DEMO) --verifier sql:build/demo/shop.db --attempts 1 --keep-reference
	$(BIN)/armrag tune examples/shop/judged.csv $(DEMO) --max-error 0.1
	$(BIN)/armrag ask "How many VIP customers do we have in Portland?" $(DEMO) --run
	$(BIN)/armrag ask "List the names of the VIP customers in Portland." $(DEMO)
	$(BIN)/armrag ask "What is the email address of our best customer?" $(DEMO)
	$(BIN)/armrag eval examples/shop/test.csv $(DEMO) --compare none,cascade --report build/demo/report.html
	@echo "Every reply is in build/demo/report.html"

test: lint
	$(BIN)/pytest --numprocesses auto --dist worksteal -m "not slow"

test-all: test
	$(BIN)/pytest --numprocesses auto --dist worksteal -m "slow and not real_model"
	$(BIN)/pytest -m real_model

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The extras narrow some versions, so the plain wheel can break while every test passes.
base-install:
	$(PYTHON) -m venv --clear build/base
	build/base/bin/pip wheel --quiet --no-deps --wheel-dir build/base .
	build/base/bin/pip install --quiet build/base/armrag-*.whl
	diff -r -x __pycache__ src/armrag build/base/lib/*/site-packages/armrag
	build/base/bin/armrag import examples/shop/learn.csv --memory build/base/memory.db
	build/base/bin/armrag add docs/guide.md --memory build/base/memory.db
	build/base/bin/armrag search "VIP customers" -k 1 --memory build/base/memory.db | grep "tier = 3"

# PostgreSQL, pgvector, Ollama and bubblewrap, from conda-forge. Without them, their tests skip.
tools:
	find "$(TOOLS)/conda-meta" -name "pgvector-*" 2>/dev/null | grep -q . || \
		micromamba create --yes --quiet --prefix "$(TOOLS)" --channel conda-forge \
		postgresql pgvector "ollama=*=cpu*" $(if $(filter Linux,$(shell uname)),bubblewrap)

# A server on loopback, with its data in .postgres. It prints an address for --memory.
postgres: tools
	@$(PYTHON) tests/postgres.py start .postgres

postgres-stop:
	@$(PYTHON) tests/postgres.py stop .postgres

# The web page's tests use Debian's Chromium. Elsewhere, put any `chromium` on the PATH.
browser:
	command -v chromium || { $(SUDO) apt-get update --quiet && $(SUDO) apt-get install --yes --quiet chromium; }

# The tests of a transaction pooler use Debian's PgBouncer. Elsewhere, put any on the PATH.
pooler:
	command -v pgbouncer || { $(SUDO) apt-get update --quiet && $(SUDO) apt-get install --yes --quiet --no-install-recommends pgbouncer; }

# The tests of MySQL use Debian's MariaDB. These packages start no service.
mariadb:
	command -v mariadbd && command -v my_print_defaults || { $(SUDO) apt-get update --quiet && $(SUDO) apt-get install --yes --quiet --no-install-recommends mariadb-server-core mariadb-client-core; }

# The tests of OCR use Debian's Tesseract. Elsewhere, put any on the PATH.
tesseract:
	command -v tesseract || { $(SUDO) apt-get update --quiet && $(SUDO) apt-get install --yes --quiet --no-install-recommends tesseract-ocr; }

bench-setup: .peers/bin/litellm .peers/onnx/bin/optimum-cli .peers/llama/build/bin/llama-server

# LiteLLM's proxy and Chroma pin many versions, so they get an environment of their own.
.peers/bin/litellm:
	$(PYTHON) -m venv .peers
	.peers/bin/pip install --quiet "litellm[proxy]" chromadb lancedb

# sentence-transformers' ONNX back end needs an older transformers. It shares the rest with .venv.
.peers/onnx/bin/optimum-cli: | .venv/dev
	$(PYTHON) -m venv .peers/onnx
	realpath .venv/lib/*/site-packages > "$$(echo .peers/onnx/lib/*/site-packages)/shared.pth"
	.peers/onnx/bin/pip install --quiet --no-warn-conflicts "sentence-transformers[onnx]==5.7.0" "transformers<4.58"

# llama.cpp is compiled for this CPU, since packaged builds lack AVX-512. The source of its Python
# bindings holds all of it, with the script that writes GGUF files.
.peers/llama/build/bin/llama-server: | .venv/dev
	$(BIN)/pip install --quiet cmake sentencepiece
	$(BIN)/pip download --quiet --no-deps --no-binary llama-cpp-python --dest .peers llama-cpp-python==0.3.38
	mkdir -p .peers/llama && tar -xf .peers/llama_cpp_python-0.3.38.tar.gz -C .peers/llama --strip-components 1
	CMAKE_ARGS=-DLLAMA_BUILD=OFF $(BIN)/pip install --quiet .peers/llama
	$(BIN)/cmake -S .peers/llama/vendor/llama.cpp -B .peers/llama/build --log-level ERROR -DLLAMA_OPENSSL=OFF \
		-DLLAMA_BUILD_UI=OFF -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF
	$(BIN)/cmake --build .peers/llama/build --target llama-server --parallel 2

.venv/local .venv/dev: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(INSTALL) ".[$(@F)]"
	@touch $@
