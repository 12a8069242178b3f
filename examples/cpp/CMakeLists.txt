cmake_minimum_required(VERSION 3.20...3.31)
project(tinyenc_example LANGUAGES CXX)

find_package(tinyenc 0.1 REQUIRED)

# The example reads an export's description with nlohmann/json. tinyenc's headers do not need it.
find_path(NLOHMANN_JSON_INCLUDE_DIR nlohmann/json.hpp PATH_SUFFIXES nlohmann_json/include REQUIRED)

add_executable(evaluate evaluate.cpp)
target_link_libraries(evaluate PRIVATE tinyenc::tinyenc)
target_include_directories(evaluate SYSTEM PRIVATE ${NLOHMANN_JSON_INCLUDE_DIR})

# The toolkit is for the example's own memory and stream. Nothing here is compiled by nvcc.
find_package(CUDAToolkit)
if(CUDAToolkit_FOUND)
  target_sources(evaluate PRIVATE on_gpu.cpp)
  target_compile_definitions(evaluate PRIVATE WITH_CUDA)
  target_link_libraries(evaluate PRIVATE CUDA::cudart_static)
  # tinyenc loads NVRTC at run time, and this lets it find the toolkit's.
  set_target_properties(evaluate PROPERTIES BUILD_RPATH ${CUDAToolkit_LIBRARY_DIR})
endif()
