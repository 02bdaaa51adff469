// All that may be read of another version's entry point is its first field.
extern "C" const int graphopt_plugin = 0;  // NOLINT(readability-identifier-naming)
