// TFLite's operators by their codes, and which of a model's can be imported.
#pragma once

#include "Frontend/Common/Import.h"
#include "Frontend/Tflite/Call.h"

namespace tensorc::tflite {

/// The operators that the importer itself deals with.
enum Code : uint8_t {
  Custom = 32,
  If = 118,
  While = 119,
  CallOnce = 129,
  VariableHandle = 142,
  ReadVariable = 143,
  AssignVariable = 144,
  Composite = 206,
};

/// Null for a code that tensorc does not know.
const Builtin *findBuiltin(int32_t Code);
/// Any other operator would mistake a complex number for the u64 that holds it.
bool takesComplex(const Builtin &Row);
std::string operatorName(const Node &N);
/// The node is named after its first output.
Location locationOf(const Node &N, const Subgraph &In, StringRef Place);
/// The user's own meaning for \p N, or null.
const CustomOperator *findCustom(const Node &N, const UserKernels *Kernels);
/// The numbers of the subgraphs that \p N runs, as it states them.
SmallVector<int32_t, 2> calleesOf(const Node &N);
/// A resource's container and its name, as a VAR_HANDLE gives them.
using ResourceKey = std::pair<std::string, std::string>;
ResourceKey resourceKey(const Node &Naming);

/// The operators of \p Graphs, sorted by name.
std::vector<OperatorUse> listOperators(ArrayRef<const Subgraph *> Graphs,
                                       const UserKernels *Kernels);
/// An error for each of those that is not supported.
Error refuseUnsupported(ArrayRef<OperatorUse> Uses);

} // namespace tensorc::tflite
