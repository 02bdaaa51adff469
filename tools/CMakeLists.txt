find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(graph-opt ${sources})
graphopt_configure(graph-opt)
target_link_libraries(graph-opt PRIVATE GraphOpt::backends CLI11::CLI11 nlohmann_json::nlohmann_json)
set_property(SOURCE cli/main.cc PROPERTY COMPILE_DEFINITIONS GRAPHOPT_VERSION="${PROJECT_VERSION}")
add_subdirectory(report)
