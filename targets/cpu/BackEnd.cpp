#include "cpu/BackEnd.h"

namespace tensorc::embedded {
extern const std::string_view CpuRuntime;
extern const std::string_view Runner;
} // namespace tensorc::embedded

namespace tensorc::cpu {

/// The x86 features that LLVM may use in a kernel, grouped by CPUID leaf.
static ArrayRef<CpuFeature> x86Features() {
  enum : uint8_t { Eax, Ebx, Ecx, Edx };
  constexpr int64_t Ymm = 0x6;
  constexpr int64_t Zmm = 0xe6;
  constexpr int64_t Apx = 1 << 19;
  constexpr int64_t Extended = 0x80000001;
  static constexpr CpuFeature Table[] = {
      {"sse3", 1, 0, Ecx, 0, 0},
      {"ssse3", 1, 0, Ecx, 9, 0},
      {"fma", 1, 0, Ecx, 12, Ymm},
      {"sse4.1", 1, 0, Ecx, 19, 0},
      {"sse4.2", 1, 0, Ecx, 20, 0},
      {"movbe", 1, 0, Ecx, 22, 0},
      {"popcnt", 1, 0, Ecx, 23, 0},
      {"avx", 1, 0, Ecx, 28, Ymm},
      {"f16c", 1, 0, Ecx, 29, Ymm},
      {"bmi", 7, 0, Ebx, 3, 0},
      {"avx2", 7, 0, Ebx, 5, Ymm},
      {"bmi2", 7, 0, Ebx, 8, 0},
      {"avx512f", 7, 0, Ebx, 16, Zmm},
      {"avx512dq", 7, 0, Ebx, 17, Zmm},
      {"avx512ifma", 7, 0, Ebx, 21, Zmm},
      {"avx512cd", 7, 0, Ebx, 28, Zmm},
      {"avx512bw", 7, 0, Ebx, 30, Zmm},
      {"avx512vl", 7, 0, Ebx, 31, Zmm},
      {"avx512vbmi", 7, 0, Ecx, 1, Zmm},
      {"avx512vbmi2", 7, 0, Ecx, 6, Zmm},
      {"gfni", 7, 0, Ecx, 8, 0},
      {"avx512vnni", 7, 0, Ecx, 11, Zmm},
      {"avx512bitalg", 7, 0, Ecx, 12, Zmm},
      {"avx512vpopcntdq", 7, 0, Ecx, 14, Zmm},
      {"avx512fp16", 7, 0, Edx, 23, Zmm},
      {"avxvnni", 7, 1, Eax, 4, Ymm},
      {"avx512bf16", 7, 1, Eax, 5, Zmm},
      {"avxifma", 7, 1, Eax, 23, Ymm},
      {"avxvnniint8", 7, 1, Edx, 4, Ymm},
      {"avxneconvert", 7, 1, Edx, 5, Ymm},
      {"avxvnniint16", 7, 1, Edx, 10, Ymm},
      {"avx10.2", 7, 1, Edx, 19, Zmm},
      {"egpr", 7, 1, Edx, 21, Apx},
      {"lzcnt", Extended, 0, Ecx, 5, 0},
      {"sse4a", Extended, 0, Ecx, 6, 0},
      {"xop", Extended, 0, Ecx, 11, Ymm},
      {"fma4", Extended, 0, Ecx, 16, Ymm},
      {"tbm", Extended, 0, Ecx, 21, 0},
  };
  return Table;
}

codegen::HostRuntime hostRuntime(const Target &T) {
  codegen::HostRuntime Runtime{embedded::CpuRuntime, {}};
  for (const CpuFeature &Feature : x86Features())
    if (T.has(Feature.Name))
      Runtime.Features.push_back(Feature);
  return Runtime;
}

StringRef runnerBitcode() { return embedded::Runner; }

} // namespace tensorc::cpu
