// The table of GPU back ends, and what the driver asks of them.
#pragma once

#include "gpu/BackEnd.h"

namespace tensorc::driver {

ArrayRef<const gpu::BackEnd *> allDevices();
/// Null if \p Machine has no device.
Expected<const gpu::BackEnd *> findDevice(const Target &Machine);

/// From `loops` to `opt-loops`.
ArrayRef<Pass<loop::Module>> loopPipeline(const TargetName &Machine);

/// The runtime for \p M, with its device code if it has any.
Expected<codegen::HostRuntime> runtimeFor(const loop::Module &M,
                                          const Target &Machine,
                                          gpu::DeviceFlags Flags);

void printSearchFolders(const gpu::DeviceFlags &Flags, raw_ostream &OS);

/// Says which kernels stay on the host, and what is copied for them.
void describePlacement(const loop::Module &M, raw_ostream &OS);

} // namespace tensorc::driver
