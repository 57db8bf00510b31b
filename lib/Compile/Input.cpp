#include "Compile/Input.h"

#include "Compile/Tarball.h"
#include "Graph/State.h"
#include "Link/Link.h"
#include "Ops/Operators.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace tensorc {

static Stage kindOfBinary(StringRef Data) {
  if (std::optional<Stage> Kind = link::kindOfArtifact(Data))
    return *Kind;
  return Data.starts_with("BC\xC0\xDE") ? Stage::Bitcode : Stage::Model;
}

/// Sets the Kind of \p In, and its Format or what it remembers.
static Error classify(Input &In) {
  if (isTarball(In.Contents.Data)) {
    TC_TRY(In.Contents, libraryInTarball(In.Contents));
    In.IsInTarball = true;
  }
  StringRef Data = In.Contents.Data;
  std::string Extension = extensionOf(In.Path);
  TC_CHECK(refuseForeignFile(Data));
  if (Data.starts_with(link::WeightsMagic))
    return error("this is a weights file",
                 "give its artifact, and this file as --weights");
  In.Kind = kindOfBinary(Data);
  if (In.Kind == Stage::Model)
    In.Format = findModelFormat(In);
  if (In.Kind != Stage::Model || In.Format)
    return Error::success();
  if (Extension == ".s")
    return error("tensorc cannot resume from assembly",
                 "use --emit=llvm or --emit=obj");
  if (Extension == ".ll" || Data.starts_with("; ModuleID")) {
    In.Kind = Stage::Llvm;
    return Error::success();
  }
  Parser P(Data, displayName(In.Path));
  bool IsMarked =
      P.at("tensorc") || Extension == ".graph" || Extension == ".loops";
  TextHeader Header = TextHeader::parse(P);
  bool LooksLikeLoops = P.at("kernel") || P.at("main");
  if (!IsMarked && !LooksLikeLoops && !P.at("input") && !P.at("%")) {
    In.Format = &defaultModelFormat();
    return Error::success();
  }
  In.Remembered = Header.Options;
  In.Kind = Header.Reached == Stage::Graph && LooksLikeLoops ? Stage::Loops
                                                             : Header.Reached;
  return P.takeError();
}

Expected<Input> Input::open(const CompileOptions &O) {
  TC_TRY(SourceFile File, SourceFile::open(O.Input));
  Input In{std::move(File)};
  TC_CHECK(withPlace(classify(In), In.name()));
  if (!O.Kernels.empty()) {
    TC_TRY(UserKernels Read, UserKernels::read(O.Kernels));
    In.Kernels = std::make_shared<UserKernels>(std::move(Read));
  }
  In.Part = O.Part;
  if (!O.Part.empty() && !In.Format)
    return usageError("--cut-inputs and --cut-outputs go with a model, and '" +
                          In.name() + "' is not one",
                      In.Kind == Stage::Graph
                          ? "in graph text, edit the 'input' and 'output' lines"
                          : "");
  if (!O.Part.Signature.empty() && !(In.Format && In.Format->HasSignatures))
    return usageError("--signature goes with a TFLite model, and '" +
                      In.name() + "' is not one");
  if (In.Kind <= Stage::Graph && In.Remembered.Preprocessing.empty() &&
      !O.Pixels.empty()) {
    In.Pixels = O.Pixels;
    In.Remembered.Preprocessing = O.Pixels.str();
  }
  In.State = O.State;
  In.ParamsPath = O.Params;
  if (!O.Params.empty() && !(In.Format && In.Format->TakesParams))
    return usageError("--params goes with an MXNet symbol, and '" + In.name() +
                      "' is not one");
  return In;
}

ImportOptions Input::importOptions(const ShapeOverrides &Shapes) const {
  return {Shapes, ParamsPath, Kernels.get(), Part};
}

Error Input::addState(graph::Graph &G) const {
  TC_TRY(auto Pairs, graph::matchState(State, G.signature()));
  if (Pairs.empty())
    return Error::success();
  TC_CHECK(graph::keepAsState(G, Pairs));
  return ops::growWindowedCaches(G);
}

Error Input::requireState(const Signature &Ports) const {
  TC_TRY(auto Pairs, graph::matchState(State, Ports));
  for (const StatePair &Pair : Pairs)
    if (llvm::none_of(llvm::seq(Ports.StateCount), [&](size_t Number) {
          return Ports.stateInput(Number).Name == Pair.Input &&
                 Ports.stateOutput(Number).Name == Pair.Output;
        }))
      return usageError(
          text("this file was compiled without the state '{0}' = '{1}'",
               Pair.Input, Pair.Output),
          "give --state with the model, or its graph text");
  return Error::success();
}

Expected<graph::Graph> Input::readGraph(const ShapeOverrides &Shapes) {
  auto Read = [&](const ShapeOverrides &With) -> Expected<graph::Graph> {
    TC_TRY(graph::Graph G, Format ? Format->Import(*this, importOptions(With))
                                  : parseGraph(*this, With));
    if (!Pixels.empty())
      TC_CHECK(Pixels.applyTo(G));
    TC_CHECK(addState(G));
    return G;
  };
  TC_TRY(graph::Graph G, placed(Read(Shapes)));
  if (std::vector<graph::TiedSize> Tied = graph::findTiedSizes(G);
      !Tied.empty()) {
    ShapeOverrides Narrower = Shapes;
    for (const auto &[Size, Value] : Tied)
      Narrower.equate(Size.name(), Value);
    TC_TRY(G, placed(Read(Narrower)));
  }
  TC_CHECK(withPlace(graph::keepOverPlaceholders(G), name()));
  TC_CHECK(withPlace(graph::refuseUnknownSizes(G), name()));
  return G;
}

Expected<Unit> Input::readUnit(const ShapeOverrides &Shapes) {
  Unit Read{std::max(Kind, Stage::Graph)};
  if (Read.isGraph()) {
    TC_TRY(Read.Graph, readGraph(Shapes));
  } else {
    TC_TRY(Read.Loops, loop::parseModule(*this));
    TC_CHECK(requireState(Read.Loops.signature()));
  }
  return Read;
}

void Input::protectFrom(OutputSet &Outputs, StringRef Output,
                        Stage Written) const {
  Outputs.Protected = filesRead();
  if (Written != Kind || !llvm::sys::fs::equivalent(Output, Path))
    return;
  llvm::erase(Outputs.Protected, Path);
  for (const std::string &Companion : companionPaths())
    llvm::erase(Outputs.Protected, Companion);
}

Error writeText(OutputSet &Outputs, StringRef Path, const Unit &U,
                const TextHeader &Header) {
  using Large = ConstantPrinter::Large;
  ConstantPrinter Constants(isStream(Path) ? Large::Inline : Large::InFile,
                            llvm::sys::path::filename(Path).str() + ".data");
  TC_CHECK(Outputs.write(
      Path, [&](raw_ostream &OS) { U.print(Header, Constants, OS); }));
  if (isStream(Path))
    return Error::success();
  return Outputs.write(Path.str() + ".data", [&](raw_ostream &OS) {
    Constants.layout().stream([&](StringRef Piece) { OS << Piece; });
  });
}

} // namespace tensorc
