// Common subexpressions: a node that repeats an earlier one takes its results.
#include "Scalar/Rewrite.h"
#include "Scalar/Text.h"
#include "Transforms/Passes.h"
#include "Transforms/Rewriter.h"

namespace tensorc::graph {

/// Equal for nodes that may be the same. Exporters repeat small constants, so
/// those count by value.
static std::string keyOf(const Node &N, sym::Printer &Symbols) {
  std::string Key =
      text("{0} {1} {2}", static_cast<int>(N.Kind), N.Name, N.Outputs.size());
  for (const Value &Input : N.Inputs) {
    if (!Input || !Input->Data || !Input->Elements) {
      Key += text(" {0}", static_cast<const void *>(Input.get()));
      continue;
    }
    Key += " " + Input->Type.str();
    for (const Scalar &Element : *Input->Elements)
      Key += "," + numberToText(Element->Type, Element->Value);
  }
  for (const auto &[Name, Attr] : N.Attrs)
    Key += " " + Name + "=" + toText(Attr, Symbols);
  for (const Value &Output : N.Outputs)
    Key += " " + Output->Type.str(Symbols);
  // Slices of one tensor differ only here, and there may be thousands.
  visit(N.Body, [&](const Scalar &S) {
    for (const sym::Expr &Index : S->Indices)
      Key += " " + std::to_string(Index.offset());
    if (S.is(Op::Const))
      Key += " " + numberToText(S->Type, S->Value);
  });
  return Key;
}

static bool sameBody(const Node &A, const Node &B) {
  return !A.Body ||
         equivalent(A.Body, instantiate(B.Body, B.Axes,
                                        Shape(A.Axes.begin(), A.Axes.end())));
}

Error mergeCommon(Graph &G) {
  sym::Printer Symbols;
  llvm::StringMap<SmallVector<std::pair<const Region *, Node *>, 1>> Seen;
  Rewriter R(G);
  return R.run([&](Node &N, Builder &) -> Rewriter::Outcome {
    if (!N.Defines.empty() || N.Kind == NodeKind::Update ||
        N.Kind == NodeKind::If || N.Kind == NodeKind::Loop ||
        N.Kind == NodeKind::Extern)
      return keep();
    auto &Candidates = Seen[keyOf(N, Symbols)];
    for (auto [Home, Earlier] : Candidates)
      if (R.isOpen(Home) && sameBody(*Earlier, N))
        return Earlier->Outputs;
    Candidates.emplace_back(R.current(), &N);
    return keep();
  });
}

} // namespace tensorc::graph
