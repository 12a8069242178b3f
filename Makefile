# make demo            fits a photograph; IMAGE=path picks another
# make test            runs the tests
# make test-cpp        builds and installs the C++ library, and tests programs that use it
# make test-versions   runs PyTorch's tests on its oldest and newest releases; needs micromamba
# make test-nerfstudio trains nerfacto through the shim on PyTorch 2.1.2; needs micromamba
# make test-windows    cross-builds a wheel and tests it under Wine, on Debian; needs micromamba
# make test-arm        cross-builds for Linux on ARM and tests under QEMU, on Debian; needs micromamba
# make build-macos     cross-builds the module for macOS, and runs nothing; needs micromamba
# make lint            checks style and types, and the GitHub workflow; that needs micromamba
# make docs            builds the manual into build/site
# make sanitize        runs the core's tests under sanitizers, on Linux with GCC
#
# Each installs what it needs into $(VENV), and changes no other environment.

PYTHON ?= python3
VENV ?= .venv-make

python := $(VENV)/bin/python
install := $(python) -m pip install --disable-pip-version-check --quiet
print_packages := import sysconfig; print(sysconfig.get_path("purelib"))
print_photograph := import skimage; print(skimage.__path__[0] + "/data/astronaut.png")
# Small networks reach the same loops as large ones, and the CPU computes them all in float32.
sanitized_networks := float32 and (narrow or no-hidden or sdf or activation or layout or stored)
# The other tests spend their time in compilers, in training, in other people's libraries or on
# code that these reach too, as the baseline instruction set's is.
# `make sanitize sanitized_tests=tests/encodings` picks others.
sanitized_tests := $(addprefix tests/,checkpoint cli config convolution cuda/test_cache.py \
  cuda/test_toolchain.py encodings export/test_files.py pytorch/test_modules.py \
  models/test_derivatives.py test_interrupts.py::test_a_scatter_stops \
  test_interrupts.py::test_a_network_stops training/test_losses.py training/test_optimizers.py \
  training/test_resuming.py training/test_trainer.py \
  $(patsubst %,rays/test_%.py,bad_input grid rendering sampling)) \
  $(addprefix --deselect=tests/,convolution/test_example.py encodings/test_reference.py \
    convolution/test_pytorch_features.py models/test_derivatives.py::test_recorded_networks \
    models/test_derivatives.py::test_every_encoding training/test_losses.py::test_a_half \
    $(addprefix training/test_trainer.py::test_,recorded_runs pytorch_and_numpy the_kernels) \
    config/test_schemas.py::test_models_accept_what_the_factory_accepts \
    convolution/test_cuda.py::test_the_kernels_compile \
    encodings/test_deterministic.py::test_the_cpu_gives_the_same_bits \
    encodings/test_level_of_detail.py::test_boundaries) \
  -k '(not test_many_points or 3d-f2-rays or permuto-3d) and not (any_shape and chunks) \
    and not baseline and not test_fit \
    and (not (models and test_derivatives.py) or $(sanitized_networks))'
# These compile the whole core a second time, which takes every processor for minutes.
library_tests := tests/export/test_cpp.py
oldest_torch := 2.1.2
newest_torch := 2.14.1
# Training an example and starting processes take long, and depend little on the version.
version_tests := tests/pytorch tests/test_released.py tests/convolution/test_derivatives.py \
  tests/convolution/test_files.py tests/rays tests/shim/test_modules.py \
  $(addprefix --ignore=tests/pytorch/,test_distributed.py test_fit_sdf.py)
version_packages := hypothesis msgpack numpy pydantic pytest pytest-xdist pyyaml safetensors tqdm
native_sources := $(shell find CMakeLists.txt cmake include src)

.PHONY: demo test test-cpp test-versions test-windows test-arm build-macos test-nerfstudio
.PHONY: lint docs sanitize

demo: $(VENV)/has-demo
	@$(python) -m tinyenc fit "$${IMAGE:-$$($(python) -c '$(print_photograph)')}" \
	  --out out/fit.safetensors --picture out/fit.png --force

test: $(VENV)/has-examples $(VENV)/has-test $(VENV)/has-nvrtc
	$(python) -m pytest --numprocesses=auto --maxprocesses=8 --ignore=$(library_tests)

