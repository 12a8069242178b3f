# shellcheck shell=bash
# What the cross builds for ARM share. A script sets `work`, the folder for all that it makes, and
# then reads this file.

: "${work:?}"
mkdir -p "$work"
[ -d "$work/tools" ] || "${PYTHON:-python3}" -m venv "$work/tools"
export PATH=$work/tools/bin:$PATH
python_version=$(python -c 'import sysconfig; print(sysconfig.get_python_version())')

pip_install() { python -m pip install --disable-pip-version-check --quiet "$@"; }

# Unpacks conda-forge's Python for another platform, such as osx-arm64, into $work/python.
fetch_python() {
  [ -d "$work/python/include" ] || micromamba create --yes --quiet --channel conda-forge \
    --platform "$1" --prefix "$work/python" "python=$python_version"
}

# Builds the package into $work/package, with warnings as errors. The arguments go to CMake.
build_package() {
  pip_install cmake ninja nlohmann-json pybind11
  local packages
  packages=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  cmake -S . -B "$work/build" -G Ninja --log-level=WARNING \
    -DTINYENC_PYTHON=ON -DTINYENC_WERROR=ON -DCMAKE_PREFIX_PATH="$packages" \
    -DPython_EXECUTABLE="$work/tools/bin/python" \
    -DPython_INCLUDE_DIR="$work/python/include/python$python_version" \
    -DPYBIND11_USE_CROSSCOMPILING=ON -DPYTHON_IS_DEBUG=OFF -DPYTHON_MODULE_DEBUG_POSTFIX= \
    -DPYTHON_MODULE_EXTENSION=.so "$@"
  cmake --build "$work/build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
  rm -rf "$work/package"
  cmake --install "$work/build" --component python --prefix "$work/package" >/dev/null
  cp -R python/tinyenc "$work/package"
}
