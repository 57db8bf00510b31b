// What to offer for a name that is not among tensorc's own.
#pragma once

#include "Support/Diagnostic.h"

namespace tensorc {

/// As suggestNames(), but if none is close it lists the least distant.
std::string offerNearest(StringRef Name, ArrayRef<StringRef> Candidates);

} // namespace tensorc
