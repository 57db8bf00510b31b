// --config: TOML files of defaults for flags.
#pragma once

#include "Flags.h"

namespace tensorc::driver {

struct FlagDefault {
  std::string Name;
  /// As the command line would give them. A switch has "true" or "false".
  std::vector<std::string> Values;
  std::string Place;
};

/// What the files \p Paths set for \p Chosen, in order, less what a later file
/// or the command line overrides. The latter has the flags named in \p Given.
Expected<std::vector<FlagDefault>> readDefaults(ArrayRef<std::string> Paths,
                                                ArrayRef<Subcommand> All,
                                                const Subcommand &Chosen,
                                                std::vector<std::string> Given);

/// Where a diagnostic in \p E quotes a value from \p Defaults, adds its place.
Error explainDefaults(Error E, ArrayRef<FlagDefault> Defaults);

} // namespace tensorc::driver
