// Cuts a matrix product into tasks, and those into shares for threads.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/rounding.h"

namespace graphopt::onednn {

// `total` in the fewest equal parts of at most `most`, which are multiples of `multiple`.
inline int64_t EvenPart(int64_t total, int64_t most, int64_t multiple) {
  return RoundUp(CeilDiv(total, CeilDiv(total, most)), multiple);
}

// A task is one block of rows times one panel of columns. A share is a run of tasks, in which the panels vary fastest.
class TaskGrid {
 public:
  struct Shape {
    int64_t rows;
    int64_t columns;
    int64_t most_block_rows;
    // A block has a multiple of this many rows.
    int64_t tile_rows;
    int64_t panel_columns;
    int64_t batches = 1;
  };
  struct Task {
    int64_t batch;
    int64_t row;
    int64_t rows;
    int64_t panel;
    int64_t column;
    int64_t columns;
    // Whether the task before it in the share has other rows.
    bool starts_block;
    bool is_last;
  };

  TaskGrid() = default;
  TaskGrid(const Shape& shape, int shares)
      : shape_(shape),
        shares_(shares),
        panels_(CeilDiv(shape.columns, shape.panel_columns)),
        block_rows_(EvenPart(shape.rows, shape.most_block_rows, shape.tile_rows)) {
    // A thread that had one task more than another would keep it waiting.
    const auto is_even = [&] { return Tasks() % shares == 0 || Tasks() >= 16 * shares; };
    for (int64_t blocks = Blocks(); block_rows_ > shape.tile_rows && !is_even();)
      block_rows_ = RoundUp(CeilDiv(shape.rows, ++blocks), shape.tile_rows);
    blocks_ = Blocks();
    tasks_ = Tasks();
  }

  int shares() const { return shares_; }
  int64_t block_rows() const { return block_rows_; }
  int64_t FirstPanel(int share) const { return FirstTask(share) % panels_; }
  int64_t PanelAfter(int64_t panel) const { return panel + 1 < panels_ ? panel + 1 : 0; }
  int64_t ColumnsOf(int64_t panel) const {
    return std::min(shape_.panel_columns, shape_.columns - panel * shape_.panel_columns);
  }

  template <typename Visit>
  void ForEachTask(int share, const Visit& visit) const {
    const int64_t begin = FirstTask(share), end = FirstTask(share + 1);
    int64_t panel = begin % panels_, block = begin / panels_ % blocks_, batch = begin / panels_ / blocks_;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = block * block_rows_;
      visit(Task{batch, row, std::min(block_rows_, shape_.rows - row), panel, panel * shape_.panel_columns,
                 ColumnsOf(panel), task == begin || panel == 0, task + 1 == end});
      panel = PanelAfter(panel);
      if (panel == 0 && ++block == blocks_) block = 0, ++batch;
    }
  }

  // Calls visit(offset, count) for the runs that a share writes of one dense result.
  template <typename Visit>
  void ForEachRun(int share, const Visit& visit) const {
    for (int64_t task = FirstTask(share), end = FirstTask(share + 1), panels = 0; task < end; task += panels) {
      panels = std::min(panels_ - task % panels_, end - task);
      const int64_t first = task % panels_ * shape_.panel_columns, top = task / panels_ * block_rows_;
      for (int64_t row = top; row < std::min(top + block_rows_, shape_.rows); ++row)
        visit(row * shape_.columns + first, std::min(panels * shape_.panel_columns, shape_.columns - first));
    }
  }

 private:
  int64_t FirstTask(int share) const { return tasks_ * share / shares_; }
  int64_t Blocks() const { return CeilDiv(shape_.rows, block_rows_); }
  int64_t Tasks() const { return shape_.batches * Blocks() * panels_; }

  Shape shape_{};
  int shares_ = 1;
  int64_t panels_ = 0;
  int64_t block_rows_ = 0;
  int64_t blocks_ = 0;
  int64_t tasks_ = 0;
};

}  // namespace graphopt::onednn
