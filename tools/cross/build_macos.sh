#!/usr/bin/env bash
# Compiles and links tinyenc for macOS on Apple silicon, with Zig's Clang. It runs on Linux and
# needs micromamba. Nothing that it builds is run.
set -euo pipefail
cd "$(dirname "$0")/../.."
work=$PWD/build/macos
source tools/cross/common.sh

pip_install ziglang==0.17.1
fetch_python osx-arm64

# CMake wants each tool as one program. Zig's linker cannot make a bundle, so the module becomes a
# shared library, which Python loads in the same way.
zig=$(python -c 'import ziglang; print(ziglang.__path__[0])')/zig
make_tool() {
  cat >"$work/$1" <<END
#!/usr/bin/env bash
exec "$zig" $* "\${@/#-bundle/-shared}"
END
  chmod +x "$work/$1"
}
# Apple's C++ library prints floating-point numbers with std::to_chars from macOS 13.3 on.
make_tool c++ -target aarch64-macos.13.3 -g0
make_tool ar
make_tool ranlib

# A thread has 512 KiB of stack on macOS, so no function may take more than half of that.
build_package -DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_SYSTEM_PROCESSOR=arm64 \
  -DCMAKE_CXX_COMPILER="$work/c++" -DCMAKE_AR="$work/ar" -DCMAKE_RANLIB="$work/ranlib" \
  -DCMAKE_CXX_FLAGS=-Wframe-larger-than=262144

# A module may leave symbols for Python to supply, so only a program shows that none is missing.
"$work/c++" -std=c++20 -Iinclude -o "$work/checkpoint" tests/native/checkpoint.cpp \
  "$work/build/libtinyenc.a"
echo "Built $work/package/tinyenc/_core.so"
