#include "Scalar/Arithmetic.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/bit.h"

#include <cmath>
#include <cstring>

namespace tensorc {

static Number real(double Value) { return {.Real = Value}; }
static Number integer(int64_t Value) { return {.Int = Value}; }

static uint16_t toHalfBits(DType Type, double Value) {
  llvm::APFloat Rounded(Value);
  bool Inexact = false;
  Rounded.convert(Type == DType::F16 ? llvm::APFloat::IEEEhalf()
                                     : llvm::APFloat::BFloat(),
                  llvm::APFloat::rmNearestTiesToEven, &Inexact);
  return static_cast<uint16_t>(Rounded.bitcastToAPInt().getZExtValue());
}

static double fromHalfBits(DType Type, uint16_t Bits) {
  if (Type == DType::BF16)
    return llvm::bit_cast<float>(uint32_t{Bits} << 16);
  int Exponent = (Bits >> 10) & 31;
  int Fraction = Bits & 1023;
  double Magnitude = std::ldexp(Exponent == 0 ? Fraction : Fraction + 1024,
                                std::max(Exponent, 1) - 25);
  if (Exponent == 31)
    Magnitude = Fraction == 0 ? INFINITY : NAN;
  return (Bits & 0x8000) != 0 ? -Magnitude : Magnitude;
}

static double roundTo(DType Type, double Value) {
  if (Type == DType::F32)
    return static_cast<float>(Value);
  return Type == DType::F64 ? Value
                            : fromHalfBits(Type, toHalfBits(Type, Value));
}

static int64_t wrapTo(DType Type, uint64_t Value) {
  if (Type == DType::I64 || Type == DType::U64)
    return static_cast<int64_t>(Value);
  unsigned Bits = Type == DType::Bool ? 1 : bitsOf(Type);
  if (isSigned(Type))
    return llvm::SignExtend64(Value, Bits);
  return static_cast<int64_t>(Value & llvm::maxUIntN(Bits));
}

double toDouble(DType Type, Number Value) {
  if (isFloat(Type))
    return Value.Real;
  return Type == DType::U64
             ? static_cast<double>(static_cast<uint64_t>(Value.Int))
             : static_cast<double>(Value.Int);
}

static int64_t saturate(DType To, double Value) {
  unsigned Bits = bitsOf(To);
  if (std::isnan(Value))
    return 0;
  if (!isSigned(To)) {
    if (Value >= std::ldexp(1, static_cast<int>(Bits)))
      return static_cast<int64_t>(llvm::maxUIntN(Bits));
    return static_cast<int64_t>(static_cast<uint64_t>(std::max(Value, 0.0)));
  }
  if (std::abs(Value) >= std::ldexp(1, static_cast<int>(Bits) - 1))
    return Value < 0 ? llvm::minIntN(Bits) : llvm::maxIntN(Bits);
  return static_cast<int64_t>(Value);
}

Number convert(DType From, DType To, Number Value) {
  if (To == DType::Bool)
    return integer(toDouble(From, Value) != 0 ? 1 : 0);
  // Going through a double would round a 64-bit integer twice.
  if (To == DType::F32 && From == DType::I64)
    return real(static_cast<float>(Value.Int));
  if (To == DType::F32 && From == DType::U64)
    return real(static_cast<float>(static_cast<uint64_t>(Value.Int)));
  if (isFloat(To))
    return real(roundTo(To, toDouble(From, Value)));
  return integer(isFloat(From) ? saturate(To, Value.Real)
                               : wrapTo(To, static_cast<uint64_t>(Value.Int)));
}

using Columns = ArrayRef<const Number *>;

// Floats are computed in double and rounded once. That is exact for the basic
// operations, and hides the last-bit differences between C libraries.
static void evaluateReal(Op Kind, DType Type, Columns In,
                         MutableArrayRef<Number> Out) {
  const Number *A = In.front();
  const Number *B = In[In.size() > 1 ? 1 : 0];
  const Number *C = In.back();
  auto Map = [&](auto Fn) {
    for (size_t I = 0; I < Out.size(); ++I) {
      double Exact = Fn(A[I].Real, B[I].Real, C[I].Real);
      Out[I].Real = Type == DType::F32 ? static_cast<float>(Exact) : Exact;
    }
  };
  auto Compare = [&](auto Fn) {
    for (size_t I = 0; I < Out.size(); ++I)
      Out[I].Int = Fn(A[I].Real, B[I].Real) ? 1 : 0;
  };
#define TC_CASE(Name, Result)                                                  \
  case Op::Name:                                                               \
    Map([](double X, [[maybe_unused]] double Y, [[maybe_unused]] double Z) {   \
      return Result;                                                           \
    });                                                                        \
    return;
  switch (Kind) {
    TC_CASE(Neg, -X)
    TC_CASE(Abs, std::abs(X))
    TC_CASE(Sqrt, std::sqrt(X))
    TC_CASE(Floor, std::floor(X))
    TC_CASE(Ceil, std::ceil(X))
    TC_CASE(Round, std::nearbyint(X))
    TC_CASE(Exp, std::exp(X))
    TC_CASE(Log, std::log(X))
    TC_CASE(Tanh, std::tanh(X))
    TC_CASE(Erf, std::erf(X))
    TC_CASE(Sin, std::sin(X))
    TC_CASE(Cos, std::cos(X))
    TC_CASE(Add, X + Y)
    TC_CASE(Sub, X - Y)
    TC_CASE(Mul, X * Y)
    TC_CASE(Div, X / Y)
    TC_CASE(Rem, std::fmod(X, Y))
    TC_CASE(Min, X < Y || std::isnan(X) ? X : Y)
    TC_CASE(Max, X > Y || std::isnan(X) ? X : Y)
    TC_CASE(Pow, std::pow(X, Y))
    TC_CASE(Fma, std::fma(X, Y, Z))
#undef TC_CASE
  case Op::Eq:
    Compare(std::equal_to());
    return;
  case Op::Ne:
    Compare(std::not_equal_to());
    return;
  case Op::Lt:
    Compare(std::less());
    return;
  case Op::Le:
    Compare(std::less_equal());
    return;
  default:
    llvm_unreachable("not an operation on floats");
  }
}

static uint64_t divideIntegers(Op Kind, bool Signed, uint64_t X, uint64_t Y) {
  bool WantsQuotient = Kind == Op::Div || Kind == Op::FloorDiv;
  if (Y == 0)
    return 0;
  if (!Signed)
    return WantsQuotient ? X / Y : X % Y;
  auto A = static_cast<int64_t>(X);
  auto B = static_cast<int64_t>(Y);
  if (B == -1)
    return WantsQuotient ? -X : 0;
  bool StepDown = (Kind == Op::FloorDiv || Kind == Op::Mod) && A % B != 0 &&
                  (A < 0) != (B < 0);
  return static_cast<uint64_t>(WantsQuotient ? (A / B) - (StepDown ? 1 : 0)
                                             : (A % B) + (StepDown ? B : 0));
}

static void evaluateInteger(Op Kind, DType Type, Columns In,
                            MutableArrayRef<Number> Out) {
  bool Signed = isSigned(Type);
  uint64_t Count = bitsOf(Type) - 1;
  DType Result = isComparison(Kind) ? DType::Bool : Type;
  auto Less = [&](uint64_t X, uint64_t Y) {
    return Signed ? static_cast<int64_t>(X) < static_cast<int64_t>(Y) : X < Y;
  };
  auto ShiftRight = [&](uint64_t X, uint64_t By) {
    return Less(X, 0) ? ~(~X >> By) : X >> By;
  };
  auto Map = [&](auto Fn) {
    for (size_t I = 0; I < Out.size(); ++I)
      Out[I].Int = wrapTo(Result, Fn(static_cast<uint64_t>(In.front()[I].Int),
                                     static_cast<uint64_t>(In.back()[I].Int)));
  };
#define TC_CASE(Name, Value)                                                   \
  case Op::Name:                                                               \
    Map([&](uint64_t X, [[maybe_unused]] uint64_t Y) {                         \
      return static_cast<uint64_t>(Value);                                     \
    });                                                                        \
    return;
  switch (Kind) {
    TC_CASE(Neg, -X)
    TC_CASE(Abs, Less(X, 0) ? -X : X)
    TC_CASE(Not, ~X)
    TC_CASE(Add, X + Y)
    TC_CASE(Sub, X - Y)
    TC_CASE(Mul, X * Y)
    TC_CASE(Min, Less(X, Y) ? X : Y)
    TC_CASE(Max, Less(X, Y) ? Y : X)
    TC_CASE(And, X & Y)
    TC_CASE(Or, X | Y)
    TC_CASE(Xor, X ^ Y)
    TC_CASE(Shl, X << (Y & Count))
    TC_CASE(Shr, ShiftRight(X, Y & Count))
    TC_CASE(Eq, X == Y)
    TC_CASE(Ne, X != Y)
    TC_CASE(Lt, Less(X, Y))
    TC_CASE(Le, !Less(Y, X))
  case Op::Div:
  case Op::Rem:
  case Op::FloorDiv:
    TC_CASE(Mod, divideIntegers(Kind, Signed, X, Y))
#undef TC_CASE
  default:
    llvm_unreachable("not an operation on integers");
  }
}

void evaluate(Op Kind, DType Type, Columns In, MutableArrayRef<Number> Out) {
  if (Kind == Op::Select) {
    for (size_t I = 0; I < Out.size(); ++I)
      Out[I] = In[0][I].Int != 0 ? In[1][I] : In[2][I];
  } else if (isFloat(Type)) {
    evaluateReal(Kind, Type, In, Out);
  } else {
    evaluateInteger(Kind, Type, In, Out);
  }
}

/// Calls \p Use with a value of the C++ type that stores \p Type.
template <typename Fn> static void withStorageType(DType Type, Fn Use) {
  if (Type == DType::F32)
    Use(float{});
  else if (Type == DType::F64)
    Use(double{});
  else if (bitsOf(Type) == 8)
    isSigned(Type) ? Use(int8_t{}) : Use(uint8_t{});
  else if (bitsOf(Type) == 16)
    isSigned(Type) ? Use(int16_t{}) : Use(uint16_t{});
  else if (bitsOf(Type) == 32)
    isSigned(Type) ? Use(int32_t{}) : Use(uint32_t{});
  else
    Use(int64_t{});
}

void gather(DType Type, StringRef Data, ArrayRef<Number> Offsets,
            MutableArrayRef<Number> Results) {
  withStorageType(Type, [=]<typename T>(T Element) {
    for (size_t I = 0; I < Results.size(); ++I) {
      auto Offset = static_cast<uint64_t>(Offsets[I].Int);
      Element = 0;
      if (Offset < Data.size() / sizeof(T))
        std::memcpy(&Element, Data.data() + (Offset * sizeof(T)), sizeof(T));
      if constexpr (std::is_floating_point_v<T>)
        Results[I].Real = Element;
      else
        Results[I].Int = Element; // NOLINT(bugprone-signed-char-misuse)
    }
  });
  if (Type == DType::Bool)
    for (Number &N : Results)
      N.Int = N.Int != 0 ? 1 : 0;
  if (isHalf(Type))
    for (Number &N : Results)
      N.Real = fromHalfBits(Type, static_cast<uint16_t>(N.Int));
}

Number decode(DType Type, const char *Element) {
  Number Result;
  gather(Type, StringRef(Element, bytesOf(Type)), integer(0), Result);
  return Result;
}

void encode(DType Type, ArrayRef<Number> Values, char *Elements) {
  withStorageType(Type, [=]<typename T>(T Element) {
    for (size_t I = 0; I < Values.size(); ++I) {
      if constexpr (std::is_floating_point_v<T>)
        Element = static_cast<T>(Values[I].Real);
      else
        Element = static_cast<T>(isHalf(Type) ? toHalfBits(Type, Values[I].Real)
                                              : Values[I].Int);
      std::memcpy(Elements + (I * sizeof(T)), &Element, sizeof(T));
    }
  });
}

} // namespace tensorc
