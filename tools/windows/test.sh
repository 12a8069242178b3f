#!/usr/bin/env bash
# Cross-builds a wheel for Windows, installs it in a Windows Python under Wine, and tests it there.
# It needs Debian on x86-64 and micromamba, and keeps what it makes in build/windows.
#
#   tools/windows/test.sh                     the tests that tools/windows/tests.txt lists
#   tools/windows/test.sh tests/cli -k pipe   any other arguments of pytest
set -euo pipefail
cd "$(dirname "$0")/../.."

work=$PWD/build/windows
host_python=${PYTHON:-python3}
version=$($host_python -c 'import sysconfig; print(sysconfig.get_python_version())')
prefix=$work/python
pip=("$work/venv/bin/python" -m pip --disable-pip-version-check --quiet)

export WINEPREFIX=$work/wine WINEDEBUG=-all LC_ALL=C.UTF-8
# Wine must not wait in a debugger, or offer to install .NET and a browser. Its own C and C++
# libraries lack functions of NumPy's and crash on exceptions of PyTorch's, so Microsoft's are used.
export WINEDLLOVERRIDES='winedbg.exe,mscoree,mshtml='
WINEDLLOVERRIDES+=';ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b'
# PyTorch's OpenMP library asks about the processors in a way that Wine 8 cannot answer.
export KMP_AFFINITY=disabled

# Runs a step unless it has succeeded before, with this version of the script.
once() {
  [ "$work/has-$1" -nt "$0" ] && return
  "install_$1"
  touch "$work/has-$1"
}

# Under Wine, Python cannot start if a standard stream is a plain file, so it gets pipes.
windows_python() {
  : | wine "$prefix/python.exe" "$@" 2>&1 | cat
}

install_tools() {
  local packages=(wine wine64 clang-19 lld-19 g++-mingw-w64-x86-64-posix)
  if ! dpkg --status "${packages[@]}" >/dev/null 2>&1; then
    apt-get update
    apt-get install --yes --no-install-recommends "${packages[@]}"
  fi
  $host_python -m venv "$work/venv"
  # In a fixed place, unlike those of pip's own build environment, these let a second build be short.
  "${pip[@]}" install cmake ninja nlohmann-json pybind11 scikit-build-core
}

install_python() {
  rm -rf "$prefix" "$work"/has-{wine,packages}
  micromamba create --yes --quiet --prefix "$prefix" --platform win-64 --channel conda-forge \
    "python=$version"
  # micromamba puts pip where Linux would have it, and Windows cannot tell `lib` from `Lib`.
  mv "$prefix/lib/python$version/site-packages"/* "$prefix/Lib/site-packages"
  rm -r "${prefix:?}/lib"
}

install_wine() {
  wineboot --init >/dev/null 2>&1
  winecfg -v win10 >/dev/null 2>&1
  clang-19 --target=x86_64-w64-mingw32 -fuse-ld=lld-19 -shared tools/windows/process_prng.c \
    -o "$prefix/bcryptprimitives.dll"
}

# Linux's pip is many times faster than one under Wine, but it chooses dependencies as for Linux.
# So the list names those that only Windows has, and PyTorch comes without its own, which are CUDA's.
install_packages() {
  local install=("${pip[@]}" install --target "$prefix/Lib/site-packages" --upgrade --no-compile
    --platform win_amd64 --only-binary=:all: --no-warn-conflicts)
  "${install[@]}" --requirement tools/windows/requirements.txt
  "${install[@]}" --no-deps torch==2.13.0
}

build_wheel() {
  rm -rf "$work/dist"
  _PYTHON_HOST_PLATFORM=win-amd64 SETUPTOOLS_EXT_SUFFIX=.cp${version/./}-win_amd64.pyd \
    "${pip[@]}" wheel . --no-deps --no-build-isolation --wheel-dir "$work/dist" \
    --config-settings=build-dir="$work/cmake" \
    --config-settings=cmake.define.CMAKE_TOOLCHAIN_FILE="$PWD/tools/windows/mingw.cmake" \
    --config-settings=cmake.define.TINYENC_WERROR=ON \
    --config-settings=cmake.define.PYBIND11_USE_CROSSCOMPILING=ON \
    --config-settings=cmake.define.Python_INCLUDE_DIR="$prefix/include" \
    --config-settings=cmake.define.Python_LIBRARY="$prefix/libs/python${version/./}.lib"
}

mkdir -p "$work"
once tools
once python
echo "Compiling tinyenc for Windows, and installing Wine's packages meanwhile"
{ once wine; once packages; } &
build_wheel
wait $!

windows_python -m pip install --quiet --no-index --no-deps --force-reinstall \
  --no-warn-script-location build/windows/dist/tinyenc-*-win_amd64.whl
[ $# -gt 0 ] || set -- @tools/windows/tests.txt
windows_python -m pytest -p no:cacheprovider "$@"
