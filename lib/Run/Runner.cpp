// Talks to the runner, as Run/Programs/RunnerProtocol.h describes.
#include "Run/Programs.h"
#include "Run/Run.h"

#include "Run/Programs/RunnerProtocol.h"

#include "llvm/Support/Process.h"

namespace tensorc::run {

/// Positions among the files that a run is given. The runner comes first.
static constexpr size_t LibraryFile = 1;
static constexpr size_t WeightsFile = 2;

static void writeText(StringRef Text, raw_ostream &OS) {
  OS << Bytes::copyOf<int64_t>(std::ssize(Text)).Data << Text;
  OS.write_zeros(-Text.size() % sizeof(int64_t));
}

static void writeRequest(const RunJob &Job, raw_ostream &OS) {
  auto Put = [&](const auto &Record) {
    OS.write(reinterpret_cast<const char *>(&Record), sizeof Record);
  };
  Put(RunRequest{
      .Threads = Job.Threads,
      .Repeat = Job.Repeat,
      .ProfiledKernels = Job.Profile ? std::ssize(Job.About.Calls) : 0,
      .InputCount = std::ssize(Job.Inputs),
      .OutputCount = std::ssize(Job.About.Outputs),
      .VerifyWeights = Job.VerifyWeights,
      .StatefulCalls =
          Job.About.State.empty() ? 0 : std::ssize(Job.EarlierCalls) + 1});
  for (const std::string &Text :
       {Job.At.nameOf(Job.Library, LibraryFile), Job.About.ModuleName,
        Job.WeightsFile.empty() ? ""
                                : Job.At.nameOf(Job.WeightsFile, WeightsFile)})
    writeText(Text, OS);
  auto PutArray = [&](const Array &A) {
    const DTypeInfo &Element = infoOf(A.Type.Element);
    Put(WireTensor{Element.DLPackCode, Element.Bits, std::ssize(A.Type.Dims),
                   std::ssize(A.Data.Data)});
    for (const sym::Expr &Dim : A.Type.Dims)
      Put(Dim.offset());
    OS << A.Data.Data;
    OS.write_zeros(-A.Data.Data.size() % sizeof(int64_t));
  };
  for (const std::vector<Array> &Earlier : Job.EarlierCalls)
    llvm::for_each(Earlier, PutArray);
  llvm::for_each(Job.Inputs, PutArray);
}

static Expected<RunResult> readReply(const RunJob &Job, const Bytes &Reply) {
  StringRef Rest = Reply.Data;
  bool IsWhole = true;
  auto Take = [&](size_t Size) {
    StringRef Taken = Rest.take_front(Size);
    IsWhole &= Taken.size() == Size;
    Rest = Rest.substr(llvm::alignTo(Size, sizeof(int64_t)));
    return Taken;
  };
  auto Get = [&]<typename T>(T Record) {
    llvm::copy(Take(sizeof Record), reinterpret_cast<char *>(&Record));
    return Record;
  };
  if (Get(int64_t{}) != TENSORC_OK)
    return error(Rest);
  RunResult Result;
  for (const Port &P : Job.About.Outputs) {
    WireTensor Wire = Get(WireTensor{});
    Array &A = Result.Outputs.emplace_back(P.Name, P.Type);
    for (sym::Expr &Dim : A.Type.Dims)
      Dim = Get(int64_t{});
    A.Data = Reply.share(Take(Wire.Bytes));
    IsWhole &= A.Type.bytes() == Wire.Bytes;
  }
  for (int I = 0; I < Job.Repeat; ++I)
    Result.CallNanoseconds.push_back(Get(int64_t{}));
  for (size_t I = 0; Job.Profile && I < Job.About.Calls.size(); ++I)
    Result.KernelNanoseconds.push_back(Get(int64_t{}));
  if (!IsWhole)
    return error("the runner's reply does not fit the artifact's description");
  return Result;
}

static Expected<RunResult>
runInPython(const RunJob &Job, ScratchFolder &Scratch, Watchdog *Limit) {
  TC_CHECK(readFile(Job.Python).takeError());
  TC_TRY(std::string Runner, Scratch.path("runner.py"));
  TC_TRY(std::string Loader, Scratch.path("tensorc.py"));
  TC_CHECK(writeFile(Runner, scriptSource("runner.py")));
  TC_CHECK(writeFile(Loader, scriptSource("tensorc.py")));
  std::vector Files{Runner, Job.Library};
  if (!Job.WeightsFile.empty())
    Files.push_back(Job.WeightsFile);
  TC_TRY(std::string Request, Scratch.path("request"));
  TC_CHECK(writeFile(Request, [&](raw_ostream &OS) {
    writeRequest(Job, OS);
    for (const std::string &Path : {Loader, Job.Python}) {
      writeText(Job.At.nameOf(Path, Files.size()), OS);
      Files.push_back(Path);
    }
  }));
  Site At = Job.At;
  At.Launcher +=
      " " + llvm::sys::Process::GetEnv("TENSORC_PYTHON").value_or("python3");
  TC_TRY(Bytes Contents, At.run(Files, Request, Scratch, Limit));
  return readReply(Job, Contents);
}

Expected<RunResult> runInChild(const RunJob &Job, ScratchFolder &Scratch,
                               Watchdog *Limit) {
  if (!Job.Python.empty())
    return runInPython(Job, Scratch, Limit);
  if (!Job.About.Functions.empty())
    return error("the model calls the packed function '" +
                     Job.About.Functions[0] + "', which is not registered",
                 "give --python FILE.py, a file that registers it");
  std::string Runner = Job.Runner;
  if (Runner.empty()) {
    TC_TRY(Runner, buildRunner(Job.Machine, Job.At, Scratch));
  }
  TC_TRY(std::string Request, Scratch.path("request"));

  TC_CHECK(writeFile(Request, [&](raw_ostream &OS) { writeRequest(Job, OS); }));

  std::vector Files{Runner, Job.Library};
  if (!Job.WeightsFile.empty())
    Files.push_back(Job.WeightsFile);
  TC_TRY(Bytes Contents, Job.At.run(Files, Request, Scratch, Limit));
  return readReply(Job, Contents);
}

} // namespace tensorc::run
