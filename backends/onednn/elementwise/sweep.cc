// The results are cut into planes, and the planes into blocks. A plane is one long row or many short ones, where a row
// is as much as every operand either follows or stays put along. An operand that cannot be read in place is staged: the
// lanes of one block are written to a buffer, and kept for as long as the next blocks need the same.
#include "backends/onednn/elementwise/sweep.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/lanes.h"
#include "lowering/layout/loops.h"
#include "lowering/layout/op_layouts.h"

namespace graphopt::onednn {
namespace {

// A few buffers of this size fit into the first-level cache.
constexpr int64_t kBlockBytes = 8192;
constexpr int64_t kCacheLine = 64;
// RepeatEach may write a vector too many. The gap also keeps the buffers out of each other's cache sets.
constexpr int64_t kBufferBytes = kBlockBytes + 2 * kCacheLine;
// Blocks of a multiple of this many elements are whole vectors.
constexpr int64_t kGrain = 16;

// How an operand lies within a plane.
enum class Access : uint8_t {
  kAdjacent,
  // One element for all.
  kUniform,
  // One row for all rows.
  kPeriodic,
  // One element for each row.
  kPerRow,
};

// An operand or a result.
struct Stream {
  int index;
  int64_t element_bytes;
  Conversion convert;
  Access access = Access::kAdjacent;
  // Into a thread's scratch memory; 0 if it is not staged.
  int64_t buffer = 0;
  // In bytes.
  int64_t block_stride = 0;
};

class Sweep {
 public:
  Sweep(const Node& node, const LaneFormat& format, const std::vector<bool>& is_read, int threads)
      : format_(format), num_operands_(node.num_operands()), outer_(ElementwiseLoops(node, is_read)) {
    const Loop row = TakeInnermostLoop();
    const int64_t capacity = kBlockBytes / format.bytes;
    const Loop rows = !outer_.counts.empty() && 2 * row.size <= capacity ? TakeInnermostLoop() : Loop{1, row.strides};
    row_length_ = row.size;
    plane_size_ = row.size * rows.size;
    scratch_bytes_ = RoundUp((3 * num_operands_ + node.num_results()) * int64_t{sizeof(void*)}, kCacheLine);
    const int64_t tables_end = scratch_bytes_;
    for (int i = 0; i < num_operands_; ++i) {
      if (is_read[i]) AddInput(i, node.operand(i)->type().dtype, row.strides[i] != 0, rows.strides[i] != 0);
    }
    for (const Value* result : node.results()) AddOutput(result->index(), result->type().dtype);
    is_staged_ = scratch_bytes_ > tables_end;

    const int64_t count = CountOf(node.result());
    threads_ = ThreadsFor(count * format.bytes * std::ssize(node.results()) + BytesRead(node), threads);
    CutIntoBlocks(count / plane_size_, capacity);
  }

  std::vector<bool> UniformInputs() const {
    std::vector<bool> is_uniform(num_operands_);
    for (const Stream& input : inputs_)
      is_uniform[input.index] = input.access == Access::kUniform && format_.takes_uniform;
    return is_uniform;
  }

  void SetComputation(Computation computation) {
    computation_ = std::move(computation);
    computation_scratch_ = Reserve(RoundUp(computation_.scratch_bytes, kCacheLine));
  }

  // Then the computation can be called on the tensors themselves.
  bool is_one_run() const { return num_blocks_ == 1 && !is_staged_; }
  int64_t scratch_bytes() const { return threads_ * scratch_bytes_; }

  void Run(const Buffers& buffers) const {
    ParallelFor(threads_, num_blocks_, [&](int64_t begin, int64_t end, int thread) {
      RunBlocks(buffers, begin, end, static_cast<char*>(buffers.scratch) + thread * scratch_bytes_);
    });
  }

 private:
  struct Loop {
    int64_t size;
    // For each operand.
    Sizes strides;
  };

