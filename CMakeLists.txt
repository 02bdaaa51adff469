cmake_minimum_required(VERSION 3.28)
project(GraphOpt VERSION 0.1.0 LANGUAGES CXX)

include(CMakeDependentOption)
option(GRAPHOPT_BUILD_TOOLS "Build the graph-opt command" ${PROJECT_IS_TOP_LEVEL})
cmake_dependent_option(GRAPHOPT_BUILD_TESTS "Build the test suite" ${PROJECT_IS_TOP_LEVEL} GRAPHOPT_BUILD_TOOLS OFF)
cmake_dependent_option(GRAPHOPT_BUILD_PYTHON "Build the Python package" OFF GRAPHOPT_BUILD_TOOLS OFF)
option(GRAPHOPT_OPENCL "Build the OpenCL backend" ON)
option(GRAPHOPT_INSTALL "Add GraphOpt to what is installed" ${PROJECT_IS_TOP_LEVEL})
option(GRAPHOPT_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(absl CONFIG REQUIRED)
find_path(GRAPHOPT_BOOST_HEADERS boost/unordered/unordered_flat_map.hpp REQUIRED)

if(GRAPHOPT_SANITIZER)
  include(tests/sanitizers/flags.cmake)
endif()

# The flags of everything built here. Private headers are included by their path from the project's root.
function(graphopt_configure target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(${target} SYSTEM PRIVATE ${GRAPHOPT_BOOST_HEADERS})
  # Aggregates leave their later fields at their defaults, and the status macros of abseil end in an else.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers -Wno-dangling-else -fno-semantic-interposition)
  set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ${GRAPHOPT_WARNINGS_AS_ERRORS})
  if(GRAPHOPT_SANITIZER)
    graphopt_sanitize(${target})
  endif()
endfunction()

# Most sources would spend a third of their time on the same headers of libraries.
function(graphopt_precompile target)
  target_precompile_headers(${target} PRIVATE <tools/dev/precompiled.h>)
endfunction()

# Compiles the sources of each folder as one unit, which more than halves a build: they instantiate the same templates.
# So the names that are local to a file must differ within its folder.
function(graphopt_compile_by_folder target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE OUTPUT_VARIABLE path)
    cmake_path(GET path PARENT_PATH folder)
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP UNITY_BUILD_RELOCATABLE ON)
  # GCC takes a source that is included for a header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

# One shared library from the sources in the current folder, so that the command and its plug-ins share one copy.
function(graphopt_add_layer layer)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(graphopt_${layer} SHARED ${sources})
  add_library(GraphOpt::${layer} ALIAS graphopt_${layer})
  target_include_directories(graphopt_${layer} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_compile_features(graphopt_${layer} PUBLIC cxx_std_20)
  # Before 1.0, any minor version may change the binary interface.
  set_target_properties(graphopt_${layer} PROPERTIES
    EXPORT_NAME ${layer} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  # The arithmetic of float16 is linked in, since an older machine's libgcc_s lacks it.
  target_link_libraries(graphopt_${layer} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-l:libgcc.a>)
  graphopt_configure(graphopt_${layer})
  graphopt_precompile(graphopt_${layer})
  graphopt_compile_by_folder(graphopt_${layer})
endfunction()

set(graphopt_layers ir passes lowering backends)
foreach(layer IN LISTS graphopt_layers)
  add_subdirectory(${layer})
endforeach()

if(GRAPHOPT_BUILD_TOOLS)
  add_subdirectory(tools)
endif()

if(GRAPHOPT_INSTALL)
  include(tools/package/install.cmake)
endif()

if(GRAPHOPT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
