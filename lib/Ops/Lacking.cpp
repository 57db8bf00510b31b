#include "Ops/Lacking.h"

#include "Ops/Operators.h"

namespace tensorc::ops {

namespace {
struct LackingAttribute {
  StringRef Operator;
  StringRef Name;
  /// The value that changes nothing. Without one, every value is refused.
  std::optional<graph::Attribute> Default{};
};

struct LackingInput {
  StringRef Operator;
  StringRef Name;
  size_t Position;
};
} // namespace

// All the operators in these two tables are ONNX Runtime's.

static ArrayRef<LackingAttribute> lackingAttributes() {
  static const LackingAttribute Table[] = {
      {"Attention", "do_rotary", 0},
      {"Attention", "past_present_share_buffer", 0},
      {"CausalConvWithState", "channels_last", 0},
      {"CausalConvWithState", "input_channel_offset", 0},
      {"CausalConvWithState", "input_channels", 0},
      {"CausalConvWithState", "ndim", 1},
      {"CausalConvWithState", "state_channels_last", -1},
      {"CausalConvWithState", "state_length", 0},
      {"CausalConvWithState", "state_update_capacity", 0},
      {"CausalConvWithState", "state_window", 0},
      {"GroupQueryAttention", "k_quant_type", "NONE"},
      {"GroupQueryAttention", "kv_cache_bit_width", 0},
      {"GroupQueryAttention", "qk_output", 0},
      {"GroupQueryAttention", "v_quant_type", "NONE"},
      {"LinearAttention", "state_window", 0},
      {"MRotaryEmbedding", "is_packed_batching", 0},
      {"MRotaryEmbedding", "scale", 1.0},
      {"MatMulNBits", "weight_prepacked", 0},
      {"QAttention", "do_rotary", 0},
      {"QAttention", "past_present_share_buffer", 0},
      {"RotaryEmbedding", "is_packed_batching", 0},
      {"RotaryEmbedding", "scale", 1.0},
  };
  return Table;
}

static constexpr LackingInput LackingInputs[] = {
    {"Attention", "past_sequence_length", 6},
    {"GroupQueryAttention", "k_scale", 12},
    {"GroupQueryAttention", "v_scale", 13},
    {"GroupQueryAttention", "query_seqlens", 16},
    {"MatMulNBits", "g_idx", 4},
    {"MultiHeadAttention", "past_sequence_length", 8},
    {"MultiHeadAttention", "cache_indirection", 9},
};

static bool namesMicrosofts(StringRef Name, StringRef Operator) {
  return Name.rsplit('.') == std::pair(Microsoft, Operator);
}

std::vector<std::string> findLacking(StringRef Name,
                                     const graph::Attributes &Attrs,
                                     function_ref<bool(size_t)> HasInput) {
  std::vector<std::string> Found;
  for (const LackingAttribute &A : lackingAttributes())
    if (auto Given = Attrs.find(A.Name); namesMicrosofts(Name, A.Operator) &&
                                         Given != Attrs.end() &&
                                         A.Default != Given->second)
      Found.push_back(text("the attribute '{0}'", A.Name));
  for (const LackingInput &Input : LackingInputs)
    if (namesMicrosofts(Name, Input.Operator) && HasInput(Input.Position))
      Found.push_back(text("the input '{0}'", Input.Name));
  return Found;
}

bool isLacking(StringRef Name, StringRef Attribute) {
  return llvm::any_of(lackingAttributes(), [&](const LackingAttribute &A) {
    return A.Name == Attribute && namesMicrosofts(Name, A.Operator);
  });
}

} // namespace tensorc::ops
