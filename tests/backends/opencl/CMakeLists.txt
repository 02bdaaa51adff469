# A program of its own, so that Oclgrind can run all of it.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(opencl_tests ${sources} ../harness.cc)
graphopt_configure(opencl_tests)
find_package(OpenCL REQUIRED)
target_link_libraries(opencl_tests PRIVATE graphopt_testing graphopt_fuzz GraphOpt::backends OpenCL::OpenCL hwy::hwy)
catch_discover_tests(opencl_tests TEST_PREFIX "opencl: " DISCOVERY_MODE PRE_TEST)
