#include "Link/Lld.h"

#include "lld/Common/Driver.h"
#include "llvm/Object/ArchiveWriter.h"

LLD_HAS_DRIVER(elf)

namespace tensorc::link {

Error runLld(ArrayRef<std::string> Arguments) {
  static bool CanRun = true;
  if (!CanRun)
    return error("the linker cannot run again after its last failure");
  std::vector<const char *> Words{"ld.lld"};
  for (const std::string &Argument : Arguments)
    Words.push_back(Argument.c_str());
  std::string Messages;
  llvm::raw_string_ostream OS(Messages);
  lld::Result Result =
      lld::lldMain(Words, OS, OS, {{lld::Gnu, &lld::elf::link}});
  CanRun = Result.canRunAgain;
  if (Result.retCode == 0)
    return Error::success();
  StringRef Cause = StringRef(Messages).trim();
  Cause.consume_front("ld.lld: error: ");
  return error("cannot link: " + Cause);
}

Error link(Product Kind, ArrayRef<std::string> Objects, StringRef Output,
           StringRef Soname, ScratchFolder &Scratch) {
  std::vector<std::string> Arguments{"--output=" + Output.str()};
  llvm::append_range(Arguments, Objects);
  if (Kind == Product::Object) {
    Arguments.emplace_back("--relocatable");
    return runLld(Arguments);
  }
  if (Kind == Product::SharedLibrary)
    llvm::append_values(Arguments, "--shared", "--soname=" + Soname.str(),
                        "-Bsymbolic");
  else
    llvm::append_values(Arguments, "--pie",
                        "--dynamic-linker=/lib64/ld-linux-x86-64.so.2");
  llvm::append_values(Arguments, "-zdefs", "-znow", "-ztext", "-znoexecstack",
                      "--eh-frame-hdr", "--hash-style=both", "--as-needed");
  TC_TRY(auto Stubs, writeLibcStubs(Scratch));
  llvm::append_range(Arguments, Stubs);
  return runLld(Arguments);
}

Expected<std::unique_ptr<llvm::MemoryBuffer>> archive(StringRef Object,
                                                      StringRef Member) {
  llvm::NewArchiveMember Only(llvm::MemoryBufferRef(Object, Member));
  return llvm::writeArchiveToBuffer(Only, llvm::SymtabWritingMode::NormalSymtab,
                                    llvm::object::Archive::K_GNU,
                                    /*Deterministic=*/true, /*Thin=*/false);
}

} // namespace tensorc::link
