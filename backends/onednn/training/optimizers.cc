#include "backends/onednn/training/optimizers.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include <cmath>
#include <memory>

#include "absl/strings/str_replace.h"
#include "backends/onednn/elementwise/jit.h"
#include "backends/onednn/elementwise/portable.h"
#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "graphopt/ir/ops/optimizers.h"

namespace graphopt::onednn {
namespace {

using ops::UpdatePositions;

constexpr int kMostStates = 2;
// The threads' shares of a tensor are whole vectors and cache lines.
constexpr int64_t kGrain = 16;

// The inputs of a program. The first few are the same for all elements, and are computed once for each run.
enum Input : uint8_t { kStepSize, kRootScale, kKept, kParameter, kGradient, kFirstState };
using Uniforms = std::array<float, kParameter>;
constexpr int kMostInputs = int{kFirstState} + kMostStates;

const ops::Adam* AdamOf(const Operator& op) {
  const auto* decoupled = op.As<ops::AdamW>();
  return decoupled ? &decoupled->adam : op.As<ops::Adam>();
}

Uniforms UniformsOf(const Operator& op, double rate, double step) {
  const ops::Adam* adam = AdamOf(op);
  if (!adam) return {static_cast<float>(-rate)};
  return {static_cast<float>(-rate / (1 - std::pow(adam->beta1, step))),
          static_cast<float>(1 / std::sqrt(1 - std::pow(adam->beta2, step))),
          static_cast<float>(1 - rate * adam->weight_decay)};
}

// The outputs are the parameter and then the states. None is read once its next value is computed, so each may be
// overwritten.
Program UpdateProgram(const Operator& op) {
  Program program;
  const auto input = [&](uint32_t index) { return Term(program, {.opcode = Opcode::kInput, .immediate = index}); };
  const auto decayed_gradient = [&](float decay) {
    return decay == 0 ? input(kGradient) : MulAdd(input(kParameter), decay, input(kGradient));
  };
  const auto descend = [&](Term w, Term direction, std::initializer_list<Term> states) {
    program.outputs = {MulAdd(direction, input(kStepSize), w).PositionIn(program)};
    for (const Term& state : states) program.outputs.push_back(state.PositionIn(program));
  };
  if (const auto* sgd = op.As<ops::Sgd>()) {
    descend(input(kParameter), decayed_gradient(sgd->weight_decay), {});
  } else if (const auto* momentum = op.As<ops::Momentum>()) {
    const Term m = MulAdd(input(kFirstState), momentum->momentum, decayed_gradient(momentum->weight_decay));
    descend(input(kParameter), m, {m});
  } else {
    const ops::Adam& adam = *AdamOf(op);
    const bool is_decoupled = op.Is<ops::AdamW>();
    const Term g = decayed_gradient(is_decoupled ? 0 : adam.weight_decay);
    const Term old_m = input(kFirstState), old_v = input(kFirstState + 1);
    const Term m = adam.interpolates_mean ? MulAdd(g - old_m, 1 - adam.beta1, old_m)
                                          : MulAdd(old_m, adam.beta1, g * (1 - adam.beta1));
    const Term v = adam.interpolates_squares ? MulAdd(g * g - old_v, 1 - adam.beta2, old_v)
                                             : MulAdd(old_v, adam.beta2, g * (1 - adam.beta2) * g);
    const Term direction = m / MulAdd(Apply(Opcode::kSqrt, {v}), input(kRootScale), adam.epsilon);
    descend(is_decoupled ? input(kParameter) * input(kKept) : input(kParameter), direction, {m, v});
  }
  return program;
}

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

// The root of a denormal v is about 1e-19, which only an epsilon far above that hides.
bool MayFlushDenormals(const Operator& op) { return !AdamOf(op) || AdamOf(op)->epsilon >= 1e-12F; }

class Update {
 public:
  Update(const Node& node, int threads, InstructionSet set)
      : op_(node.op()),
        num_states_(*ops::NumOptimizerStates(op_)),
        at_(UpdatePositions::Of(node.num_operands(), num_states_)) {
    for (int i = 0; i < at_.num_parameters; ++i) {
      counts_.push_back(CountOf(node.operand(at_.parameter(i))));
      num_grains_ += CeilDiv(counts_.back(), kGrain);
    }
    threads_ = ThreadsFor(num_grains_ * kGrain * int64_t{sizeof(float)} * (3 + 2 * num_states_), threads);
    std::vector<bool> is_uniform(kMostInputs);
    std::fill_n(is_uniform.begin(), int{kParameter}, true);
    const Program program = UpdateProgram(op_);
    std::optional<Computation> generated = JitComputation(program, is_uniform, set, /*fetches_ahead=*/true);
    computation_ = generated ? *std::move(generated) : PortableComputation(program, is_uniform);
  }

  // All but its function.
  Kernel Describe() const {
    Kernel kernel{absl::StrReplaceAll(computation_.name, {{"elementwise", "optimizer"}})};
    kernel.scratch_bytes = threads_ * computation_.scratch_bytes;
    for (int i = 0; i < at_.num_parameters; ++i) {
      kernel.may_overwrite.emplace_back(at_.parameter(i), at_.next_parameter(i));
      for (int state = 0; state < num_states_; ++state)
        kernel.may_overwrite.emplace_back(at_.state(state, i), at_.next_state(state, i));
    }
    return kernel;
  }

  void Run(const Buffers& buffers) const {
    const Uniforms uniforms =
        UniformsOf(op_, *buffers.operand(UpdatePositions::kRate), *buffers.operand(UpdatePositions::kStep));
    ParallelFor(threads_, num_grains_, [&](int64_t begin, int64_t end, int thread) {
      std::optional<DenormalsAsZeros> flushing;
      if (MayFlushDenormals(op_)) flushing.emplace();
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

  Operator op_;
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

absl::StatusOr<Kernel> Compile(const Node& node, const Target& target) {
  return OptimizerKernel(node, target.threads, BestInstructionSet());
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

Lowerings OptimizerLowerings() {
  return {{Ops<ops::Sgd, ops::Momentum, ops::Adam, ops::AdamW>(), Supports, nullptr, Compile}};
}

}  // namespace graphopt::onednn
