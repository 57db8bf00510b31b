// What the files of this folder share.
#pragma once

#include "Link/Link.h"

namespace tensorc::link {

Error runLld(ArrayRef<std::string> Arguments);

/// Writes stand-ins for the C library's files, which hold only the names and
/// versions of its functions. Returns their paths.
Expected<std::vector<std::string>> writeLibcStubs(ScratchFolder &Scratch);

/// Writes an object whose one section has \p Size bytes from \p Contents, with
/// each of \p Symbols at its start: functions if \p IsCode, else hidden data.
void writeObject(StringRef Section, bool IsCode, ArrayRef<StringRef> Symbols,
                 int64_t Size, const codegen::WeightStream &Contents,
                 raw_ostream &OS);

} // namespace tensorc::link