  Loop TakeInnermostLoop() {
    Loop loop{outer_.counts.back()};
    outer_.counts.pop_back();
    for (const Sizes& strides : outer_.strides) loop.strides.push_back(strides[outer_.counts.size()]);
    return loop;
  }

  int64_t Reserve(int64_t bytes) { return std::exchange(scratch_bytes_, scratch_bytes_ + bytes); }

  int64_t BytesRead(const Node& node) const {
    int64_t bytes = 0;
    for (const Stream& input : inputs_) bytes += CountOf(node.operand(input.index)) * input.element_bytes;
    return bytes;
  }

  void AddInput(int index, DType dtype, bool follows_row, bool follows_rows) {
    Stream& input = inputs_.emplace_back(index, ElementSize(dtype), format_.reader(dtype));
    if (follows_row) {
      input.access = follows_rows ? Access::kAdjacent : Access::kPeriodic;
    } else {
      input.access = follows_rows ? Access::kPerRow : Access::kUniform;
    }
    const bool fits = input.access == Access::kAdjacent || (input.access == Access::kUniform && format_.takes_uniform);
    if (input.convert || !fits) input.buffer = Reserve(kBufferBytes);
    if (input.convert && input.access == Access::kPerRow && spare_ == 0) spare_ = Reserve(kBufferBytes);
  }

  void AddOutput(int index, DType dtype) {
    Stream& output = outputs_.emplace_back(index, ElementSize(dtype), format_.writer(dtype));
    if (output.convert) output.buffer = Reserve(kBufferBytes);
  }

  void CutIntoBlocks(int64_t planes, int64_t capacity) {
    if (!is_staged_) {
      // With many planes, the threads' shares are even enough.
      block_size_ = RoundUp(CeilDiv(plane_size_, planes < int64_t{8} * threads_ ? threads_ : 1), kGrain);
    } else if (plane_size_ == row_length_) {
      block_size_ = capacity;
    } else {
      const int64_t rows = capacity / row_length_;
      block_size_ = (rows > kGrain ? rows - rows % kGrain : rows) * row_length_;
    }
    block_size_ = std::min(block_size_, plane_size_);
    blocks_per_plane_ = CeilDiv(plane_size_, block_size_);
    num_blocks_ = planes * blocks_per_plane_;
    for (Stream& input : inputs_) {
      if (input.access == Access::kAdjacent) input.block_stride = block_size_ * input.element_bytes;
      if (input.access == Access::kPerRow) input.block_stride = block_size_ / row_length_ * input.element_bytes;
    }
  }

  void FindPlane(const Buffers& buffers, int64_t plane, const char** starts) const {
    for (const Stream& input : inputs_) starts[input.index] = buffers.operand<char>(input.index);
    for (size_t loop = outer_.counts.size(); loop-- > 0;) {
      const int64_t position = plane % outer_.counts[loop];
      plane /= outer_.counts[loop];
      for (const Stream& input : inputs_)
        starts[input.index] += position * outer_.strides[input.index][loop] * input.element_bytes;
    }
  }

  // What later blocks may use again is staged for a whole block, even if this one is shorter.
  void Stage(const Stream& input, const char* from, int64_t count, char* scratch) const {
    char* to = scratch + input.buffer;
    if (input.access == Access::kAdjacent) {
      input.convert(from, count, to);
    } else if (input.access == Access::kPerRow) {
      if (input.convert) input.convert(from, count / row_length_, scratch + spare_);
      simd::RepeatEach(input.convert ? scratch + spare_ : from, count / row_length_, format_.bytes, row_length_, to);
    } else {
      const int64_t period = input.access == Access::kPeriodic ? row_length_ : 1;
      input.convert ? input.convert(from, period, to)
                    : static_cast<void>(std::memcpy(to, from, period * format_.bytes));
      if (input.access == Access::kUniform && format_.takes_uniform) return;
      const int64_t end = block_size_ * format_.bytes;
      for (int64_t done = period * format_.bytes; done < end; done *= 2)
        std::memcpy(to + done, to, std::min(done, end - done));
    }
  }

