// Links the runner, and talks to it as Runtime/RunnerProtocol.h describes.
#include "Run.h"

#include "Link/Link.h"
#include "Runtime/RunnerProtocol.h"
#include "cpu/BackEnd.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"

namespace tensorc::driver {

static Expected<std::string> buildRunner(ScratchFolder &Scratch) {
  TC_TRY(std::string Object, Scratch.path("runner.o"));
  TC_TRY(std::string Program, Scratch.path("runner"));
  TC_TRY(std::string Code, codegen::compileBitcode(cpu::runnerBitcode()));
  TC_CHECK(writeFile(Object, Code));
  TC_CHECK(link::link(link::Product::Program, Object, Program, "", Scratch));
  return Program;
}

static void writeRequest(const RunJob &Job, raw_ostream &OS) {
  auto Put = [&](const auto &Record) {
    OS.write(reinterpret_cast<const char *>(&Record), sizeof Record);
  };
  Put(RunRequest{Job.Threads, Job.Repeat,
                 Job.Profile ? std::ssize(Job.About.Calls) : 0,
                 std::ssize(Job.Inputs), std::ssize(Job.About.Outputs)});
  for (const Array &A : Job.Inputs) {
    const DTypeInfo &Element = infoOf(A.Type.Element);
    Put(WireTensor{Element.DLPackCode, Element.Bits, std::ssize(A.Type.Dims),
                   std::ssize(A.Data.Data)});
    for (const sym::Expr &Dim : A.Type.Dims)
      Put(Dim.offset());
    OS << A.Data.Data;
    OS.write_zeros(-A.Data.Data.size() % sizeof(int64_t));
  }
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

Expected<RunResult> runInChild(const RunJob &Job, ScratchFolder &Scratch) {
  TC_TRY(std::string Runner, buildRunner(Scratch));
  TC_TRY(std::string Request, Scratch.path("request"));
  TC_TRY(std::string Reply, Scratch.path("reply"));
  TC_CHECK(writeFile(Request, [&](raw_ostream &OS) { writeRequest(Job, OS); }));

  // Without a slash, dlopen would search the system's folders instead.
  std::string Library =
      (StringRef(Job.Library).contains('/') ? "" : "./") + Job.Library;
  std::vector<StringRef> Arguments{Runner, Library, Job.About.ModuleName};
  if (!Job.WeightsFile.empty())
    Arguments.emplace_back(Job.WeightsFile);
  std::string Problem;
  bool DidNotStart = false;
  int Status = llvm::sys::ExecuteAndWait(Runner, Arguments, std::nullopt,
                                         {Request, Reply, std::nullopt}, 0, 0,
                                         &Problem, &DidNotStart);
  if (DidNotStart)
    return error("cannot start the runner: " + Problem,
                 "set TMPDIR to a folder from which programs can run");
  if (Status != 0)
    return error("the model's process failed: " +
                 (Problem.empty() ? text("status {0}", Status) : Problem));
  TC_TRY(Bytes Contents, readFile(Reply));
  return readReply(Job, Contents);
}

} // namespace tensorc::driver
