// The ops of ONNX Runtime's language models: GroupQueryAttention and RotaryEmbedding.
#include <cmath>

#include "graphopt/ir/ops/attention.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/contrib/definition.h"
#include "ir/ops/layers/heads.h"
#include "ir/ops/movement/extend_cache.h"

namespace graphopt::ops {
namespace {

// x is [batch, heads, sequence, size], and the tables [position, pairs].
absl::StatusOr<Expr> Rotated(Expr x, Expr positions, Expr cosines, Expr sines, bool interleaved, int64_t rotated = 0) {
  if (!cosines || !sines || cosines.rank() != 2 || !cosines.dims()[1].is_static())
    return Unsupported("it has no tables of cosines and sines of known width");
  const RotaryEmbedding op{interleaved, rotated > 0 ? rotated : 2 * cosines.dims()[1].value()};
  return x.Apply(op, cosines.Apply(Gather{}, positions), sines.Apply(Gather{}, positions));
}

struct OffsetRotaryEmbedding {
  enum Operand : uint8_t { kRows, kPositions, kCosines, kSines };
  bool interleaved = false;
  int64_t rotary_embedding_dim = 0;
  int64_t num_heads = 0;
  // ONNX Runtime's CPU kernel does not read it.
  float scale = 1;
  bool is_packed_batching = false;

  void Fields(FieldVisitor& f) {
    f("interleaved", interleaved), f("rotary_embedding_dim", rotary_embedding_dim), f("num_heads", num_heads);
    f("scale", scale), f("is_packed_batching", is_packed_batching);
  }
  bool IsKnown() const { return !is_packed_batching && num_heads >= 0; }

  absl::StatusOr<Exprs> Build(const Call& call) const {
    ABSL_RETURN_IF_ERROR(call.CheckRank(kRows, "input", {3, 4}));
    ABSL_RETURN_IF_ERROR(call.CheckRank(kPositions, "positions", {0, 1, 2}));
    ABSL_RETURN_IF_ERROR(call.CheckRank(kCosines, "cosines", {2}));
    const bool is_flat = call[kRows].rank() == 3;
    const Dim heads = num_heads > 0 ? num_heads : Dim::FloorDiv(call[kRows].dims()[2], call[kCosines].dims()[1] * 2);
    if (is_flat && !heads.is_static()) return Unsupported("the number of its heads is unknown");
    const Expr x = is_flat ? WithAxisOfHeads(call[kRows], heads.value()) : call[kRows];
    // A single position is that of the first token.
    const Expr positions = call[kPositions].rank() == 2
                               ? call[kPositions]
                               : (x.Places(2) + call[kPositions]).Apply(Expand{}, x.Shape({0, 2}));
    ABSL_ASSIGN_OR_RETURN(const Expr y,
                          Rotated(x, positions, call[kCosines], call[kSines], interleaved, rotary_embedding_dim));
    return Exprs{is_flat ? WithoutAxisOfHeads(y) : y};
  }
};

struct GroupQueryAttention {
  enum Operand : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    // The last position of each batch entry, the new ones counted.
    kLastPlaces,
    kTotal,
    kCosines,
    kSines,
    kPositions,
    kScoreBias,
  };
  int64_t num_heads = 0;
  int64_t kv_num_heads = 0;
  float scale = 0;
  float softcap = 0;
  // How many keys a query sees, its own included.
  int64_t local_window_size = -1;
  bool do_rotary = false;
  bool rotary_interleaved = false;
  // These are known only at their defaults.
  bool causal = true;
  bool sliding_window_cache = false;
  int64_t smooth_softmax = -1;
  int64_t qk_output = 0;
  std::string k_quant_type = "NONE";
  std::string v_quant_type = "NONE";

