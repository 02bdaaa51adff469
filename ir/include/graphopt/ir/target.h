// Where a model is going: the nodes that may be written for it, and the spellings that serve it best.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "graphopt/ir/graph.h"

namespace graphopt {

struct Target {
  // Choices between forms that mean the same.
  struct Spellings {
    // A spelled-out GELU or normalization stays whole, even if it could be a node shorter, so that it is recognised.
    bool keeps_fusable_forms = false;
    // The mask of an Attention has a row for each query, and is not broadcast along them.
    bool attention_masks_have_rows = false;
    // The types that a file declares leave a transformer's sequence length unnamed.
    bool hides_sequence_length = false;
    // ONNX Runtime's own ops are written, and whatever else is only faster there.
    bool has_onnx_runtime_ops = false;
  };

  // What the toolchains of small accelerators ask for.
  struct Restrictions {
    bool ExceedsRank(const Type& type) const { return max_rank && type.shape && type.rank() > *max_rank; }

    // The only ops, such as "Conv" or "com.microsoft.Gelu". Empty for all.
    std::set<std::string, std::less<>> ops;
    std::optional<int64_t> max_rank;
    // No operand is int64 where ONNX allows int32, but for that of a Cast.
    bool avoids_int64 = false;
  };

  // A file that keeps to ONNX's standard domains.
  static const Target& Onnx();
  // A file that ONNX Runtime loads and runs well, and so do most others. This is the default.
  static const Target& OnnxRuntime();
  // A file that is only for ONNX Runtime's CPU provider.
  static const Target& OnnxRuntimeOnly();
  // A backend of this library. It takes every op, since lowering decomposes or interprets those that it lacks.
  static Target Backend(std::string name);

  // OK if a rewrite may add `node` to a model of `opset`, or else the reason why not.
  absl::Status Accepts(const Node& node, int opset) const;

  std::string name;
  // Whether the model is written as ONNX. If not, it is only going to run here, and may hold this library's own ops.
  bool is_file = true;
  // The newest version of each domain that it has. If this is empty, it has them all.
  std::map<std::string, int, std::less<>> versions;
  // The nodes that it refuses although ONNX can express them. May be empty.
  std::function<absl::Status(const Node&, int opset)> check;
  Spellings spellings;
  Restrictions restrictions;
  // The nodes that the opset lacks, but that the caller is going to spell in the target's own ops. May be empty.
  std::function<bool(const Node&)> respells;
};

}  // namespace graphopt
