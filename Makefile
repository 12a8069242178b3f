# make demo   fits a photograph; IMAGE=path picks another
# make test   runs all the tests
# make lint   checks style and types
#
# Each installs what it needs into $(VENV), and changes no other environment.

PYTHON ?= python3
VENV ?= .venv-make

python := $(VENV)/bin/python
install := $(python) -m pip install --disable-pip-version-check --quiet
native_sources := $(shell find CMakeLists.txt cmake include src)

.PHONY: demo test lint

demo: $(VENV)/has-examples
	@$(python) examples/fit_image.py $${IMAGE:+"$$IMAGE"}

test: $(VENV)/has-examples $(VENV)/has-test $(VENV)/has-nvrtc
	$(python) -m pytest --numprocesses=auto --maxprocesses=8

lint: $(VENV)/has-lint
	$(python) -m ruff check
	$(python) -m ruff format --check
	$(python) -m mypy
	git ls-files -z '*.h' '*.cpp' '*.cuh' | \
	  PATH="$(VENV)/bin:$$PATH" xargs -0 clang-format --dry-run --Werror

# A PyTorch that $(PYTHON) has is borrowed through a .pth file, since --system-site-packages would
# miss one in another virtual environment. With none, and no GPU, the tested release is installed.
$(VENV)/has-torch:
	$(PYTHON) -m venv $(VENV)
	@packages=$$($(python) -c 'import sysconfig; print(sysconfig.get_path("purelib"))'); \
	if $(PYTHON) -c 'import torch; print(torch.__path__[0] + "/..")' 2>/dev/null \
	    > "$$packages/borrowed-torch.pth"; then \
	  echo "Keeping the installed PyTorch"; \
	elif ! nvidia-smi -L >/dev/null 2>&1; then \
	  echo "Installing PyTorch 2.13.0"; $(install) torch==2.13.0; \
	fi
	@touch $@

$(VENV)/has-tinyenc: pyproject.toml $(native_sources) | $(VENV)/has-torch
	@echo "Compiling tinyenc, which takes a minute or two"
	@$(install) --editable '.[torch]'
	@touch $@

# A CUDA build of PyTorch brings the NVRTC that suits the driver. Others need one to compile kernels.
$(VENV)/has-nvrtc: | $(VENV)/has-tinyenc
	@if [ "$$(uname)" = Linux ] && $(python) -c 'import torch; exit(bool(torch.version.cuda))'; then \
	  $(install) 'tinyenc[cuda]'; \
	fi
	@touch $@

# Asking by name adds an extra to the installed package, where a path would compile it again.
$(addprefix $(VENV)/has-,examples test lint): $(VENV)/has-%: $(VENV)/has-tinyenc
	@echo "Installing the '$*' extra"
	@$(install) 'tinyenc[$*]'
	@touch $@
