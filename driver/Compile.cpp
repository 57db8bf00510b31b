// `tensorc compile`: carries out a plan, one stage after another.
#include "Depfile.h"
#include "Devices.h"
#include "Outside.h"
#include "Plan.h"
#include "Programs.h"

#include "CodeGen/Subnormals.h"
#include "Link/Link.h"
#include "Loop/Lower.h"
#include "Support/Warning.h"
#include "Transforms/Passes.h"

#include "llvm/Support/Path.h"

#include <future>

namespace tensorc::driver {
namespace {

class Compilation {
public:
  Compilation(Input &In, const CompileOptions &O, const Plan &P)
      : In(In), O(O), P(P), Passes(O.Passes) {}

  Error run() {
    for (Stage Next : P.Stages) {
      if (O.Verbose)
        llvm::errs() << P.describe(Next, O) << '\n';
      TC_CHECK(Next == P.Stages.front()
                   ? Passes.timed("read", [&] { return read(); })
                   : advance(Next));
      In.protectFrom(Outputs, O.Output, P.Stages.back());
      if (O.SaveTemps && Next != P.Stages.back())
        TC_CHECK(saveTemporary(Next));
    }
    TC_CHECK(Passes.timed(
        "write", [&] { return write(Outputs, O.Output, P.Stages.back()); }));
    if (!P.Header.empty())
      TC_CHECK(Outputs.write(P.Header, codegen::generateHeader(About)));
    if (!P.ImportLibrary.empty()) {
      TC_TRY(std::string Temporary, Outputs.reserve(P.ImportLibrary));
      TC_CHECK(link::writeImportLibrary(
          Temporary, P.Soname, codegen::exportsOf(About, *P.Machine.On)));
    }
    TC_CHECK(writeDepfile(Outputs, O));
    TC_CHECK(Outputs.commit());
    if (Host && !In.Lowered)
      warnOfSubnormals();
    Passes.finish();
    printTally(In.Remembered.Outside);
    return Error::success();
  }

  Expected<loop::Module> lower() {
    TC_CHECK(read());
    for (Stage Next : llvm::drop_begin(P.Stages))
      TC_CHECK(advance(Next));
    Loops.Options = settingsAt(Stage::Loops);
    return std::move(Loops);
  }

private:
  /// Graph text only remembers a target that the user chose.
  [[nodiscard]] Settings settingsAt(Stage Reached) const {
    Settings S = P.Build;
    S.Reached = Reached;
    if (Reached != Stage::Graph)
      S.Machine = P.Machine.Name;
    return S;
  }

  Error read() {
    if (In.Kind <= Stage::OptGraph) {
      TC_TRY(Graph, In.readGraph(O.Shapes));
      Graph.Options = settingsAt(P.Stages.front());
      // What shape arithmetic has left behind is of no use to a reader.
      return In.Kind == Stage::Model ? removeDeadCode(Graph) : Error::success();
    }
    if (In.Kind <= Stage::OptLoops) {
      TC_TRY(Loops, In.Lowered ? Expected<loop::Module>(*In.Lowered)
                               : loop::parseModule(In));
      Loops.Options = settingsAt(In.Kind);
      return Error::success();
    }
    return In.Kind == Stage::Object ? readObject() : readLlvm();
  }

  Error readLlvm() {
    TC_TRY(codegen::HostModule Read,
           codegen::HostModule::read(In.Contents.Data, In.Path));
    Host.emplace(std::move(Read));
    Host->rename(P.ModuleName);
    TC_CHECK(linkUserBitcode(*Host, In.Remembered.Outside, P.Machine));
    About = Host->description();
    if (!Host->needsWeights())
      return Error::success();
    auto [Name, Checksum] = Host->dataFile();
    TC_TRY(Bytes Data, In.companion(Name));
    TC_CHECK(verifyChecksum(Data.Data, Checksum, Name));
    Weights = [Data](function_ref<void(StringRef)> Sink) { Sink(Data.Data); };
    return startWeightsObject();
  }

  Error readObject() {
    TC_TRY(link::Artifact Object, link::readArtifact(In.Contents));
    About = Object.About;
    TC_TRY(Objects.emplace_back(), Scratch.path("model.o"));
    return writeFile(Objects.back(), In.Contents.Data);
  }

  template <typename IR>
  Error runPipeline(ArrayRef<Pass<IR>> Pipeline, IR &Unit, Stage Next) {
    Unit.Options = settingsAt(Unit.Options.Reached);
    Unit.Options.Machine = P.Machine.Name;
    for (const Pass<IR> &Step : Pipeline)
      if (Step.Required || P.Build.optimizes())
        TC_CHECK(Passes.run(Step, Unit));
    Unit.Options.Reached = Next;
    return Error::success();
  }

