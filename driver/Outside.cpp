#include "Outside.h"

#include "Kernels/UserKernels.h"
#include "Link/UserFiles.h"

namespace tensorc::driver {
using link::UserFile;

Error loadOutsideCode(Settings &Build, const CompileOptions &O) {
  if (!O.Kernels.empty()) {
    TC_TRY(UserKernels Read, UserKernels::read(O.Kernels));
    Build.Outside.Kernels = std::make_shared<UserKernels>(std::move(Read));
  }
  return Error::success();
}

static Expected<std::vector<UserFile>> readFiles(const OutsideCode &Outside,
                                                 const Target &Machine) {
  std::vector<UserFile> Files;
  if (!Outside.Kernels)
    return Files;
  for (const std::string &Path : Outside.Kernels->Files) {
    TC_TRY(Files.emplace_back(), UserFile::read(Path, Machine));
  }
  return Files;
}

Error linkUserBitcode(codegen::HostModule &Host, const OutsideCode &Outside,
                      const Target &Machine) {
  TC_TRY(auto Files, readFiles(Outside, Machine));
  for (const UserFile &File : Files)
    if (File.Kind == UserFile::Form::Bitcode)
      TC_CHECK(Host.linkUserBitcode(File.Contents.Data, File.Path));
  return Error::success();
}

Expected<std::vector<std::string>> userFilesFor(Stage Form,
                                                const codegen::HostModule *Host,
                                                const OutsideCode &Outside,
                                                const Target &Machine) {
  TC_TRY(auto Files, readFiles(Outside, Machine));
  for (const std::string &Name :
       Host ? Host->missingUserSymbols() : std::vector<std::string>())
    if (llvm::none_of(
            Files, [&](const UserFile &F) { return F.Defined.contains(Name); }))
      return error("the model calls '" + Name + "', which nothing defines",
                   Outside.Kernels
                       ? "add its object to 'files' in the kernels file; in "
                         "C++, declare it extern \"C\""
                       : "give --kernels to every step up to the object");
  std::vector<std::string> Paths;
  for (const UserFile &File : Files) {
    if (File.Kind == UserFile::Form::Archive && Form == Stage::Static &&
        !Machine.On->isElf())
      return errorAt(File.Path,
                     "for this target, an archive cannot go into "
                     "another",
                     "list its objects instead");
    // An object that tensorc wrote already holds all but the libraries.
    if (File.Kind == UserFile::Form::Library
            ? Form >= Stage::Shared
            : Host && File.Kind != UserFile::Form::Bitcode)
      Paths.push_back(File.Path);
  }
  return Paths;
}

} // namespace tensorc::driver
