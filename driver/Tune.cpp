// `tensorc tune`.
#include "Options.h"

#include "Support/Warning.h"
#include "Tune/Tuner.h"

namespace tensorc::driver {

Error tuneKernels(const Options &O) {
  if (isStream(O.Compile.Output))
    return usageError("the records need a file, to be appended to");
  tune::TuneOptions Asked{.Limits = O.Tune,
                          .Inputs = O.Run.Inputs,
                          .Threads = O.Run.Threads,
                          .Python = O.Run.Python};
  Asked.Inputs.GuessesSizes = true;
  // A config file that 'compile' reads too names the records for that.
  const std::string &Earlier = O.Compile.TuningRecords;
  if (!Earlier.empty() && Earlier != O.Compile.Output &&
      llvm::none_of(O.Defaults, [](const FlagDefault &Default) {
        return Default.Name == "tuning-records";
      }))
    warn(Earlier, "tuning does not read --tuning-records",
         "to go on from these records, give them as -o");
  for (const std::string &Remote : O.Remotes)
    Asked.Sites.push_back({O.Run.At.Launcher, Remote});
  if (Asked.Sites.empty())
    Asked.Sites.push_back({O.Run.At.Launcher});
  TC_TRY(Input In, Input::open(O.Compile));
  return withPlace(tune::tune(In, O.Compile, Asked), In.name());
}

} // namespace tensorc::driver
