// What both IRs know about calls of external code.
#pragma once

#include "Graph/Graph.h"

namespace tensorc {

enum class Linkage : uint8_t {
  Symbol,  ///< `name`: linked into the artifact.
  Packed,  ///< `packed:name`: registered on the session.
  Offload, ///< `offload:name`: a region for that library.
};

struct Callee {
  Linkage Kind = Linkage::Symbol;
  std::string Name{};

  static Callee parse(StringRef Spelled);
  [[nodiscard]] std::string str() const;
  /// Why nothing can be called so, or nothing.
  [[nodiscard]] std::string whyInvalid() const;
};

namespace graph {
/// ` {a = 1, b = "c"}`, or nothing if there are none.
std::string toText(const Attributes &Attrs, sym::Printer &Symbols);
/// Reads that, if it comes next.
Attributes parseAttributes(Parser &P, sym::Scope &Symbols);
/// Whether a floating-point number comes next.
bool atReal(const Parser &P);
/// The expressions in \p Attrs.
std::vector<sym::Expr> sizesIn(const Attributes &Attrs);
} // namespace graph

} // namespace tensorc
