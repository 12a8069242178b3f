cmake_minimum_required(VERSION 3.20...3.31)
project(tinyenc_examples LANGUAGES CXX)

find_package(tinyenc 0.3 REQUIRED)

# This example reads a checkpoint's metadata with nlohmann/json. tinyenc's headers do not need it.
find_path(NLOHMANN_JSON_INCLUDE_DIR nlohmann/json.hpp PATH_SUFFIXES nlohmann_json/include REQUIRED)
add_executable(render render.cpp)
target_link_libraries(render PRIVATE tinyenc::tinyenc)
target_include_directories(render SYSTEM PRIVATE ${NLOHMANN_JSON_INCLUDE_DIR})

add_executable(train train.cpp)
target_link_libraries(train PRIVATE tinyenc::tinyenc)

# The toolkit is for render's own memory and stream. Nothing here is compiled by nvcc.
find_package(CUDAToolkit)
if(CUDAToolkit_FOUND)
  target_sources(render PRIVATE on_gpu.cpp)
  target_compile_definitions(render PRIVATE WITH_CUDA)
  target_link_libraries(render PRIVATE CUDA::cudart_static)
  # tinyenc loads NVRTC at run time, and this lets it find the toolkit's.
  set_target_properties(render train PROPERTIES BUILD_RPATH ${CUDAToolkit_LIBRARY_DIR})
endif()
