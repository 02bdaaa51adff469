// RNN, GRU and LSTM on the panel kernel. The inputs of all steps are projected in one product. Then each thread takes
// whole sequences in one direction, so threads never wait for each other and each keeps one matrix in its cache.
#include "graphopt/ir/ops/recurrent.h"

#include <algorithm>
#include <array>

#include "backends/onednn/matmul/matrix_product.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/cells.h"
#include "backends/onednn/simd/panel.h"
#include "backends/onednn/simd/rows.h"
#include "ir/support/pages.h"

namespace graphopt::onednn {
namespace {

enum RecurrentOperand : uint8_t { kX, kW, kR, kBiases, kLengths, kInitialState, kInitialCell, kPeepholes };
enum Result : uint8_t { kAllStates, kLastState, kLastCell };

// The inputs that are projected at a time, which stay in the second-level cache.
constexpr int64_t kBlockRows = 16 * kPanelRows;
// Of a GRU.
constexpr int64_t kHiddenGate = 2;

const ops::Recurrence& RecurrenceOf(const Node& node) {
  if (const auto* lstm = node.As<ops::LSTM>()) return lstm->recurrence;
  return node.Is<ops::GRU>() ? node.As<ops::GRU>()->recurrence : node.As<ops::RNN>()->recurrence;
}

Cell CellOf(const Node& node) {
  if (const auto* gru = node.As<ops::GRU>()) return gru->linear_before_reset ? Cell::kLinearGru : Cell::kGru;
  return node.Is<ops::LSTM>() ? Cell::kLstm : Cell::kRnn;
}

// W or R as panels, none of which spans two gates. Gates are counted through both directions.
class GateWeights {
 public:
  GateWeights(const Node& node, int operand, WeightCache& cache)
      : operand_(operand),
        hidden_(SizesOf(node.operand(kR))[2]),
        depth_(SizesOf(node.operand(operand))[2]),
        gates_(CountOf(node.operand(operand)) / hidden_ / depth_) {
    const Tensor* constant = node.operand(operand)->constant();
    if (!constant) return;
    packed_ = cache.Get(*constant, absl::StrCat("gates", ToString(Sizes{hidden_, width_})), [&] {
      Tensor packed = AllocateAligned(DType::kFloat32, {gates_ * gate_floats_});
      const char* weights = constant->bytes().data();
      Pack(weights, packed.mutable_values<float>().data());
      return packed;
    });
  }

  bool is_constant() const { return packed_.identity() != nullptr; }
  int64_t scratch_floats() const { return is_constant() ? 0 : gates_ * gate_floats_; }
  int64_t panels_per_gate() const { return CeilDiv(hidden_, width_); }

  // The panels for this run.
  const float* Prepare(const Buffers& buffers, float* scratch) const {
    if (is_constant()) return static_cast<const float*>(packed_.data());
    Pack(buffers.operand<char>(operand_), scratch);
    return scratch;
  }

  // One panel of one gate of `whole`, whose result, bias and addend are those of the gate's first column.
  PanelProduct Part(PanelProduct whole, int64_t gate, int64_t panel) const {
    const int64_t column = panel * width_;
    whole.columns = std::min(width_, hidden_ - column);
    whole.depth = whole.left_stride = depth_;
    whole.panel = static_cast<const float*>(whole.panel) + gate * gate_floats_ + column * depth_;
    whole.result += column;
    if (whole.bias) whole.bias += column;
    if (whole.addend) whole.addend += column;
    return whole;
  }

 private:
  void Pack(const char* weights, float* panels) const {
    for (int64_t gate = 0; gate < gates_; ++gate) {
      for (int64_t column = 0; column < hidden_; column += width_) {
        PackPanel(weights + (gate * hidden_ + column) * depth_ * sizeof(float), 1, depth_, depth_,
                  std::min(width_, hidden_ - column), 1, panels + gate * gate_floats_ + column * depth_);
      }
    }
  }

