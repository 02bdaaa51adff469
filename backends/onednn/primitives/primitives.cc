#include "backends/onednn/primitives/primitives.h"

#include <cstring>

#include "absl/strings/match.h"
#include "backends/onednn/algorithms.h"
#include "backends/onednn/elementwise/epilogue.h"
#include "backends/onednn/parallel.h"
#include "backends/rounding.h"
#include "ir/support/pages.h"
#include "lowering/fusion/fused_ops.h"
#include "lowering/layout/reordering.h"

namespace graphopt::onednn {
namespace {

using dnnl::memory;
using Source = Argument::Source;

// The function of a kernel. Its copies share the primitives, and have memory objects and a stream of their own.
class Runner {
 public:
  struct Shared {
    std::vector<PrimitiveKernel::Call> calls;
    int threads;
    // The operand that result 0 starts from, and its size.
    int start;
    int64_t start_bytes;
  };

  explicit Runner(std::shared_ptr<const Shared> shared) : shared_(std::move(shared)), stream_(shared_->threads) {
    for (const PrimitiveKernel::Call& call : shared_->calls) {
      for (const auto& [role, argument] : call.arguments) {
        bound_.push_back({role, memories_.emplace_back(argument.desc, Engine(), nullptr).get()});
      }
    }
  }
  Runner(const Runner& other) : Runner(other.shared_) {}
  Runner& operator=(const Runner&) = delete;

  absl::Status operator()(const Buffers& buffers) const {
    if (shared_->start_bytes > 0 && buffers.operands[shared_->start] != buffers.results[0]) {
      std::memcpy(buffers.results[0], buffers.operands[shared_->start], shared_->start_bytes);
    }
    const ThreadScope scope(shared_->threads);
    const dnnl_exec_arg_t* next = bound_.data();
    for (const PrimitiveKernel::Call& call : shared_->calls) {
      const dnnl_exec_arg_t* first = next;
      for (const auto& [role, argument] : call.arguments)
        dnnl_memory_set_data_handle((next++)->memory, AddressOf(argument, buffers));
      ABSL_RETURN_IF_ERROR(ToStatus(
          dnnl_primitive_execute(call.primitive.get(), stream_.get().get(), static_cast<int>(next - first), first)));
    }
    return absl::OkStatus();
  }

