// Checks that this x86 CPU, and the system on it, can run the kernels.
#include "Runtime/Session.h"

struct Registers {
  uint32_t Values[4];
};

static struct Registers cpuid(uint32_t Leaf, uint32_t Subleaf) {
  struct Registers R;
  __asm__("cpuid"
          : "=a"(R.Values[0]), "=b"(R.Values[1]), "=c"(R.Values[2]),
            "=d"(R.Values[3])
          : "a"(Leaf), "c"(Subleaf));
  return R;
}

static uint32_t savedState(void) {
  const uint32_t SystemUsesXsave = 1U << 27;
  uint32_t Low = 0;
  uint32_t High = 0;
  if (cpuid(1, 0).Values[2] & SystemUsesXsave)
    __asm__ volatile("xgetbv" : "=a"(Low), "=d"(High) : "c"(0));
  return Low;
}

static struct Registers readLeaf(uint32_t Leaf, uint32_t Subleaf) {
  const uint32_t Extended = 0x80000000U;
  return cpuid(Leaf & Extended, 0).Values[0] >= Leaf ? cpuid(Leaf, Subleaf)
                                                     : (struct Registers){0};
}

int checkCpu(tensorc_session *S) {
  uint32_t Saved = savedState();
  struct Registers Leaf = {0};
  for (int64_t I = 0; I < TheModel.FeatureCount; ++I) {
    const struct CpuFeature *F = &TheModel.Features[I];
    // Under a hypervisor each cpuid takes many microseconds.
    if (I == 0 || F->Leaf != F[-1].Leaf || F->Subleaf != F[-1].Subleaf)
      Leaf = readLeaf((uint32_t)F->Leaf, (uint32_t)F->Subleaf);
    if ((Leaf.Values[F->Register] >> F->Bit & 1U) &&
        (Saved & F->SavedState) == F->SavedState)
      continue;
    if (S->Status == TENSORC_OK)
      fail(S, TENSORC_UNSUPPORTED_CPU,
           "this CPU lacks features that the model was compiled for: %s",
           F->Name);
    else
      elaborate(S, ", %s", F->Name);
  }
  return S->Status;
}
