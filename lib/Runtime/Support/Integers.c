// Divisions and conversions that 32-bit Arm has no instruction for. They take
// the place of libgcc's, which a shared library cannot count on.
#include <stdint.h>

// Each operand is exact in a double, and so is the whole part of the quotient.
uint32_t supportUdiv32(uint32_t A, uint32_t B) {
  return (uint32_t)((double)A / B);
}
int32_t supportSdiv32(int32_t A, int32_t B) { return (int32_t)((double)A / B); }

uint64_t supportUdiv64(uint64_t A, uint64_t B) {
  if ((A | B) >> 32 == 0)
    return supportUdiv32((uint32_t)A, (uint32_t)B);
  uint64_t Quotient = 0;
  for (int Bit = 63; Bit >= 0; --Bit) {
    if (A >> Bit >= B) {
      A -= B << Bit;
      Quotient |= (uint64_t)1 << Bit;
    }
  }
  return Quotient;
}

static uint64_t magnitude(int64_t X) {
  return X < 0 ? -(uint64_t)X : (uint64_t)X;
}

int64_t supportSdiv64(int64_t A, int64_t B) {
  uint64_t Quotient = supportUdiv64(magnitude(A), magnitude(B));
  return (int64_t)((A < 0) != (B < 0) ? -Quotient : Quotient);
}

double supportUnsignedToDouble(uint64_t X) {
  return ((uint32_t)(X >> 32) * 0x1p32) + (uint32_t)X;
}

float supportUnsignedToFloat(uint64_t X) {
  // Bits that a double would round away are kept as one, for the second
  // rounding.
  const uint64_t Low = 0x7ff;
  if (X >> 53 != 0 && (X & Low) != 0)
    X = (X & ~Low) | (Low + 1);
  return (float)supportUnsignedToDouble(X);
}

double supportSignedToDouble(int64_t X) {
  return X < 0 ? -supportUnsignedToDouble(magnitude(X))
               : supportUnsignedToDouble(magnitude(X));
}

float supportSignedToFloat(int64_t X) {
  return X < 0 ? -supportUnsignedToFloat(magnitude(X))
               : supportUnsignedToFloat(magnitude(X));
}

/// These two saturate, and give zero for NaN.
uint64_t supportDoubleToUnsigned(double X) {
  if (!(X > 0) || X >= 0x1p64)
    return X > 0 ? UINT64_MAX : 0;
  uint32_t High = (uint32_t)(X * 0x1p-32);
  return (uint64_t)High << 32 | (uint32_t)(X - (High * 0x1p32));
}

int64_t supportDoubleToSigned(double X) {
  if (X >= 0x1p63 || X <= -0x1p63)
    return X > 0 ? INT64_MAX : INT64_MIN;
  return X < 0 ? -(int64_t)supportDoubleToUnsigned(-X)
               : (int64_t)supportDoubleToUnsigned(X);
}
