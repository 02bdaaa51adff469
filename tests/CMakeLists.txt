find_package(Catch2 3 CONFIG REQUIRED)
include(Catch)

# ONNX's newest node tests are code, which the build runs. The release in environment.yml has more of them as files.
file(GLOB onnx_data_folders "${PROJECT_SOURCE_DIR}/build/test-env/lib/python3*/site-packages/onnx/backend/test/data")
find_path(GRAPHOPT_ONNX_TEST_DATA node/test_abs/model.onnx PATHS ${onnx_data_folders} NO_DEFAULT_PATH
  DOC "The folder backend/test/data of ONNX's Python package up to 1.22")
set(onnx_suite ${PROJECT_BINARY_DIR}/onnx-suite)
add_custom_command(OUTPUT ${onnx_suite}/complete
  COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${GRAPHOPT_ONNX_SOURCES} $<TARGET_FILE:Python3::Interpreter> -B
          -m tests.onnx_suite.assemble ${onnx_suite} $<$<BOOL:${GRAPHOPT_ONNX_TEST_DATA}>:${GRAPHOPT_ONNX_TEST_DATA}>
  COMMAND ${CMAKE_COMMAND} -E touch ${onnx_suite}/complete
  DEPENDS onnx_suite/assemble.py onnx_suite/additions.py ${GRAPHOPT_ONNX_SOURCES}/onnx/version.py
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMENT "Writing ONNX's backend tests" COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(onnx_suite DEPENDS ${onnx_suite}/complete)

file(GLOB testing_sources CONFIGURE_DEPENDS testing/*.cc)
add_library(graphopt_testing STATIC ${testing_sources})
graphopt_configure(graphopt_testing)
graphopt_precompile(graphopt_testing)
graphopt_compile_by_folder(graphopt_testing)
target_link_libraries(graphopt_testing PUBLIC GraphOpt::passes Catch2::Catch2WithMain)
# Tests spend their time in the libraries, so optimizing them would only slow the build.
target_compile_options(graphopt_testing PUBLIC -O0)
# Paths come from a file, so that the same sources compile to the same objects in every checkout.
file(GENERATE OUTPUT ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/test_paths.txt
  CONTENT "${PROJECT_SOURCE_DIR}\n${onnx_suite}\n")

file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cc)
add_library(graphopt_fuzz STATIC ${fuzz_sources})
graphopt_configure(graphopt_fuzz)
graphopt_precompile(graphopt_fuzz)
graphopt_compile_by_folder(graphopt_fuzz)
target_link_libraries(graphopt_fuzz PUBLIC GraphOpt::passes)
target_compile_options(graphopt_fuzz PRIVATE -O0)

# One executable, <layer>_tests, from the folder of that name.
function(graphopt_add_tests layer)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cc)
  list(FILTER sources EXCLUDE REGEX /backends/opencl/)
  add_executable(${layer}_tests ${sources})
  graphopt_configure(${layer}_tests)
  graphopt_precompile(${layer}_tests)
  graphopt_compile_by_folder(${layer}_tests)
  target_link_libraries(${layer}_tests PRIVATE graphopt_testing ${ARGN})
  catch_discover_tests(${layer}_tests TEST_PREFIX "${layer}: " DISCOVERY_MODE PRE_TEST)
endfunction()

find_library(GRAPHOPT_Z3 z3 REQUIRED)
graphopt_add_tests(ir graphopt_onnx ${GRAPHOPT_Z3})
graphopt_add_tests(passes GraphOpt::passes graphopt_fuzz)
find_package(hwy CONFIG REQUIRED)
graphopt_add_tests(backends GraphOpt::backends graphopt_fuzz hwy::hwy)
foreach(layer ir passes backends)
  add_dependencies(${layer}_tests onnx_suite)
endforeach()
add_test(NAME "backends: with AVX2 alone" COMMAND backends_tests [integer],[avx2])
set_tests_properties("backends: with AVX2 alone" PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
add_test(NAME "backends: the pool on one core"
  COMMAND sh -c "taskset -c $(taskset -cp $$ | grep -o '[0-9]*$') $0 [pool]" $<TARGET_FILE:backends_tests>)
if(GRAPHOPT_OPENCL)
  add_subdirectory(backends/opencl)
endif()
graphopt_add_tests(lowering graphopt_pipeline ${CMAKE_DL_LIBS})
find_package(nlohmann_json CONFIG REQUIRED)
graphopt_add_tests(tools GraphOpt::passes nlohmann_json::nlohmann_json)
add_dependencies(tools_tests graph-opt)
add_subdirectory(simd)
add_subdirectory(docs)
add_subdirectory(libfuzzer)

if(GRAPHOPT_BUILD_PYTHON)
  add_test(NAME "tools: The Python package" COMMAND Python3::Interpreter -B -P -m pytest -q
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties("tools: The Python package" PROPERTIES
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR};ORT_DISABLE_TELEMETRY=1")
endif()

find_program(GRAPHOPT_PYTHON python3 DOC "A Python that has ONNX's package")
add_test(NAME "tools: The report works in a browser"
  COMMAND ${GRAPHOPT_PYTHON} -B -m tests.tools.report.page_test $<TARGET_FILE:graph-opt>
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties("tools: The report works in a browser" PROPERTIES SKIP_RETURN_CODE 77)
