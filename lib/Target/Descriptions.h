// What `--target` takes: triples, presets, TOML files and TVM's strings.
#pragma once

#include "Target/Target.h"

namespace tensorc {

/// The version of a target's TOML. Every later tensorc reads every earlier one.
constexpr int64_t TargetFormatVersion = 1;

/// The target that the flags name, whose Triple is what `--target` says.
Expected<TargetName> readTarget(const TargetName &Flags);

struct Preset {
  std::string Name;
  std::string Summary;
  TargetName Machine;
};
/// Those of share/targets, which are built in.
std::vector<Preset> allPresets();

} // namespace tensorc
