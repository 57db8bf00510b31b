#include "CodeGen/DebugInfo.h"

#include "CodeGen/Description.h"

#include "llvm/IR/DIBuilder.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace tensorc::codegen {

static constexpr StringRef NodesKey = "tensorc.nodes";
static constexpr StringRef CallKey = "tensorc.call";

void attributeFunctions(Function &Before, const Location &Loc, int64_t Call) {
  constexpr size_t LongestSuffix = 80;
  std::vector<std::string> Nodes;
  for (const Origin &O : Loc.Origins)
    Nodes.push_back(O.Operator + " '" + O.Name + "'");
  std::string Listed = escapeControlCharacters(join(Nodes, ", "));
  llvm::replace(Listed, '\n', ' ');
  for (Function &F :
       make_range(std::next(Before.getIterator()), Before.getParent()->end())) {
    if (F.isDeclaration() || Nodes.empty())
      continue;
    F.addFnAttr(NodesKey, Listed);
    F.addFnAttr(CallKey, std::to_string(Call));
    // Profilers show symbols unless they are asked for more.
    StringRef Last =
        StringRef(Loc.Origins.back().Name).take_back(LongestSuffix);
    // The node takes the place of the number that LLVM gave a repeated name.
    StringRef Unnumbered = F.getName().rtrim("0123456789");
    F.setName((Unnumbered.consume_back(".") ? Unnumbered : F.getName()) + "." +
              toIdentifier(Last));
  }
}

void addDebugInfo(Module &IR, StringRef ModuleName) {
  constexpr unsigned DwarfVersion = 4;
  IR.addModuleFlag(Module::Warning, "Debug Info Version",
                   DEBUG_METADATA_VERSION);
  IR.addModuleFlag(Module::Max, "Dwarf Version", DwarfVersion);
  DIBuilder Builder(IR);
  DIFile *Whole = Builder.createFile(ModuleName, "");
  Builder.createCompileUnit(dwarf::DW_LANG_C, Whole, "tensorc",
                            /*isOptimized=*/true, "", 0);
  DISubroutineType *Untyped =
      Builder.createSubroutineType(Builder.getOrCreateTypeArray({}));
  for (Function &F : IR) {
    if (F.isDeclaration() || !F.getName().starts_with("model."))
      continue;
    F.addFnAttr("frame-pointer", "all");
    StringRef Nodes = F.getFnAttribute(NodesKey).getValueAsString();
    DIFile *File = Nodes.empty() ? Whole : Builder.createFile(Nodes, "");
    auto Line =
        static_cast<unsigned>(F.getFnAttributeAsParsedInteger(CallKey) + 1);
    F.setSubprogram(Builder.createFunction(
        File, F.getName(), "", File, Line, Untyped, Line, DINode::FlagZero,
        DISubprogram::SPFlagDefinition | DISubprogram::SPFlagOptimized));
    for (Instruction &I : instructions(F))
      I.setDebugLoc(
          DILocation::get(IR.getContext(), Line, 0, F.getSubprogram()));
  }
  Builder.finalize();
}

} // namespace tensorc::codegen
