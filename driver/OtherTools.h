// What people type who are used to tvmc or clang.
#pragma once

#include "Flags.h"

namespace tensorc::driver {

/// \p Words, which start with the subcommand, with those tools' flags turned
/// into tensorc's where they mean the same.
std::vector<std::string> translateFlags(ArrayRef<std::string> Words,
                                        ArrayRef<Subcommand> All);

/// What to do in place of \p Flag, which tensorc lacks, or nothing.
std::string adviceFor(StringRef Flag);

} // namespace tensorc::driver
