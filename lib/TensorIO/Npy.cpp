// NumPy's array format: a magic string, a Python dict, and the elements.
#include "TensorIO/TensorFiles.h"

#include "Scalar/Arithmetic.h"

#include "llvm/Support/Endian.h"

namespace tensorc {

static constexpr StringRef Magic = "\x93NUMPY";

/// What follows \p Key in the header's dict.
static StringRef valueOf(StringRef Header, StringRef Key) {
  return Header.split(("'" + Key + "'").str()).second.ltrim(": ");
}

static Expected<DType> elementNamed(StringRef Code) {
  // ml_dtypes saves bfloat16 as two opaque bytes.
  if (Code == "V2")
    return DType::BF16;
  if (Code == "f1")
    return DType::F8E5M2;
  if (Code == "V1")
    return DType::U8;
  for (const DTypeInfo &Info : allDTypes())
    if (!Code.empty() && Info.NumPyCode == Code)
      return Info.Type;
  return error("NumPy's type '" + Code + "' is not supported",
               "save the array as bools, integers or floats");
}

static Bytes toRowMajor(const Array &A, bool IsFortran, bool IsBigEndian) {
  if (!IsFortran && !IsBigEndian)
    return A.Data;
  size_t Size = bytesOf(A.Type.Element);
  std::string Result(A.Data.Data.size(), '\0');
  for (int64_t To = 0; To < A.count(); ++To) {
    int64_t From = IsFortran ? 0 : To;
    int64_t Rest = To;
    for (size_t Axis = A.Type.rank(); IsFortran && Axis-- > 0;) {
      int64_t Dim = A.Type.Dims[Axis].offset();
      From = (From * Dim) + (Rest % Dim);
      Rest /= Dim;
    }
    char *Element = &Result[To * Size];
    llvm::copy(A.Data.Data.substr(From * Size, Size), Element);
    if (IsBigEndian)
      std::reverse(Element, Element + Size);
  }
  return Bytes::own(std::move(Result));
}

Expected<Array> readNpy(const Bytes &File) {
  constexpr size_t PreambleBytes = 6;
  StringRef Rest = File.Data;
  if (!Rest.consume_front(Magic) || Rest.size() < PreambleBytes)
    return error("this is not an npy file");
  bool IsShort = Rest[0] == 1;
  size_t Length = IsShort ? llvm::support::endian::read16le(Rest.data() + 2)
                          : llvm::support::endian::read32le(Rest.data() + 2);
  Rest = Rest.drop_front(IsShort ? 4 : 6);
  StringRef Header = Rest.take_front(Length);
  StringRef Code = valueOf(Header, "descr");
  StringRef Dims = valueOf(Header, "shape");
  if (Header.size() != Length || !Code.consume_front("'") ||
      !Dims.consume_front("("))
    return error("the npy header is damaged, or describes records");

  Array A;
  TC_TRY(A.Type.Element, elementNamed(Code.split('\'').first.ltrim("<>|=")));
  A.IsUntyped = Code.ltrim("<>|=").starts_with("V1");
  for (StringRef Dim : llvm::split(Dims.split(')').first, ',')) {
    int64_t Size = 0;
    if (Dim.trim().empty())
      continue;
    if (Dim.trim(" L").getAsInteger(10, Size))
      return error("the npy header has a damaged shape");
    A.Type.Dims.emplace_back(Size);
  }
  if (std::string Why = A.Type.whyInvalid(); !Why.empty())
    return error(Why);
  auto Size = static_cast<size_t>(A.Type.bytes().offset());
  A.Data = File.share(Rest.substr(Length, Size));
  if (A.Data.Data.size() != Size)
    return error(text("this file is cut short: {0} needs {1}, but it has {2}",
                      A.Type.str(), plural(Size, "byte"), A.Data.Data.size()));
  A.Data = toRowMajor(A, valueOf(Header, "fortran_order").starts_with("True"),
                      Code.starts_with(">"));
  return A;
}

std::string writeNpy(const Array &A) {
  constexpr size_t Alignment = 64;
  DType Type = A.Type.Element;
  StringRef Code = infoOf(Type).NumPyCode;
  std::string Header =
      "{'descr': '<" +
      (Code.empty() ? text("V{0}", bytesOf(Type)) : Code.str()) +
      "', 'fortran_order': False, 'shape': (";
  for (const sym::Expr &Dim : A.Type.Dims)
    Header += text("{0}, ", Dim.offset());
  Header += "), }";
  size_t Before = Magic.size() + 4;
  Header.resize(llvm::alignTo(Before + Header.size() + 1, Alignment) - Before,
                ' ');
  Header.back() = '\n';
  std::string File = Magic.str();
  File += {1, 0, static_cast<char>(Header.size()),
           static_cast<char>(Header.size() >> 8)};
  File += Header;
  if (!isPacked(Type))
    return File + A.Data.Data.str();
  for (int64_t I = 0; I < A.count(); ++I)
    File += static_cast<char>(reinterpret(Type, DType::U8, A.at(I)).Int);
  return File;
}

} // namespace tensorc
