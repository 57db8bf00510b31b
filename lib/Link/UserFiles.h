// The objects, archives, libraries and bitcode that a user has linked in.
#pragma once

#include "Support/Files.h"
#include "Target/Target.h"

namespace tensorc::link {

struct UserFile {
  enum class Form : uint8_t { Object, Archive, Library, Bitcode };

  /// Refuses a file that holds no code for \p Machine.
  static Expected<UserFile> read(StringRef Path, const Target &Machine);

  std::string Path;
  Bytes Contents;
  Form Kind = Form::Object;
  llvm::StringSet<> Defined{}; ///< As C names them. Empty for bitcode.
};

/// Restates the linker's complaint about one of \p Paths, with the remedy.
Error blameUserFile(Error E, ArrayRef<std::string> Paths);

} // namespace tensorc::link
