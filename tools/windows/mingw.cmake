# Cross-compiles for 64-bit Windows with Debian's Clang, against the headers and libraries of MinGW.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_CXX_COMPILER_TARGET x86_64-w64-mingw32)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-fuse-ld=lld-19 -static -pthread")
set(CMAKE_MODULE_LINKER_FLAGS_INIT "-fuse-ld=lld-19 -pthread")
