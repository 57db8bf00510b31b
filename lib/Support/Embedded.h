// Files that are built into tensorc. Runtime/Embed.cmake defines their folders.
#pragma once

#include <span>
#include <string_view>

namespace tensorc::embedded {

struct File {
  std::string_view Name;
  std::string_view Contents;
};

struct Folder {
  /// Empty if there is no such file.
  std::string_view operator[](std::string_view Name) const {
    for (const File &F : Files)
      if (F.Name == Name)
        return F.Contents;
    return {};
  }

  std::span<const File> Files;
};

} // namespace tensorc::embedded
