// Follows a project's C compiler. Its predefined macros say what -march, -mcpu,
// -mfpu and the rest of its flags come to, in gcc's spelling and in clang's.
#pragma once

#include "Target/Target.h"

namespace tensorc {

/// \p Machine with the features that the file \p Path speaks for, which is what
/// `cc -dM -E` wrote. Features that \p Machine names itself have the last word.
Expected<TargetName> applyCompilerMacros(TargetName Machine, StringRef Path);

} // namespace tensorc