  void RunBlocks(const Buffers& buffers, int64_t begin, int64_t end, char* scratch) const {
    auto** starts = reinterpret_cast<const char**>(scratch);
    // Where the contents of each buffer came from.
    const char** staged = starts + num_operands_;
    auto** inputs = reinterpret_cast<const void**>(scratch) + 2 * num_operands_;
    void** outputs = reinterpret_cast<void**>(scratch) + 3 * num_operands_;
    std::fill_n(staged, num_operands_, nullptr);
    int64_t plane = begin / blocks_per_plane_;
    for (int64_t next = begin; next < end; ++plane) {
      FindPlane(buffers, plane, starts);
      for (int64_t block = next - plane * blocks_per_plane_; block < blocks_per_plane_ && next < end; ++block, ++next) {
        const int64_t count = std::min(block_size_, plane_size_ - block * block_size_);
        for (const Stream& input : inputs_) {
          const char* from = starts[input.index] + block * input.block_stride;
          if (input.buffer != 0 && std::exchange(staged[input.index], from) != from) Stage(input, from, count, scratch);
          inputs[input.index] = input.buffer != 0 ? scratch + input.buffer : from;
        }
        const auto place = [&](const Stream& output) {
          return buffers.result<char>(output.index) +
                 (plane * plane_size_ + block * block_size_) * output.element_bytes;
        };
        for (const Stream& output : outputs_)
          outputs[output.index] = output.convert ? scratch + output.buffer : place(output);
        computation_.run(inputs, outputs, count, scratch + computation_scratch_);
        for (const Stream& output : outputs_) {
          if (output.convert) output.convert(scratch + output.buffer, count, place(output));
        }
      }
    }
  }

  LaneFormat format_;
  int64_t num_operands_;
  // The axes that number the planes, innermost first.
  Loops outer_;
  std::vector<Stream> inputs_;
  std::vector<Stream> outputs_;
  Computation computation_;
  bool is_staged_ = false;
  int threads_ = 1;
  // In elements.
  int64_t row_length_ = 1;
  int64_t plane_size_ = 1;
  int64_t block_size_ = 1;
  int64_t blocks_per_plane_ = 1;
  int64_t num_blocks_ = 1;
  // A thread's scratch memory holds its tables of pointers, its buffers, and the computation's own.
  int64_t scratch_bytes_ = 0;
  int64_t spare_ = 0;
  int64_t computation_scratch_ = 0;
};

}  // namespace

Kernel SweepKernel(const Node& node, const LaneFormat& format, const std::vector<bool>& is_read, int threads,
                   absl::FunctionRef<Computation(const std::vector<bool>& is_uniform)> compile) {
  const auto sweep = std::make_shared<Sweep>(node, format, is_read, threads);
  Computation computation = compile(sweep->UniformInputs());
  const int64_t count = CountOf(node.result());
  Kernel kernel{computation.name};
  if (sweep->is_one_run()) {
    kernel.scratch_bytes = computation.scratch_bytes;
    kernel.run = [run = std::move(computation.run), count](const Buffers& buffers) {
      run(buffers.operands, buffers.results, count, buffers.scratch);
      return absl::OkStatus();
    };
  } else {
    sweep->SetComputation(std::move(computation));
    kernel.scratch_bytes = sweep->scratch_bytes();
    kernel.run = [sweep](const Buffers& buffers) {
      sweep->Run(buffers);
      return absl::OkStatus();
    };
  }
  for (int i = 0; i < node.num_operands(); ++i) {
    if (!is_read[i]) {
      kernel.unread.push_back(i);
    } else if (CountOf(node.operand(i)) == count) {
      kernel.may_overwrite.emplace_back(i);
    }
  }
  return kernel;
}

}  // namespace graphopt::onednn
