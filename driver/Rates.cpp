#include "Rates.h"

#include "Compile/Compile.h"
#include "Link/Link.h"
#include "Run/Programs.h"

namespace tensorc::driver {
using run::RunJob;

KernelWork KernelWork::of(const codegen::KernelCall &Call, const RunJob &Job) {
  auto Known = [&](const sym::Expr &Size) {
    return sym::substitute(Size, Job.Dimensions).constant().value_or(0);
  };
  return {Known(Call.Flops), Known(Call.Bytes.Tensors),
          Known(Call.Bytes.Weights)};
}

double MachineRates::bytesPerNanosecond(int64_t Bytes) const {
  double Rate = Memory[0].BytesPerNanosecond;
  for (const Bandwidth &Own : Memory)
    if (Own.WorkingSet <= Bytes)
      Rate = Own.BytesPerNanosecond;
  return Rate;
}

namespace {

/// The graph that is timed. It is sized to the model, so that it is never much
/// slower or larger than that, even under an emulator.
class Probe {
public:
  explicit Probe(const RunJob &Job) {
    constexpr int64_t SmallestSet = 64 << 10;
    constexpr int64_t LargestSet = 256 << 20;
    int64_t Flops = 0;
    int64_t Bytes = std::max(SmallestSet, Job.About.WeightsBytes);
    for (const codegen::KernelCall &Call : Job.About.Calls) {
      KernelWork Work = KernelWork::of(Call, Job);
      Flops = std::max(Flops, Work.Flops);
      Bytes = std::max(Bytes, Work.TensorBytes);
    }
    for (int64_t Set = SmallestSet; Set <= std::min(Bytes, LargestSet);
         Set *= 4)
      WorkingSets.push_back(Set);
    // These many rows are whole tiles on every target.
    constexpr int64_t TileRows = 96;
    int64_t MostTiles = Job.About.Machine.Device.empty() ? 8 : 256;
    Rows = TileRows *
           std::clamp<int64_t>(Flops / (Products * TileRows * FlopsPerRow), 1,
                               MostTiles);
  }

  [[nodiscard]] std::string source() const {
    std::string Text = text(
        "input %x: f32[{0}, {1}]\n%w = constant f32[{1}, {1}] [1", Rows, Side);
    for (int64_t Number : llvm::seq<int64_t>(1, Side * Side))
      Text += Number % 3 == 0 ? ", 1" : ", 2";
    // Loops keep the timed kernels from being fused, and from writing an
    // output, whose memory is touched for the first time in the timed call.
    Text += text("]\n%last = loop %i < {0} while true\n"
                 "    carry(%old: f32[{1}, {2}] = %x) {{\n"
                 "  %product = MatMul(%x, %w)\n"
                 "  yield (true, %product) }\n"
                 "%largest = ReduceMax(%last)\n",
                 Products, Rows, Side);
    std::string Outputs = "output %largest";
    for (int64_t Set : WorkingSets) {
      Text += text("%data{0} = compute f32[i < {1}, j < {2}] {{ %x[0, 0] }\n"
                   "%start{0} = compute f32[i < {1}] {{ 0.0 }\n"
                   "%sums{0} = loop %i{0} < {3} while true\n"
                   "    carry(%old{0}: f32[{1}] = %start{0}) {{\n"
                   "  %read{0} = compute f32[i < {1}] {{\n"
                   "    %old{0}[i] + reduce.add[j < {2}](%data{0}[i, j]) }\n"
                   "  yield (true, %read{0}) }\n",
                   Set, Set / bytesOf(DType::F32, RowLength), RowLength,
                   passesOver(Set));
      Outputs += text(", %sums{0}", Set);
    }
    return Text + Outputs;
  }

  [[nodiscard]] MachineRates rates(ArrayRef<codegen::KernelCall> Calls,
                                   ArrayRef<int64_t> Times) const {
    auto RateOf = [&](StringRef Node, int64_t Work) {
      int64_t Nanoseconds = 0;
      for (auto [Call, Own] : llvm::zip(Calls, Times))
        if (llvm::is_contained(Call.Nodes, Node))
          Nanoseconds = std::max(Nanoseconds, Own);
      return static_cast<double>(Work) /
             static_cast<double>(std::max<int64_t>(Nanoseconds, 1));
    };
    MachineRates Rates{.FlopsPerNanosecond =
                           RateOf("product", Products * Rows * FlopsPerRow),
                       .Memory = {}};
    // A small set is never slower to read, although starting its kernel shows.
    double Fastest = 0;
    for (int64_t Set : llvm::reverse(WorkingSets)) {
      Fastest = std::max(Fastest,
                         RateOf(text("read{0}", Set), Set * passesOver(Set)));
      Rates.Memory.insert(Rates.Memory.begin(), {Set, Fastest});
    }
    return Rates;
  }

private:
  static constexpr int64_t Side = 256; ///< Of the product's weights.
  static constexpr int64_t Products = 3;
  static constexpr int64_t FlopsPerRow = 2 * Side * Side;
  static constexpr int64_t RowLength = 1024; ///< The terms of one sum.

  /// The first pass brings a set into the cache, and the others outweigh it.
  static int64_t passesOver(int64_t Set) {
    return std::clamp<int64_t>((128 << 20) / Set, 2, 32);
  }

  int64_t Rows;
  std::vector<int64_t> WorkingSets;
};

} // namespace

Expected<MachineRates> MachineRates::measure(const RunJob &Job,
                                             const CompileOptions &Flags,
                                             ScratchFolder &Scratch) {
  constexpr int Runs = 5;
  Probe Graph(Job);
  CompileOptions O;
  O.Available = Flags.Available;
  O.Machine = Job.About.Machine;
  O.Device = Flags.Device;
  O.AllowedPrecision = Job.About.UsedPrecision;
  O.NoHeader = true;
  TC_TRY(O.Input, Scratch.path("rates.graph"));
  TC_TRY(O.Output, Scratch.path("librates" + Job.Machine.On->LibraryExtension));
  TC_CHECK(writeFile(O.Input, Graph.source()));
  TC_TRY(Input In, Input::open(O));
  TC_CHECK(compile(In, O));
  TC_TRY(Bytes Library, readFile(O.Output));
  TC_TRY(link::Artifact Artifact, link::readArtifact(Library));

  RunJob Own;
  Own.Machine = Job.Machine;
  Own.At = Job.At;
  Own.Library = O.Output;
  Own.About = Artifact.About;
  Own.Threads = Job.Threads;
  Own.Repeat = 1;
  Own.Profile = true;
  TC_CHECK(run::gatherInputs(Own, {}, {}));
  TC_TRY(Own.Runner, run::buildRunner(Own.Machine, Own.At, Scratch));
  // Other work on the machine only ever adds time, so the least counts.
  std::vector<int64_t> Least(Own.About.Calls.size(), INT64_MAX);
  for (int Run = 0; Run < Runs; ++Run) {
    TC_TRY(run::RunResult Result, run::runInChild(Own, Scratch));
    for (auto [Best, Time] : llvm::zip(Least, Result.KernelNanoseconds))
      Best = std::min(Best, Time);
  }
  return Graph.rates(Own.About.Calls, Least);
}

} // namespace tensorc::driver
