#include "cpu/BackEnd.h"

#include "Support/Embedded.h"

namespace tensorc::embedded {
extern const Folder CpuFiles;
} // namespace tensorc::embedded

namespace tensorc::cpu {

StringRef programBitcode(StringRef Name, const Platform &On) {
  return embedded::CpuFiles[text("{0}-{1}.bc", Name, On.Name)];
}

StringRef runnerScript() { return embedded::CpuFiles["Runner.mjs"]; }

StringRef pythonSource(StringRef Name) { return embedded::CpuFiles[Name]; }

codegen::HostRuntime hostRuntime(const Target &T) {
  return {{programBitcode("runtime", *T.On)}, featuresToCheck(T)};
}

} // namespace tensorc::cpu
