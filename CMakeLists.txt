cmake_minimum_required(VERSION 3.20...3.31)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
include(cmake/prefer_clang_cl.cmake)
project(tinyenc VERSION ${version} LANGUAGES CXX)

option(TINYENC_PYTHON "Build the Python extension" OFF)
option(TINYENC_WERROR "Treat warnings as errors" OFF)
set(TINYENC_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(cmake/compiler.cmake)

find_package(Threads REQUIRED)
# The copy on PyPI has headers, but no CMake config.
find_path(NLOHMANN_JSON_INCLUDE_DIR nlohmann/json.hpp PATH_SUFFIXES nlohmann_json/include)
if(NOT NLOHMANN_JSON_INCLUDE_DIR)
  message(FATAL_ERROR "Building tinyenc needs the headers of nlohmann/json 3.11 or newer. Install "
          "nlohmann-json3-dev (apt), json-devel (dnf) or nlohmann-json (Homebrew, vcpkg), or pass "
          "-DNLOHMANN_JSON_INCLUDE_DIR=<the folder that holds nlohmann/json.hpp>.")
endif()

set(generated ${PROJECT_BINARY_DIR}/generated)

file(GLOB math_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include
     include/tinyenc/math/*.h)
list(TRANSFORM math_headers REPLACE "(.+)" "#include \"\\1\"" OUTPUT_VARIABLE math_includes)
list(JOIN math_includes "\n" math_includes)
file(CONFIGURE OUTPUT ${generated}/all_maths.h CONTENT "#pragma once\n${math_includes}\n")

# Only the kernels of rays include these, so no other kernel pays for parsing them.
file(GLOB ray_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include
     include/tinyenc/math/rays/*.h)
list(APPEND math_headers tinyenc/activation.h ${ray_headers})
file(GLOB kernels CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/cuda/kernels/*)
list(TRANSFORM math_headers PREPEND ${PROJECT_SOURCE_DIR}/include/ OUTPUT_VARIABLE math_files)
list(TRANSFORM kernels PREPEND ${PROJECT_SOURCE_DIR}/src/ OUTPUT_VARIABLE kernel_files)
set(embedded_names all_maths.h ${math_headers} ${kernels})
set(embedded_files ${generated}/all_maths.h ${math_files} ${kernel_files})
add_custom_command(
  OUTPUT ${generated}/embedded.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${generated}/embedded.cpp "-DNAMES=${embedded_names}"
          "-DFOLDERS=${generated};${PROJECT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}/src"
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${embedded_files} cmake/embed.cmake
  VERBATIM)

file(GLOB factory_sources CONFIGURE_DEPENDS src/config/*.cpp src/encodings/*.cpp src/networks/*.cpp
     src/losses/*.cpp src/optimizers/*.cpp)
file(GLOB runtime_sources CONFIGURE_DEPENDS src/api/*.cpp src/core/*.cpp src/cpu/*.cpp src/cuda/*.cpp
     src/cuda/jit/*.cpp src/cuda/launch/*.cpp)
if(WIN32)
  set(system windows)
else()
  set(system posix)
endif()
file(GLOB file_sources CONFIGURE_DEPENDS src/checkpoint/*.cpp src/files/*.cpp src/platform/*.cpp
     src/platform/${system}/*.cpp)
add_library(tinyenc STATIC ${factory_sources} ${runtime_sources} ${file_sources}
            ${generated}/embedded.cpp)
target_compile_features(tinyenc PUBLIC cxx_std_20)
target_include_directories(tinyenc PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           PRIVATE src ${generated})
target_include_directories(tinyenc SYSTEM PRIVATE ${NLOHMANN_JSON_INCLUDE_DIR})
target_link_libraries(tinyenc PRIVATE Threads::Threads ${CMAKE_DL_LIBS}
                      $<$<PLATFORM_ID:Windows>:advapi32>)

# Compiles src/cpu/vector/ for one instruction set, into a namespace of that name.
file(GLOB vector_sources CONFIGURE_DEPENDS src/cpu/vector/*.cpp)
# By itself, GCC finds the loops over a point's corners too long to unroll.
set_source_files_properties(
  src/cpu/vector/table_maths.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:--param=max-completely-peeled-insns=3000>)
function(add_cpu_path path)
  add_library(tinyenc_${path} OBJECT ${vector_sources})
  target_compile_features(tinyenc_${path} PRIVATE cxx_std_20)
  target_include_directories(tinyenc_${path} PRIVATE include src ${generated})
  target_compile_definitions(tinyenc_${path} PRIVATE TINYENC_CPU_PATH=${path})
  target_compile_options(tinyenc_${path} PRIVATE ${gnu}-fno-math-errno -Wno-psabi ${ARGN})
  # GCC 12 may rewrite a loop's stores as offsets from null, take them for stores that cannot
  # happen, and then drop the calls of their function.
  target_compile_options(tinyenc_${path} PRIVATE
                         $<$<CXX_COMPILER_ID:GNU>:-fno-delete-null-pointer-checks>)
  target_sources(tinyenc PRIVATE $<TARGET_OBJECTS:tinyenc_${path}>)
endfunction()

add_cpu_path(baseline)
add_cpu_path(float64 -DTINYENC_FLOAT64 $<$<NOT:$<CONFIG:Debug>>:${gnu}-O2>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_path(avx2 -mavx2 -mfma -mf16c)
  add_cpu_path(avx512 -mavx2 -mfma -mf16c -mavx512f -mavx512dq -mavx512bw -mavx512vl)
endif()

include(cmake/install.cmake)

if(TINYENC_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS src/bindings/*.cpp)
  # NO_EXTRAS leaves out link-time optimisation, which is slow and would mix instruction sets.
  pybind11_add_module(_core MODULE NO_EXTRAS ${binding_sources})
  target_include_directories(_core PRIVATE src ${generated})
  target_compile_definitions(_core PRIVATE TINYENC_VERSION="${PROJECT_VERSION}")
  target_link_libraries(_core PRIVATE tinyenc)
  if(MINGW)
    # pybind11's std::call_once shares thread-local variables with libstdc++, which emulates them.
    target_compile_options(_core PRIVATE -femulated-tls)
  endif()
  install(TARGETS _core DESTINATION tinyenc COMPONENT python)
  install(DIRECTORY schemas DESTINATION tinyenc COMPONENT python)
endif()

# Optimising code that runs once a config would double the time of an install. With a sanitizer's
# checks in it, even -O1 takes minutes.
if(TINYENC_SANITIZE)
  set(cold_level -O0)
else()
  set(cold_level -O1)
endif()
set(cold_training_sources src/api/loss.cpp src/api/optimizer.cpp src/api/trainer.cpp
    src/api/trainer_config.cpp)
list(FILTER file_sources EXCLUDE REGEX "/(crc32|json)\\.cpp$")
set_source_files_properties(${cold_training_sources} ${factory_sources} ${file_sources}
                            ${binding_sources} PROPERTIES COMPILE_OPTIONS ${gnu}${cold_level})
