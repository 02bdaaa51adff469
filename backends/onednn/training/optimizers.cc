#include "backends/onednn/training/optimizers.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include <memory>

#include "absl/strings/str_replace.h"
#include "backends/onednn/elementwise/computation.h"
#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "graphopt/ir/ops/optimizers.h"
#include "lowering/scalar/updates.h"

namespace graphopt::onednn {
namespace {

using ops::UpdatePositions;
using enum scalar::UpdateInput;

constexpr int kMostStates = 2;
// The threads' shares of a tensor are whole vectors and cache lines.
constexpr int64_t kGrain = 16;

using Uniforms = std::array<float, kParameter>;
constexpr int kMostInputs = int{kFirstState} + kMostStates;

// While it lives, this thread takes denormal numbers for zeros. The states of a weight that gets no gradient decay into
// them and stay there, and x86 takes a hundred times as long over each.
class DenormalsAsZeros {
#ifdef __x86_64__
 public:
  DenormalsAsZeros() { _mm_setcsr(saved_ | kFlushResultsAndOperands); }
  ~DenormalsAsZeros() { _mm_setcsr(saved_); }
  DenormalsAsZeros(const DenormalsAsZeros&) = delete;
  DenormalsAsZeros& operator=(const DenormalsAsZeros&) = delete;

 private:
  static constexpr unsigned kFlushResultsAndOperands = 0x8040;
  unsigned saved_ = _mm_getcsr();
#endif
};

class Update {
 public:
  Update(const Node& node, int threads, InstructionSet set)
      : flushes_denormals_(scalar::MayFlushDenormals(node.op())),
        rates_(PortableComputation(scalar::RatesProgram(node.op()), {false, false})),
        num_states_(*ops::NumOptimizerStates(node.op())),
        at_(UpdatePositions::Of(node.num_operands(), num_states_)) {
    for (int i = 0; i < at_.num_parameters; ++i) {
      counts_.push_back(CountOf(node.operand(at_.parameter(i))));
      num_grains_ += CeilDiv(counts_.back(), kGrain);
    }
    threads_ = ThreadsFor(num_grains_ * kGrain * int64_t{sizeof(float)} * (3 + 2 * num_states_), threads);
    std::vector<bool> is_uniform(kMostInputs);
    std::fill_n(is_uniform.begin(), int{kParameter}, true);
    const scalar::Program program = scalar::UpdateProgram(node.op());
    computation_ = FastestComputation(program, is_uniform, set, {.fetches_ahead = true});
  }

  // The caller adds Kernel::run.
  Kernel Describe() const {
    Kernel kernel{absl::StrReplaceAll(computation_.name, {{"elementwise", "optimizer"}})};
    kernel.scratch_bytes = std::max(threads_ * computation_.scratch_bytes, rates_.scratch_bytes);
    for (int i = 0; i < at_.num_parameters; ++i) {
      kernel.may_overwrite.emplace_back(at_.parameter(i), at_.next_parameter(i));
      for (int state = 0; state < num_states_; ++state)
        kernel.may_overwrite.emplace_back(at_.state(state, i), at_.next_state(state, i));
    }
    return kernel;
  }

  void Run(const Buffers& buffers) const {
    Uniforms uniforms{};
    const std::array<void*, kParameter> rates = {&uniforms[kStepSize], &uniforms[kRootScale], &uniforms[kKept]};
    static_assert(UpdatePositions::kRate == 0 && UpdatePositions::kStep == 1);
    rates_.run(buffers.operands, rates.data(), 1, buffers.scratch);
    ParallelFor(threads_, num_grains_, [&](int64_t begin, int64_t end, int thread) {
      std::optional<DenormalsAsZeros> flushing;
      if (flushes_denormals_) flushing.emplace();
      void* scratch = static_cast<char*>(buffers.scratch) + thread * computation_.scratch_bytes;
      // `begin` and `end` count from the start of parameter i.
      for (int i = 0; end > 0; ++i) {
        const int64_t first = std::max<int64_t>(begin, 0) * kGrain;
        const int64_t count = std::min(end * kGrain, counts_[i]) - first;
        if (count > 0) RunPart(buffers, uniforms, i, first, count, scratch);
        begin -= CeilDiv(counts_[i], kGrain);
        end -= CeilDiv(counts_[i], kGrain);
      }
    });
  }

 private:
  void RunPart(const Buffers& buffers, const Uniforms& uniforms, int i, int64_t first, int64_t count,
               void* scratch) const {
    std::array<const void*, kMostInputs> inputs = {&uniforms[kStepSize], &uniforms[kRootScale], &uniforms[kKept],
                                                   buffers.operand(at_.parameter(i)) + first,
                                                   buffers.operand(at_.gradient(i)) + first};
    std::array<void*, 1 + kMostStates> outputs = {buffers.result(at_.next_parameter(i)) + first};
    for (int state = 0; state < num_states_; ++state) {
      inputs[kFirstState + state] = buffers.operand(at_.state(state, i)) + first;
      outputs[1 + state] = buffers.result(at_.next_state(state, i)) + first;
    }
    computation_.run(inputs.data(), outputs.data(), count, scratch);
  }

  bool flushes_denormals_;
  Computation rates_;
  int num_states_;
  UpdatePositions at_;
  Sizes counts_;
  int64_t num_grains_ = 0;
  int threads_ = 1;
  Computation computation_;
};

absl::Status Supports(const Node& node) {
  const int num_states = *ops::NumOptimizerStates(node.op());
  const bool is_whole =
      node.num_results() == UpdatePositions::Of(node.num_operands(), num_states).next_state(num_states, 0);
  return is_whole ? NeedsFloat(node) : Unsupported("it leaves out some of its results");
}

absl::StatusOr<Kernel> Compile(const Node& node, const CompileContext& context) {
  return OptimizerKernel(node, context.threads, BestInstructionSet());
}

}  // namespace

Kernel OptimizerKernel(const Node& node, int threads, InstructionSet set) {
  const auto update = std::make_shared<const Update>(node, threads, set);
  Kernel kernel = update->Describe();
  kernel.run = [update](const Buffers& buffers) {
    update->Run(buffers);
    return absl::OkStatus();
  };
  return kernel;
}

KernelFamily OptimizerKernels() {
  return {{Ops<ops::Sgd, ops::Momentum, ops::Adam, ops::AdamW>(), Supports, nullptr, Compile}};
}

}  // namespace graphopt::onednn
