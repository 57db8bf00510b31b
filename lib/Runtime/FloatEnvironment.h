// A thread's floating-point environment: its rounding mode, trap masks, sticky
// flags and treatment of subnormals. Kernels are generated for the default one,
// and the caller may have any other.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct FloatEnvironment {
  uint64_t Control;
  uint64_t Status;
};

/// Makes this thread round to nearest and trap nothing. Returns the environment
/// that it had.
struct FloatEnvironment resetFloatEnvironment(bool FlushSubnormals);
void restoreFloatEnvironment(const struct FloatEnvironment *Saved);

/// Resets the environment until the block that holds this is left.
#define SCOPED_FLOAT_ENVIRONMENT(FlushSubnormals)                              \
  __attribute__((cleanup(restoreFloatEnvironment)))                            \
  const struct FloatEnvironment CallersEnvironment =                           \
      resetFloatEnvironment(FlushSubnormals)
