// The types of a file's tensors, and the elements of its constants.
#include "Frontend/Tflite/Model.h"

namespace tensorc::tflite {

constexpr int8_t StringCode = 5;
constexpr int8_t ComplexCode = 8;
constexpr int8_t HandleCode = 13;
constexpr int8_t VariantCode = 14;

static std::optional<DType> typeWithCode(int8_t Code) {
  using enum DType;
  static constexpr std::optional<DType> ByCode[] = {
      F32, F16, I32, U8,  I64, {}, Bool, I16, U64, I8,       F64,   {},
      U64, I32, {},  U32, U16, I4, BF16, I2,  U4,  F8E4M3FN, F8E5M2};
  return Code >= 0 && Code < std::ssize(ByCode) ? ByCode[Code] : std::nullopt;
}

Error Tensor::error(const Twine &Cause, const Twine &Note) const {
  return tensorc::error("tensor '" + Name + "': " + Cause, Note);
}

bool Tensor::isHandle() const { return TypeCode == HandleCode; }
bool Tensor::isComplex() const { return TypeCode == ComplexCode; }

bool Tensor::holdsFloats() const {
  std::optional<DType> Type = typeWithCode(TypeCode);
  return isComplex() || (Type && isFloat(*Type));
}

bool Tensor::isQuantized() const {
  std::optional<DType> Type = typeWithCode(TypeCode);
  return !Scales.empty() && Type && isInteger(*Type) && bitsOf(*Type) <= 16;
}

Expected<DType> Tensor::element() const {
  if (HasOtherQuantization)
    return error("quantisation in blocks or of a custom kind is not supported",
                 "quantise with a scale for each tensor or channel");
  if (std::optional<DType> Type = typeWithCode(TypeCode))
    return *Type;
  if (TypeCode == StringCode || TypeCode == VariantCode)
    return error(
        Twine(TypeCode == StringCode ? "strings" : "lists of tensors") +
        " are not supported");
  return error(text("the element type {0} is not supported", int{TypeCode}));
}

Expected<TensorType> Tensor::type() const {
  TC_TRY(DType Element, element());
  TensorType Type{Element, {Dims.begin(), Dims.end()}};
  if (std::string Why = Type.whyInvalid(); !Why.empty())
    return error(Why);
  return Type;
}

namespace {

/// Writes out a sparse tensor. It is stored as a tree with a level for each
/// axis, and then for each axis of a block. A level lists all its places, or
/// only those that hold something.
class Densifier {
public:
  Densifier(const Tensor &T, size_t Size) : T(T), Size(Size) {}

  std::optional<std::string> run(int64_t Count) {
    if (!readLevels())
      return std::nullopt;
    Dense.resize(Count * Size);
    if (!visit(0, 0, 0))
      return std::nullopt;
    return std::move(Dense);
  }

private:
  enum : uint8_t { Order, BlockAxes, AllLevels };
  enum : uint8_t { IsSparse, DenseSize, SegmentsType, PlacesType = 4 };

  struct Level {
    bool IsSparse;
    int64_t Extent;
    int64_t Stride = 0; ///< In elements of the dense tensor.
    std::vector<int64_t> Segments{};
    std::vector<int64_t> Places{};
  };

  static std::vector<int64_t> integers(const Table &Of, unsigned TypeField) {
    Table Holder = Of.table(TypeField + 1);
    auto Type = Of.get<uint8_t>(TypeField);
    if (Type == 1)
      return Holder.list<int32_t>(0);
    return Type == 2 ? Holder.list<uint16_t>(0) : Holder.list<uint8_t>(0);
  }

