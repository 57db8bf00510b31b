/* Preloaded under an emulator, this stands in for parts of another system. */
#include <stdint.h>

/* NOLINTBEGIN(readability-identifier-naming) */
#ifdef HWCAP
/* What some board's kernel says of its CPU. */
unsigned long getauxval(unsigned long Type) { return Type == 16 ? HWCAP : 0; }
#endif

#ifdef WIDE_OFFSETS
/* On 32-bit Arm these take musl's arguments, in which off_t has 64 bits. */
int64_t lseek64(int, int64_t, int);
void *mmap64(void *, unsigned long, int, int, int, int64_t);

int64_t lseek(int File, int64_t Offset, int From) {
  return lseek64(File, Offset, From);
}
void *mmap(void *At, unsigned long Size, int Protection, int Flags, int File,
           int64_t Offset) {
  return mmap64(At, Size, Protection, Flags, File, Offset);
}
#endif
/* NOLINTEND(readability-identifier-naming) */