  Error generate() {
    Weights = [Layout = codegen::layOutWeights(Loops)](
                  function_ref<void(StringRef)> Sink) { Layout.stream(Sink); };
    Weights = Subnormals.watch(Loops, std::move(Weights));
    std::string WeightsHeader;
    if (!O.Weights.empty()) {
      TC_TRY(std::string Temporary, Outputs.reserve(O.Weights));
      TC_TRY(WeightsHeader, link::writeWeightsFile(Temporary, Weights));
    }
    TC_TRY(auto Runtime, runtimeFor(Loops, P.Machine, O.Device));
    TC_CHECK(addOffloadRuntime(Runtime, Loops));
    TC_TRY(codegen::HostModule Generated,
           codegen::HostModule::generate(Loops, P.ModuleName, Runtime,
                                         WeightsHeader));
    Host.emplace(std::move(Generated));
    TC_CHECK(linkUserBitcode(*Host, In.Remembered.Outside, P.Machine));
    About = Host->description();
    return startWeightsObject();
  }

  void warnOfSubnormals() {
    std::string Obstacle = codegen::whyNoFlushing(P.Machine);
    if (P.Build.FlushSubnormals && !Obstacle.empty())
      warn(displayName(In.Path),
           "--flush-subnormals has no effect: " + Obstacle);
    else if (!P.Build.FlushSubnormals && Obstacle.empty() &&
             Subnormals.areCommon())
      warn(displayName(In.Path),
           text("the weights hold {0}, which can make a call many times slower",
                plural(Subnormals.count(), "subnormal float")),
           "give --flush-subnormals to treat subnormals as zero");
  }

  Error writeCodeObjects() {
    TC_TRY(auto Parts, Host->encodeObjects());
    for (const std::string &Part : Parts) {
      TC_TRY(std::string Path,
             Scratch.path("code" + Twine(Objects.size()) + ".o"));
      TC_CHECK(writeFile(Objects.emplace_back(Path), Part));
    }
    return Error::success();
  }

  /// The weights are worked out while LLVM is busy with the code.
  Error startWeightsObject() {
    if (P.Stages.back() < Stage::Object || !Host->needsWeights())
      return Error::success();
    bool LinksLast = P.Stages.back() >= Stage::Shared && P.Machine.On->isElf();
    if (!LinksLast && About.WeightsBytes > link::MostWeightsInObject)
      return error(
          text("{0} bytes of weights are too many to link into this file",
               About.WeightsBytes),
          "give --weights FILE");
    TC_TRY(WeightsObject, Scratch.path("weights.o"));
    WeightsWritten = std::async(std::launch::async, [this] {
      return writeFile(WeightsObject, [&](raw_ostream &OS) {
        link::writeDataObject(*P.Machine.On,
                              codegen::weightsSymbol(P.ModuleName),
                              About.WeightsBytes, Weights, OS);
      });
    });
    return Error::success();
  }

  Error awaitWeightsObject() {
    if (!WeightsWritten.valid())
      return Error::success();
    Objects.push_back(WeightsObject);
    return WeightsWritten.get();
  }

  Error advance(Stage Next) {
    switch (Next) {
    case Stage::OptGraph:
      return runPipeline(graph::pipeline(), Graph, Next);
    case Stage::Loops: {
      TC_TRY(Loops, Passes.convert("lower", Graph, loop::lower));
      return Error::success();
    }
    case Stage::OptLoops:
      TC_CHECK(runPipeline(loopPipeline(P.Machine.Name), Loops, Next));
      if (!In.Lowered)
        warnOfUnused(Loops);
      if (O.Verbose && P.Device)
        describePlacement(Loops, llvm::errs());
      return Error::success();
    case Stage::Llvm:
      TC_CHECK(Passes.timed("generate llvm", [&] { return generate(); }));
      return Passes.timed("optimize llvm", [&] { return Host->optimize(); });
    case Stage::Object:
      TC_CHECK(
          Passes.timed("machine code", [&] { return writeCodeObjects(); }));
      return Passes.timed("weights", [&] { return awaitWeightsObject(); });
    default: // The rest are only ways to write the stage before.
      return Error::success();
    }
  }

