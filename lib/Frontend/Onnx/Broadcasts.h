// Settles which of two dynamic sizes a broadcast gives.
//
// Exporters name a mask's length apart from the keys', so either might be 1 and
// stretch to the other. The scores then get a size that is neither, and passes
// no longer see attention. But a later product requires the keys' length. So
// such a model is imported twice: the first graph shows which size wins, and
// the second stretches only the other.
#pragma once

#include "Graph/Builder.h"

namespace tensorc::onnx {

class Broadcasts {
public:
  /// Stretches the operands of an elementwise node to the sizes known to win.
  Error stretch(graph::Builder &Into,
                MutableArrayRef<graph::Value> Operands) const;

  /// Reads the checks in \p G, and returns whether they settle any broadcast.
  bool learnFrom(const graph::Graph &G);

private:
  struct Settled {
    sym::Expr Broadcast;
    sym::Expr Winner;
    bool operator==(const Settled &) const = default;
  };

  /// A check proves nothing outside its region, as a call may never get there.
  /// \p Unsettled gets the broadcasts that occur where none covers them.
  void learnFrom(const graph::Region &R, std::vector<Settled> InScope,
                 Shape &Unsettled);
  [[nodiscard]] std::optional<sym::Expr> winnerOf(const Shape &Sizes) const;

  std::vector<Settled> Known;
};

} // namespace tensorc::onnx
