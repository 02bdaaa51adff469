// A maximum flow from left to right. Each group is an edge of capacity 1, into and out of which its members have edges
// without limit.
#include "lowering/min_cut.h"

#include <limits>

namespace graphopt {
namespace {

constexpr int kUnlimited = std::numeric_limits<int>::max();

class Network {
 public:
  explicit Network(size_t vertices) : edges_of_(vertices), reached_by_(vertices, kUnreached) {}

  void Connect(int from, int to, int capacity) {
    edges_of_[from].push_back(static_cast<int>(edges_.size()));
    edges_.push_back({to, capacity});
    edges_of_[to].push_back(static_cast<int>(edges_.size()));
    edges_.push_back({from, 0});
  }

  // Sends one unit from `start` to `sink`. If there is no way, there will be none later from any vertex that was
  // reached either, so those stay marked.
  bool Augment(int start, int sink) {
    if (is_reached(start)) return false;
    std::vector<int> reached = {start};
    reached_by_[start] = kStart;
    for (size_t next = 0; next < reached.size() && !is_reached(sink); ++next) {
      for (const int edge : edges_of_[reached[next]]) {
        const auto [to, capacity] = edges_[edge];
        if (capacity == 0 || is_reached(to)) continue;
        reached_by_[to] = edge;
        reached.push_back(to);
      }
    }
    if (!is_reached(sink)) return false;
    for (int edge = reached_by_[sink]; edge != kStart; edge = reached_by_[edges_[edge ^ 1].to]) {
      --edges_[edge].capacity;
      ++edges_[edge ^ 1].capacity;
    }
    for (const int vertex : reached) reached_by_[vertex] = kUnreached;
    return true;
  }

  bool is_reached(int vertex) const { return reached_by_[vertex] != kUnreached; }

 private:
  static constexpr int kUnreached = -1;
  static constexpr int kStart = -2;
  struct Edge {
    int to;
    int capacity;
  };

  // Each edge is beside its reverse.
  std::vector<Edge> edges_;
  std::vector<std::vector<int>> edges_of_;
  std::vector<int> reached_by_;
};

}  // namespace

std::vector<bool> MinCut(int count, const std::vector<CutGroup>& groups) {
  const int sink = count;
  Network network(count + 1 + 2 * groups.size());
  std::vector<int> sources;
  int entry = sink + 1;
  for (const CutGroup& group : groups) {
    if (group.is_tied_left && group.is_tied_right) continue;
    const int exit = entry + 1;
    network.Connect(entry, exit, 1);
    for (const int member : group.members) {
      network.Connect(member, entry, kUnlimited);
      network.Connect(exit, member, kUnlimited);
    }
    if (group.is_tied_left) sources.push_back(entry);
    if (group.is_tied_right) network.Connect(exit, sink, kUnlimited);
    entry += 2;
  }
  for (const int source : sources) {
    while (network.Augment(source, sink)) {
    }
  }
  std::vector<bool> goes_left(count);
  for (int i = 0; i < count; ++i) goes_left[i] = network.is_reached(i);
  return goes_left;
}

}  // namespace graphopt
