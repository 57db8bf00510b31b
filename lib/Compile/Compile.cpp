// Carries out a plan, one stage after another.
#include "Compile/Compile.h"

#include "Compile/ArtifactBuilder.h"
#include "Compile/Budgets.h"
#include "Compile/Depfile.h"
#include "Compile/EsModule.h"
#include "Compile/PassNames.h"
#include "Compile/Plan.h"
#include "Compile/Precision.h"
#include "Compile/Remarks.h"
#include "Compile/Tarball.h"
#include "Link/Link.h"
#include "Transforms/Passes.h"

#include "llvm/Support/Path.h"
#include "llvm/Support/SaveAndRestore.h"

#include <deque>

namespace tensorc {
namespace {

Expected<Unit> readUnit(Input &In, const CompileOptions &O) {
  TC_TRY(Unit Read, In.readUnit(O.Shapes));
  if (In.Kind <= Stage::Graph)
    TC_CHECK(KeptNodes(O.KeptPrecise).checkAgainst(Read.Graph));
  // What shape arithmetic has left behind is of no use to a reader.
  if (In.Kind == Stage::Model)
    TC_CHECK(removeDeadCode(Read.Graph));
  return Read;
}

Error advanceTo(Stage Last, Unit &Model, const Setup &How, PassRunner &Passes) {
  for (Stage Next : {Stage::OptGraph, Stage::Loops, Stage::OptLoops})
    if (Model.Reached < Next && Next <= Last)
      TC_CHECK(Passes.advance(How.passes(), Next, Model));
  return Error::success();
}

/// The model on its way through the passes for one CPU.
struct Variant {
  Variant(Setup &How, const PassOptions &Options)
      : How(How), Passes(How.Ctx, Options) {}

  /// What only differs between variants whose instructions do.
  [[nodiscard]] std::string loopsText() const {
    std::string Text;
    llvm::raw_string_ostream OS(Text);
    ConstantPrinter Constants(ConstantPrinter::Large::Elided);
    loop::print(Model.Loops, Constants, OS);
    return Text;
  }
  /// Starts a report, if it is one of several.
  void printHeading() const {
    if (!How.Variant.Name.empty())
      llvm::errs() << How.Variant.Name << ":\n";
  }

  Setup &How;
  PassRunner Passes;
  Unit Model;
};

std::deque<Variant> variantsOf(Plan &P, const PassOptions &Options) {
  std::deque<Variant> All;
  for (Setup &How : P.Variants)
    All.emplace_back(How, Options);
  return All;
}

class Compilation {
public:
  Compilation(Input &In, const CompileOptions &O, Plan &P, bool SavesAllRam)
      : In(In), O(O), P(P), SavesAllRam(SavesAllRam),
        Variants(variantsOf(P, O.Passes)), Least(Variants[0]),
        Ctx(Least.How.Ctx),
        Builder(Least.How, {P.Stages.back(), P.ModuleName, P.Soname}, O.Device,
                Least.Passes) {}

  Error run() {
    Stage Last = P.Stages.back();
    TC_CHECK(checkBudgetsApply(Ctx.Machine));
    for (const Variant &V : Variants)
      if (std::string Line = describePrecision(V.How.Ctx);
          O.Verbose && !Line.empty()) {
        V.printHeading();
        llvm::errs() << Line << '\n';
      }
    for (Stage Next : P.Stages) {
      if (O.Verbose)
        llvm::errs() << P.describe(Next, O) << '\n';
      TC_CHECK(Next == P.Stages.front()
                   ? Least.Passes.timed("read", [&] { return read(); })
                   : advance(Next));
      In.protectFrom(Outputs, O.Output, Last);
      if (O.SaveTemps && Next != Last)
        TC_CHECK(saveTemporary(Next));
    }
    if (Last >= Stage::Llvm)
      TC_CHECK(checkBudgets());
    TC_CHECK(Least.Passes.timed(
        "write", [&] { return write(Outputs, O.Output, Last, Least); }));
    TC_CHECK(writeCompanions());
    TC_CHECK(Outputs.commit());
    Builder.warnOfSubnormals(displayName(In.Path));
    for (const Variant &V : Variants) {
      if (O.PrintStats || O.Passes.PrintTimes)
        V.printHeading();
      V.Passes.finish();
      if (O.PrintStats)
        V.How.Ctx.Stats.print(llvm::errs());
    }
    return Error::success();
  }

