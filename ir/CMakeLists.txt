add_subdirectory(onnx/library)
find_package(re2 CONFIG REQUIRED)

graphopt_add_layer(ir)
target_link_libraries(graphopt_ir
  PUBLIC absl::status absl::statusor absl::status_builder absl::strings absl::str_format absl::span absl::function_ref
         absl::absl_check absl::absl_log absl::hash_container_defaults absl::hash
  PRIVATE graphopt_onnx re2::re2)
