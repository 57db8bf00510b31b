// Calls of code that tensorc did not generate.
#pragma once

#include "Runtime/Session.h"

/// Defined by the compiler, in CodeGen/Externals.cpp.
extern const struct Externals {
  int64_t FunctionCount;
  int64_t RegionCount; ///< Of those that are offloaded.
  const char *const *FunctionNames;
  /// offloadStart and offloadStop, or null without regions.
  int (*Start)(tensorc_session *, int64_t Regions);
  void (*Stop)(tensorc_session *);
} TheExternals;

int startExternals(tensorc_session *S);
void stopExternals(tensorc_session *S);

// An offload library's part, which keeps its state in the session's Offload.

int offloadStart(tensorc_session *S, int64_t Regions);
/// Also called after a start that failed, or was not reached.
void offloadStop(tensorc_session *S);
/// The context for offloadRun.
void *offloadContext(tensorc_session *S, int64_t Region);
tensorc_function offloadRun;
