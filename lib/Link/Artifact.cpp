// Reads an artifact's description without loading it.
#include "Link/Link.h"

#include "llvm/Object/Archive.h"
#include "llvm/Object/ELF.h"

namespace tensorc::link {
namespace object = llvm::object;

static Error foreign() {
  return error("this file was not made by tensorc",
               "give a model, or an artifact of 'tensorc compile'");
}

static Expected<Artifact> readElf(const Bytes &File) {
  TC_TRY(auto Elf, object::ELF64LEFile::create(File.Data));
  TC_TRY(auto Sections, Elf.sections());
  std::optional<StringRef> Json;
  std::vector<std::string> Needed;
  for (const auto &Section : Sections) {
    TC_TRY(StringRef Name, Elf.getSectionName(Section));
    if (Name == codegen::DescriptionSection) {
      TC_TRY(auto Contents, Elf.getSectionContents(Section));
      Json = llvm::toStringRef(Contents).split('\0').first;
    }
    if (Section.sh_type != llvm::ELF::SHT_DYNAMIC)
      continue;
    TC_TRY(StringRef Strings, Elf.getLinkAsStrtab(Section));
    TC_TRY(auto Entries, Elf.dynamicEntries());
    for (const auto &Entry : Entries)
      if (Entry.getTag() == llvm::ELF::DT_NEEDED)
        Needed.push_back(
            Strings.substr(Entry.getVal()).split('\0').first.str());
  }
  if (!Json)
    return foreign();
  TC_TRY(auto About, codegen::Description::fromJson(*Json));
  return Artifact{Elf.getHeader().e_type == llvm::ELF::ET_REL ? Stage::Object
                                                              : Stage::Shared,
                  About, File, Needed};
}

static Expected<Artifact> readArchive(const Bytes &File) {
  TC_TRY(auto Archive, object::Archive::create({File.Data, "archive"}));
  Error Damage = Error::success();
  object::Archive::child_iterator First = Archive->child_begin(Damage);
  TC_CHECK(std::move(Damage));
  if (First == Archive->child_end())
    return foreign();
  TC_TRY(StringRef Member, First->getBuffer());
  // A member is only aligned to two bytes.
  TC_TRY(Artifact Result, readElf(Bytes::own(Member.str())));
  Result.Kind = Stage::Static;
  return Result;
}

Expected<Artifact> readArtifact(const Bytes &File) {
  Expected<Artifact> Result =
      File.Data.starts_with("!<arch>") ? readArchive(File) : readElf(File);
  if (Result || Result.errorIsA<Diagnostic>())
    return Result;
  return error("this file is cut short or damaged: " +
               toString(Result.takeError()));
}

} // namespace tensorc::link
