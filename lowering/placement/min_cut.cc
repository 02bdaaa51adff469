// A maximum flow from left to right. Each group is an edge of capacity 1, into and out of which its members have edges
// without limit.
#include "lowering/placement/min_cut.h"

#include <limits>

namespace graphopt {
namespace {

constexpr int kUnlimited = std::numeric_limits<int>::max();

class Network {
 public:
  explicit Network(size_t vertices) : edges_of_(vertices) {}

  void Connect(int from, int to, int capacity) {
    edges_of_[from].push_back(static_cast<int>(edges_.size()));
    edges_.push_back({to, capacity});
    edges_of_[to].push_back(static_cast<int>(edges_.size()));
    edges_.push_back({from, 0});
  }

  // By Dinic's algorithm, which goes through the edges of a wide node once for all paths of one length. Afterwards the
  // vertices that are reached are the source's side of the cut.
  void Saturate(int source, int sink) {
    for (MeasureFrom(source); is_reached(sink); MeasureFrom(source)) FillShortestPaths(source, sink);
  }

  bool is_reached(int vertex) const { return distances_[vertex] != kUnreached; }

 private:
  static constexpr int kUnreached = -1;
  struct Edge {
    int to;
    int capacity;
  };

  void MeasureFrom(int source) {
    distances_.assign(edges_of_.size(), kUnreached);
    distances_[source] = 0;
    std::vector<int> reached = {source};
    for (size_t next = 0; next < reached.size(); ++next) {
      for (const int edge : edges_of_[reached[next]]) {
        const auto [to, capacity] = edges_[edge];
        if (capacity == 0 || is_reached(to)) continue;
        distances_[to] = distances_[reached[next]] + 1;
        reached.push_back(to);
      }
    }
  }

  void FillShortestPaths(int source, int sink) {
    // How many of each vertex's edges are known to lead nowhere.
    std::vector<size_t> tried(edges_of_.size());
    std::vector<int> path;
    const auto end_of_path = [&] { return path.empty() ? source : edges_[path.back()].to; };
    while (tried[source] < edges_of_[source].size()) {
      const int at = end_of_path();
      if (at == sink) {
        for (const int edge : path) --edges_[edge].capacity, ++edges_[edge ^ 1].capacity;
        path.clear();
      } else if (tried[at] == edges_of_[at].size()) {
        path.pop_back();
        ++tried[end_of_path()];
      } else if (const int edge = edges_of_[at][tried[at]];
                 edges_[edge].capacity > 0 && distances_[edges_[edge].to] == distances_[at] + 1) {
        path.push_back(edge);
      } else {
        ++tried[at];
      }
    }
  }

  // Edge i ^ 1 is the reverse of edge i.
  std::vector<Edge> edges_;
  std::vector<std::vector<int>> edges_of_;
  // From the source, along edges with capacity left.
  std::vector<int> distances_;
};

}  // namespace

std::vector<bool> MinCut(int count, const std::vector<CutGroup>& groups) {
  const int source = count;
  const int sink = count + 1;
  Network network(count + 2 + 2 * groups.size());
  int entry = sink + 1;
  for (const CutGroup& group : groups) {
    if (group.is_tied_left && group.is_tied_right) continue;
    const int exit = entry + 1;
    network.Connect(entry, exit, 1);
    for (const int member : group.members) {
      network.Connect(member, entry, kUnlimited);
      network.Connect(exit, member, kUnlimited);
    }
    if (group.is_tied_left) network.Connect(source, entry, kUnlimited);
    if (group.is_tied_right) network.Connect(exit, sink, kUnlimited);
    entry += 2;
  }
  network.Saturate(source, sink);
  std::vector<bool> goes_left(count);
  for (int i = 0; i < count; ++i) goes_left[i] = network.is_reached(i);
  return goes_left;
}

}  // namespace graphopt
