// Between CLI11's description of the command line and tensorc's own.
#pragma once

#include "Config.h"

namespace CLI {
class App;
} // namespace CLI

namespace tensorc::driver {

std::vector<Subcommand> describeFlags(const CLI::App &App);

/// Clang's spelling of a flag, which CLI11 cannot express, as CLI11's.
std::string respell(StringRef Word);

/// Once \p App has parsed the command line, gives the flags that it lacked
/// their values from the config files \p Paths. Returns those.
Expected<std::vector<FlagDefault>> applyDefaults(CLI::App &App,
                                                 ArrayRef<std::string> Paths);

} // namespace tensorc::driver
