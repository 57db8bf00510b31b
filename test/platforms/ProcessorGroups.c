/* The runtime's file for Windows, on a mock of a machine whose CPUs are in
   groups. It prints how many the runtime counts, and then the group of each
   thread after the caller's.

     usage: OWN_MASK SYSTEM_MASK FIRST_GROUP THREADS GROUP_SIZE... */
#include "../../lib/Runtime/System.h"
#include "../../lib/Runtime/System/Windows.h"

#include <stdio.h>
#include <stdlib.h>

enum { OwnMask = 1, SystemMask, FirstGroup, Threads, Sizes };
static uint64_t Given[16];
static uint16_t Groups;
static uint16_t GroupOfThread;

/* NOLINTBEGIN(readability-identifier-naming) */
intptr_t GetCurrentProcess(void) { return -1; }

int GetProcessAffinityMask(intptr_t Process, uint64_t *Own, uint64_t *All) {
  *Own = Given[OwnMask];
  *All = Given[SystemMask];
  return Process == -1;
}

uint16_t GetActiveProcessorGroupCount(void) { return Groups; }

uint32_t GetActiveProcessorCount(uint16_t Group) {
  uint64_t Count = 0;
  for (uint16_t I = 0; I < Groups; ++I)
    Count += Group == I || Group == AllProcessorGroups ? Given[Sizes + I] : 0;
  return (uint32_t)Count;
}

int GetThreadGroupAffinity(uintptr_t Thread, struct GroupAffinity *Affinity) {
  Affinity->Group = GroupOfThread;
  return Thread != 0;
}

/* Only the mask of a whole group is accepted. */
int SetThreadGroupAffinity(uintptr_t Thread, const struct GroupAffinity *New,
                           struct GroupAffinity *Old) {
  uint32_t Size = GetActiveProcessorCount(New->Group);
  if (Thread == 0 || Old ||
      New->Mask != (Size == 64 ? UINT64_MAX : (UINT64_C(1) << Size) - 1))
    return 0;
  GroupOfThread = New->Group;
  return 1;
}
/* NOLINTEND(readability-identifier-naming) */

int main(int Count, char **Arguments) {
  for (int I = 1; I < Count; ++I)
    Given[I] = strtoull(Arguments[I], NULL, 0);
  Groups = (uint16_t)(Count - Sizes);
  printf("%d\n", countCpus());
  for (int32_t Number = 1; Number < (int32_t)Given[Threads]; ++Number) {
    GroupOfThread = (uint16_t)Given[FirstGroup];
    placeThread(1, Number);
    printf("%d\n", GroupOfThread);
  }
  return 0;
}
