# A program of its own, so that Oclgrind can run all of it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(opencl_tests ${sources} ../harness.cc ../random_models.cc
  ../../lowering/runtime/endurance.cc ../../lowering/runtime/serving.cc)
graphopt_configure(opencl_tests)
graphopt_precompile(opencl_tests)
graphopt_compile_by_folder(opencl_tests)
find_package(OpenCL REQUIRED)
target_link_libraries(opencl_tests PRIVATE graphopt_testing graphopt_fuzz GraphOpt::backends OpenCL::OpenCL hwy::hwy ${CMAKE_DL_LIBS})
catch_discover_tests(opencl_tests TEST_PREFIX "opencl: " DISCOVERY_MODE PRE_TEST)

add_test(NAME "opencl: every kernel on a small GPU" COMMAND opencl_tests "[opencl]~[large],[edges]")
set_tests_properties("opencl: every kernel on a small GPU" PROPERTIES ENVIRONMENT GRAPHOPT_SMALL_GPU=1)

add_test(NAME "opencl: Oclgrind finds no race and no invalid access"
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/oclgrind.sh $<TARGET_FILE:opencl_tests>)
set_tests_properties("opencl: Oclgrind finds no race and no invalid access" PROPERTIES SKIP_RETURN_CODE 77)

add_test(NAME "opencl: check-device finds every case right" COMMAND graph-opt check-device)
add_test(NAME "opencl: check-device goes on after a failure"
  COMMAND graph-opt check-device "no|such.onnx" ${PROJECT_SOURCE_DIR}/models/matting_small.onnx)
set_tests_properties("opencl: check-device goes on after a failure" PROPERTIES
  PASS_REGULAR_EXPRESSION "no\\\\.such.onnx . ..FAILS.*small.onnx . right")

function(add_test_without_driver name expected)
  add_test(NAME "opencl: without a driver, ${name}" COMMAND graph-opt ${ARGN})
  set_tests_properties("opencl: without a driver, ${name}" PROPERTIES
    ENVIRONMENT OCL_ICD_VENDORS=${CMAKE_CURRENT_SOURCE_DIR} PASS_REGULAR_EXPRESSION ${expected})
endfunction()
set(model ${PROJECT_SOURCE_DIR}/models/matting_small.onnx)
add_test_without_driver("the backend says so" "there is no OpenCL driver" run ${model} --backend opencl)
add_test_without_driver("the list says so" "reference.*there is no OpenCL driver" list backends)
add_test_without_driver("the CPU still works" "Ran on onednn" run ${model})
