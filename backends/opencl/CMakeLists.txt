find_package(OpenCL 1.2 REQUIRED)
target_link_libraries(graphopt_backends PRIVATE OpenCL::OpenCL absl::crc32c)

# The OpenCL C files become strings in the library.
file(GLOB_RECURSE paths CONFIGURE_DEPENDS *.cl)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})
foreach(path IN LISTS paths)
  file(READ ${path} text)
  cmake_path(GET path FILENAME name)
  string(APPEND files "  if (name == \"${name}\") return R\"end_of_file(${text})end_of_file\";\n")
endforeach()
configure_file(codegen/embedded_files.cc.in embedded_files.cc @ONLY)
target_sources(graphopt_backends PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cc)
