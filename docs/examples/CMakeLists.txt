# A project of its own: copy this folder anywhere. It uses an installed GraphOpt, or fetches one from GRAPHOPT_GIT_URL.
cmake_minimum_required(VERSION 3.28)
project(GraphOptExamples LANGUAGES CXX)

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(GRAPHOPT_GIT_URL)
  include(FetchContent)
  set(GRAPHOPT_GIT_TAG main CACHE STRING "The branch, tag or commit to fetch")
  FetchContent_Declare(GraphOpt GIT_REPOSITORY ${GRAPHOPT_GIT_URL} GIT_TAG ${GRAPHOPT_GIT_TAG})
  FetchContent_MakeAvailable(GraphOpt)
elseif(NOT TARGET GraphOpt::ir)
  find_package(GraphOpt 0.1 REQUIRED)
endif()

add_executable(embed embed.cc)
target_link_libraries(embed PRIVATE GraphOpt::backends)

add_executable(custom_rule custom_rule.cc)
target_link_libraries(custom_rule PRIVATE GraphOpt::passes)

add_executable(by_name by_name.cc)
target_link_libraries(by_name PRIVATE GraphOpt::passes)

add_library(example_plugin MODULE plugin.cc)
target_link_libraries(example_plugin PRIVATE GraphOpt::lowering)

add_library(example_backend MODULE backend.cc)
target_link_libraries(example_backend PRIVATE GraphOpt::lowering)
