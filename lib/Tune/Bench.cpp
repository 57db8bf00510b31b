#include "Tune/Bench.h"

#include "Compile/Compile.h"
#include "Run/Programs.h"
#include "Support/Warning.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/xxhash.h"

#include <atomic>
#include <csignal>
#include <thread>

namespace tensorc::tune {

static std::atomic<bool> Interrupted;
static struct sigaction UsualHandler;

static void noteInterruption(int) {
  Interrupted = true;
  sigaction(SIGINT, &UsualHandler, nullptr);
}

bool Bench::isInterrupted() { return Interrupted; }

Build::~Build() { std::ignore = llvm::sys::fs::remove(Library); }

Error Bench::start(Input &Model) {
  TC_TRY(Lowered, lowerInput(Model, How, Flags));
  Common.Machine = How.Ctx.Machine;
  Common.Threads = O.Threads;
  Common.Python = O.Python;
  if (Common.Machine.On->Os == System::BareMetal)
    return error("a bare-metal artifact cannot run by itself, so it cannot be "
                 "tuned");
  TC_TRY(Common.Runner, run::buildRunner(Common.Machine, O.Sites[0], Scratch));
  // The scratch files have put LLVM's handler in place by now.
  struct sigaction Gentle = {};
  Gentle.sa_handler = noteInterruption;
  Gentle.sa_flags = SA_RESTART;
  sigaction(SIGINT, &Gentle, &UsualHandler);
  return Error::success();
}

Setup Bench::setupWith(KernelValues Given) const {
  Setup Own = How;
  Own.Ctx.Tuning = Keys;
  Own.Ctx.Tuning->Given = std::move(Given);
  return Own;
}

Variant Bench::schedule(loop::Module M, StringRef Key,
                        const loop::ChoiceValues &Values) const {
  Setup Own = setupWith({{Key, Values}});
  Pipeline Table = Own.passes();
  Unit Model{.Reached = Stage::Loops, .Loops = std::move(M)};
  // A fault shows again when the candidate is built, and is recorded then.
  for (const Pass &Step : Table.ToOptLoops)
    if (Step.Name == "schedule")
      llvm::consumeError(PassRunner(Own.Ctx, {}).run(Step, Model));
  std::string Code;
  for (const loop::Function &Kernel : Model.Loops.Kernels)
    Code += anonymousText(Kernel);
  return {Own.Ctx.Tuning->Made.lookup(Key), llvm::xxh3_64bits(Code)};
}

Expected<std::shared_ptr<Build>> Bench::buildWith(loop::Module M, Setup &Own) {
  auto Result = std::make_shared<Build>();
  TC_TRY(Result->Library, Scratch.path("candidate" + Twine(++Builds) +
                                       machine().On->LibraryExtension));
  TC_TRY(Result->About,
         buildLibrary({.Reached = Stage::Loops, .Loops = std::move(M)}, Own,
                      Flags, Result->Library));
  // The first build is of the whole model, with the default choices.
  if (Flags.PrintStats && Builds == 1)
    Own.Ctx.Stats.print(llvm::errs());
  return Result;
}

Expected<std::shared_ptr<Build>> Bench::build(loop::Module M,
                                              KernelValues Given) {
  Setup Own = setupWith(std::move(Given));
  return buildWith(std::move(M), Own);
}

Expected<std::shared_ptr<Build>> Bench::buildReference(loop::Module M) {
  Setup Own = How;
  llvm::erase_if(Own.Ctx.Instructions,
                 std::mem_fn(&TileInstruction::isMicroKernel));
  Own.Ctx.Kernels = nullptr;
  return buildWith(std::move(M), Own);
}

Expected<RunJob> Bench::jobFor(const Build &B, bool IsWholeModel) const {
  RunJob Job = Common;
  Job.About = B.About;
  TC_CHECK(run::gatherInputs(Job, IsWholeModel ? O.Inputs : run::InputOptions(),
                             {}));
  return Job;
}

/// Returns false if it is interrupted.
static bool sleepFor(std::chrono::milliseconds Time) {
  constexpr std::chrono::milliseconds Step(50);
  for (; Time.count() > 0 && !Interrupted; Time -= Step)
    std::this_thread::sleep_for(Step);
  return !Interrupted;
}

Expected<RunResult> Bench::run(RunJob Job, const Build &B, Worker &On,
                               Watchdog &W) {
  constexpr int Attempts = 8;
  constexpr std::chrono::milliseconds FirstPause(250);
  Job.At = On.At;
  Job.Library = B.Library;
  Job.About = B.About;
  for (int Attempt = 0;; ++Attempt) {
    Lock.unlock();
    Expected<RunResult> Result = run::runInChild(Job, On.Scratch, &W);
    bool Retries = W.Ended == run::Ending::Disconnected && On.HasAnswered &&
                   Attempt + 1 < Attempts &&
                   sleepFor(FirstPause * (1 << Attempt));
    Lock.lock();
    On.IsLost = W.Ended == run::Ending::Disconnected && !Retries;
    On.HasAnswered |= W.Ended != run::Ending::Disconnected;
    if (!Retries)
      return Result;
    warn("", "the connection to " + On.At.Remote + " dropped; trying again");
    llvm::consumeError(Result.takeError());
  }
}

} // namespace tensorc::tune
