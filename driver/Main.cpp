#include "Options.h"

#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/Signals.h"

using namespace tensorc;
using namespace tensorc::driver;

static Error dispatch(const Options &O) {
  switch (O.Job) {
  case Command::Compile:
    return compile(O.Compile);
  case Command::Run:
    return run(O);
  case Command::Tune:
    return tuneKernels(O);
  case Command::Opt:
    return opt(O);
  case Command::Inspect:
    return inspect(O);
  case Command::Targets:
    return listTargets();
  case Command::Operators:
    printOperatorTable(llvm::outs());
    break;
  case Command::None:
    break;
  }
  return Error::success();
}

static Error obey(ArrayRef<const char *> Arguments) {
  TC_TRY(Options O, parseCommandLine(Arguments));
  return explainDefaults(dispatch(O), O.Defaults);
}

/// Removes the unfinished outputs on the way out.
[[noreturn]] static void giveUp(const char *Prefix, const char *Reason) {
  llvm::errs() << "tensorc: error: " << Prefix << Reason << '\n';
  llvm::sys::RunInterruptHandlers();
  std::_Exit(1);
}

int main(int Count, const char **Arguments) {
  llvm::install_fatal_error_handler([](void *, const char *Reason, bool) {
    giveUp("LLVM failed: ", Reason);
  });
  std::set_new_handler([] { giveUp("out of memory", ""); });
  removeScratchOnSignals();
  Error Failure = obey(ArrayRef(Arguments, Count).drop_front());
  llvm::outs().flush();
  if (std::error_code Code = llvm::outs().error()) {
    llvm::outs().clear_error();
    Failure =
        joinErrors(std::move(Failure),
                   error("cannot write to standard output: " + Code.message()));
  }
  return report(std::move(Failure));
}
