// The command line described as plain data. Config files, the manual page and
// shell completion follow from it, so none of them can drift from --help.
#pragma once

#include "Support/Diagnostic.h"

namespace tensorc::driver {

struct Flag {
  enum class Takes : uint8_t { Nothing, One, Many };

  std::string Name; ///< The long one, without dashes.
  std::vector<std::string> Spellings;
  std::string Help;
  Takes Values = Takes::One;
  std::string ValueName; ///< TEXT, FILE, INT...
  std::vector<std::string> Choices;
  std::vector<std::string> Excludes; ///< The names of other flags.
};

struct Subcommand {
  std::string Name;
  std::string Help;
  bool TakesInput = false;
  std::vector<Flag> Flags;
};

/// tensorc(1), in roff.
void printManual(ArrayRef<Subcommand> All, raw_ostream &OS);

/// A line for each way to finish the last of \p Words, and none where a file
/// belongs. \p All starts with the subcommand that may be left out.
void printCompletions(ArrayRef<Subcommand> All, ArrayRef<const char *> Words,
                      raw_ostream &OS);

} // namespace tensorc::driver
