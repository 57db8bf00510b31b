// The combinations of an instruction set, a system and an ABI that tensorc can
// generate code for and link.
#pragma once

#include "Support/Diagnostic.h"

namespace tensorc {

enum class Architecture : uint8_t { X86, Arm64, Arm, RiscV, Wasm };
enum class System : uint8_t { Linux, Android, Windows, Mac, Wasm, BareMetal };

struct Platform {
  StringRef Name; ///< As Runtime/Embed.cmake has it.
  Architecture Arch;
  System Os;
  StringRef Triple; ///< The usual spelling.
  StringRef BaselineCpu;
  StringRef RequiredFeatures;
  /// Empty where there are no shared libraries.
  StringRef LibraryExtension;

  [[nodiscard]] bool is64Bit() const {
    return Arch != Architecture::Arm && Arch != Architecture::Wasm;
  }
  [[nodiscard]] bool hasSystem() const {
    return Os != System::Wasm && Os != System::BareMetal;
  }
  [[nodiscard]] bool isElf() const {
    return Os == System::Linux || Os == System::Android ||
           Os == System::BareMetal;
  }
};

ArrayRef<Platform> allPlatforms();
/// Null unless \p Triple is a spelling of one of them.
const Platform *findPlatform(StringRef Triple);
/// The triple that LLVM is given for \p Triple, which is one of \p On's.
std::string canonicalTriple(const Platform &On, StringRef Triple,
                            StringRef Cpu);
/// The CPU that a bare \p Triple stands for.
StringRef baselineCpu(const Platform &On, StringRef Triple);
std::string hostTriple();

} // namespace tensorc