 private:
  std::shared_ptr<const Shared> shared_;
  Stream stream_;
  std::vector<memory> memories_;
  std::vector<dnnl_exec_arg_t> bound_;
};

}  // namespace

memory::desc Describe(DType dtype, const Sizes& sizes, const Sizes& strides) {
  const std::map<DType, memory::data_type> types = {{DType::kFloat32, memory::data_type::f32},
                                                    {DType::kInt32, memory::data_type::s32},
                                                    {DType::kInt8, memory::data_type::s8},
                                                    {DType::kUint8, memory::data_type::u8}};
  return {sizes, types.at(dtype), strides};
}

memory::desc Describe(const Value* value) { return Describe(value->type().dtype, SizesOf(value), Strides(*value)); }

memory::desc DescribeImage(const Value* image) {
  return Describe(DType::kFloat32, SizesOf(image), StridesOf(SizesOf(image), ChannelsLast(image->type().rank())));
}

bool IsSlow(const dnnl::primitive_desc_base& descriptor) {
  return absl::StrContains(descriptor.impl_info_str(), "ref");
}

memory::desc DescribeConvWeights(Sizes sizes, int64_t group) {
  sizes[0] /= group;
  if (group > 1) sizes.insert(sizes.begin(), group);
  return Describe(DType::kFloat32, sizes, StridesOf(sizes, {}));
}

WindowArguments DescribeWindow(const ops::Windowing& window, const Sizes& pads) {
  Sizes gaps = window.dilations;
  for (int64_t& gap : gaps) --gap;
  const auto middle = pads.begin() + window.rank();
  return {window.strides, std::move(gaps), {pads.begin(), middle}, {middle, pads.end()}};
}

memory::desc AnyLayout(const memory::desc& plain) {
  return {plain.get_dims(), plain.get_data_type(), memory::format_tag::any};
}

dnnl::primitive_attr PrimitiveAttributes(bool adds_residual) {
  dnnl::post_ops post_ops;
  if (adds_residual) post_ops.append_sum();
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(post_ops);
  // Only then may several threads run one primitive.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

dnnl::primitive_attr ProductAttributes(const Node& node) {
  dnnl::primitive_attr attributes = PrimitiveAttributes(node.operand(kResidual) != nullptr);
  if (node.op().RunsOn<Tiles>()) attributes.set_fpmath_mode(dnnl::fpmath_mode::bf16);
  return attributes;
}

void* AddressOf(const Argument& argument, const Buffers& buffers) {
  switch (argument.source) {
    case Source::kOperand:
      return const_cast<void*>(buffers.operands[argument.index]);
    case Source::kResult:
      return buffers.results[argument.index];
    case Source::kScratch:
      return static_cast<char*>(buffers.scratch) + argument.index;
    case Source::kConstant:
      return const_cast<void*>(argument.constant.data());
  }
  return nullptr;
}

std::string Spell(memory::desc desc) {
  const std::vector<uint8_t> blob = desc.get_blob();
  return {blob.begin(), blob.end()};
}

Argument PrimitiveKernel::Scratch(const memory::desc& desc) {
  const int64_t offset = kernel_.scratch_bytes;
  kernel_.scratch_bytes += RoundUp(static_cast<int64_t>(desc.get_size()), kBufferAlignment);
  return {Source::kScratch, offset, desc};
}

Argument PrimitiveKernel::Packed(int operand, const memory::desc& plain, const memory::desc& wanted) {
  if (plain == wanted) return Operand(operand, wanted);
  const Tensor* constant = node_->operand(operand)->constant();
  if (!constant) {
    Argument packed = Scratch(wanted);
    AddReorder(Operand(operand, plain), packed);
    return packed;
  }
  kernel_.unread.push_back(operand);
  const auto pack = [&] {
    Tensor packed = AllocateAligned(DType::kUint8, {static_cast<int64_t>(wanted.get_size())});
    memory from(plain, Engine(), const_cast<char*>(constant->bytes().data()));
    memory to(wanted, Engine(), packed.mutable_data());
    ReorderNow(from, to, context_->threads);
    return packed;
  };
  return {Source::kConstant, 0, wanted, context_->weights.Get(*constant, Spell(plain) + Spell(wanted), pack)};
}

void PrimitiveKernel::Add(const dnnl::primitive_desc& descriptor, std::map<int, Argument> arguments) {
  if (descriptor.scratchpad_desc().get_size() > 0)
    arguments.emplace(DNNL_ARG_SCRATCHPAD, Scratch(descriptor.scratchpad_desc()));
  calls_.push_back({dnnl::primitive(descriptor), std::move(arguments)});
  kernel_.implementation = absl::StrCat("onednn:", descriptor.impl_info_str());
}

void PrimitiveKernel::AddReorder(const Argument& from, const Argument& to) {
  const dnnl::reorder::primitive_desc descriptor(Engine(), from.desc, Engine(), to.desc, PrimitiveAttributes());
  std::map<int, Argument> arguments = {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}};
  if (descriptor.scratchpad_desc().get_size() > 0)
    arguments.emplace(DNNL_ARG_SCRATCHPAD, Scratch(descriptor.scratchpad_desc()));
  calls_.push_back({dnnl::reorder(descriptor), std::move(arguments)});
}

Kernel PrimitiveKernel::FinishAsProduct(const dnnl::primitive_desc& descriptor, const memory::desc& weights,
                                        const Activation& activation) && {
  std::map<int, Argument> arguments = {{DNNL_ARG_SRC, Operand(kInput, descriptor.src_desc(0))},
                                       {DNNL_ARG_WEIGHTS, Packed(kWeights, weights, descriptor.weights_desc(0))},
                                       {DNNL_ARG_DST, Result(0, descriptor.dst_desc(0))}};
  if (node_->operand(kBias)) arguments.emplace(DNNL_ARG_BIAS, Operand(kBias, descriptor.weights_desc(1)));
  // The result then holds the residual before the primitive runs, for its sum post-op.
  if (node_->operand(kResidual)) kernel_.may_overwrite = {kResidual};
  Add(descriptor, std::move(arguments));
  const int64_t count = CountOf(node_->result());
  const int threads = ThreadsFor(count * int64_t{sizeof(float)}, context_->threads);
  const Epilogue epilogue = context_->EpilogueOf(activation);
  Kernel product = std::move(*this).Finish();
  if (!activation) return product;
  // oneDNN's own activations turn NaN into a number.
  product.run = [run = std::move(product.run), epilogue, count, threads](const Buffers& buffers) -> absl::Status {
    ABSL_RETURN_IF_ERROR(run(buffers));
    ParallelFor(threads, count, [&](int64_t begin, int64_t end, int /*thread*/) {
      epilogue.Apply(buffers.result() + begin, 0, 1, end - begin);
    });
    return absl::OkStatus();
  };
  return product;
}

Kernel PrimitiveKernel::Finish() && {
  const bool starts = !kernel_.may_overwrite.empty();
  const int64_t bytes = CountOf(node_->result()) * ElementSize(node_->result()->type().dtype);
  kernel_.run = Runner(std::make_shared<const Runner::Shared>(
      std::move(calls_), context_->threads, starts ? kernel_.may_overwrite[0].operand : 0, starts ? bytes : 0));
  return std::move(kernel_);
}

}  // namespace graphopt::onednn
