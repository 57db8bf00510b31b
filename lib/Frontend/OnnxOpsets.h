// Turns the older forms of ONNX's operators into the newest.
#pragma once

#include "Graph/Builder.h"

namespace tensorc::onnx {

/// Before opset 7 broadcasting had other rules.
constexpr int64_t OldestOpset = 7;
constexpr int64_t NewestOpset = 27;

struct Call {
  std::string Operator;
  std::vector<graph::Value> Inputs;
  graph::Attributes Attrs;
  size_t OutputCount = 1;
};

/// Adds what \p C means in \p Opset.
Expected<std::vector<graph::Value>> addVersioned(graph::Builder &B, Call C,
                                                 int64_t Opset);

} // namespace tensorc::onnx