  /// Whether it failed for its flash, and -Os has not been tried or ruled out.
  [[nodiscard]] bool mayFitIfSmaller() const {
    return IsOverFlash && !O.OptLevel && Ctx.Options.favorsSpeed() &&
           In.Kind <= Stage::Graph;
  }

  /// The passes only estimate the RAM, so they may have saved too little.
  [[nodiscard]] bool mayFitIfThriftier() const {
    return IsOverRam && !SavesAllRam && In.Kind <= Stage::Graph;
  }

private:
  Error checkBudgets() {
    Error Flash = checkFlashBudget(Ctx.Machine, Least.Model.Loops,
                                   Builder.description(), Builder.objects());
    IsOverFlash = static_cast<bool>(Flash);
    Error Ram =
        checkRamBudget(Ctx.Machine, Least.Model.Loops, Builder.description());
    IsOverRam = static_cast<bool>(Ram);
    return llvm::joinErrors(std::move(Ram), std::move(Flash));
  }

  Error read() {
    if (In.Kind > Stage::OptLoops)
      return Builder.resume(In);
    for (Variant &V : Variants) {
      TC_TRY(V.Model, readUnit(In, O));
    }
    return Error::success();
  }

  /// The variants that are worth their code, from the best to the least.
  std::vector<Scheduled> distinctVariants() {
    std::vector<Scheduled> Kept;
    llvm::StringSet<> Texts;
    for (Variant &V : Variants) {
      bool IsNew = Variants.size() == 1 || Texts.insert(V.loopsText()).second;
      if (IsNew || !V.How.Variant.IsOptional)
        Kept.insert(Kept.begin(), {&V.How, &V.Model.Loops});
    }
    return Kept;
  }

  Error advance(Stage Next) {
    if (Next <= Stage::OptLoops) {
      for (Variant &V : Variants) {
        int64_t &Budget = V.How.Ctx.Machine.RamBudget;
        llvm::SaveAndRestore Aim(Budget, SavesAllRam ? 1 : Budget);
        TC_CHECK(V.Passes.advance(V.How.passes(), Next, V.Model));
      }
    }
    if (Next == Stage::OptLoops) {
      for (const Variant &V : Variants)
        warnOfUnused(V.Model.Loops, V.How.Ctx);
      if (O.Verbose && Least.How.Back->hasDevice())
        describePlacement(Least.Model.Loops, llvm::errs());
    }
    if (Next == Stage::Llvm) {
      std::string WeightsFile;
      if (!O.Weights.empty()) {
        TC_TRY(WeightsFile, Outputs.reserve(O.Weights));
      }
      return Builder.generate(distinctVariants(), WeightsFile);
    }
    // The other stages are only ways to write the one before.
    return Next == Stage::Object ? Builder.generateObjects() : Error::success();
  }

  Error write(OutputSet &Into, StringRef Path, Stage Form, const Variant &V) {
    if (Form <= Stage::OptLoops)
      return writeText(Into, Path, V.Model, V.How.Ctx.headerAt(Form));
    if (isDeviceStage(Form)) {
      TC_TRY(std::string Code, V.How.Back->GenerateDeviceCode(
                                   V.Model.Loops, Ctx, Form, O.Device));
      return Into.write(Path, Code);
    }
    if (Form <= Stage::Assembly)
      return Builder.writeHostModule(Into, Path, Form);
    if (Form == Stage::Shared && P.IsTarball)
      return linkIntoTarball(Into, Path);
    TC_TRY(std::string Temporary, Into.reserve(Path));
    return withPlace(Builder.linkAs(Temporary, Form), Path);
  }

  Error linkIntoTarball(OutputSet &Into, StringRef Path) {
    ScratchFolder Scratch;
    TC_TRY(std::string Linked, Scratch.path("library"));
    TC_CHECK(withPlace(Builder.linkAs(Linked, Stage::Shared), Path));
    TC_TRY(Bytes Library, readFile(Linked));
    std::string Header = codegen::generateHeader(Builder.description());
    return writeTarball(
        Into, Path,
        {{llvm::sys::path::filename(P.Soname).str(), Library.Data},
         {P.ModuleName + ".h", Header}});
  }

