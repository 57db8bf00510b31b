#include "Target/DynamicLinker.h"

namespace tensorc {

std::string dynamicLinker(const Platform &On, StringRef Triple) {
  if (On.Os == System::Android)
    return On.is64Bit() ? "/system/bin/linker64" : "/system/bin/linker";
  static constexpr struct {
    StringRef GlibcPath;
    StringRef MuslName;
  } ByArchitecture[] = {{"/lib64/ld-linux-x86-64.so.2", "x86_64"},
                        {"/lib/ld-linux-aarch64.so.1", "aarch64"},
                        {"/lib/ld-linux-armhf.so.3", "armhf"},
                        {"/lib/ld-linux-riscv64-lp64d.so.1", "riscv64"}};
  auto [Glibc, Musl] = ByArchitecture[static_cast<size_t>(On.Arch)];
  return Triple.contains("musl") ? text("/lib/ld-musl-{0}.so.1", Musl)
                                 : Glibc.str();
}

} // namespace tensorc
