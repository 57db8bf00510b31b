// Cuts a subgraph down to the part that a user asks for.
#pragma once

#include "Frontend/Common/Cut.h"
#include "Frontend/Tflite/Model.h"

namespace tensorc::tflite {

/// Leaves \p G, a subgraph of \p M, with what \p Part needs in this call and in
/// later ones: whatever assigns a variable that it reads stays too.
Error cut(const Model &M, Subgraph &G, const Cut &Part);

} // namespace tensorc::tflite
