// Checks that this CPU, and the system on it, can run the kernels.
#include "Runtime/Session.h"

#ifdef __x86_64__

static void cpuid(uint32_t Leaf, uint32_t Subleaf, uint32_t *Values) {
  __asm__("cpuid"
          : "=a"(Values[0]), "=b"(Values[1]), "=c"(Values[2]), "=d"(Values[3])
          : "a"(Leaf), "c"(Subleaf));
}

/// The last word says which registers the system saves.
static void query(const struct CpuFeature *F, uint32_t *Answer) {
  const uint32_t Extended = 0x80000000U;
  const uint32_t SystemUsesXsave = 1U << 27;
  uint32_t Probe[4];
  cpuid((uint32_t)F->Leaf & Extended, 0, Probe);
  if (Probe[0] >= F->Leaf)
    cpuid((uint32_t)F->Leaf, (uint32_t)F->Subleaf, Answer);
  cpuid(1, 0, Probe);
  if (Probe[2] & SystemUsesXsave)
    __asm__ volatile("xgetbv" : "=a"(Answer[4]), "=d"(Probe[0]) : "c"(0));
}

#elif defined(__linux__)
#include "Runtime/System/Posix.h"

/// A leaf is an entry of the auxiliary vector, or zero for RISC-V's hwprobe. A
/// kernel that is too old for that gets the benefit of the doubt.
static void query(const struct CpuFeature *F, uint32_t *Answer) {
  uint64_t Pair[2] = {(uint64_t)F->Subleaf,
                      F->Leaf == 0 ? UINT64_MAX
                                   : getauxval((unsigned long)F->Leaf)};
#ifdef __riscv
  enum { HardwareProbe = 258 };
  if (F->Leaf == 0)
    syscall(HardwareProbe, Pair, 1L, 0L, 0L, 0L);
#endif
  Answer[0] = (uint32_t)Pair[1];
  Answer[1] = (uint32_t)(Pair[1] >> 32);
}

#elif defined(__APPLE__)
#include "Runtime/System/Posix.h"

static void query(const struct CpuFeature *F, uint32_t *Answer) {
  char Key[48] = "hw.optional.arm.FEAT_";
  char *End = Key + __builtin_strlen("hw.optional.arm.FEAT_");
  for (const char *Next = F->Name; *Next; ++Next)
    *End++ = (char)(*Next >= 'a' ? *Next - 'a' + 'A' : *Next);
  size_t Size = sizeof *Answer;
  sysctlbyname(Key, Answer, &Size, NULL, 0);
}

#else

static void query(const struct CpuFeature *F, uint32_t *Answer) {}

#endif

int checkCpu(tensorc_session *S) {
  uint32_t Answer[5];
  for (int64_t I = 0; I < TheModel.FeatureCount; ++I) {
    const struct CpuFeature *F = &TheModel.Features[I];
    // Under a hypervisor each cpuid takes many microseconds.
    if (I == 0 || F->Leaf != F[-1].Leaf || F->Subleaf != F[-1].Subleaf) {
      __builtin_memset(Answer, 0, sizeof Answer);
      query(F, Answer);
    }
    if ((Answer[F->Register] >> F->Bit & 1U) &&
        (Answer[4] & F->SavedState) == F->SavedState)
      continue;
    // Some emulators run more than they admit to.
    if (environmentVariable("TENSORC_SKIP_CPU_CHECK"))
      break;
    if (S->Status == TENSORC_OK)
      fail(S, TENSORC_UNSUPPORTED_CPU,
           "this CPU lacks features that the model was compiled for: %s",
           F->Name);
    else
      elaborate(S, ", %s", F->Name);
  }
  return S->Status;
}
