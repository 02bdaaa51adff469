graphopt_add_layer(lowering)
target_link_libraries(graphopt_lowering PUBLIC GraphOpt::passes PRIVATE absl::crc32c ${CMAKE_DL_LIBS})