  int operand_;
  int64_t hidden_;
  int64_t depth_;
  int64_t gates_;
  int64_t width_ = PanelColumns();
  int64_t gate_floats_ = RoundUp(hidden_, VectorLanes()) * depth_;
  Tensor packed_;
};

class RecurrentLayer {
 public:
  RecurrentLayer(const Node& node, const CompileContext& context)
      : node_(&node),
        op_(&RecurrenceOf(node)),
        cell_(CellOf(node)),
        steps_(SizesOf(node.operand(kX))[op_->layout ? 1 : 0]),
        batch_(SizesOf(node.operand(kX))[op_->layout ? 0 : 1]),
        inputs_(SizesOf(node.operand(kX))[2]),
        hidden_(SizesOf(node.operand(kR))[2]),
        row_(SizesOf(node.operand(kR))[1]),
        input_weights_(node, kW, context.weights),
        state_weights_(node, kR, context.weights),
        threads_(ThreadsForProduct(directions_ * steps_ * batch_ * row_ * (inputs_ + hidden_), 0, context.threads)) {
    // In the order of Scratch.
    const std::array floats = {
        input_weights_.scratch_floats(),      state_weights_.scratch_floats(), directions_ * row_,
        directions_ * steps_ * batch_ * row_, directions_ * batch_ * hidden_,  directions_ * batch_ * hidden_};
    for (size_t i = 0; i < floats.size(); ++i) offsets_[i + 1] = offsets_[i] + RoundUp(floats[i], VectorLanes());
  }

  Kernel ToKernel() const {
    Kernel kernel{"recurrent panels", *this, offsets_.back() * int64_t{sizeof(float)}};
    if (input_weights_.is_constant()) kernel.unread.push_back(kW);
    if (state_weights_.is_constant()) kernel.unread.push_back(kR);
    return kernel;
  }

  absl::Status operator()(const Buffers& buffers) const {
    for (int64_t entry = 0; entry < batch_; ++entry) {
      const int64_t length = LengthOf(buffers, entry);
      if (length < 0 || length > steps_)
        return Invalid(node_->Describe(), ": the length ", length, " is not from 0 to ", steps_);
    }
    const float* input_panels = input_weights_.Prepare(buffers, At(buffers, kInputPanels));
    const float* state_panels = state_weights_.Prepare(buffers, At(buffers, kStatePanels));
    SumBiases(buffers);
    ParallelFor(threads_, directions_ * gates_ * input_weights_.panels_per_gate(),
                [&](int64_t begin, int64_t end, int) { Project(buffers, input_panels, begin, end); });
    ParallelFor(threads_, directions_ * batch_, [&](int64_t begin, int64_t end, int) {
      for (int64_t direction = begin / batch_; direction * batch_ < end; ++direction) {
        const int64_t first = std::max<int64_t>(begin - direction * batch_, 0);
        Recur(buffers, state_panels, {direction, first, std::min(end - direction * batch_, batch_)});
      }
    });
    return absl::OkStatus();
  }

 private:
  // The gates are [direction, element of X, gate, hidden]; states and memories [direction, batch, hidden].
  enum Scratch : uint8_t { kInputPanels, kStatePanels, kSummedBiases, kGates, kStates, kMemories, kEnd };

  // Some entries of the batch, in one direction.
  struct Share {
    int64_t direction;
    int64_t begin;
    int64_t end;
  };

