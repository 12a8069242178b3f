#!/usr/bin/env bash
# Cross-builds tinyenc for Linux on ARM, and runs tests in an ARM Python under QEMU. It needs Debian
# or Ubuntu, and micromamba. Arguments go to pytest, in place of the usual tests.
set -euo pipefail
cd "$(dirname "$0")/../.."
work=$PWD/build/arm
source tools/cross/common.sh

if ! hash aarch64-linux-gnu-g++ qemu-aarch64 2>/dev/null; then
  apt-get update
  apt-get install --yes --no-install-recommends g++-aarch64-linux-gnu qemu-user
fi

fetch_python linux-aarch64
packages=$work/python/lib/python$python_version/site-packages
install_for_arm() {
  pip_install --target "$packages" --upgrade --only-binary=:all: --no-warn-conflicts \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 "$@"
}
if [ ! -d "$packages/torch" ]; then
  install_for_arm hypothesis msgpack numpy pydantic pytest pytest-xdist pyyaml safetensors tqdm \
    filelock fsspec jinja2 networkx sympy
  # This release's wheel for ARM has no CUDA. pip would choose its dependencies as for x86-64, and
  # so fetch CUDA, which is why they are named above.
  install_for_arm --no-deps torch==2.9.1
fi

# Python takes this script for its own executable, so the processes that it starts are emulated too.
# The Cortex-A72 has only what every 64-bit ARM processor has.
arm_python=$work/python/bin/emulated-python
cat >"$arm_python" <<END
#!/bin/sh
exec qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu -0 "\$0" "$work/python/bin/python" "\$@"
END
chmod +x "$arm_python"

build_package -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++

echo "Checking that the vector loops call no mathematical function"
calls=$(find "$work/build/CMakeFiles/tinyenc_baseline.dir" -name '*.o' \
  -exec aarch64-linux-gnu-nm --undefined-only --just-symbols {} +)
if grep -Ev '^$|tinyenc|^mem(cpy|move|set)$|^__stack_chk|_chk$|^_GLOBAL_OFFSET' <<<"$calls"; then
  echo "The vector loops call the functions above, so some operation has no NEON form" >&2
  exit 1
fi

[ $# -gt 0 ] || set -- \
  tests/encodings/test_{vectors,types,wild_inputs}.py \
  tests/models/test_derivatives.py::test_{recorded_networks,every_activation} \
  tests/training/test_losses.py::test_recorded_losses_in_numpy \
  tests/training/test_optimizers.py::test_recorded_optimizers \
  tests/training/test_trainer.py::test_recorded_runs \
  tests/convolution/test_values.py::test_{every_instruction_set,each_form_of_the_kernel} \
  tests/test_processors.py::test_the_{paths_are_those_that_the_kernel_reports,default_follows_the_affinity}
export PYTHONPATH=$work/package
"$arm_python" -m pytest --numprocesses=auto --maxprocesses=8 -m 'not cuda' "$@"