test-cpp: $(VENV)/has-examples $(VENV)/has-test $(VENV)/has-nvrtc
	$(python) -m pytest $(library_tests)

# The core does not link to PyTorch, so a copy of the package serves every release of it.
test-versions: $(VENV)/has-tinyenc $(VENV)/has-torch-$(oldest_torch) $(VENV)/has-torch-$(newest_torch)
	rm -rf $(VENV)/copy && mkdir $(VENV)/copy && cp -R python/tinyenc $(VENV)/copy
	cp "$$($(python) -c 'import tinyenc; print(tinyenc._core.__file__)')" $(VENV)/copy/tinyenc
	for version in $(oldest_torch) $(newest_torch); do \
	  PYTHONPATH=$(abspath $(VENV))/copy $(VENV)/torch-$$version/bin/python -m pytest \
	    --numprocesses=auto --maxprocesses=8 -m 'not cuda' $(version_tests) || exit; \
	done

$(VENV)/has-torch-$(oldest_torch): | $(VENV)/has-tinyenc
	micromamba create --yes --quiet --prefix $(abspath $(VENV))/torch-$(oldest_torch) \
	  --channel conda-forge 'pytorch=$(oldest_torch)=cpu_generic*' 'numpy<2' pip 'setuptools<80' \
	  python=$$($(python) -c 'import sysconfig; print(sysconfig.get_python_version())')
	$(VENV)/torch-$(oldest_torch)/bin/python -m pip install --quiet 'numpy<2' $(version_packages)
	@touch $@

$(VENV)/has-torch-$(newest_torch): | $(VENV)/has-tinyenc
	$(python) -m venv $(VENV)/torch-$(newest_torch)
	$(VENV)/torch-$(newest_torch)/bin/python -m pip install --disable-pip-version-check --quiet \
	  torch==$(newest_torch) $(version_packages)
	@touch $@

# This installs as a user of nerfstudio would, and fails if pip changes a package that was there.
test-nerfstudio: $(VENV)/has-nerfstudio
	$(VENV)/nerfstudio/bin/python -m pip install --quiet '.[torch]' ./shim
	! $(VENV)/nerfstudio/bin/python -m pip list --format=freeze | grep -vxF -f - $<
	$(VENV)/nerfstudio/bin/python tests/shim/check_nerfstudio.py

$(VENV)/has-nerfstudio: | $(VENV)/pyvenv.cfg
	micromamba create --yes --quiet --prefix $(abspath $(VENV))/nerfstudio --channel conda-forge \
	  'pytorch=$(oldest_torch)=cpu_generic*' torchvision=0.16 'numpy<2' pip 'setuptools<80' python=3.11
	$(VENV)/nerfstudio/bin/python -m pip install --quiet nerfstudio==1.1.5 'numpy<2' \
	  'torch==$(oldest_torch).*'
	$(VENV)/nerfstudio/bin/python -m pip list --format=freeze > $@

test-windows:
	PYTHON=$(PYTHON) tools/windows/test.sh

test-arm:
	PYTHON=$(PYTHON) tools/cross/test_arm.sh

build-macos:
	PYTHON=$(PYTHON) tools/cross/build_macos.sh

lint: $(VENV)/has-lint
	$(python) -m ruff check
	$(python) -m ruff format --check
	$(python) -m mypy
	git ls-files -z '*.h' '*.cpp' '*.cu' '*.cuh' | \
	  PATH="$(VENV)/bin:$$PATH" xargs -0 clang-format --dry-run --Werror
	test -d $(VENV)/actionlint || micromamba create --yes --quiet --channel conda-forge \
	  --prefix $(abspath $(VENV))/actionlint actionlint
	$(VENV)/actionlint/bin/actionlint

docs: $(VENV)/has-docs
	$(python) -m zensical build --clean --strict