  float* At(const Buffers& buffers, Scratch part) const {
    return static_cast<float*>(buffers.scratch) + offsets_[part];
  }
  float* RowOf(const Buffers& buffers, Scratch part, int64_t direction, int64_t entry) const {
    return At(buffers, part) + (direction * batch_ + entry) * hidden_;
  }
  float* GatesOf(const Buffers& buffers, int64_t direction, int64_t time, int64_t entry) const {
    const int64_t element = op_->layout ? entry * steps_ + time : time * batch_ + entry;
    return At(buffers, kGates) + (direction * steps_ * batch_ + element) * row_;
  }
  // In an initial or a last state.
  int64_t SlotOf(int64_t direction, int64_t entry) const {
    return (op_->layout ? entry * directions_ + direction : direction * batch_ + entry) * hidden_;
  }
  int64_t LengthOf(const Buffers& buffers, int64_t entry) const {
    return node_->operand(kLengths) ? buffers.operand<int32_t>(kLengths)[entry] : steps_;
  }
  // Null stands for zeros.
  void CopyRow(const float* from, float* to) const {
    from ? std::copy_n(from, hidden_, to) : std::fill_n(to, hidden_, 0);
  }

  void SumBiases(const Buffers& buffers) const {
    for (int64_t direction = 0; node_->operand(kBiases) && direction < directions_; ++direction) {
      const float* biases = buffers.operand(kBiases) + 2 * direction * row_;
      float* sums = At(buffers, kSummedBiases) + direction * row_;
      std::copy_n(biases, row_, sums);
      AddRow(biases + row_, cell_ == Cell::kLinearGru ? kHiddenGate * hidden_ : row_, sums);
    }
  }

  // Sets the gates of all steps to what comes from the input, for a run of panels.
  void Project(const Buffers& buffers, const float* panels, int64_t begin, int64_t end) const {
    const int64_t per_gate = input_weights_.panels_per_gate();
    for (int64_t first = 0; first < steps_ * batch_; first += kBlockRows) {
      const auto part = [&](int64_t task) {
        const int64_t gate = task / per_gate;
        const PanelProduct whole{
            .rows = std::min(kBlockRows, steps_ * batch_ - first),
            .left = buffers.operand(kX) + first * inputs_,
            .panel = panels,
            .result = GatesOf(buffers, gate / gates_, 0, 0) + first * row_ + gate % gates_ * hidden_,
            .result_stride = row_,
            .bias = node_->operand(kBiases) ? At(buffers, kSummedBiases) + gate * hidden_ : nullptr};
        return input_weights_.Part(whole, gate, task % per_gate);
      };
      for (int64_t task = begin; task < end; ++task) {
        PanelProduct product = part(task);
        if (task + 1 < end) product.next_panel = part(task + 1).panel;
        MultiplyPanel(product);
      }
    }
  }

  // Adds what comes from the state to the gates of one step. Each step goes through the weights in the other order
  // than the last, and so starts with those that are still in the cache, even if not all fit.
  void AddStateProducts(const Buffers& buffers, const float* panels, const Share& share, int64_t time) const {
    const auto in_turn = [&](int64_t index, int64_t count) { return time % 2 == 0 ? index : count - 1 - index; };
    const int64_t per_gate = state_weights_.panels_per_gate();
    float* memories = RowOf(buffers, kMemories, share.direction, share.begin);
    for (int64_t i = 0; i < gates_; ++i) {
      // A plain GRU's hidden gate depends on its reset gate.
      const int64_t gate = cell_ == Cell::kGru ? i : in_turn(i, gates_);
      float* sums = GatesOf(buffers, share.direction, time, share.begin) + gate * hidden_;
      PanelProduct whole{.rows = share.end - share.begin,
                         .left = RowOf(buffers, kStates, share.direction, share.begin),
                         .panel = panels,
                         .result = sums,
                         .result_stride = op_->layout ? steps_ * row_ : row_,
                         .addend = sums};
      if (gate == kHiddenGate && cell_ == Cell::kGru) {
        for (int64_t row = 0; row < whole.rows; ++row) {
          ResetState(GatesOf(buffers, share.direction, time, share.begin + row), hidden_, whole.left + row * hidden_,
                     memories + row * hidden_);
        }
        whole.left = memories;
      } else if (gate == kHiddenGate && cell_ == Cell::kLinearGru) {
        whole.result = memories;
        whole.result_stride = hidden_;
        whole.addend = nullptr;
        if (node_->operand(kBiases))
          whole.bias = buffers.operand(kBiases) + (2 * share.direction + 1) * row_ + gate * hidden_;
      }
      for (int64_t panel = 0; panel < per_gate; ++panel)
        MultiplyPanel(state_weights_.Part(whole, share.direction * gates_ + gate, in_turn(panel, per_gate)));
    }
  }