  Error writeHostModule(OutputSet &Into, StringRef Path, Stage Form) {
    std::string DataFile = llvm::sys::path::filename(Path).str() + ".data";
    if (!isStream(Path)) {
      std::string Checksum;
      TC_CHECK(Into.write(Path.str() + ".data", [&](raw_ostream &OS) {
        Checksum = checksumOf([&](auto Hash) {
          if (Host->needsWeights())
            Weights([&](StringRef Piece) {
              Hash(Piece);
              OS << Piece;
            });
        });
      }));
      Host->setDataFile(DataFile, Checksum);
    } else if (Host->needsWeights()) {
      Host->embedWeights(Weights);
    }
    TC_TRY(std::string Encoded, Host->encode(Form));
    if (Form == Stage::Assembly && Host->needsWeights())
      Encoded += link::dataAssembly(*P.Machine.On,
                                    codegen::weightsSymbol(P.ModuleName),
                                    About.WeightsBytes, DataFile);
    return Into.write(Path, Encoded);
  }

  Error linkAs(StringRef Path, Stage Form) {
    link::Job Job{link::Product::SharedLibrary,
                  P.Machine,
                  Objects,
                  Path.str(),
                  P.Soname,
                  codegen::exportsOf(About, *P.Machine.On),
                  About.WeightsAreSeparate ? 0 : About.WeightsBytes};
    TC_TRY(Job.UserFiles, userFilesFor(Form, Host ? &*Host : nullptr,
                                       In.Remembered.Outside, P.Machine));
    if (Form == Stage::Static)
      return link::archive(Job, P.ModuleName, Scratch);
    if (Form != Stage::Shared)
      Job.Kind = Form == Stage::Object ? link::Product::Object
                                       : link::Product::Program;
    // A signature shares the weights' section, and goes first to stay in the
    // code's reach.
    if (Form == Stage::Program) {
      TC_TRY(auto Timer, timerObjects(P.Machine, About, Scratch));
      Job.Objects.insert(Job.Objects.begin(), Timer.begin(), Timer.end());
    }
    if (Form == Stage::Shared && P.Machine.On->Os == System::Linux) {
      TC_TRY(auto Entry, tvmFfiObjects(P.Machine, About, Scratch));
      Job.Objects.insert(Job.Objects.begin(), Entry.begin(), Entry.end());
    }
    return link::link(Job, Scratch);
  }

  Error write(OutputSet &Into, StringRef Path, Stage Form) {
    if (Form <= Stage::OptGraph)
      return writeText(Into, Path, Graph);
    if (Form <= Stage::OptLoops)
      return writeText(Into, Path, Loops);
    if (isDeviceStage(Form)) {
      TC_TRY(std::string Code, P.Device->Generate(Loops, Form, O.Device));
      return Into.write(Path, Code);
    }
    if (Form <= Stage::Assembly)
      return writeHostModule(Into, Path, Form);
    TC_TRY(std::string Temporary, Into.reserve(Path));
    return withPlace(linkAs(Temporary, Form), Path);
  }

  /// These are kept even if a later stage fails.
  Error saveTemporary(Stage Reached) {
    if (Reached == Stage::Object && !P.Machine.On->isElf())
      return Error::success();
    OutputSet Saved;
    In.protectFrom(Saved, "", Reached);
    TC_CHECK(write(Saved, temporaryPath(O.TempsName, Reached), Reached));
    if (Reached == Stage::Llvm && P.Stages.back() > Stage::Assembly)
      TC_CHECK(write(Saved, temporaryPath(O.TempsName, Stage::Assembly),
                     Stage::Assembly));
    return Saved.commit();
  }

  Input &In;
  const CompileOptions &O;
  const Plan &P;
  PassRunner Passes;
  ScratchFolder Scratch;
  OutputSet Outputs;

  graph::Graph Graph;
  loop::Module Loops;
  std::optional<codegen::HostModule> Host;
  codegen::SubnormalCounter Subnormals;
  codegen::WeightStream Weights;
  codegen::Description About;
  std::vector<std::string> Objects;
  std::string WeightsObject;
  /// Last, so that it is waited for before anything that it uses is destroyed.
  std::future<Error> WeightsWritten;
};

} // namespace

Expected<loop::Module> lowerInput(Input &In, CompileOptions O) {
  O.Emit = Stage::Loops;
  O.Weights.clear();
  O.TuningRecords.clear();
  TC_TRY(Plan P, Plan::make(In, O));
  return Compilation(In, O, P).lower();
}

Error compile(Input &In, const CompileOptions &O) {
  TC_TRY(Plan P, Plan::make(In, O));
  if (!O.DryRun)
    return withPlace(Compilation(In, O, P).run(), displayName(In.Path));
  for (Stage Next : P.Stages)
    llvm::errs() << P.describe(Next, O) << '\n';
  return Error::success();
}

Error compile(const CompileOptions &O) {
  TC_TRY(Input In, Input::open(O));
  return compile(In, O);
}

} // namespace tensorc::driver