# Python has no sanitizer of its own, so the runtime is preloaded, and leaks are not looked for.
# A sanitized program cannot cope with the address randomisation of newer kernels.
sanitize: $(VENV)/has-sanitized
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
	  $(VENV)/sanitized/bin/python -m pytest --numprocesses=auto --maxprocesses=8 --capture=sys \
	  -m 'not cuda and not unsanitized' $(sanitized_tests)
	for name in model checkpoint; do \
	  $(CXX) -std=c++20 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -Iinclude -pthread \
	    -o $(VENV)/$$name tests/native/$$name.cpp $(VENV)/sanitized/build/libtinyenc.a -ldl || exit; \
	done
	setarch --addr-no-randomize $(VENV)/model
	setarch --addr-no-randomize $(VENV)/checkpoint $(VENV)/sanitized --damage
	$(CXX) -std=c++20 -O1 -g -fsanitize=thread -Isrc -pthread -o $(VENV)/races \
	  tests/native/thread_pool.cpp $(addprefix src/cpu/,interruption.cpp thread_pool.cpp) \
	  src/platform/*.cpp src/platform/posix/*.cpp -ldl
	setarch --addr-no-randomize $(VENV)/races

# A second environment that borrows every package of the first but tinyenc.
$(VENV)/has-sanitized: $(VENV)/has-examples $(VENV)/has-test $(VENV)/has-nvrtc
	$(python) -m venv $(VENV)/sanitized
	@packages=$$($(python) -c '$(print_packages)'); \
	second=$$($(VENV)/sanitized/bin/python -c '$(print_packages)'); \
	echo "$$packages" | cat - "$$packages/borrowed-torch.pth" > "$$second/borrowed.pth"
	@echo "Compiling tinyenc with AddressSanitizer and UndefinedBehaviorSanitizer"
	@rm -rf $(VENV)/sanitized/build
	@$(VENV)/sanitized/bin/python -m pip install --disable-pip-version-check --quiet --no-deps \
	  --ignore-installed --editable . --config-settings=install.strip=false \
	  --config-settings=build-dir=$(VENV)/sanitized/build \
	  --config-settings=cmake.define.TINYENC_SANITIZE=address,undefined
	@touch $@

# A PyTorch that $(PYTHON) has is borrowed through a .pth file, since --system-site-packages would
# miss one in another virtual environment. With none, and no GPU, the tested release is installed.
$(VENV)/has-torch: | $(VENV)/has-tinyenc
	@packages=$$($(python) -c '$(print_packages)'); \
	if $(PYTHON) -c 'import torch; print(torch.__path__[0] + "/..")' 2>/dev/null \
	    > "$$packages/borrowed-torch.pth"; then \
	  echo "Keeping the installed PyTorch"; \
	elif ! nvidia-smi -L >/dev/null 2>&1; then \
	  echo "Installing PyTorch 2.13.0"; $(install) torch==2.13.0; \
	fi
	@$(install) 'tinyenc[torch]'
	@touch $@

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-tinyenc: pyproject.toml $(native_sources) | $(VENV)/pyvenv.cfg
	@echo "Compiling tinyenc, which takes a few minutes"
	@$(install) --editable .
	@touch $@

# The demo needs no PyTorch. scikit-image brings its photograph.
$(VENV)/has-demo: $(VENV)/has-tinyenc
	@echo "Installing what the demo needs"
	@$(install) 'tinyenc[images]' scikit-image
	@if nvidia-smi -L >/dev/null 2>&1; then $(install) 'tinyenc[cuda]'; fi
	@touch $@

$(VENV)/has-docs: $(VENV)/has-tinyenc
	@echo "Installing the 'docs' extra"
	@$(install) 'tinyenc[docs]'
	@touch $@

# A CUDA build of PyTorch pins its own NVRTC. Kernels are compiled even with no GPU: most by the
# newest NVRTC, and a sample by the oldest that serves every GPU.
$(VENV)/has-nvrtc: | $(VENV)/has-torch
	@if [ "$$(uname)" = Linux ] && $(python) -c 'import torch; exit(bool(torch.version.cuda))'; then \
	  $(install) nvidia-cuda-nvrtc 'nvidia-cuda-nvrtc-cu12==12.1.*'; \
	else $(install) 'tinyenc[cuda]'; fi
	@touch $@

# Asking by name adds an extra to the installed package, where a path would compile it again.
$(addprefix $(VENV)/has-,examples test lint): $(VENV)/has-%: $(VENV)/has-tinyenc | $(VENV)/has-torch
	@echo "Installing the '$*' extra"
	@$(install) 'tinyenc[$*]'
	@touch $@
