#include "Report.h"
#include "Labels.h"

#include "Scalar/Arithmetic.h"
#include "Scalar/Text.h"

#include <cmath>
#include <numeric>

namespace json = llvm::json;

namespace tensorc::driver {
using run::RunJob;
using run::RunResult;
namespace {

struct Times {
  explicit Times(std::vector<int64_t> Nanoseconds) {
    llvm::sort(Nanoseconds);
    size_t Count = Nanoseconds.size();
    auto At = [&](size_t I) {
      return static_cast<double>(Nanoseconds[I]) / 1e6;
    };
    Min = At(0);
    Max = At(Count - 1);
    Median = (At(Count / 2) + At((Count - 1) / 2)) / 2;
    Mean = std::accumulate(Nanoseconds.begin(), Nanoseconds.end(), 0.0) / 1e6 /
           static_cast<double>(Count);
  }
  double Min, Median, Mean, Max; ///< In milliseconds.
};

/// A row of a profile. The times are in milliseconds.
struct KernelTime {
  const codegen::KernelCall *Call;
  KernelWork Work;
  double Milliseconds;
  double GigaflopsPerSecond;
  /// What its flops alone would take at the machine's rate, and its bytes.
  double ArithmeticFloor = 0;
  double MemoryFloor = 0;
};

std::vector<KernelTime> kernelTimes(const RunJob &Job, const RunResult &Result,
                                    const std::optional<MachineRates> &Rates) {
  auto Over = [](int64_t Amount, double By) {
    return static_cast<double>(Amount) / By;
  };
  std::vector<KernelTime> Rows;
  for (auto [Call, Total] :
       llvm::zip(Job.About.Calls, Result.KernelNanoseconds)) {
    if (!Call.Cpu.empty() && Call.Cpu != Job.About.Machine.Cpu)
      continue;
    double Nanoseconds = Over(Total, Job.Repeat);
    KernelWork Work = KernelWork::of(Call, Job);
    KernelTime &Row =
        Rows.emplace_back(&Call, Work, Nanoseconds / 1e6,
                          Total == 0 ? 0 : Over(Work.Flops, Nanoseconds));
    // A kernel in a branch that is not taken has no floor.
    if (!Rates || Total == 0)
      continue;
    Row.ArithmeticFloor = Over(Work.Flops, Rates->FlopsPerNanosecond) / 1e6;
    // All the other weights pass through the caches between two calls.
    Row.MemoryFloor =
        (Over(Work.TensorBytes, Rates->bytesPerNanosecond(Work.TensorBytes)) +
         Over(Work.WeightBytes,
              Rates->bytesPerNanosecond(Job.About.WeightsBytes))) /
        1e6;
  }
  return Rows;
}

/// The positions of the largest elements, largest first.
std::vector<int64_t> topOf(const Array &A, int64_t Shown) {
  auto Key = [&](int64_t I) {
    double Value = toDouble(A.Type.Element, A.at(I));
    return std::pair(std::isnan(Value) ? -HUGE_VAL : -Value, I);
  };
  std::vector<int64_t> Top(std::min(Shown, A.count()));
  std::vector<int64_t> All(A.count());
  std::iota(All.begin(), All.end(), 0);
  std::ranges::partial_sort_copy(
      All, Top, [&](int64_t X, int64_t Y) { return Key(X) < Key(Y); });
  return Top;
}

void printOutput(const Array &A, raw_ostream &OS) {
  constexpr int64_t Shown = 12;
  OS << escapeControlCharacters(A.Name) << ": " << A.Type.str() << " = [";
  llvm::interleaveComma(
      llvm::seq(std::min(Shown, A.count())), OS,
      [&](int64_t I) { OS << numberToText(A.Type.Element, A.at(I)); });
  OS << (A.count() > Shown ? ", ...]\n" : "]\n");
}

void printRates(const MachineRates &Rates, raw_ostream &OS) {
  OS << text("floors: {0:F1} GFLOP/s; ", Rates.FlopsPerNanosecond);
  llvm::interleaveComma(
      Rates.Memory, OS, [&](const MachineRates::Bandwidth &Own) {
        bool IsLarge = Own.WorkingSet >= 1 << 20;
        OS << text("{0:F1} GB/s from {1} {2}", Own.BytesPerNanosecond,
                   Own.WorkingSet >> (IsLarge ? 20 : 10),
                   IsLarge ? "MiB" : "KiB");
      });
  OS << '\n';
}

void printProfile(std::vector<KernelTime> Rows,
                  const std::optional<MachineRates> &Rates, raw_ostream &OS) {
  llvm::stable_sort(Rows, [](const KernelTime &A, const KernelTime &B) {
    return A.Milliseconds > B.Milliseconds;
  });
  double Total = 0;
  double Arithmetic = 0;
  double Memory = 0;
  for (const KernelTime &Row : Rows) {
    Total += Row.Milliseconds;
    Arithmetic += Row.ArithmeticFloor;
    Memory += Row.MemoryFloor;
  }
  auto Floors = [&](double First, double Second) {
    return Rates ? text("{0,11:F4} {1,10:F4}", First, Second)
                 : text("{0,11} {0,10}", "-");
  };
  OS << text("{0,10} {1,6} {2,8} {3,11} {4,10}  {5,-28} {6}\n", "ms", "%",
             "GFLOP/s", "arithmetic", "memory", "kernel", "nodes");
  for (const KernelTime &Row : Rows)
    OS << text("{0,10:F4} {1,6:F1} {2,8:F1} {3}  {4,-28} {5}\n",
               Row.Milliseconds, Total > 0 ? 100 * Row.Milliseconds / Total : 0,
               Row.GigaflopsPerSecond,
               Floors(Row.ArithmeticFloor, Row.MemoryFloor),
               escapeControlCharacters(Row.Call->Name),
               escapeControlCharacters(llvm::join(Row.Call->Nodes, ", ")));
  OS << text("{0,10:F4} {1,6:F1} {2,8} {3}  total\n", Total, 100.0, "",
             Floors(Arithmetic, Memory));
  if (!Rows.empty() && !Rows[0].Call->Cpu.empty())
    OS << "cpu: " << escapeControlCharacters(Rows[0].Call->Cpu) << '\n';
  if (Rates)
    printRates(*Rates, OS);
}

json::Array profileToJson(ArrayRef<KernelTime> Rows, bool HasFloors) {
  auto Floor = [&](double Milliseconds) {
    return HasFloors ? json::Value(Milliseconds) : nullptr;
  };
  json::Array All;
  for (const KernelTime &Row : Rows)
    All.push_back(
        json::Object{{"kernel", Row.Call->Name},
                     {"ms", Row.Milliseconds},
                     {"gflops", Row.GigaflopsPerSecond},
                     {"flops", Row.Work.Flops},
                     {"bytes", Row.Work.TensorBytes},
                     {"weights", Row.Work.WeightBytes},
                     {"arithmetic_floor_ms", Floor(Row.ArithmeticFloor)},
                     {"memory_floor_ms", Floor(Row.MemoryFloor)},
                     {"nodes", json::Array(Row.Call->Nodes)}});
  return All;
}

json::Object ratesToJson(const MachineRates &Rates) {
  json::Array Memory;
  for (const MachineRates::Bandwidth &Own : Rates.Memory)
    Memory.push_back(json::Object{{"bytes", Own.WorkingSet},
                                  {"gb_per_s", Own.BytesPerNanosecond}});
  return json::Object{{"gflops", Rates.FlopsPerNanosecond},
                      {"memory", std::move(Memory)}};
}

} // namespace

void printReport(const RunJob &Job, const RunResult &Result,
                 const RunOptions &O,
                 const std::optional<MachineRates> &Rates) {
  raw_ostream &OS = llvm::outs();
  if (O.Outputs.empty() && O.Expect.empty() && !O.PrintTop && !O.PrintTime &&
      !O.Profile)
    for (const Array &A : Result.Outputs)
      printOutput(A, OS);
  if (O.PrintTop) {
    const Array &First = Result.Outputs[0];
    OS << text("{0,8}  {1}\n", "index", escapeControlCharacters(First.Name));
    for (int64_t I : topOf(First, O.TopCount)) {
      std::string Value = numberToText(First.Type.Element, First.at(I));
      std::string Label = escapeControlCharacters(
          labelAt(Job.About.Outputs[0].Labels, First, I));
      OS << (Label.empty() ? text("{0,8}  {1}\n", I, Value)
                           : text("{0,8}  {1,-14}  {2}\n", I, Value, Label));
    }
  }
  if (O.Profile)
    printProfile(kernelTimes(Job, Result, Rates), Rates, OS);
  if (O.PrintTime) {
    Times T(Result.CallNanoseconds);
    OS << text(
        "median {0:F4} ms, mean {1:F4}, min {2:F4}, max {3:F4}, over {4}\n",
        T.Median, T.Mean, T.Min, T.Max, plural(Job.Repeat, "call"));
  }
}

json::Object jsonReport(const RunJob &Job, const RunResult &Result,
                        const RunOptions &O,
                        const std::optional<MachineRates> &Rates) {
  std::vector<Port> Ports;
  for (const Array &A : Result.Outputs)
    Ports.push_back({A.Name, A.Type});
  sym::Printer Symbols;
  json::Object Report{{"outputs", codegen::portsToJson(Ports, Symbols)}};
  if (Job.Repeat > 0) {
    Times T(Result.CallNanoseconds);
    Report["time"] = json::Object{{"repeat", Job.Repeat},
                                  {"median_ms", T.Median},
                                  {"mean_ms", T.Mean},
                                  {"min_ms", T.Min},
                                  {"max_ms", T.Max}};
  }
  if (O.PrintTop) {
    const Array &First = Result.Outputs[0];
    json::Array Top;
    for (int64_t I : topOf(First, O.TopCount)) {
      double Value = toDouble(First.Type.Element, First.at(I));
      Top.push_back(json::Object{
          {"index", I},
          {"value", std::isfinite(Value) ? json::Value(Value) : nullptr}});
      if (std::string Label = labelAt(Job.About.Outputs[0].Labels, First, I);
          !Label.empty())
        (*Top.back().getAsObject())["label"] = codegen::jsonText(Label);
    }
    Report["top"] = std::move(Top);
  }
  if (O.Profile) {
    std::vector<KernelTime> Rows = kernelTimes(Job, Result, Rates);
    Report["profile"] = profileToJson(Rows, Rates.has_value());
    if (!Rows.empty() && !Rows[0].Call->Cpu.empty())
      Report["cpu"] = Rows[0].Call->Cpu;
  }
  if (Rates)
    Report["rates"] = ratesToJson(*Rates);
  return Report;
}

} // namespace tensorc::driver
