// The file that starts a dynamically linked ELF program, which differs between
// C libraries.
#pragma once

#include "Target/Platform.h"

namespace tensorc {

/// Its path on \p On, which is Linux or Android, for the C library that \p
/// Triple names.
std::string dynamicLinker(const Platform &On, StringRef Triple);

} // namespace tensorc
