// Reads an artifact's description without loading it.
#include "Link/Link.h"

#include "llvm/BinaryFormat/Magic.h"
#include "llvm/Object/Archive.h"
#include "llvm/Object/COFF.h"
#include "llvm/Object/ELF.h"
#include "llvm/Object/MachO.h"

namespace tensorc::link {
namespace object = llvm::object;

std::optional<Stage> kindOfArtifact(StringRef File) {
  using Magic = llvm::file_magic;
  switch (llvm::identify_magic(File)) {
  case Magic::archive:
    return Stage::Static;
  case Magic::elf_relocatable:
    return Stage::Object;
  case Magic::elf_executable:
  case Magic::macho_executable:
    return Stage::Program;
  case Magic::elf_shared_object:
  case Magic::macho_dynamically_linked_shared_lib:
  case Magic::pecoff_executable:
  case Magic::wasm_object:
    return Stage::Shared;
  default:
    return File.starts_with("\177ELF") ? std::optional(Stage::Shared)
                                       : std::nullopt;
  }
}

template <typename Elf> static Error readElf(StringRef File, Artifact &Into) {
  TC_TRY(auto Parsed, Elf::create(File));
  TC_TRY(auto Sections, Parsed.sections());
  for (const auto &Section : Sections) {
    TC_TRY(StringRef Name, Parsed.getSectionName(Section));
    if (Name == ".interp")
      Into.Kind = Stage::Program;
    if (Section.sh_type != llvm::ELF::SHT_DYNAMIC)
      continue;
    TC_TRY(StringRef Strings, Parsed.getLinkAsStrtab(Section));
    TC_TRY(auto Entries, Parsed.dynamicEntries());
    for (const auto &Entry : Entries)
      if (Entry.getTag() == llvm::ELF::DT_NEEDED)
        Into.NeededLibraries.push_back(
            Strings.substr(Entry.getVal()).split('\0').first.str());
  }
  return Error::success();
}

/// Checks that the file is whole, and finds the libraries that it needs.
static Error readHeaders(StringRef File, Artifact &Into) {
  if (File.starts_with("\177ELF"))
    return File.substr(llvm::ELF::EI_CLASS, 1) == "\1"
               ? readElf<object::ELF32LEFile>(File, Into)
               : readElf<object::ELF64LEFile>(File, Into);
  TC_TRY(auto Parsed, object::ObjectFile::createObjectFile({File, "artifact"}));
  if (const auto *Coff = llvm::dyn_cast<object::COFFObjectFile>(Parsed.get())) {
    if (Coff->getPE32PlusHeader() &&
        (Coff->getCharacteristics() & llvm::COFF::IMAGE_FILE_DLL) == 0)
      Into.Kind = Stage::Program;
    for (const object::ImportDirectoryEntryRef &Import :
         Coff->import_directories()) {
      StringRef Name;
      TC_CHECK(Import.getName(Name));
      Into.NeededLibraries.push_back(Name.str());
    }
  } else if (const auto *Mach =
                 llvm::dyn_cast<object::MachOObjectFile>(Parsed.get())) {
    StringRef Name;
    for (unsigned I = 0; I < Mach->getLibraryCount() &&
                         !Mach->getLibraryShortNameByIndex(I, Name);
         ++I)
      Into.NeededLibraries.push_back(Name.str());
  }
  return Error::success();
}

static Expected<std::vector<Bytes>> membersOf(const Bytes &File) {
  TC_TRY(auto Archive, object::Archive::create({File.Data, "archive"}));
  std::vector<Bytes> Members;
  Error Damage = Error::success();
  for (const object::Archive::Child &Member : Archive->children(Damage))
    // A member is only aligned to two bytes.
    Members.push_back(Bytes::own(
        llvm::expectedToOptional(Member.getBuffer()).value_or("").str()));
  TC_CHECK(std::move(Damage));
  return Members;
}

static Expected<Artifact> read(const Bytes &File) {
  Artifact Result{
      kindOfArtifact(File.Data).value_or(Stage::Shared), {}, {File}, {}};
  if (Result.Kind == Stage::Static) {
    TC_TRY(Result.Objects, membersOf(File));
  }
  // The description comes before the weights in every format.
  for (const Bytes &Object : Result.Objects) {
    TC_CHECK(readHeaders(Object.Data, Result));
    size_t Start = Object.Data.find(R"({"abi_version":)");
    if (Start == StringRef::npos)
      continue;
    TC_TRY(Result.About, codegen::Description::fromJson(
                             Object.Data.substr(Start).split('\0').first));
    return Result;
  }
  return error("this file was not made by tensorc",
               "give a model, or an artifact of 'tensorc compile'");
}

Expected<Artifact> readArtifact(const Bytes &File) {
  Expected<Artifact> Result = read(File);
  if (Result || Result.errorIsA<Diagnostic>())
    return Result;
  return error("this file is cut short or damaged: " +
               toString(Result.takeError()));
}

} // namespace tensorc::link
