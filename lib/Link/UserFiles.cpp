#include "Link/UserFiles.h"

#include "llvm/BinaryFormat/Magic.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Object/Archive.h"
#include "llvm/Object/ELFObjectFile.h"

namespace tensorc::link {
namespace object = llvm::object;
using llvm::Triple;

static Error checkTarget(const Triple &Has, const Target &Machine) {
  Triple Wanted(Machine.Name.Triple);
  auto IsArm = [](const Triple &T) { return T.isARM() || T.isThumb(); };
  bool SameArch =
      Has.getArch() == Wanted.getArch() || (IsArm(Has) && IsArm(Wanted));
  if (SameArch && Has.getObjectFormat() == Wanted.getObjectFormat())
    return Error::success();
  auto Describe = [&](const Triple &T) {
    return SameArch ? Triple::getObjectFormatTypeName(T.getObjectFormat())
                    : Triple::getArchTypeName(T.getArch());
  };
  return error(text("this code is for {0}, but the target is {1}",
                    Describe(Has), Describe(Wanted)),
               "compile it with clang --target=" + Machine.Name.Triple);
}

static Error readObject(StringRef Data, const Target &Machine, UserFile &Into) {
  using Symbol = object::SymbolRef;
  // An archive's member is only aligned to two bytes.
  auto Aligned = llvm::MemoryBuffer::getMemBufferCopy(Data);
  TC_TRY(auto Parsed, object::ObjectFile::createObjectFile(*Aligned));
  TC_CHECK(checkTarget(Parsed->makeTriple(), Machine));
  std::vector<Symbol> Symbols(Parsed->symbol_begin(), Parsed->symbol_end());
  if (const auto *Elf = llvm::dyn_cast<object::ELFObjectFileBase>(Parsed.get()))
    for (const Symbol &Dynamic : Elf->getDynamicSymbolIterators())
      Symbols.push_back(Dynamic);
  for (const Symbol &S : Symbols) {
    TC_TRY(uint32_t Flags, S.getFlags());
    TC_TRY(StringRef Name, S.getName());
    if (Parsed->isMachO())
      Name.consume_front("_");
    if ((Flags & (Symbol::SF_Global | Symbol::SF_Undefined)) ==
        Symbol::SF_Global)
      Into.Defined.insert(Name);
  }
  return Error::success();
}

static Error readArchive(const Target &Machine, UserFile &Into) {
  TC_TRY(auto Archive,
         object::Archive::create({Into.Contents.Data, Into.Path}));
  Error Damage = Error::success();
  std::vector<object::Archive::Child> Members;
  for (const object::Archive::Child &Member : Archive->children(Damage))
    Members.push_back(Member);
  TC_CHECK(std::move(Damage));
  for (const object::Archive::Child &Member : Members) {
    TC_TRY(StringRef Data, Member.getBuffer());
    if (llvm::identify_magic(Data) == llvm::file_magic::bitcode)
      return error("this archive holds bitcode",
                   "list the bitcode files themselves");
    TC_CHECK(readObject(Data, Machine, Into));
  }
  return Error::success();
}

static Error classify(UserFile &File, const Target &Machine) {
  using Magic = llvm::file_magic;
  switch (llvm::identify_magic(File.Contents.Data)) {
  case Magic::bitcode: {
    File.Kind = UserFile::Form::Bitcode;
    TC_TRY(std::string Name,
           llvm::getBitcodeTargetTriple({File.Contents.Data, File.Path}));
    return checkTarget(Triple(Name), Machine);
  }
  case Magic::archive:
    File.Kind = UserFile::Form::Archive;
    return readArchive(Machine, File);
  case Magic::elf_shared_object:
    File.Kind = UserFile::Form::Library;
    [[fallthrough]];
  case Magic::elf_relocatable:
  case Magic::macho_object:
  case Magic::coff_object:
  case Magic::wasm_object:
    return readObject(File.Contents.Data, Machine, File);
  default:
    return error("this is not an object, an archive, a library or bitcode",
                 "compile source with cc -c -O2 -fPIC, and list the object");
  }
}

Expected<UserFile> UserFile::read(StringRef Path, const Target &Machine) {
  TC_TRY(Bytes Contents, readFile(Path));
  UserFile File{Path.str(), Contents};
  Error Problem = classify(File, Machine);
  if (!Problem)
    return File;
  if (Problem.isA<Diagnostic>())
    return withPlace(std::move(Problem), Path);
  return errorAt(Path, "this file is cut short or damaged: " +
                           toString(std::move(Problem)));
}

Error blameUserFile(Error E, ArrayRef<std::string> Paths) {
  return amend(std::move(E), [&](Diagnostic &D) {
    StringRef First = StringRef(D.Message).split("\n\n").first;
    const auto *Culprit = llvm::find_if(Paths, [&](const std::string &Path) {
      return First.contains(" " + Path);
    });
    if (Culprit == Paths.end())
      return;
    StringRef Undefined =
        First.split("undefined symbol: ").second.split('\n').first;
    if (First.contains("-fPIC")) {
      D.Message = "this code is not position-independent";
      D.Notes = {"compile it with -fPIC"};
    } else if (!Undefined.empty()) {
      D.Message =
          text("this code uses '{0}', which nothing defines", Undefined);
      D.Notes = {"add the object or the shared library that has it to 'files'"};
    }
    D.Place = *Culprit;
  });
}

} // namespace tensorc::link
