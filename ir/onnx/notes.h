// What a file says about its graphs, values and nodes beyond what they compute: doc strings, metadata, denotations and
// the annotations of quantization. The IR has no place for these, so they wait as messages, and go back by name.
#pragma once

#include "graphopt/ir/graph.h"
#include "ir/onnx/encoding/protos.h"
#include "ir/support/hash_map.h"

namespace graphopt {

// Fills `outline` with the graph's own notes, its interface, its sparse defaults, and those of its declarations and
// initializers that have notes; with all declarations if it `is_untouched`. Only the initializers that an annotation
// names keep their elements.
absl::Status Outline(const onnx::GraphProto& graph, bool is_untouched, ExternalData& external,
                     onnx::GraphProto& outline);

// For Origin::annotations: a node with only the notes of `node`, those of its attributes, and outlines for bodies.
absl::StatusOr<std::string> NotesOf(const onnx::NodeProto& node, bool is_untouched, ExternalData& external);

// Gives a node that has been written all that `notes` has but the outlines.
void RestoreNotes(const onnx::NodeProto& notes, bool is_untouched, onnx::NodeProto& node);

bool HasNotes(const onnx::ValueInfoProto& info);
void CopyNotes(const onnx::ValueInfoProto& from, onnx::ValueInfoProto& to);
// Copies the denotation of the type, and those of its dims if the ranks agree.
void CopyDenotations(const onnx::TypeProto& from, onnx::TypeProto& to);

// An outline, by the names that the values had in the file.
class GraphNotes {
 public:
  // Takes all but the interface and the graph's own notes out of `graph`, which is an outline in an arena.
  explicit GraphNotes(onnx::GraphProto& graph);

  const onnx::GraphProto& outline() const { return *outline_; }
  // These are null if the outline has none.
  const onnx::ValueInfoProto* Declaration(std::string_view name) const;
  const onnx::TensorProto* Initializer(std::string_view name) const;
  const onnx::SparseTensorProto* SparseDefault(std::string_view name) const;

  void Restore(std::string_view name, onnx::TensorProto& initializer) const;

 private:
  onnx::GraphProto* outline_;
  HashMap<std::string_view, const onnx::ValueInfoProto*> declarations_;
  HashMap<std::string_view, const onnx::TensorProto*> initializers_;
  HashMap<std::string_view, const onnx::SparseTensorProto*> sparse_defaults_;
};

}  // namespace graphopt
