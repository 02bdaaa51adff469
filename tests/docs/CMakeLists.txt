# The examples, a plug-in that the command must refuse, and one that is built as many compilers are.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
add_compile_options(-O0)
add_subdirectory(${PROJECT_SOURCE_DIR}/docs/examples examples)

add_library(outdated_plugin MODULE outdated_plugin.cc)
# For the headers that a sanitized build puts ahead of every source.
target_link_libraries(outdated_plugin PRIVATE absl::config)
add_library(hidden_plugin MODULE ${PROJECT_SOURCE_DIR}/docs/examples/plugin.cc)
target_link_libraries(hidden_plugin PRIVATE GraphOpt::lowering)
target_compile_options(hidden_plugin PRIVATE -fvisibility=hidden -fno-rtti)

find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME "docs: the examples, rule files and plug-ins"
    COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/examples_test.py ${PROJECT_BINARY_DIR})
endif()
