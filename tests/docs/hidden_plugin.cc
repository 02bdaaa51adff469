// Built with hidden visibility, so that it has its own copy of every op's definition.
#include "graphopt/lowering/plugin.h"

GRAPHOPT_PLUGIN(extensions) { extensions.rules.clear(); }
