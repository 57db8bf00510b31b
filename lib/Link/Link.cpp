// Works out lld's arguments for each format, and runs it in this process.
#include "Link/Lld.h"
#include "Link/UserFiles.h"
#include "Target/DynamicLinker.h"

#include "lld/Common/Driver.h"
#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Parallel.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SaveAndRestore.h"

#include <fcntl.h>
#include <unistd.h>

LLD_HAS_DRIVER(coff)
LLD_HAS_DRIVER(elf)
LLD_HAS_DRIVER(macho)
LLD_HAS_DRIVER(wasm)

namespace tensorc::link {
using Arguments = std::vector<std::string>;

static Error callLld(const Platform &On, ArrayRef<std::string> Given) {
  static bool CanRun = true;
  if (!CanRun)
    return error("the linker cannot run again after its last failure");
  const char *Name = "ld.lld";
  if (!On.isElf())
    Name = On.Os == System::Windows ? "lld-link"
           : On.Os == System::Mac   ? "ld64.lld"
                                    : "wasm-ld";
  std::vector<const char *> Words{Name};
  for (const std::string &Argument : Given)
    Words.push_back(Argument.c_str());
  std::string Messages;
  llvm::raw_string_ostream OS(Messages);
  // lld leaves its number of threads in this global.
  llvm::SaveAndRestore KeepThreads(llvm::parallel::strategy);
  lld::Result Result = lld::lldMain(Words, OS, OS,
                                    {{lld::Gnu, &lld::elf::link},
                                     {lld::WinLink, &lld::coff::link},
                                     {lld::Darwin, &lld::macho::link},
                                     {lld::Wasm, &lld::wasm::link}});
  CanRun = Result.canRunAgain;
  if (Result.retCode == 0)
    return Error::success();
  StringRef Cause = StringRef(Messages).trim();
  Cause.consume_front(std::string(Name) + ": error: ");
  return error("cannot link: " + Cause);
}

/// lld takes a '%' in its output's path for a pattern, so such a folder goes by
/// another name.
Error runLld(const Platform &On, Arguments All, StringRef Output) {
  StringRef Folder = llvm::sys::path::parent_path(Output);
  int Handle = Folder.contains('%')
                   ? open(Folder.str().c_str(), O_PATH | O_CLOEXEC)
                   : -1;
  std::string Path = Handle < 0 ? Output.str()
                                : text("/proc/self/fd/{0}{1}", Handle,
                                       Output.substr(Folder.size()));
  llvm::append_range(All, On.Os == System::Windows ? Arguments{"/out:" + Path}
                                                   : Arguments{"-o", Path});
  Error Problem = callLld(On, All);
  if (Handle >= 0)
    close(Handle);
  return Problem;
}

static Expected<Arguments> elfArguments(const Job &J, ScratchFolder &Scratch) {
  if (J.Kind == Product::Object && J.Machine.On->hasSystem())
    return Arguments{"--relocatable"};
  if (J.Kind == Product::Object) {
    // GNU's linker warns if some objects have this note, and libgcc's do not.
    TC_TRY(std::string Script, Scratch.path("no-note.ld"));
    TC_CHECK(
        writeFile(Script, "SECTIONS { /DISCARD/ : { *(.note.GNU-stack) } }"));
    return Arguments{"--relocatable", "--script=" + Script};
  }
  Arguments All{"-zdefs",        "-znow",          "-ztext",
                "-znoexecstack", "--eh-frame-hdr", "--hash-style=both",
                "--as-needed",   "--build-id=sha1"};
  if (J.Machine.On->Arch == Architecture::Arm) {
    // Unwind entries name these only to pull an unwinder into a static link.
    // Nothing calls them through the name.
    TC_TRY(std::string Script, Scratch.path("personalities.ld"));
    TC_CHECK(writeFile(Script,
                       "PROVIDE_HIDDEN(__aeabi_unwind_cpp_pr0 = 0);\n"
                       "PROVIDE_HIDDEN(__aeabi_unwind_cpp_pr1 = 0);\n"));
    All.push_back(Script);
  }
  if (J.Kind == Product::SharedLibrary)
    llvm::append_values(All, "--shared", "--soname=" + J.Soname, "-Bsymbolic");
  else
    llvm::append_values(
        All, "--pie",
        "--dynamic-linker=" +
            dynamicLinker(*J.Machine.On, J.Machine.Name.Triple));
  if (J.Kind == Product::SharedLibrary && !J.UserFiles.empty()) {
    TC_TRY(std::string Script, Scratch.path("exports.map"));
    TC_CHECK(writeFile(Script, "{ global: __tvm_ffi_*; " +
                                   llvm::join(J.Exports, "; ") +
                                   "; local: *; };"));
    All.push_back("--version-script=" + Script);
  }
  if (J.Machine.On->Os == System::Android)
    All.emplace_back("-zmax-page-size=16384");
  // Weights in the middle would put the data out of the code's reach.
  if (J.WeightsBytes > MostWeightsInObject / 4) {
    TC_TRY(std::string Script, Scratch.path("weights-last.ld"));
    TC_CHECK(writeFile(Script, "SECTIONS { " + WeightsSection.str() +
                                   " : { *(" + WeightsSection.str() +
                                   ") } } INSERT AFTER .bss;"));
    All.push_back("--script=" + Script);
  }
  return All;
}

static Arguments otherArguments(const Job &J) {
  bool IsLibrary = J.Kind == Product::SharedLibrary;
  System Os = J.Machine.On->Os;
  Arguments All;
  if (Os == System::Windows) {
    All = {J.Machine.On->Arch == Architecture::X86 ? "/machine:x64"
                                                   : "/machine:arm64",
           "/nodefaultlib", "/noimplib", "/Brepro"};
    if (J.HasDebugInfo)
      All.emplace_back("/debug:dwarf");
    llvm::append_range(All, IsLibrary ? Arguments{"/dll", "/noentry"}
                                      : Arguments{"/entry:mainCRTStartup",
                                                  "/subsystem:console"});
  } else if (Os == System::Mac) {
    AppleNames Apple(*J.Machine.On);
    std::string Version = text("{0}.0", Apple.OldestVersion);
    // Without -S, the file would name the scratch objects for their debug
    // information.
    All = {"-arch",
           Apple.Arch.str(),
           "-platform_version",
           Apple.System.str(),
           Version,
           Version,
           "-S"};
    // The oldest versions of the other systems cannot read chained fixups.
    bool Chains = Apple.Arch == "arm64" && Apple.System != "ios-simulator";
    All.emplace_back(Chains ? "-fixup_chains" : "-no_fixup_chains");
    if (IsLibrary)
      llvm::append_values(All, "-dylib", "-install_name",
                          (StringRef(J.Soname).contains('/') ? "" : "@rpath/") +
                              J.Soname);
  } else {
    All = {"--no-entry", "--stack-first", "-z", "stack-size=262144"};
  }
  for (const std::string &Name : J.Exports)
    if (IsLibrary && Os != System::Mac)
      All.push_back((Os == System::Windows ? "/export:" : "--export=") + Name);
  return All;
}

Error link(const Job &J, ScratchFolder &Scratch) {
  const Platform &On = *J.Machine.On;
  TC_TRY(Arguments All,
         On.isElf() ? elfArguments(J, Scratch) : otherArguments(J));
  // Threads cost more than they save, unless there is much to copy and hash.
  constexpr int64_t LeastBytesForThreads = 4 << 20;
  if (J.WeightsBytes < LeastBytesForThreads)
    All.emplace_back(On.Os == System::Windows ? "/threads:1" : "--threads=1");
  llvm::append_range(All, J.Objects);
  llvm::append_range(All, J.UserFiles);
  if (J.Kind != Product::Object) {
    TC_TRY(auto Stubs, writeSystemStubs(On, Scratch));
    llvm::append_range(All, Stubs);
  }
  if (On.isElf())
    return blameUserFile(runLld(On, All, J.Output), J.UserFiles);
  // The other formats hold the file's own name, which must not be a temporary
  // one.
  TC_TRY(std::string Named,
         Scratch.path(J.Soname.empty() ? "program"
                                       : llvm::sys::path::filename(J.Soname)));
  TC_CHECK(blameUserFile(runLld(On, All, Named), J.UserFiles));
  std::error_code Code = llvm::sys::fs::copy_file(Named, J.Output);
  if (llvm::ErrorOr<llvm::sys::fs::perms> Mode =
          llvm::sys::fs::getPermissions(Named);
      !Code && Mode)
    Code = llvm::sys::fs::setPermissions(J.Output, *Mode);
  return Code ? error("cannot write the file: " + Code.message())
              : Error::success();
}

Expected<std::string> linkCodeObject(StringRef Object) {
  ScratchFolder Scratch;
  TC_TRY(std::string Input, Scratch.path("device.o"));
  TC_TRY(std::string Output, Scratch.path("device.so"));
  TC_CHECK(writeFile(Input, Object));
  // Any platform with ELF files picks the same linker.
  TC_CHECK(runLld(*findPlatform("x86_64-linux-gnu"),
                  {"--shared", "--no-undefined", Input}, Output));
  TC_TRY(Bytes Linked, readFile(Output));
  return Linked.Data.str();
}

Error archive(const Job &J, StringRef Stem, ScratchFolder &Scratch) {
  using llvm::object::Archive;
  const Platform &On = *J.Machine.On;
  std::vector<std::string> Paths = J.Objects;
  llvm::append_range(Paths, J.UserFiles);
  // Only ELF objects can be merged.
  if (On.isElf()) {
    TC_TRY(std::string Whole, Scratch.path("whole.o"));
    TC_CHECK(link({.Kind = Product::Object,
                   .Machine = J.Machine,
                   .Objects = Paths,
                   .Output = Whole,
                   .WeightsBytes = J.WeightsBytes},
                  Scratch));
    Paths = {Whole};
  }
  std::vector<Bytes> Contents;
  std::vector<std::string> Names(Paths.size());
  std::vector<llvm::NewArchiveMember> Members;
  for (auto [Number, Path, Name] : llvm::enumerate(Paths, Names)) {
    TC_TRY(Contents.emplace_back(), readFile(Path));
    Name =
        Paths.size() == 1 ? Stem.str() + ".o" : text("{0}.{1}.o", Stem, Number);
    Members.emplace_back(llvm::MemoryBufferRef(Contents.back().Data, Name));
  }
  Archive::Kind Format = On.Os == System::Windows ? Archive::K_COFF
                         : On.Os == System::Mac   ? Archive::K_DARWIN
                                                  : Archive::K_GNU;
  return writeFile(J.Output, [&](raw_ostream &OS) {
    llvm::cantFail(llvm::writeArchiveToStream(
        OS, Members, llvm::SymtabWritingMode::NormalSymtab, Format,
        /*Deterministic=*/true, /*Thin=*/false));
  });
}

} // namespace tensorc::link
