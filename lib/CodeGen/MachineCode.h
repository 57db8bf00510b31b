// LLVM's optimiser and back end, for any target machine.
#pragma once

#include "Support/Diagnostic.h"

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace tensorc::codegen {

/// \p Pipeline is written as for LLVM's `opt`.
Error runLlvmPasses(llvm::Module &IR, llvm::TargetMachine &Machine,
                    StringRef Pipeline);
/// This changes \p IR.
Expected<std::string> generateCode(llvm::Module &IR,
                                   llvm::TargetMachine &Machine,
                                   llvm::CodeGenFileType Kind);

} // namespace tensorc::codegen
