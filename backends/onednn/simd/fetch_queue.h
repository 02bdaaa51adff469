// Memory that is fetched into the cache a little at a time, while a kernel computes on other data.
#pragma once

#include <algorithm>
#include <cstdint>

namespace graphopt::onednn {

class FetchQueue {
 public:
  // What does not fit the queue is not fetched ahead.
  void Add(const float* start, int64_t count) {
    if (count <= 0) return;
    const Range range{reinterpret_cast<const char*>(start), reinterpret_cast<const char*>(start + count)};
    if (Range* last = size_ > 0 ? &ranges_[size_ - 1] : nullptr;
        last && last->at <= range.at && range.at <= last->end) {
      bytes_ += std::max(range.end, last->end) - last->end;
      last->end = std::max(range.end, last->end);
    } else if (size_ < kCapacity) {
      ranges_[size_++] = range;
      bytes_ += range.end - range.at + kLine;
    }
  }

  void SpreadOver(int64_t steps) { lines_per_step_ = bytes_ / kLine / steps + 1; }

  void Step() {
    for (int64_t lines = lines_per_step_; lines > 0 && next_ < size_; ++next_) {
      const char* at = ranges_[next_].at;
      for (const char* end = ranges_[next_].end; lines > 0 && at < end; --lines, at += kLine)
        __builtin_prefetch(at, 0, 2);
      ranges_[next_].at = at;
      if (lines == 0) return;
    }
  }

 private:
  static constexpr int kCapacity = 48;
  static constexpr int64_t kLine = 64;
  struct Range {
    const char* at;
    const char* end;
  };

  Range ranges_[kCapacity];
  int size_ = 0;
  int next_ = 0;
  int64_t bytes_ = 0;
  int64_t lines_per_step_ = 0;
};

}  // namespace graphopt::onednn
