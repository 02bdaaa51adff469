find_package(dnnl 3.13 CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(TBB 2022.3 CONFIG REQUIRED COMPONENTS tbb)

graphopt_add_layer(backends)
target_link_libraries(graphopt_backends PUBLIC GraphOpt::lowering PRIVATE DNNL::dnnl hwy::hwy TBB::tbb absl::cleanup)
# For `#pragma omp simd`, which needs no library.
target_compile_options(graphopt_backends PRIVATE -fopenmp-simd)

# Highway compiles the files in onednn/simd once for each instruction set, and picks one at run time. Beside the
# compiler's baseline that is AVX2 and AVX-512; every other would add to the build more than to the speed.
file(GLOB_RECURSE simd_sources CONFIGURE_DEPENDS onednn/simd/*.cc)
set_source_files_properties(${simd_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS
  "HWY_DISABLED_TARGETS=(~(HWY_AVX2|HWY_AVX3|HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR))")

if(GRAPHOPT_OPENCL)
  add_subdirectory(opencl)
else()
  file(GLOB_RECURSE opencl_sources opencl/*.cc)
  set_source_files_properties(${opencl_sources} PROPERTIES HEADER_FILE_ONLY ON)
  set_source_files_properties(without_opencl.cc PROPERTIES COMPILE_DEFINITIONS GRAPHOPT_WITHOUT_OPENCL)
endif()