  /// The header, the ES module, the import library and the list of
  /// dependencies.
  Error writeCompanions() {
    const codegen::Description &About = Builder.description();
    if (!P.Header.empty())
      TC_CHECK(Outputs.write(P.Header, codegen::generateHeader(About)));
    if (P.HasEsModule)
      TC_CHECK(writeEsModule(Outputs, O.Output, About));
    if (!P.ImportLibrary.empty()) {
      TC_TRY(std::string Temporary, Outputs.reserve(P.ImportLibrary));
      TC_CHECK(
          link::writeImportLibrary(*Ctx.Machine.On, Temporary, P.Soname,
                                   codegen::exportsOf(About, *Ctx.Machine.On)));
    }
    return writeDepfile(Outputs, O);
  }

  /// Writes a file for --save-temps, which is kept even if a later stage fails.
  Error saveTemporary(Stage Reached) {
    if (Reached == Stage::Object && !Ctx.Machine.On->isElf())
      return Error::success();
    OutputSet Saved;
    In.protectFrom(Saved, "", Reached);
    bool IsForEachCpu = Reached > Stage::Graph && Reached <= Stage::OptLoops;
    for (const Variant &V : Variants)
      if (IsForEachCpu || &V == &Least)
        TC_CHECK(write(Saved,
                       temporaryPath(O.TempsName, Reached,
                                     IsForEachCpu ? V.How.Variant.Name : ""),
                       Reached, V));
    if (Reached == Stage::Llvm && P.Stages.back() > Stage::Assembly)
      TC_CHECK(write(Saved, temporaryPath(O.TempsName, Stage::Assembly),
                     Stage::Assembly, Least));
    return Saved.commit();
  }

  Input &In;
  const CompileOptions &O;
  const Plan &P;
  /// Whether the passes aim at the least RAM, and not just at the budget.
  bool SavesAllRam;
  std::deque<Variant> Variants;
  Variant &Least;
  const Context &Ctx; ///< For what all the variants agree on.
  OutputSet Outputs;
  ArtifactBuilder Builder;
  bool IsOverFlash = false;
  bool IsOverRam = false;
};

/// Starts again while there is another way to meet a budget.
Error carryOut(Input &In, const CompileOptions &O, Plan &P,
               bool SavesAllRam = false) {
  CompileOptions Next = O;
  {
    Compilation Attempt(In, O, P, SavesAllRam);
    Error Outcome = Attempt.run();
    if (!Attempt.mayFitIfSmaller() && !Attempt.mayFitIfThriftier())
      return Outcome;
    llvm::consumeError(std::move(Outcome));
    if (Attempt.mayFitIfSmaller())
      Next.OptLevel = 's';
    SavesAllRam |= Attempt.mayFitIfThriftier();
  }
  TC_TRY(Plan Again, Plan::make(In, Next));
  return carryOut(In, Next, Again, SavesAllRam);
}

} // namespace

Error compile(Input &In, const CompileOptions &O) {
  TC_TRY(Plan P, Plan::make(In, O));
  if (!O.DryRun)
    return withPlace(carryOut(In, O, P), displayName(In.Path));
  for (Stage Next : P.Stages)
    llvm::errs() << P.describe(Next, O) << '\n';
  return Error::success();
}

Expected<loop::Module> lowerInput(Input &In, Setup &How,
                                  const CompileOptions &O) {
  TC_CHECK(PassNames(*O.Available, How.Ctx).check(O.Passes));
  TC_TRY(Unit Model, readUnit(In, O));
  PassRunner Passes(How.Ctx, O.Passes);
  TC_CHECK(advanceTo(Stage::Loops, Model, How, Passes));
  return std::move(Model.Loops);
}

Expected<codegen::Description>
buildLibrary(Unit Model, Setup &How, const CompileOptions &O, StringRef Path) {
  PassRunner Passes(How.Ctx, {.Disabled = O.Passes.Disabled});
  TC_CHECK(advanceTo(Stage::OptLoops, Model, How, Passes));
  ArtifactBuilder Builder(
      How, {Stage::Shared, "model", llvm::sys::path::filename(Path).str()},
      O.Device, Passes);
  TC_CHECK(Builder.generate({{&How, &Model.Loops}}, /*WeightsFile=*/""));
  TC_CHECK(Builder.generateObjects());
  TC_CHECK(Builder.linkAs(Path, Stage::Shared));
  return Builder.description();
}

} // namespace tensorc
