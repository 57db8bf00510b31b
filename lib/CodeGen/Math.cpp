// The polynomials are minimax fits made by utils/fit-math.
// test/e2e/test_math.py holds each function to the error bound that
// docs/numerics.md states.
#include "CodeGen/Math.h"

#include "CodeGen/Conversions.h"
#include "CodeGen/FloatBits.h"
#include "Scalar/Rewrite.h"

#include <cmath>
#include <numbers>

namespace tensorc::codegen {
namespace {

Scalar fma(const Scalar &A, const Scalar &B, const Scalar &C) {
  return apply(Op::Fma, {A, B, C});
}

/// The coefficients start with the constant one.
Scalar polynomial(const Scalar &X, ArrayRef<double> Coefficients) {
  Scalar Sum = real(Coefficients.back());
  for (double C : llvm::reverse(Coefficients.drop_back()))
    Sum = fma(Sum, X, real(C));
  return Sum;
}

// ln 2 in two parts. Small multiples of the first are exact.
constexpr double Ln2High = 0x1.62e4p-1;
constexpr double Ln2Low = std::numbers::ln2 - Ln2High;
/// Adding this rounds a float to an integer, and leaves that in its low bits.
constexpr double RoundingBias = 0x1.8p23;

/// x = n ln 2 + r, with n in the low bits of Biased.
struct Reduced {
  explicit Reduced(const Scalar &X)
      : Biased(fma(X, real(std::numbers::log2e), real(RoundingBias))) {
    Scalar N = Biased - RoundingBias;
    Scalar R = fma(N, real(-Ln2Low), fma(N, real(-Ln2High), X));
    ExpOfRest = fma(polynomial(R, {0.49999994, 0.166665211, 0.041668389,
                                   0.00836871006, 0.00138146128}),
                    R * R, R) +
                1;
  }
  Scalar Biased;
  Scalar ExpOfRest;
};

/// 2 to the power of the low nine bits of \p N, for a normal result.
Scalar powerOfTwo(const Scalar &N) {
  return fromBits(bitwise(Op::Shl, N + 127, 23));
}

Scalar exp(const Scalar &X) {
  Reduced Parts(maximum(minimum(X, 89), -104));
  // Two factors, so that results overflow and underflow as they should.
  Scalar N = bitcast(DType::I32, Parts.Biased) - 0x4b400000;
  Scalar Half = bitwise(Op::Shr, N, 1);
  return Parts.ExpOfRest * powerOfTwo(Half) * powerOfTwo(N - Half);
}

/// For arguments whose result is a normal number, and NaN.
Scalar boundedExp(const Scalar &X) {
  Reduced Parts(X);
  return Parts.ExpOfRest * powerOfTwo(bits(Parts.Biased));
}

Scalar log(const Scalar &X) {
  constexpr double RootOfHalfBits = 0x3f3504f3;
  Scalar IsTiny = less(X, 0x1p-126);
  // x = 2^e m, with m between the square roots of a half and of two.
  Scalar Shifted =
      bitcast(DType::I32, select(IsTiny, X * 0x1p23, X)) - RootOfHalfBits;
  Scalar E = cast(DType::F32, bitwise(Op::Shr, Shifted, 23)) -
             select(IsTiny, real(23), real(0));
  Scalar F = fromBits(bitwise(Op::And, Shifted, 0x7fffff) + RootOfHalfBits) - 1;
  Scalar Small = fma(polynomial(F, {-0.499999881, 0.333333254, -0.250015825,
                                    0.200019732, -0.166090831, 0.14181824,
                                    -0.132429883, 0.129044354, -0.0762178004}),
                     F * F, E * Ln2Low);
  Scalar Result = fma(E, real(Ln2High), Small + F);
  Scalar Special =
      select(equal(X, 0), real(-HUGE_VAL), select(less(X, 0), real(NAN), X));
  return select(both(less(0, X), less(X, INFINITY)), Result, Special);
}

Scalar tanh(const Scalar &X) {
  Scalar A = abs(X);
  Scalar Near = fma(polynomial(A * A, {-0.333332837, 0.133314908, -0.0537434965,
                                       0.020650588, -0.00571704516}),
                    A * A * A, A);
  Scalar Far = 1 - 2 / (boundedExp(minimum(A, 10) * 2) + 1);
  return withSign(select(less(A, 0.625), Near, Far), X);
}

Scalar erf(const Scalar &X) {
  Scalar A = minimum(abs(X), 4);
  Scalar Near =
      fma(polynomial(A * A, {0.128379151, -0.376125067, 0.112819269,
                             -0.0267702322, 0.00499800127, -0.000601339561}),
          A, A);
  Scalar Far =
      1 -
      boundedExp(polynomial(A - 1, {-1.84960556, -2.63896751, -0.843107402,
                                    -0.0415610522, 0.010039554, -0.00200303225,
                                    0.000284240377, -2.05344932e-05}));
  return withSign(select(less(A, 0.921875), Near, Far), X);
}

} // namespace

Scalar expandMath(const Scalar &Root, bool HasHalfConversions) {
  return rewrite(Root, [&](const Scalar &S) -> Scalar {
    if (S.is(Op::Cast) &&
        (isStorageOnly(S->Type) || isStorageOnly(S->Args[0]->Type)))
      return expandCast(S->Type, S->Args[0], HasHalfConversions);
    if (S->Type != DType::F32)
      return {};
    switch (S->Kind) {
    case Op::Exp:
      return exp(S->Args[0]);
    case Op::Log:
      return log(S->Args[0]);
    case Op::Tanh:
      return tanh(S->Args[0]);
    case Op::Erf:
      return erf(S->Args[0]);
    default:
      return {};
    }
  });
}

} // namespace tensorc::codegen
