#include "Transforms/Passes.h"

namespace tensorc::graph {

ArrayRef<Pass<Graph>> pipeline() {
  static constexpr Pass<Graph> Passes[] = {
      {"cse", mergeCommon},
      {"dce", removeDeadCode},
      {"recognize-layer-norm", recognizeLayerNorm},
      {"recognize-gelu", recognizeGelu},
      {"recognize-attention", recognizeAttention},
      {"fold-batch-norm", foldBatchNorm},
      {"winograd", useWinograd},
      {"expand", expandOperators, /*Required=*/true},
      {"dce", removeDeadCode},
      {"fold-constants", foldConstants},
      {"cse", mergeCommon},
      {"fuse", fuse},
      {"layout", chooseLayouts},
  };
  return Passes;
}

} // namespace tensorc::graph
