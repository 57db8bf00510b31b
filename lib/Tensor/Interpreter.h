// Runs a kernel's expression at compile time.
#pragma once

#include "Scalar/Scalar.h"
#include "Support/Files.h"

namespace tensorc {

/// Evaluates \p Body at each point of \p Axes in row-major order, and hands the
/// encoded results to \p Sink. Loads take one index into \p Tensors, and yield
/// zero outside them. The result does not depend on the machine or on its
/// number of cores. Returns the message of a failed check, or nothing.
std::string interpret(ArrayRef<sym::Symbol> Axes, const Scalar &Body,
                      ArrayRef<Bytes> Tensors,
                      function_ref<void(StringRef)> Sink);

} // namespace tensorc
