#include "Bench.h"
#include "Devices.h"
#include "Outside.h"
#include "Plan.h"
#include "Programs.h"

#include "Link/Link.h"
#include "Support/Warning.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/xxhash.h"

#include <atomic>
#include <csignal>
#include <thread>

namespace tensorc::driver {

static std::atomic<bool> Interrupted;
static struct sigaction UsualHandler;

static void noteInterruption(int) {
  Interrupted = true;
  sigaction(SIGINT, &UsualHandler, nullptr);
}

bool Bench::isInterrupted() { return Interrupted; }

Build::~Build() { std::ignore = llvm::sys::fs::remove(Library); }

Error Bench::start() {
  TC_TRY(Lowered, lowerInput(Model, O.Compile));
  TC_TRY(Common.Machine, resolveTarget(Lowered.Options.Machine));
  Keys = noChoices(Lowered.Options.Outside);
  Common.Threads = O.Run.Threads;
  Common.Python = O.Run.Python;
  if (Common.Machine.On->Os == System::BareMetal)
    return error("a bare-metal artifact cannot run by itself, so it cannot be "
                 "tuned");
  TC_TRY(Common.Runner, buildRunner(Common.Machine, Scratch));
  // The scratch files have put LLVM's handler in place by now.
  struct sigaction Gentle = {};
  Gentle.sa_handler = noteInterruption;
  Gentle.sa_flags = SA_RESTART;
  sigaction(SIGINT, &Gentle, &UsualHandler);
  return Error::success();
}

tune::Variant Bench::schedule(loop::Module M, StringRef Key,
                              const loop::ChoiceValues &Values) const {
  auto Own = std::make_shared<loop::Choices>(Keys);
  Own->Given[Key] = Values;
  M.Options.Outside.Tuning = Own;
  for (const auto &Step : loopPipeline(M.Options.Machine))
    if (Step.Name == "schedule")
      llvm::consumeError(Step.Run(M));
  std::string Code;
  for (const loop::Function &Kernel : M.Kernels)
    Code += anonymousText(Kernel);
  return {Own->Made.lookup(Key), llvm::xxh3_64bits(Code)};
}

Expected<std::shared_ptr<Build>> Bench::build(loop::Module M,
                                              KernelValues Given) {
  M.Options.Outside.Tuning = std::make_shared<loop::Choices>(Keys);
  M.Options.Outside.Tuning->Given = std::move(Given);
  Input Candidate = Model;
  Candidate.Kind = Stage::Loops;
  Candidate.Remembered = M.Options;
  Candidate.Lowered = &M;
  CompileOptions Flags{.Device = O.Compile.Device,
                       .ModuleName = "candidate",
                       .NoHeader = true,
                       .Passes = {.Disabled = O.Compile.Passes.Disabled}};
  TC_TRY(Flags.Output, Scratch.path("candidate" + Twine(++Builds) +
                                    machine().On->LibraryExtension));
  auto Result = std::make_shared<Build>();
  Result->Library = Flags.Output;
  TC_CHECK(compile(Candidate, Flags));
  TC_TRY(Bytes Contents, readFile(Flags.Output));
  TC_TRY(link::Artifact Artifact, link::readArtifact(Contents));
  Result->About = Artifact.About;
  return Result;
}

Expected<RunJob> Bench::jobFor(const Build &B, bool IsWholeModel) const {
  RunJob Job = Common;
  Job.About = B.About;
  TC_CHECK(gatherInputs(Job, IsWholeModel ? O.Run : RunOptions(), {}));
  return Job;
}

/// Returns false if it is interrupted.
static bool sleepFor(std::chrono::milliseconds Time) {
  constexpr std::chrono::milliseconds Step(50);
  for (; Time.count() > 0 && !Interrupted; Time -= Step)
    std::this_thread::sleep_for(Step);
  return !Interrupted;
}

Expected<RunResult> Bench::run(RunJob Job, const Build &B, Station &On,
                               Watch &W) {
  constexpr int Attempts = 8;
  constexpr std::chrono::milliseconds FirstPause(250);
  Job.At = On.At;
  Job.Library = B.Library;
  Job.About = B.About;
  for (int Attempt = 0;; ++Attempt) {
    Lock.unlock();
    Expected<RunResult> Result = runInChild(Job, On.Scratch, &W);
    bool Retries = W.How == Ending::Disconnected && On.HasAnswered &&
                   Attempt + 1 < Attempts &&
                   sleepFor(FirstPause * (1 << Attempt));
    Lock.lock();
    On.IsLost = W.How == Ending::Disconnected && !Retries;
    On.HasAnswered |= W.How != Ending::Disconnected;
    if (!Retries)
      return Result;
    warn("", "the connection to " + On.At.Remote + " dropped; trying again");
    llvm::consumeError(Result.takeError());
  }
}

} // namespace tensorc::driver