  void Recur(const Buffers& buffers, const float* panels, const Share& share) const {
    const int64_t direction = share.direction;
    for (int64_t entry = share.begin; entry < share.end; ++entry) {
      for (const auto& [operand, part] : {std::pair(kInitialState, kStates), {kInitialCell, kMemories}}) {
        // An empty sequence has no last state.
        const bool is_read = node_->operand(operand) && LengthOf(buffers, entry) > 0;
        CopyRow(is_read ? buffers.operand(operand) + SlotOf(direction, entry) : nullptr,
                RowOf(buffers, part, direction, entry));
      }
    }
    const bool runs_back = direction == 1 || op_->direction == ops::Recurrence::Direction::kReverse;
    for (int64_t step = 0; step < steps_; ++step) {
      const int64_t time = runs_back ? steps_ - 1 - step : step;
      AddStateProducts(buffers, panels, share, time);
      for (int64_t entry = share.begin; entry < share.end; ++entry) {
        float* state = RowOf(buffers, kStates, direction, entry);
        const bool is_within = time < LengthOf(buffers, entry);
        if (is_within) {
          AdvanceCell(cell_, GatesOf(buffers, direction, time, entry), hidden_,
                      RowOf(buffers, kMemories, direction, entry), state);
        }
        const int64_t element = op_->layout ? entry * steps_ + time : time * batch_ + entry;
        CopyRow(is_within ? state : nullptr,
                buffers.result(kAllStates) + (element * directions_ + direction) * hidden_);
      }
    }
    for (int64_t entry = share.begin; entry < share.end; ++entry) {
      for (const auto& [result, part] : {std::pair(kLastState, kStates), {kLastCell, kMemories}}) {
        if (result < node_->num_results())
          CopyRow(RowOf(buffers, part, direction, entry), buffers.result(result) + SlotOf(direction, entry));
      }
    }
  }

  const Node* node_;
  const ops::Recurrence* op_;
  Cell cell_;
  int64_t directions_ = op_->num_directions();
  int64_t steps_;
  int64_t batch_;
  int64_t inputs_;
  int64_t hidden_;
  // The floats in all gates of one step.
  int64_t row_;
  int64_t gates_ = row_ / hidden_;
  GateWeights input_weights_;
  GateWeights state_weights_;
  int threads_;
  std::array<int64_t, kEnd + 1> offsets_{};
};

absl::Status SupportsRecurrent(const Node& node) {
  const ops::Recurrence& op = RecurrenceOf(node);
  if (!op.activations.empty() || op.clip) return Unsupported("it clips, or has unusual activations");
  if (node.operand(kPeepholes) || (node.Is<ops::LSTM>() && node.As<ops::LSTM>()->input_forget))
    return Unsupported("it has peepholes or coupled gates");
  if (node.operand(kLengths) && node.operand(kLengths)->type().dtype != DType::kInt32)
    return Unsupported("its lengths are not int32");
  return NeedsFloat(node);
}

// The directions of one element lie side by side, as the next layer reads them.
NodeLayouts RecurrentLayouts(const Node& node) {
  return RecurrenceOf(node).layout ? NodeLayouts{} : NodeLayouts{{}, {Sizes{0, 2, 1, 3}}};
}

absl::StatusOr<Kernel> CompileRecurrent(const Node& node, const CompileContext& context) {
  return RecurrentLayer(node, context).ToKernel();
}

}  // namespace

KernelFamily RecurrentKernels() {
  return {{Ops<ops::RNN, ops::GRU, ops::LSTM>(), SupportsRecurrent, RecurrentLayouts, CompileRecurrent}};
}

}  // namespace graphopt::onednn