  bool readLevels() {
    std::vector<int64_t> Axes = T.Sparsity.list<int32_t>(Order);
    std::vector<int64_t> Blocked = T.Sparsity.list<int32_t>(BlockAxes);
    std::vector<Table> Stored = T.Sparsity.tables(AllLevels);
    int64_t Rank = std::ssize(T.Dims);
    auto All = llvm::seq<int64_t>(Rank + std::ssize(Blocked));
    if (std::ssize(Blocked) > Rank || Stored.size() != Axes.size() ||
        !std::is_permutation(Axes.begin(), Axes.end(), All.begin(), All.end()))
      return false;
    std::vector<int64_t> Extents = T.Dims;
    std::vector<int64_t> Strides(Rank, 1);
    for (int64_t Axis = Rank - 1; Axis > 0; --Axis)
      Strides[Axis - 1] = Strides[Axis] * Extents[Axis];
    for (int64_t Axis : Blocked) {
      size_t Own = llvm::find(Axes, std::ssize(Extents)) - Axes.begin();
      auto Block = Stored[Own].get<int32_t>(DenseSize);
      if (Axis < 0 || Axis >= Rank || Block < 1 || Extents[Axis] % Block != 0)
        return false;
      Extents.push_back(Block);
      Strides.push_back(Strides[Axis]);
      Extents[Axis] /= Block;
      Strides[Axis] *= Block;
    }
    for (auto [Axis, Own] : llvm::zip(Axes, Stored))
      Levels.push_back({Own.flag(IsSparse), Extents[Axis], Strides[Axis],
                        integers(Own, SegmentsType),
                        integers(Own, PlacesType)});
    return true;
  }

  /// Fills in what lies below node number \p Parent of the level above.
  bool visit(size_t Depth, int64_t Parent, int64_t Offset) {
    if (Depth == Levels.size())
      return std::string_view(T.Data.substr(Parent * Size, Size))
                 .copy(&Dense[Offset * Size], Size) == Size;
    const Level &L = Levels[Depth];
    if (!L.IsSparse)
      return llvm::all_of(llvm::seq(L.Extent), [&](int64_t Place) {
        return visit(Depth + 1, (Parent * L.Extent) + Place,
                     Offset + (Place * L.Stride));
      });
    if (Parent + 1 >= std::ssize(L.Segments))
      return false;
    int64_t First = L.Segments[Parent];
    int64_t End = L.Segments[Parent + 1];
    return First >= 0 && First <= End && End <= std::ssize(L.Places) &&
           End - First <= L.Extent &&
           llvm::all_of(llvm::seq(First, End), [&](int64_t Child) {
             int64_t Place = L.Places[Child];
             return Place >= 0 && Place < L.Extent &&
                    visit(Depth + 1, Child, Offset + (Place * L.Stride));
           });
  }

  const Tensor &T;
  size_t Size;
  std::vector<Level> Levels;
  std::string Dense;
};

} // namespace

Expected<Value> Model::constant(const Tensor &T) const {
  // No pruned model comes near this, and damaged shapes could ask for anything.
  constexpr int64_t MostGrowth = 1024;
  TC_TRY(TensorType Type, T.type());
  int64_t Count = Type.count().offset();
  int64_t Needed = bytesOf(Type.Element, Count);
  Bytes Data = Contents.share(T.Data);
  if (T.Sparsity && Count > 0) {
    std::optional<std::string> Dense;
    DenseBytes += Needed;
    if (DenseBytes / MostGrowth > std::ssize(Contents.Data))
      return T.error(text("the sparse tensors would take over {0} times the "
                          "size of the file, so it must be damaged",
                          MostGrowth));
    if (!isPacked(Type.Element))
      Dense = Densifier(T, bytesOf(Type.Element)).run(Count);
    if (!Dense)
      return T.error("its sparse form does not fit its shape");
    Data = Bytes::own(std::move(*Dense));
  }
  if (std::ssize(Data.Data) < Needed)
    return T.error(text("it has {0}, but {1} needs {2}",
                        plural(Data.Data.size(), "byte"), Type.str(), Needed));
  return graph::makeConstant(
      Type,
      Constant::fromBytes(Type.Element,
                          Data.share(Data.Data.take_front(Needed)), Count),
      T.Name);
}

} // namespace tensorc::tflite
