# What `cmake --install` gives: the command, the libraries, their public headers, and find_package(GraphOpt).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set_target_properties(graphopt_onnx PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS graphopt_onnx EXPORT GraphOptTargets)

foreach(layer IN LISTS graphopt_layers)
  set_target_properties(graphopt_${layer} PROPERTIES INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS graphopt_${layer} EXPORT GraphOptTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY ${layer}/include/ TYPE INCLUDE)
endforeach()

if(GRAPHOPT_BUILD_TOOLS)
  file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(graph-opt PROPERTIES INSTALL_RPATH "$ORIGIN/${libraries}" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS graph-opt EXPORT GraphOptTargets)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/GraphOpt)
install(EXPORT GraphOptTargets NAMESPACE GraphOpt:: DESTINATION ${package_folder})
configure_file(${CMAKE_CURRENT_LIST_DIR}/GraphOptConfig.cmake.in GraphOptConfig.cmake @ONLY)
# A program that keeps to the manual builds with every later release.
write_basic_package_version_file(GraphOptConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/GraphOptConfig.cmake ${PROJECT_BINARY_DIR}/GraphOptConfigVersion.cmake
  DESTINATION ${package_folder})
