// The kernels that a node may be given by Operator::WithKernel. Without one, a convolution or product runs on oneDNN's.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::onednn {

// A 3x3 convolution, its transpose or the gradient of its weights, with fewer multiplications.
struct Winograd {
  static constexpr OpInfo kInfo{.name = "Winograd", .domain = "onednn"};
};

// A large product or convolution that is left to oneDNN, for the CPU's instructions on whole tiles.
struct Tiles {
  static constexpr OpInfo kInfo{.name = "Tiles", .domain = "onednn"};
};

// A matrix product on packed panels of the right factor.
struct Panels {
  static constexpr OpInfo kInfo{.name = "Panels", .domain = "onednn"};
};

// The same for a convolution whose windows are first gathered into rows.
struct Patches {
  static constexpr OpInfo kInfo{.name = "Patches", .domain = "onednn"};
};

// The same for a convolution that reads its windows in a copy of a few rows of the image.
struct Bands {
  static constexpr OpInfo kInfo{.name = "Bands", .domain = "onednn"};
};

// A convolution along one axis, or its transpose, whose windows are read where they lie.
struct Signal {
  static constexpr OpInfo kInfo{.name = "Signal", .domain = "onednn"};
};

// The same with fewer multiplications.
struct SignalTiles {
  static constexpr OpInfo kInfo{.name = "SignalTiles", .domain = "onednn"};
};

// An attention that reads its keys and values where they lie.
struct FewQueries {
  static constexpr OpInfo kInfo{.name = "FewQueries", .domain = "onednn"};
};

// A convolution with very few result channels, vectorized along its windows.
struct Narrow {
  static constexpr OpInfo kInfo{.name = "Narrow", .domain = "onednn"};
};

}  // namespace graphopt::onednn
