// What the files of this folder share.
#pragma once

#include "Link/Link.h"

namespace tensorc::link {

/// Runs the linker for \p On's kind of object.
Error runLld(const Platform &On, std::vector<std::string> All,
             StringRef Output);

/// Writes stand-ins for the system's libraries, which hold only the names and
/// versions of their functions. Returns their paths.
Expected<std::vector<std::string>> writeSystemStubs(const Platform &On,
                                                    ScratchFolder &Scratch);

constexpr StringRef WeightsSection = ".tensorc.weights";
/// The canary of -fstack-protector, the only variable that a stub library has.
constexpr StringRef StackGuard = "__stack_chk_guard";

/// Writes an ELF object in which each of \p Functions is an empty function, or
/// is StackGuard.
void writeEmptyFunctions(const Platform &On, ArrayRef<StringRef> Functions,
                         raw_ostream &OS);

template <typename T> StringRef bytesOfRecord(const T &Record) {
  return {reinterpret_cast<const char *>(&Record), sizeof Record};
}

} // namespace tensorc::link
