// Builds the tuner's candidates and runs them, by the ordinary paths.
#pragma once

#include "Input.h"
#include "Run.h"

#include "Tune/Search.h"

#include <mutex>

namespace tensorc::driver {

using KernelValues = llvm::StringMap<loop::ChoiceValues>;

/// A shared library, which is deleted with this object.
struct Build {
  Build() = default;
  Build(const Build &) = delete;
  Build &operator=(const Build &) = delete;
  ~Build();

  std::string Library;
  codegen::Description About;
};

/// A machine that takes one candidate at a time.
struct Station {
  Site At;
  ScratchFolder Scratch;
  bool HasAnswered = false;
  bool IsLost = false;
};

class Bench {
public:
  Bench(Input Model, const Options &O) : Model(std::move(Model)), O(O) {}

  /// Lowers the model and builds the runner. From then on, the first Ctrl-C
  /// only asks to stop.
  Error start();
  [[nodiscard]] const loop::Module &model() const { return Lowered; }
  [[nodiscard]] const loop::Choices &keys() const { return Keys; }
  [[nodiscard]] const Target &machine() const { return Common.Machine; }
  static bool isInterrupted();

  /// Only schedules, which is much cheaper than building.
  [[nodiscard]] tune::Variant schedule(loop::Module M, StringRef Key,
                                       const loop::ChoiceValues &Values) const;
  Expected<std::shared_ptr<Build>> build(loop::Module M, KernelValues Given);
  /// A job with inputs for \p B: the user's for the whole model, else random.
  Expected<RunJob> jobFor(const Build &B, bool IsWholeModel) const;
  /// Connects again if the connection drops. Lets go of Lock meanwhile.
  Expected<RunResult> run(RunJob Job, const Build &B, Station &On, Watch &W);

  /// The tuner's threads hold it at all times, but while they wait.
  std::mutex Lock;

private:
  Input Model;
  const Options &O;
  ScratchFolder Scratch;
  loop::Module Lowered;
  loop::Choices Keys;
  RunJob Common;
  unsigned Builds = 0;
};

} // namespace tensorc::driver
