#include "Loop/Passes.h"
#include "cpu/Choices.h"
#include "cpu/Schedules.h"

namespace tensorc::cpu {
using namespace loop;

void scheduleNest(Nest N, const Target &T, KernelBuilder &B) {
  if (scheduleMicroKernel(N, T, B))
    return;
  if (!B.options().optimizes()) {
    schedulePlainly(N, B);
    return;
  }
  N.splitDividedAxes();
  N.mergeAxes();
  Target Chosen = withChosenVectors(T, B);
  if (!scheduleContraction(N, Chosen, B))
    scheduleVectors(N, Chosen, B);
}

static Error schedule(Module &M) {
  TC_TRY(Target T, resolveTarget(M.Options.Machine));
  scheduleKernels(
      M, [&](Nest N, KernelBuilder &B) { scheduleNest(std::move(N), T, B); });
  return Error::success();
}

ArrayRef<Pass<Module>> pipeline() {
  static constexpr Pass<Module> Passes[] = {
      {"schedule", schedule, /*Required=*/true},
      {"merge-kernels", mergeKernels},
      {"plan-memory", planMemory, /*Required=*/true},
  };
  return Passes;
}

} // namespace tensorc::cpu
