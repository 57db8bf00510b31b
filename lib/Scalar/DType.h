// Element types.
#pragma once

#include "Support/LLVM.h"

namespace tensorc {

/// f16 and bf16 are storage types: values are loaded, stored, selected and
/// cast in them, and all arithmetic on them happens in f32.
enum class DType : uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
};

struct DTypeInfo {
  DType Type;
  StringRef Name;
  unsigned Bits;       ///< In memory. A bool takes a byte.
  StringRef CName;     ///< In generated headers.
  uint8_t DLPackCode;  ///< DLDataTypeCode.
  int OnnxCode;        ///< TensorProto.DataType.
  StringRef NumPyCode; ///< Empty where NumPy has no such type.
};

ArrayRef<DTypeInfo> allDTypes();
const DTypeInfo &infoOf(DType T);
std::optional<DType> dtypeNamed(StringRef Name);
std::optional<DType> dtypeFromOnnx(int64_t Code);

inline StringRef nameOf(DType T) { return infoOf(T).Name; }
inline unsigned bitsOf(DType T) { return infoOf(T).Bits; }
inline int64_t bytesOf(DType T) { return bitsOf(T) / 8; }
inline bool isFloat(DType T) { return T >= DType::F16; }
inline bool isHalf(DType T) { return T == DType::F16 || T == DType::BF16; }
inline bool isSigned(DType T) { return T >= DType::I8 && T <= DType::I64; }
inline bool isInteger(DType T) { return T != DType::Bool && !isFloat(T); }
/// The type that arithmetic on \p T is done in.
inline DType arithmeticType(DType T) { return isHalf(T) ? DType::F32 : T; }

} // namespace tensorc
