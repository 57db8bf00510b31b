// Writes the structs of Runtime/Model.h, field by field.
#include "CodeGen/Emitter.h"

namespace tensorc::codegen {
using loop::Role;
namespace {

using Field = llvm::Constant *;

class DescriptorWriter {
public:
  DescriptorWriter(ModuleEmitter &M, const Description &D)
      : M(M), Main(M.Source.Main), D(D), B(M.IR.getContext()) {}

  Field model(const HostRuntime &Runtime, StringRef WeightsHeader, Field Json) {
    std::vector<Field> Names;
    for (const sym::Symbol &Dimension : D.Dimensions)
      Names.push_back(M.string(Dimension.name()));
    std::vector<Field> Features;
    for (const CpuFeature &F : Runtime.Features)
      Features.push_back(
          record({M.string(F.Name), number(F.Leaf), number(F.Subleaf),
                  number(F.Register), number(F.Bit), number(F.SavedState)}));
    bool IsStatic = D.Dimensions.empty() &&
                    llvm::none_of(Main.Buffers, [&](const loop::Buffer &Held) {
                      return Main.dependsOnData(Held.Type);
                    });
    return record({Json, number(D.Inputs.size()), number(D.Outputs.size()),
                   ports(), number(Names.size()), array(Names),
                   number(countAxes(M.Source)),
                   number(countPoolSlots(M.Source)), number(D.Calls.size()),
                   number(Features.size()), array(Features), embeddedWeights(),
                   WeightsHeader.empty() ? null() : M.string(WeightsHeader),
                   number(D.WeightsBytes), number(D.ArenaBytes),
                   number(IsStatic), emitShapes(M), emitProgram(M)});
  }

private:
  Field number(std::integral auto Value) {
    return B.getInt64(static_cast<uint64_t>(Value));
  }
  Field null() { return llvm::ConstantPointerNull::get(B.getPtrTy()); }
  Field record(ArrayRef<Field> Fields) {
    return llvm::ConstantStruct::getAnon(B.getContext(), Fields);
  }
  Field array(ArrayRef<Field> Items) {
    return Items.empty() ? null() : M.global(record(Items), "table");
  }

  Field embeddedWeights() {
    if (D.WeightsAreSeparate || D.WeightsBytes == 0)
      return null();
    auto *Start = new llvm::GlobalVariable(
        M.IR, llvm::ArrayType::get(B.getInt8Ty(), D.WeightsBytes),
        /*isConstant=*/true, llvm::GlobalValue::ExternalLinkage, nullptr,
        weightsSymbol(D.ModuleName));
    Start->setVisibility(llvm::GlobalValue::HiddenVisibility);
    return Start;
  }

  Field ports() {
    std::vector<loop::Lifetime> Lives = lifetimesOf(Main);
    std::vector<Field> Ports;
    size_t Bound = 0;
    for (Role Kind : {Role::Input, Role::Output}) {
      for (unsigned Slot : Main.slotsOf(Kind)) {
        const loop::Buffer &Port = Main.Buffers[Slot];
        std::vector<Field> Binds;
        for (const sym::Expr &Dim : Port.Type.Dims) {
          bool IsFirst = Bound < D.Dimensions.size() &&
                         Dim.asSymbol() == D.Dimensions[Bound];
          Binds.push_back(IsFirst ? number(Bound++) : number(-1));
        }
        const DTypeInfo &Element = infoOf(Port.Type.Element);
        Ports.push_back(
            record({M.string(Port.PortName), M.string(Port.Type.str()),
                    number(Element.DLPackCode), number(Element.Bits),
                    number(Binds.size()), array(Binds),
                    number(Main.dependsOnData(Port.Type)),
                    number(Kind == Role::Input ? Lives[Slot].Last
                                               : Lives[Slot].First)}));
      }
    }
    return array(Ports);
  }

  ModuleEmitter &M;
  const loop::Function &Main;
  const Description &D;
  llvm::IRBuilder<> B;
};

} // namespace

void emitDescriptor(ModuleEmitter &M, const Description &D,
                    const HostRuntime &Runtime, StringRef WeightsHeader,
                    llvm::Constant *Json) {
  llvm::GlobalVariable *Declared = M.IR.getGlobalVariable("TheModel");
  Declared->replaceAllUsesWith(
      M.global(DescriptorWriter(M, D).model(Runtime, WeightsHeader, Json),
               "descriptor"));
  Declared->eraseFromParent();
}

} // namespace tensorc::codegen
