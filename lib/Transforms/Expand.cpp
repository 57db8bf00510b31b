// Puts each named operator's definition in its place.
#include "Transforms/Passes.h"
#include "Transforms/Rewriter.h"

namespace tensorc::graph {

Error expandOperators(Graph &G) {
  return Rewriter(G).run([](Node &N, Builder &B) -> Rewriter::Outcome {
    if (N.Kind != NodeKind::Operator)
      return keep();
    Region &Definition = N.Regions[0];
    for (const auto &Inner : Definition.Nodes) {
      Inner->Loc = N.Loc;
      B.add(std::move(*Inner));
    }
    return Definition.Results;
  });
}

} // namespace tensorc::graph
