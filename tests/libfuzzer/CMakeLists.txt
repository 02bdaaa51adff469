add_library(graphopt_pipeline STATIC pipeline.cc)
graphopt_configure(graphopt_pipeline)
target_link_libraries(graphopt_pipeline PUBLIC GraphOpt::backends graphopt_fuzz)
target_compile_options(graphopt_pipeline PRIVATE -O0)

# Only `./dev fuzz` can link the rest. Every build describes them, so that they are linted.
add_library(graphopt_harness OBJECT EXCLUDE_FROM_ALL harness.cc)
graphopt_configure(graphopt_harness)
target_link_libraries(graphopt_harness PUBLIC graphopt_pipeline)

add_library(graphopt_mutator OBJECT EXCLUDE_FROM_ALL model_mutator.cc)
graphopt_configure(graphopt_mutator)
target_link_libraries(graphopt_mutator PUBLIC GraphOpt::ir graphopt_onnx)

foreach(reader import external_data npy rules checkpoint)
  add_executable(${reader}_fuzzer EXCLUDE_FROM_ALL ${reader}_fuzzer.cc)
  graphopt_configure(${reader}_fuzzer)
  target_link_libraries(${reader}_fuzzer PRIVATE graphopt_harness)
  target_link_options(${reader}_fuzzer PRIVATE -fsanitize=fuzzer)
endforeach()
target_link_libraries(import_fuzzer PRIVATE graphopt_mutator)
target_link_libraries(external_data_fuzzer PRIVATE graphopt_mutator)
target_link_libraries(checkpoint_fuzzer PRIVATE absl::crc32c)
target_sources(npy_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/tools/cli/data/npy.cc)
