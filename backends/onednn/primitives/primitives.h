// Builds a kernel out of oneDNN primitives.
#pragma once

#include <map>
#include <vector>

#include "backends/onednn/kernels.h"
#include "backends/onednn/primitives/stream.h"
#include "graphopt/ir/ops/convolution.h"
#include "lowering/fusion/activation.h"
#include "oneapi/dnnl/dnnl.hpp"

namespace graphopt::onednn {

// A float32, int32, int8 or uint8 value in its layout.
dnnl::memory::desc Describe(const Value* value);
dnnl::memory::desc Describe(DType dtype, const Sizes& sizes, const Sizes& strides);
// A float32 image as it will lie, with channels last.
dnnl::memory::desc DescribeImage(const Value* image);
// Row-major weights of a Conv, with an axis for the groups if there are several.
dnnl::memory::desc DescribeConvWeights(Sizes sizes, int64_t group);
// The same shape, in whatever layout the primitive likes best.
dnnl::memory::desc AnyLayout(const dnnl::memory::desc& plain);
// Bytes that tell a descriptor from all others, for the weight cache.
std::string Spell(dnnl::memory::desc desc);

// Whether it is one of oneDNN's reference kernels, which take a hundred times as long as the others. On a caller's pool
// of threads they also stand in for all that oneDNN would else compute by GEMM.
bool IsSlow(const dnnl::primitive_desc_base& descriptor);

// A sliding window in oneDNN's terms, which counts the gaps between taps.
struct WindowArguments {
  Sizes strides;
  Sizes gaps;
  Sizes before;
  Sizes after;
};
WindowArguments DescribeWindow(const ops::Windowing& window, const Sizes& pads);

// The attributes that every primitive here needs. The residual is what the result holds before.
dnnl::primitive_attr PrimitiveAttributes(bool adds_residual = false);

// The same for a FusedConv or a FusedMatMul. On tiles, it may round its factors to bfloat16.
dnnl::primitive_attr ProductAttributes(const Node& node);

// Where an argument of a primitive lies during a run.
struct Argument {
  enum class Source : uint8_t { kOperand, kResult, kScratch, kConstant };

  Source source;
  // The number of the operand or result, or an offset into the scratch memory.
  int64_t index;
  dnnl::memory::desc desc;
  Tensor constant;
};

void* AddressOf(const Argument& argument, const Buffers& buffers);

// Primitive descriptors are to be made while one of these lives.
class PrimitiveKernel {
 public:
  PrimitiveKernel(const Node& node, const CompileContext& context)
      : node_(&node), context_(&context), threads_(context.threads) {}

  static Argument Operand(int index, const dnnl::memory::desc& desc) {
    return {Argument::Source::kOperand, index, desc};
  }
  static Argument Result(int index, const dnnl::memory::desc& desc) { return {Argument::Source::kResult, index, desc}; }
  Argument Scratch(const dnnl::memory::desc& desc);
  // An operand that is `plain`, as `wanted`: a constant is reordered once for all plans, anything else on each run.
  Argument Packed(int operand, const dnnl::memory::desc& plain, const dnnl::memory::desc& wanted);

  // Appends a primitive. The last of these names the kernel.
  void Add(const dnnl::primitive_desc& descriptor, std::map<int, Argument> arguments);
  void AddReorder(const Argument& from, const Argument& to);
  Kernel Finish() &&;
  // For a FusedConv or a FusedMatMul that is this one primitive. `weights` describes the operand as it lies.
  Kernel FinishAsProduct(const dnnl::primitive_desc& descriptor, const dnnl::memory::desc& weights,
                         const Activation& activation) &&;

  struct Call {
    dnnl::primitive primitive;
    std::map<int, Argument> arguments;
  };

 private:
  const Node* node_;
  const CompileContext* context_;
  ThreadScope threads_;
  std::vector<Call> calls_;
  Kernel kernel_;
};

}  // namespace graphopt::onednn
