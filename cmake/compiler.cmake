# Refuses the compilers that cannot build tinyenc, and sets the flags that all its sources need.
if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR "Building tinyenc on Windows needs clang-cl, because MSVC has no vector "
          "extensions. In the Visual Studio Installer, add \"C++ Clang tools for Windows\" and build "
          "again. If CXX names cl, set it to clang-cl; a project that adds tinyenc as a subdirectory "
          "passes -T ClangCL to CMake.")
elseif(WIN32 AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  message(FATAL_ERROR "Building tinyenc on Windows needs clang-cl or MinGW's Clang, because GCC "
          "misaligns AVX values on the stack there (GCC bug 54412), which crashes.")
endif()

# From here on, MSVC means clang-cl. It takes a flag of GCC's after this prefix, and without the
# prefix it would ignore -ffp-contract, and read -Wall and -O1 as other flags.
if(MSVC)
  set(gnu /clang:)
  add_compile_options(/W4 /utf-8 /EHsc /bigobj)
else()
  set(gnu "")
  add_compile_options(-Wall -Wextra)
endif()

# A fused multiply-add that the source does not spell out can change a level's size.
add_compile_options(${gnu}-ffp-contract=off $<$<BOOL:${TINYENC_WERROR}>:-Werror>)

# Python for Windows comes without a C++ library, and one that another package has loaded may be too
# old for us, so the extension holds its own.
if(TINYENC_PYTHON AND MSVC)
  set(CMAKE_MSVC_RUNTIME_LIBRARY "MultiThreaded$<$<CONFIG:Debug>:Debug>")
elseif(TINYENC_PYTHON AND MINGW)
  add_link_options(-static)
endif()

if(TINYENC_SANITIZE)
  add_compile_options(-fsanitize=${TINYENC_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${TINYENC_SANITIZE})
endif()
