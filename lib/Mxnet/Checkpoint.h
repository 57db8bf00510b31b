// The MXNet front end: a symbol and its params, as the graph IR.
#pragma once

#include "Frontend/Frontend.h"
#include "Mxnet/Params.h"
#include "Mxnet/Symbol.h"

namespace tensorc::mxnet {

struct Checkpoint {
  std::string Place; ///< How diagnostics name the symbol's file.
  Symbol Net;
  std::string ParamsPath; ///< Empty if there is no such file.
  Params Weights;

  /// With no \p ParamsPath, looks for the file beside the symbol.
  static Expected<Checkpoint> read(const SourceFile &File,
                                   StringRef ParamsPath);
};

Expected<graph::Graph> importGraph(const Checkpoint &From,
                                   const ShapeOverrides &Overrides);

/// What can be said of a checkpoint that may not be importable.
struct Summary {
  std::vector<OperatorUse> Operators; ///< Sorted by name.
  std::vector<Port> Inputs;
  std::vector<Port> Shapeless; ///< The inputs that were given no shape.
};
Expected<Summary> summarize(const Checkpoint &From,
                            const ShapeOverrides &Overrides);

} // namespace tensorc::mxnet
