// The machine that code is generated for.
#pragma once

#include "Support/Diagnostic.h"

#include "llvm/ADT/StringSet.h"

namespace tensorc {

/// A target as a user names it. Empty parts take their defaults.
struct TargetName {
  std::string Triple{};
  std::string Cpu{};
  std::string Features{}; ///< `+a,-b`

  bool operator==(const TargetName &) const = default;
  [[nodiscard]] bool empty() const { return *this == TargetName(); }
  [[nodiscard]] std::string str() const;
};

/// All that schedules may know of the machine.
struct Target {
  TargetName Name; ///< With every default filled in.
  llvm::StringSet<> EnabledFeatures;
  unsigned VectorBytes = 16;
  unsigned VectorRegisters = 16;
  /// Full-width multiply-adds, and loads, that a core starts in one cycle.
  unsigned FmaPerCycle = 2;
  unsigned LoadsPerCycle = 2;
  unsigned FmaLatency = 4;
  int64_t L1Bytes = 32 << 10;
  int64_t L2Bytes = 256 << 10;

  [[nodiscard]] bool has(StringRef Feature) const {
    return EnabledFeatures.contains(Feature);
  }
};

/// With no triple, this machine and all its features. A bare triple gets its
/// baseline CPU.
Expected<Target> resolveTarget(const TargetName &Name);

/// Registers the LLVM back ends that tensorc uses. Safe to call repeatedly.
void initializeBackEnds();

} // namespace tensorc
