// Cuts a matrix product into tasks, and those into shares for threads.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/onednn/claims.h"
#include "backends/rounding.h"

namespace graphopt::onednn {

// `total` in the fewest equal parts of at most `most`, which are multiples of `multiple`.
inline int64_t EvenPart(int64_t total, int64_t most, int64_t multiple) {
  return RoundUp(CeilDiv(total, CeilDiv(total, most)), multiple);
}

// A task is one block of rows, or a part of one, times one panel of columns. A share is a run of tasks, in which the
// parts vary fastest and then the panels. It goes through them once for each slab of the depth.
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
    int64_t slabs = 1;
    // Whether a block needs no preparation, so that it may be cut into parts for threads to even out.
    bool has_parts = false;
  };
  struct Task {
    int64_t batch;
    int64_t row;
    int64_t rows;
    int64_t panel;
    int64_t column;
    int64_t columns;
    int64_t slab;
    int64_t part;
    // Whether this thread's task before it had another block, or another panel, or either of another slab.
    bool starts_block;
    bool starts_panel;
    // Whether its panel is the last of the share in this slab, or of another share.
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
    const bool cuts = shape.has_parts && shares > 1 && Tasks() < kManyTasks * shares;
    part_rows_ = cuts ? EvenPart(block_rows_, kTilesOfPart * shape.tile_rows, shape.tile_rows) : block_rows_;
    parts_ = CeilDiv(block_rows_, part_rows_);
    tasks_ = Tasks() * parts_;
  }

  int shares() const { return shares_; }
  int64_t block_rows() const { return block_rows_; }
  int64_t parts() const { return parts_; }
  int64_t FirstPanel(int share) const { return FirstTask(share) / parts_ % panels_; }
  int64_t PanelAfter(int64_t panel) const { return panel + 1 < panels_ ? panel + 1 : 0; }
  int64_t ColumnsOf(int64_t panel) const {
    return std::min(shape_.panel_columns, shape_.columns - panel * shape_.panel_columns);
  }

  // For the Claims of a run.
  Claims::Work work() const { return {shares_, tasks_, shape_.slabs}; }

  template <typename Visit>
  void ForEachTask(Claims& claims, int share, Claims::Whose whose, const Visit& visit) const {
    const int64_t begin = FirstTask(share), end = FirstTask(share + 1);
    int64_t last_block = -1, last_panel = -1;
    claims.Take(share, whose, [&](int64_t task, int64_t slab) {
      const int64_t part = task % parts_, panel = task / parts_ % panels_, block = task / parts_ / panels_;
      const int64_t top = block % blocks_ * block_rows_, row = top + part * part_rows_;
      const int64_t rows = std::min({part_rows_, top + block_rows_ - row, shape_.rows - row});
      if (rows <= 0) return;
      const int64_t this_block = block * shape_.slabs + slab, this_panel = this_block * panels_ + panel;
      visit(Task{block / blocks_, row, rows, panel, panel * shape_.panel_columns, ColumnsOf(panel), slab, part,
                 std::exchange(last_block, this_block) != this_block,
                 std::exchange(last_panel, this_panel) != this_panel, task < begin || task - part + parts_ >= end});
    });
  }

 private:
  static constexpr int64_t kManyTasks = 32;
  static constexpr int64_t kTilesOfPart = 6;

  int64_t FirstTask(int share) const { return FirstTaskOf(share, shares_, tasks_); }
  int64_t Blocks() const { return CeilDiv(shape_.rows, block_rows_); }
  int64_t Tasks() const { return shape_.batches * Blocks() * panels_; }

  Shape shape_{};
  int shares_ = 1;
  int64_t panels_ = 0;
  int64_t block_rows_ = 0;
  int64_t blocks_ = 0;
  int64_t part_rows_ = 0;
  int64_t parts_ = 1;
  int64_t tasks_ = 0;
};

}  // namespace graphopt::onednn
