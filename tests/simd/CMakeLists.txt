# Within the project, the checks call the library. As a project of its own, for another processor, this compiles the
# kernels itself.
cmake_minimum_required(VERSION 3.28)
if(TARGET GraphOpt::backends)
  add_executable(simd_tests checks.cc codes.cc products.cc rows.cc without_library.cc)
  graphopt_configure(simd_tests)
  target_link_libraries(simd_tests PRIVATE GraphOpt::backends)
  add_test(NAME "backends: The vector kernels agree with plain loops" COMMAND simd_tests)
  return()
endif()

project(SimdTests LANGUAGES CXX)
set(root ${PROJECT_SOURCE_DIR}/../..)
find_path(HIGHWAY_HEADERS hwy/highway.h REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc ${root}/backends/onednn/simd/*.cc)
add_executable(simd_tests ${sources})
target_compile_features(simd_tests PRIVATE cxx_std_20)
target_include_directories(simd_tests PRIVATE ${root} ${root}/ir/include)
target_include_directories(simd_tests SYSTEM PRIVATE ${HIGHWAY_HEADERS})
# With one instruction set, Highway needs only its headers.
target_compile_definitions(simd_tests PRIVATE NDEBUG HWY_COMPILE_ONLY_STATIC GRAPHOPT_WITHOUT_LIBRARY)
target_compile_options(simd_tests PRIVATE -O2 -fopenmp-simd)
target_link_options(simd_tests PRIVATE -static)
