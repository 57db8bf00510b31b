#include "Run/Programs.h"

#include "MachineCode/MachineCode.h"

namespace tensorc::embedded {
extern const Folder ProgramFiles;
} // namespace tensorc::embedded

namespace tensorc::run {

StringRef scriptSource(StringRef Name) { return embedded::ProgramFiles[Name]; }

/// The program \p Name of Run/Programs, and what it takes to start one.
static std::vector<RuntimePart> partsOfProgram(StringRef Name,
                                               const Platform &On) {
  return {RuntimePart::find(embedded::ProgramFiles, Name, On),
          RuntimePart::find(embedded::ProgramFiles, "start", On),
          codegen::portablePart("system", On)};
}

/// Writes the objects of \p Parts, and returns their paths. Their calls of
/// modelCreate and the like go to the model that \p About describes.
static Expected<std::vector<std::string>>
writeParts(ArrayRef<RuntimePart> Parts, const codegen::Description &About,
           ScratchFolder &Scratch) {
  llvm::StringMap<std::string> NewNames;
  for (StringRef Entry : {"Create", "Invoke", "Error", "Destroy"})
    NewNames["model" + Entry.str()] = About.ModuleName + "_" + Entry.lower();
  // Where there is nothing to reset, any call that changes nothing will do.
  NewNames["modelReset"] =
      About.ModuleName + (About.HasReset ? "_reset" : "_error");
  std::vector<std::string> Paths;
  for (const RuntimePart &Part : Parts) {
    if (Part.empty())
      continue;
    TC_TRY(std::string Object, codegen::renameSymbols(Part.Object, NewNames));
    TC_TRY(std::string Path, Scratch.path(text("part{0}.o", Paths.size())));
    TC_CHECK(writeFile(Paths.emplace_back(Path), Object));
  }
  return Paths;
}

Expected<std::string> buildRunner(Target Machine, const Site &At,
                                  ScratchFolder &Scratch) {
  if (Machine.On->Os == System::Wasm) {
    TC_TRY(std::string Script, Scratch.path("runner.mjs"));
    TC_CHECK(writeFile(Script, scriptSource("Runner.mjs")));
    return Script;
  }
  // A library loads under glibc and musl alike, but a program needs the one
  // that is there.
  if (At.Launcher.empty() && At.Remote.empty() &&
      Machine.On == findPlatform(hostTriple()))
    Machine.Name.Triple = hostTriple();
  std::vector<RuntimePart> Parts = partsOfProgram("runner", *Machine.On);
  Parts.push_back(codegen::portablePart("loader", *Machine.On));
  TC_TRY(auto Objects, writeParts(Parts, {}, Scratch));
  TC_TRY(std::string Program,
         Scratch.path(Machine.On->Os == System::Windows ? "runner.exe"
                                                        : "runner"));
  TC_CHECK(
      link::link({link::Product::Program, Machine, Objects, Program}, Scratch));
  return Program;
}

/// The model's signature, as Run/Programs/Timer.c reads it. Dynamic dimension
/// number n is written as -1 - n.
static std::string encodeSignature(const codegen::Description &About) {
  std::vector<int64_t> Words{std::ssize(About.Inputs),
                             std::ssize(About.Outputs),
                             std::ssize(About.Dimensions)};
  for (const Port &P : About.Inputs) {
    llvm::append_values(Words, infoOf(P.Type.Element).DLPackCode,
                        bitsOf(P.Type.Element), std::ssize(P.Type.Dims));
    for (const sym::Expr &Dim : P.Type.Dims)
      Words.push_back(Dim.constant().value_or(
          About.Dimensions.begin() -
          llvm::find(About.Dimensions, Dim.asSymbol()) - 1));
  }
  std::string Encoded = Bytes::copyOf<int64_t>(Words).Data.str();
  for (const sym::Symbol &Dimension : About.Dimensions)
    Encoded += Dimension.name().split('\0').first.str() + '\0';
  return Encoded;
}

/// The objects of \p Parts, and one that defines \p Symbol as \p Signature.
static Expected<std::vector<std::string>>
withSignature(ArrayRef<RuntimePart> Parts, StringRef Symbol,
              StringRef Signature, const Target &Machine,
              const codegen::Description &About, ScratchFolder &Scratch) {
  TC_TRY(auto Objects, writeParts(Parts, About, Scratch));
  TC_TRY(std::string Data, Scratch.path("signature.o"));
  TC_CHECK(writeFile(Data, [&](raw_ostream &OS) {
    link::writeDataObject(
        *Machine.On, Symbol, std::ssize(Signature),
        [&](auto Sink) { Sink(Signature); }, OS);
  }));
  Objects.push_back(Data);
  return Objects;
}

Expected<std::vector<std::string>>
timerObjects(const Target &Machine, const codegen::Description &About,
             ScratchFolder &Scratch) {
  return withSignature(partsOfProgram("timer", *Machine.On), "ModelSignature",
                       encodeSignature(About), Machine, About, Scratch);
}

Expected<std::vector<std::string>>
tvmFfiObjects(const Target &Machine, const codegen::Description &About,
              ScratchFolder &Scratch) {
  std::string Signature = Bytes::copyOf<int64_t>({std::ssize(About.Inputs),
                                                  std::ssize(About.Outputs),
                                                  std::ssize(About.Functions)})
                              .Data.str();
  for (const std::string &Name : About.Functions)
    Signature += Name + '\0';
  return withSignature(codegen::portablePart("tvm-ffi", *Machine.On),
                       "TvmFfiSignature", Signature, Machine, About, Scratch);
}

} // namespace tensorc::run
