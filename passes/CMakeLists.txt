graphopt_add_layer(passes)
target_link_libraries(graphopt_passes PUBLIC GraphOpt::ir)
