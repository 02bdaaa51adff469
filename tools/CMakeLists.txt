find_package(CLI11 CONFIG REQUIRED)
find_package(miniz CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

# The commands, for the program and for Python.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS cli/*.cc)
list(FILTER sources EXCLUDE REGEX /main\\.cc$)
add_library(graphopt_commands STATIC ${sources})
add_library(GraphOpt::commands ALIAS graphopt_commands)
set_target_properties(graphopt_commands PROPERTIES
  EXPORT_NAME commands POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
graphopt_configure(graphopt_commands)
graphopt_precompile(graphopt_commands)
graphopt_compile_by_folder(graphopt_commands)
target_link_libraries(graphopt_commands PUBLIC GraphOpt::backends
  PRIVATE miniz::miniz $<BUILD_LOCAL_INTERFACE:CLI11::CLI11> $<BUILD_LOCAL_INTERFACE:nlohmann_json::nlohmann_json>)
target_compile_definitions(graphopt_commands PRIVATE GRAPHOPT_VERSION="${PROJECT_VERSION}")
add_subdirectory(report)

add_executable(graph-opt cli/main.cc)
graphopt_configure(graph-opt)
target_link_libraries(graph-opt PRIVATE graphopt_commands)

# A wheel for any Python is built against this build, and so compiles nothing but its module.
list(TRANSFORM graphopt_layers PREPEND graphopt_ OUTPUT_VARIABLE libraries)
export(TARGETS graphopt_onnx ${libraries} graphopt_commands graph-opt NAMESPACE GraphOpt:: FILE BuildTargets.cmake)
if(GRAPHOPT_BUILD_PYTHON)
  add_subdirectory(python)
endif()