  void Fields(FieldVisitor& f) {
    f("num_heads", num_heads), f("kv_num_heads", kv_num_heads), f("scale", scale), f("softcap", softcap);
    f("local_window_size", local_window_size), f("do_rotary", do_rotary), f("rotary_interleaved", rotary_interleaved);
    f("causal", causal), f("sliding_window_cache", sliding_window_cache), f("smooth_softmax", smooth_softmax);
    f("qk_output", qk_output), f("k_quant_type", k_quant_type), f("v_quant_type", v_quant_type);
  }
  bool IsKnown() const {
    const auto is_count = [](int64_t count) { return count > 0 && count <= INT16_MAX; };
    return is_count(num_heads) && is_count(kv_num_heads) && local_window_size != 0 && causal && !sliding_window_cache &&
           smooth_softmax != 1 && qk_output == 0 && k_quant_type == "NONE" && v_quant_type == "NONE";
  }

  // Queries, keys and values. Without keys, the queries hold all three side by side.
  absl::StatusOr<Exprs> HeadsOf(const Call& call) const {
    for (const int operand : {kQuery, kKey, kValue}) ABSL_RETURN_IF_ERROR(call.CheckRank(operand, "input", {3}));
    if (!call[kKey] != !call[kValue]) return Invalid("keys and values must come together");
    if (call[kKey]) {
      return Exprs{WithAxisOfHeads(call[kQuery], num_heads), WithAxisOfHeads(call[kKey], kv_num_heads),
                   WithAxisOfHeads(call[kValue], kv_num_heads)};
    }
    const Expr all = WithAxisOfHeads(call[kQuery], num_heads + 2 * kv_num_heads);
    return call.Several(Split{1}, {all, all.Operand(Sizes{num_heads, kv_num_heads, kv_num_heads})}, 3);
  }

  absl::StatusOr<Exprs> Build(const Call& call) const {
    ABSL_ASSIGN_OR_RETURN(Exprs heads, HeadsOf(call));
    const Expr count = call[kQuery].Shape({1}), total = call[kTotal].CastTo(DType::kInt64).Apply(Squeeze{});
    // A first prompt may be padded, and so be shorter than what is new.
    const Expr starts = (call[kLastPlaces].CastTo(DType::kInt64).Flattened() + 1 - count).Apply(Max{}, 0);
    const Expr own_places = starts.Unsqueezed({1}) + call[kQuery].Places(1);
    for (int i = 0; do_rotary && i < 2; ++i) {
      ABSL_ASSIGN_OR_RETURN(heads[i], Rotated(heads[i], call[kPositions] ? call[kPositions] : own_places,
                                              call[kCosines], call[kSines], rotary_interleaved));
    }
    const Expr all_places = total.Operand(0).Apply(Range{}, total, 1);
    const auto extended = [&](Expr past, Expr recent) {
      if (!past) past = recent.Apply(Slice{}, Sizes{0}, Sizes{0}, Sizes{ExtendCache::kAxis});
      return past.Apply(ExtendCache{}, recent, starts, all_places);
    };
    const Expr keys = extended(call[kPastKey], heads[1]), values = extended(call[kPastValue], heads[2]);

    Expr addend;
    if (local_window_size > 0) {
      const Expr behind = own_places.Unsqueezed({1, 3}) - keys.Places(2);
      addend = Select(behind < static_cast<double>(local_window_size), 0, call[kQuery].Operand(-HUGE_VAL));
    }
    if (const Expr bias = call[kScoreBias]) {
      const Expr missing = keys.Shape({2}) - bias.Shape({3});
      addend = PlusIfPresent(bias.Apply(Pad{}, Concatenate({bias.Operand(Sizes(7)), missing})), addend);
    }
    const Attention op{
        .is_causal = true, .scale = scale == 0 ? std::nullopt : std::optional(scale), .softcap = softcap};
    const Expr y = heads[0].Apply(op, keys, values, addend, Expr(), Expr(), starts + count);
    return Exprs{WithoutAxisOfHeads(y), keys, values};
  }
};

}  // namespace

std::vector<ContribOp> DecoderContribOps() {
  return {Define<OffsetRotaryEmbedding>("RotaryEmbedding", "rrrr"),
          Define<GroupQueryAttention>("GroupQueryAttention", "roooorroooo", 3)};
}

}  // namespace graphopt::ops
