graphopt_add_layer(lowering)
target_link_libraries(graphopt_lowering PUBLIC GraphOpt::passes PRIVATE ${CMAKE_DL_LIBS})
