# The package graphopt. As a part of the whole build it goes to python/ there, for the tests. As a project of its own it
# is what scikit-build-core makes a wheel of, from the finished build in GRAPHOPT_BUILD.
cmake_minimum_required(VERSION 3.28)
if(SKBUILD)
  project(GraphOptPython LANGUAGES CXX)
  find_package(absl CONFIG REQUIRED)
  find_package(miniz CONFIG REQUIRED)
  find_package(Protobuf CONFIG REQUIRED)
  find_path(GRAPHOPT_BOOST_HEADERS boost/unordered/unordered_flat_map.hpp REQUIRED)
  include(${GRAPHOPT_BUILD}/tools/BuildTargets.cmake)
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
endif()
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED HINTS ${Python_SITEARCH})

file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN graphopt ${sources})
target_link_libraries(_native PRIVATE GraphOpt::commands)
target_include_directories(_native SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS} ${GRAPHOPT_BOOST_HEADERS})
target_include_directories(_native PRIVATE ${root})

if(SKBUILD)
  set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS _native DESTINATION graphopt)
  install(IMPORTED_RUNTIME_ARTIFACTS GraphOpt::graph-opt RUNTIME DESTINATION graphopt/bin)
  install(PROGRAMS graphopt/__main__.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME graph-opt)
  install(CODE "execute_process(COMMAND [[${Python_EXECUTABLE}]] -B -m tools.package.private_libraries
                                        \"\${CMAKE_INSTALL_PREFIX}/graphopt\" [[${GRAPHOPT_BUILD}]]
                                WORKING_DIRECTORY [[${root}]] COMMAND_ERROR_IS_FATAL ANY)")
  return()
endif()

graphopt_configure(_native)
graphopt_compile_by_folder(_native)
set(package ${PROJECT_BINARY_DIR}/python/graphopt)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/graph-opt ${package}/bin/graph-opt SYMBOLIC)
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/graphopt graphopt/*.py*  graphopt/py.typed)
foreach(name IN LISTS files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/graphopt/${name} ${package}/${name} SYMBOLIC)
endforeach()
