// What the small programs that tensorc links have in common.
#pragma once

#include "Runtime/Abi.h"
#include "Runtime/System.h"

enum { StandardOutput = 1, StandardError = 2 };

/// Each program defines this. Start.c calls it.
int runProgram(int Count, char **Arguments);

_Noreturn void leave(int Status);
/// Ends the program if it cannot write.
void writeAll(int Stream, const void *Data, size_t Size);
/// Returns a stream for the standard output, and sends what other code prints
/// to standard error, where the system allows.
int reserveOutput(void);
bool readAll(void *Data, size_t Size);
size_t lengthOf(const char *Text);
/// Aligned to a cache line. Null if there is no memory.
void *allocateZeros(uint64_t Bytes);
