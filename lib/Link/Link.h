// Linking with the embedded lld. No other program and no sysroot is involved.
#pragma once

#include "CodeGen/CodeGen.h"

namespace tensorc::link {

enum class Product : uint8_t { Object, SharedLibrary, Program };

/// \p Soname is for a shared library.
Error link(Product Kind, ArrayRef<std::string> Objects, StringRef Output,
           StringRef Soname, ScratchFolder &Scratch);
/// An archive with \p Object as its only member, under the name \p Member.
Expected<std::unique_ptr<llvm::MemoryBuffer>> archive(StringRef Object,
                                                      StringRef Member);

/// Whether the C library has a function that a module of this name would
/// export.
bool clashesWithLibc(StringRef ModuleName);

/// Streams \p Size bytes of weights into an object that defines \p Symbol.
void writeWeightsObject(StringRef Symbol, int64_t Size,
                        const codegen::WeightStream &Weights, raw_ostream &OS);
/// The assembly that does the same, from the file \p DataFile.
std::string weightsAssembly(StringRef Symbol, StringRef DataFile);
constexpr StringRef WeightsMagic = "tensorcw";
/// Writes a separate weights file at \p Path, and returns its header.
Expected<std::string> writeWeightsFile(StringRef Path,
                                       const codegen::WeightStream &Weights);

/// An object, archive or shared library that tensorc wrote.
struct Artifact {
  Stage Kind;
  codegen::Description About;
  Bytes Object; ///< The file itself, or an archive's member.
  std::vector<std::string> NeededLibraries;
};
Expected<Artifact> readArtifact(const Bytes &File);

} // namespace tensorc::link
