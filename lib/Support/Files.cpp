#include "Support/Files.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

#include <atomic>
#include <csignal>
#include <mutex>
#include <set>
#include <unistd.h>

namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

namespace tensorc {

Bytes Bytes::own(std::string Contents) {
  auto Owner = std::make_shared<std::string>(std::move(Contents));
  return {*Owner, Owner};
}

std::string displayName(StringRef Path) {
  return Path == "-" ? "<stdin>" : Path.str();
}

std::string siblingPath(StringRef Path, StringRef Name) {
  llvm::SmallString<128> Result = path::parent_path(Path);
  path::append(Result, Name);
  return Result.str().str();
}

std::string extensionOf(StringRef Path) {
  return path::extension(Path).lower();
}

bool isStream(StringRef Path) {
  fs::file_status Status;
  return Path == "-" || Path == "/dev/stdout" ||
         (!fs::status(Path, Status) && fs::is_other(Status));
}

Expected<Bytes> peekAtFile(StringRef Path) {
  auto Buffer = llvm::MemoryBuffer::getFileOrSTDIN(
      Path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!Buffer)
    return errorAt(displayName(Path),
                   "cannot read the file: " + Buffer.getError().message());
  std::shared_ptr<llvm::MemoryBuffer> Owner = std::move(*Buffer);
  return Bytes{Owner->getBuffer(), Owner};
}

static Error cannotWrite(StringRef Path, std::error_code Code) {
  return errorAt(Path, "cannot write the file: " + Code.message());
}

static Error writeAs(StringRef Path, StringRef ShownAs, Writer Write) {
  std::error_code Code;
  llvm::raw_fd_ostream OS(Path, Code);
  if (Code)
    return cannotWrite(ShownAs, Code);
  Write(OS);
  if (Path == "-")
    OS.flush();
  else
    OS.close();
  Code = OS.error();
  OS.clear_error();
  return Code ? cannotWrite(ShownAs, Code) : Error::success();
}

Error writeFile(StringRef Path, Writer Write) {
  return writeAs(Path, Path, Write);
}

static auto writing(StringRef Contents) {
  return [Contents](raw_ostream &OS) { OS << Contents; };
}

Error writeFile(StringRef Path, StringRef Contents) {
  return writeFile(Path, writing(Contents));
}

// On a signal LLVM removes the files that it was told of, and then passes the
// signal to the handler before its own. That one removes the emptied folders.
static std::array<std::atomic<const char *>, 4> LiveFolders;

static void removeFoldersAndDie(int Signal) {
  for (const char *Folder : LiveFolders)
    if (Folder)
      rmdir(Folder);
  std::signal(Signal, SIG_DFL);
  std::raise(Signal);
}

void removeScratchOnSignals() {
  for (int Signal : {SIGHUP, SIGINT, SIGTERM, SIGPIPE})
    if (std::signal(Signal, removeFoldersAndDie) == SIG_IGN)
      std::signal(Signal, SIG_IGN);
}

static void replaceLiveFolder(const char *Old, const char *New) {
  auto *Slot = llvm::find(LiveFolders, Old);
  if (Slot != LiveFolders.end())
    *Slot = New;
}

static std::mutex ReadLock;
static llvm::SetVector<std::string, std::vector<std::string>,
                       std::set<std::string>>
    ReadSoFar;

Expected<Bytes> readFile(StringRef Path) {
  TC_TRY(Bytes Contents, peekAtFile(Path));
  bool IsScratch = llvm::any_of(LiveFolders, [&](const char *Folder) {
    return Folder && Path.starts_with(Folder);
  });
  if (!IsScratch && !isStream(Path) && Path != "/dev/stdin") {
    std::scoped_lock Held(ReadLock);
    ReadSoFar.insert(Path.str());
  }
  return Contents;
}

std::vector<std::string> filesRead() {
  std::scoped_lock Held(ReadLock);
  return ReadSoFar.getArrayRef();
}

ScratchFolder::~ScratchFolder() {
  replaceLiveFolder(Root.c_str(), nullptr);
  if (!Root.empty())
    std::ignore = fs::remove_directories(Root);
}

Expected<std::string> ScratchFolder::path(const Twine &Name) {
  if (Root.empty()) {
    llvm::SmallString<128> Created;
    if (std::error_code Code = fs::createUniqueDirectory("tensorc", Created))
      return error("cannot create a temporary folder: " + Code.message(),
                   "set TMPDIR to a folder that you can write");
    Root = Created.str();
    replaceLiveFolder(nullptr, Root.c_str());
  }
  std::string Result = (Root + "/" + Name).str();
  llvm::sys::RemoveFileOnSignal(Result);
  return Result;
}

OutputSet::~OutputSet() {
  for (const Pending &File : Files)
    std::ignore = fs::remove(File.Temporary);
}

Expected<std::string> OutputSet::reserve(StringRef Path) {
  if (fs::is_directory(Path))
    return errorAt(Path, "cannot write the file: it is a folder");
  if (llvm::any_of(Files, [&](const Pending &P) { return P.Final == Path; }))
    return usageError("two outputs would both be written to '" + Path + "'");
  bool IsStream = isStream(Path);
  if (!IsStream && llvm::any_of(Protected, [&](StringRef Read) {
        return fs::equivalent(Read, Path);
      }))
    return usageError("writing '" + Path + "' would destroy an input");
  llvm::SmallString<128> Temporary;
  std::error_code Code;
  if (IsStream) {
    Code = fs::createTemporaryFile("tensorc", "out", Temporary);
  } else {
    // Only the name is a pattern: a folder may have a '%' in its own.
    llvm::SmallString<32> Name;
    fs::createUniquePath(".tensorc-%%%%%%%%%%%%", Name, /*MakeAbsolute=*/false);
    Temporary = siblingPath(Path, Name);
    llvm::raw_fd_ostream Created(Temporary, Code, fs::CD_CreateNew);
  }
  if (Code)
    return cannotWrite(Path, Code);
  llvm::sys::RemoveFileOnSignal(Temporary);
  Files.push_back({Temporary.str().str(), Path.str(), IsStream});
  return Files.back().Temporary;
}

Error OutputSet::write(StringRef Path, Writer Write) {
  TC_TRY(std::string Temporary, reserve(Path));
  return writeAs(Temporary, Path, Write);
}

Error OutputSet::write(StringRef Path, StringRef Contents) {
  return write(Path, writing(Contents));
}

Error OutputSet::commit() {
  for (const Pending &File : Files) {
    if (File.IsStream) {
      TC_TRY(Bytes Contents, peekAtFile(File.Temporary));
      TC_CHECK(writeFile(File.Final, Contents.Data));
    } else if (std::error_code Code = fs::rename(File.Temporary, File.Final)) {
      return cannotWrite(File.Final, Code);
    }
  }
  return Error::success();
}

} // namespace tensorc
