// Attention with each kind of mask over keys and values that hold garbage, for every backend that has a kernel for it.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

namespace graphopt::testing {

// There are 5 queries and 70 keys, and `garbage` is added to the last key or the last value, as `spoiled` says. `seen`
// hides that key from each query, and every key from the first. `nodes` compute y from q, k, v or the scores s.
inline std::string AttentionWithGarbage(const std::string& nodes, char spoiled, const std::string& garbage) {
  const char clean = spoiled == 'k' ? 'v' : 'k';
  const auto of = [](char name) { return std::string(1, name); };
  std::string seen, last;
  for (int i = 0; i < 5 * 70; ++i) absl::StrAppend(&seen, i ? "," : "", i >= 70 && i % 70 < 69 && i % 3 != 0);
  for (int i = 0; i < 69; ++i) last += "0,";
  return absl::StrCat(
      "g (float[2,2,5,3] q, float[2,2,70,3] ", of(clean), ", float[2,2,70,3] x, float[2,1,1,70] bias) ",
      "=> (float[] y) <bool[5,70] seen = {", seen, "}, float[70,1] garbage = {", last, garbage,
      "}, float zero = {0}, float low = {-1e9}, float lowest = {-3.4028235e38}, float none = {-inf}> { ", of(spoiled),
      " = Add(x, garbage) t = Transpose <perm = [0,1,3,2]> (k) s = MatMul(q, t) ", nodes, " }");
}

inline std::vector<std::string> MaskedAttentions() {
  std::vector<std::string> graphs;
  for (const char* nodes : {
           "m = Where(seen, s, low) w = Softmax(m) y = MatMul(w, v)",
           "m = Where(seen, s, none) w = Softmax(m) y = MatMul(w, v)",
           "a = Add(s, bias) m = Where(seen, a, low) w = Softmax(m) y = MatMul(w, v)",
           "a = Where(seen, s, zero) m = Add(a, bias) w = Softmax(m) y = MatMul(w, v)",
           "a = Where(seen, zero, lowest) m = Add(s, a) w = Softmax(m) y = MatMul(w, v)",
           "a = Where(seen, zero, none) m = Add(s, a) w = Softmax(m) n = IsNaN(w) z = Where(n,zero,w) y = MatMul(z,v)",
           "y = Attention(q, k, v, seen)",
           "a = Where(seen, bias, lowest) y = Attention(q, k, v, a)",
           "y = Attention <is_causal = 1> (q, k, v)",
           "y = Attention <is_causal = 1, scale = -0.5> (q, k, v, seen)",
       }) {
    graphs.push_back(AttentionWithGarbage(nodes, 'k', "0"));
    graphs.push_back(AttentionWithGarbage(nodes, 'k', "nan"));
    graphs.push_back(AttentionWithGarbage(nodes, 'k', "1e20"));
    graphs.push_back(AttentionWithGarbage(nodes, 'v', "inf"));
  }
  return graphs;
}

}  // namespace graphopt::testing
