#include "CodeGen/Hardening.h"

#include "Target/Platform.h"

#include "llvm/IR/Module.h"

using namespace llvm;

namespace tensorc::codegen {

/// As -fcf-protection and -mbranch-protection=standard do. Older CPUs take the
/// instructions for no-ops. Link/DataObjects.cpp writes the same notes.
static void protectBranches(Module &IR, Architecture Arch) {
  // A user's assembly may lack landing pads, so the notes cannot vouch for it.
  uint32_t HasNotes = IR.getModuleInlineAsm().empty() ? 1 : 0;
  if (Arch == Architecture::X86)
    for (StringRef Flag : {"cf-protection-branch", "cf-protection-return"})
      IR.setModuleFlag(Module::Min, Flag, HasNotes);
  if (Arch != Architecture::Arm64)
    return;
  for (StringRef Flag : {"branch-target-enforcement", "sign-return-address",
                         "guarded-control-stack"})
    IR.setModuleFlag(Module::Min, Flag, HasNotes);
  for (Function &F : IR) {
    if (F.isDeclaration())
      continue;
    F.addFnAttr("branch-target-enforcement");
    F.addFnAttr("guarded-control-stack");
    F.addFnAttr("sign-return-address", "non-leaf");
    F.addFnAttr("sign-return-address-key", "a_key");
  }
}

void harden(Module &IR) {
  const Platform &On = *findPlatform(IR.getTargetTriple().str());
  // On bare metal the tables would take flash, and pull in libgcc's unwinder.
  if (!On.hasSystem())
    return;
  for (Function &F : IR)
    if (!F.isDeclaration())
      F.setUWTableKind(UWTableKind::Async);
  if (On.isElf())
    protectBranches(IR, On.Arch);
}

} // namespace tensorc::codegen
