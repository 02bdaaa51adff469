# ONNX's C++ library, compiled from the sources that its Python package holds. No distribution has the newest release,
# and the schemas of an opset come only with it.
find_package(Protobuf CONFIG REQUIRED GLOBAL)
find_package(Python3 REQUIRED COMPONENTS Interpreter GLOBAL)
find_path(GRAPHOPT_ONNX_SOURCES onnx/defs/schema.cc PATHS ${Python3_SITEARCH} NO_DEFAULT_PATH REQUIRED
  DOC "The folder that holds ONNX's folder onnx, such as site-packages")

# Its namespace and the names of its descriptors are our own, so that a program may hold another ONNX beside it.
set(generated)
foreach(name onnx-ml onnx-data onnx-operators-ml)
  set(source ${GRAPHOPT_ONNX_SOURCES}/onnx/${name}.proto)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REPLACE "package onnx;" "package graphopt_onnx;" text "${text}")
  string(REPLACE "import \"onnx/" "import \"graphopt_onnx/" text "${text}")
  # The lite runtime reads neither JSON nor Protobuf's text format.
  string(REPLACE "option optimize_for = LITE_RUNTIME;" "" text "${text}")
  file(CONFIGURE OUTPUT graphopt_onnx/${name}.proto CONTENT "@text@" @ONLY)
  file(CONFIGURE OUTPUT onnx/${name}.pb.h @ONLY
    CONTENT "#pragma once\n#include \"graphopt_onnx/@name@.pb.h\"\nnamespace onnx = graphopt_onnx;\n")
  add_custom_command(OUTPUT graphopt_onnx/${name}.pb.cc graphopt_onnx/${name}.pb.h
    COMMAND protobuf::protoc --proto_path=. --cpp_out=. graphopt_onnx/${name}.proto
    DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/graphopt_onnx/${name}.proto)
  list(APPEND generated ${CMAKE_CURRENT_BINARY_DIR}/graphopt_onnx/${name}.pb.cc)
endforeach()
add_custom_target(graphopt_onnx_headers DEPENDS ${generated})

# The tables that DequantizePacked is defined by are only in the Python sources.
execute_process(COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/codebooks.py
                        ${GRAPHOPT_ONNX_SOURCES}/onnx/reference/ops/_gguf_codebooks.py
  OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
file(CONFIGURE OUTPUT gguf/codebooks.h CONTENT "@text@" @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${GRAPHOPT_ONNX_SOURCES}/onnx/*.cc)
list(FILTER sources EXCLUDE REGEX "cpp2py_export")
add_library(graphopt_onnx SHARED ${sources} ${generated})
add_dependencies(graphopt_onnx graphopt_onnx_headers)
target_include_directories(graphopt_onnx SYSTEM PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}> $<BUILD_INTERFACE:${GRAPHOPT_ONNX_SOURCES}>)
target_compile_definitions(graphopt_onnx PUBLIC ONNX_ML ONNX_NAMESPACE=graphopt_onnx __ONNX_NO_DOC_STRINGS)
target_link_libraries(graphopt_onnx PUBLIC $<BUILD_INTERFACE:protobuf::libprotobuf>)
# Optimizing further would add to the build and not to the speed.
target_compile_options(graphopt_onnx PRIVATE -O1 -w -fno-semantic-interposition)
set_target_properties(graphopt_onnx PROPERTIES
  EXPORT_NAME onnx SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
# A few units take a fraction of the time of sixty. An op's old and new versions have local names in common, and the
# specializations in tensor_proto_util.cc must come before any use.
foreach(source IN LISTS sources)
  if(source MATCHES "/defs/[a-z_]+/(old|defs|utils)\\.cc$")
    string(REPLACE utils defs group ${CMAKE_MATCH_1})
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  elseif(NOT source MATCHES tensor_proto_util)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP rest)
  endif()
endforeach()
set_target_properties(graphopt_onnx PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP UNITY_BUILD_RELOCATABLE ON)
if(GRAPHOPT_SANITIZER)
  # Like the libraries that are installed ready built.
  target_compile_options(graphopt_onnx PRIVATE -fno-sanitize=all)
endif()
