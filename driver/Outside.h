// The driver's part in --kernels.
#pragma once

#include "Options.h"

#include "CodeGen/CodeGen.h"

namespace tensorc::driver {

/// Reads the kernels file.
Error loadOutsideCode(Settings &Build, const CompileOptions &O);

Error linkUserBitcode(codegen::HostModule &Host, const OutsideCode &Outside,
                      const Target &Machine);

/// The files that the linker is given to write \p Form. With \p Host, it is an
/// error if they lack a symbol that it calls.
Expected<std::vector<std::string>> userFilesFor(Stage Form,
                                                const codegen::HostModule *Host,
                                                const OutsideCode &Outside,
                                                const Target &Machine);

} // namespace tensorc::driver
