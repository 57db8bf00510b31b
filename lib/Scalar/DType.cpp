#include "Scalar/DType.h"

namespace tensorc {

ArrayRef<DTypeInfo> allDTypes() {
  static constexpr DTypeInfo Table[] = {
      {DType::Bool, "bool", 8, "uint8_t", 6, 9, "b1"},
      {DType::I8, "i8", 8, "int8_t", 0, 3, "i1"},
      {DType::I16, "i16", 16, "int16_t", 0, 5, "i2"},
      {DType::I32, "i32", 32, "int32_t", 0, 6, "i4"},
      {DType::I64, "i64", 64, "int64_t", 0, 7, "i8"},
      {DType::U8, "u8", 8, "uint8_t", 1, 2, "u1"},
      {DType::U16, "u16", 16, "uint16_t", 1, 4, "u2"},
      {DType::U32, "u32", 32, "uint32_t", 1, 12, "u4"},
      {DType::U64, "u64", 64, "uint64_t", 1, 13, "u8"},
      {DType::F16, "f16", 16, "uint16_t", 2, 10, "f2"},
      {DType::BF16, "bf16", 16, "uint16_t", 4, 16, ""},
      {DType::F32, "f32", 32, "float", 2, 1, "f4"},
      {DType::F64, "f64", 64, "double", 2, 11, "f8"},
  };
  return Table;
}

const DTypeInfo &infoOf(DType T) { return allDTypes()[static_cast<size_t>(T)]; }

std::optional<DType> dtypeNamed(StringRef Name) {
  for (const DTypeInfo &Info : allDTypes())
    if (Info.Name == Name)
      return Info.Type;
  return std::nullopt;
}

std::optional<DType> dtypeFromOnnx(int64_t Code) {
  for (const DTypeInfo &Info : allDTypes())
    if (Info.OnnxCode == Code)
      return Info.Type;
  return std::nullopt;
}

} // namespace tensorc
