#include "Programs.h"

#include "cpu/BackEnd.h"

namespace tensorc::driver {

static Expected<std::string> writeProgramObject(StringRef Name,
                                                const Target &Machine,
                                                StringRef ModuleName,
                                                ScratchFolder &Scratch) {
  TC_TRY(std::string Object, Scratch.path(Name + ".o"));
  TC_TRY(std::string Code,
         codegen::compileProgram(cpu::programBitcode(Name, *Machine.On),
                                 Machine, ModuleName));
  TC_CHECK(writeFile(Object, Code));
  return Object;
}

Expected<std::string> buildRunner(const Target &Machine,
                                  ScratchFolder &Scratch) {
  if (Machine.On->Os == System::Wasm) {
    TC_TRY(std::string Script, Scratch.path("runner.mjs"));
    TC_CHECK(writeFile(Script, cpu::runnerScript()));
    return Script;
  }
  TC_TRY(std::string Object,
         writeProgramObject("runner", Machine, "", Scratch));
  TC_TRY(std::string Program,
         Scratch.path(Machine.On->Os == System::Windows ? "runner.exe"
                                                        : "runner"));
  TC_CHECK(link::link({link::Product::Program, Machine, {Object}, Program},
                      Scratch));
  return Program;
}

/// As Runtime/Programs/Timer.c reads it.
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

/// The code of \p Name, and an object that defines \p Symbol as \p Signature.
static Expected<std::vector<std::string>>
withSignature(StringRef Name, StringRef Symbol, StringRef Signature,
              const Target &Machine, const codegen::Description &About,
              ScratchFolder &Scratch) {
  TC_TRY(std::string Code,
         writeProgramObject(Name, Machine, About.ModuleName, Scratch));
  TC_TRY(std::string Data, Scratch.path("signature.o"));
  TC_CHECK(writeFile(Data, [&](raw_ostream &OS) {
    link::writeDataObject(
        *Machine.On, Symbol, std::ssize(Signature),
        [&](auto Sink) { Sink(Signature); }, OS);
  }));
  return std::vector{Code, Data};
}

Expected<std::vector<std::string>>
timerObjects(const Target &Machine, const codegen::Description &About,
             ScratchFolder &Scratch) {
  return withSignature("timer", "ModelSignature", encodeSignature(About),
                       Machine, About, Scratch);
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
  return withSignature("tvm-ffi", "TvmFfiSignature", Signature, Machine, About,
                       Scratch);
}

} // namespace tensorc::driver
