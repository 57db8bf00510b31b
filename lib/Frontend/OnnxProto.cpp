// The field numbers are those of onnx.proto.
#include "Frontend/OnnxProto.h"

#include "llvm/ADT/bit.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace tensorc::onnx {

using protozero::pbf_wire_type;

namespace {

/// One field of a message. Asking for the wrong wire type throws, as protozero
/// does for a message that is cut short.
class Field {
public:
  explicit Field(StringRef Message) : Reader(Message.data(), Message.size()) {}

  bool next() {
    if (Pending)
      Reader.skip();
    return Pending = Reader.next();
  }
  [[nodiscard]] uint32_t number() const { return Reader.tag(); }

  StringRef bytes() {
    protozero::data_view View =
        take(pbf_wire_type::length_delimited).get_view();
    return {View.data(), View.size()};
  }
  int64_t integer() { return take(pbf_wire_type::varint).get_int64(); }
  float real() { return take(pbf_wire_type::fixed32).get_float(); }

  /// Repeated numbers may be packed or come one to a field.
  void appendIntegers(std::vector<int64_t> &Into) {
    if (Reader.wire_type() == pbf_wire_type::varint) {
      Into.push_back(integer());
      return;
    }
    for (int64_t V : take(pbf_wire_type::length_delimited).get_packed_int64())
      Into.push_back(V);
  }
  void appendFixed(std::string &Into) {
    if (Reader.wire_type() == pbf_wire_type::fixed32)
      Into += Bytes::copyOf<float>(real()).Data;
    else if (Reader.wire_type() == pbf_wire_type::fixed64)
      Into +=
          Bytes::copyOf<double>(take(pbf_wire_type::fixed64).get_double()).Data;
    else
      Into += bytes();
  }

private:
  protozero::pbf_reader &take(pbf_wire_type Wanted) {
    if (Reader.wire_type() != Wanted)
      throw protozero::unknown_pbf_wire_type_exception();
    Pending = false;
    return Reader;
  }

  protozero::pbf_reader Reader;
  bool Pending = false;
};

struct TensorFields {
  StringRef Name;
  std::vector<int64_t> Dims;
  int64_t ElementType = 0;
  std::optional<StringRef> Raw;
  std::string Reals;
  std::vector<int64_t> Integers;
  llvm::StringMap<StringRef> External;
  bool IsExternal = false;
};

} // namespace

/// The last field numbered \p Number, as bytes.
static std::optional<StringRef> findBytes(StringRef Message, uint32_t Number) {
  std::optional<StringRef> Found;
  for (Field F(Message); F.next();)
    if (F.number() == Number)
      Found = F.bytes();
  return Found;
}

static int64_t findInteger(StringRef Message, uint32_t Number, int64_t Found) {
  for (Field F(Message); F.next();)
    if (F.number() == Number)
      Found = F.integer();
  return Found;
}

static Tensor skimTensor(StringRef Message) {
  return {findBytes(Message, 8).value_or(""), Message};
}

static ValueInfo readValueInfo(StringRef Message) {
  ValueInfo Info;
  Info.Name = findBytes(Message, 1).value_or("");
  std::optional<StringRef> Type =
      findBytes(findBytes(Message, 2).value_or(""), 1);
  if (!Type)
    return Info;
  Info.IsTensor = true;
  Info.ElementType = static_cast<int>(findInteger(*Type, 1, 0));
  if (std::optional<StringRef> Dims = findBytes(*Type, 2)) {
    Info.Dims.emplace();
    for (Field F(*Dims); F.next();) {
      StringRef Dim = F.bytes();
      Info.Dims->push_back(
          {findInteger(Dim, 1, -1), findBytes(Dim, 2).value_or("")});
    }
  }
  return Info;
}

static Graph readGraph(StringRef Message, unsigned Depth);

static Attribute readAttribute(StringRef Message, unsigned Depth) {
  enum Kind : uint8_t { Float = 1, Int = 2, String = 3, Floats = 6, Ints = 7 };
  Attribute A;
  std::vector<int64_t> Integers;
  std::string Reals;
  int64_t Declared = findInteger(Message, 20, 0);
  // A value that is zero or empty may be left out.
  if (Declared == Float)
    A.Plain = 0.0;
  else if (Declared == Int)
    A.Plain = int64_t{0};
  else if (Declared == String)
    A.Plain = std::string();
  for (Field F(Message); F.next();) {
    switch (F.number()) {
    case 1:
      A.Name = F.bytes();
      break;
    case 2:
      A.Plain = double{F.real()};
      break;
    case 3:
      A.Plain = F.integer();
      break;
    case 4:
      A.Plain = F.bytes().str();
      break;
    case 5:
      A.Data = skimTensor(F.bytes());
      break;
    case 6:
      A.Body = std::make_shared<Graph>(readGraph(F.bytes(), Depth + 1));
      break;
    case 7:
      F.appendFixed(Reals);
      break;
    case 8:
      F.appendIntegers(Integers);
      break;
    default:
      break;
    }
  }
  if (Declared == Ints || !Integers.empty())
    A.Plain = Shape(Integers.begin(), Integers.end());
  if (Declared == Floats || !Reals.empty()) {
    std::vector<float> Values(Reals.size() / sizeof(float));
    std::copy_n(Reals.data(), Values.size() * sizeof(float),
                reinterpret_cast<char *>(Values.data()));
    A.Plain = std::vector<double>(Values.begin(), Values.end());
  }
  return A;
}

static Node readNode(StringRef Message, unsigned Depth) {
  Node N;
  for (Field F(Message); F.next();) {
    if (F.number() == 1)
      N.Inputs.push_back(F.bytes());
    else if (F.number() == 2)
      N.Outputs.push_back(F.bytes());
    else if (F.number() == 3)
      N.Name = F.bytes();
    else if (F.number() == 4)
      N.Operator = F.bytes();
    else if (F.number() == 5)
      N.Attributes.push_back(readAttribute(F.bytes(), Depth));
    else if (F.number() == 7)
      N.Domain = F.bytes();
  }
  if (N.Domain == "ai.onnx")
    N.Domain = "";
  return N;
}

static Graph readGraph(StringRef Message, unsigned Depth) {
  constexpr unsigned MaxDepth = 64;
  if (Depth > MaxDepth)
    throw protozero::invalid_length_exception();
  Graph G;
  for (Field F(Message); F.next();) {
    if (F.number() == 1)
      G.Nodes.push_back(readNode(F.bytes(), Depth));
    else if (F.number() == 5)
      G.Initializers.push_back(skimTensor(F.bytes()));
    else if (F.number() == 11)
      G.Inputs.push_back(readValueInfo(F.bytes()));
    else if (F.number() == 12)
      G.Outputs.push_back(readValueInfo(F.bytes()));
  }
  return G;
}

const Attribute *Node::find(StringRef Key) const {
  auto It = llvm::find_if(Attributes,
                          [&](const Attribute &A) { return A.Name == Key; });
  return It == Attributes.end() ? nullptr : &*It;
}

Expected<Model> readModel(SourceFile &File) {
  Model M{File, 0, {}};
  auto Truncated = [&] {
    return errorAt(File.name(),
                   text("this ONNX file is cut short or damaged ({0})",
                        plural(File.Contents.Data.size(), "byte")),
                   "download or export it again");
  };
  auto Foreign = [&] {
    return errorAt(File.name(), "this is not an ONNX model");
  };
  // Every exporter writes the IR version first, as field 1.
  bool StartsWell = File.Contents.Data.starts_with("\x08");
  bool HasGraph = false;
  bool HasOpsets = false;
  try {
    for (Field F(File.Contents.Data); F.next();) {
      if (F.number() == 7) {
        M.Main = readGraph(F.bytes(), 0);
        HasGraph = true;
      } else if (F.number() == 8) {
        StringRef Import = F.bytes();
        StringRef Domain = findBytes(Import, 1).value_or("");
        if (Domain.empty() || Domain == "ai.onnx")
          M.Opset = findInteger(Import, 2, 0);
        HasOpsets = true;
      }
    }
  } catch (const protozero::end_of_buffer_exception &) {
    return StartsWell ? Truncated() : Foreign();
  } catch (const protozero::exception &) {
    return Foreign();
  }
  if (!HasGraph || !HasOpsets)
    return StartsWell ? Truncated() : Foreign();
  return M;
}

Expected<DType> elementType(int64_t Code) {
  if (std::optional<DType> Type = dtypeFromOnnx(Code))
    return *Type;
  static constexpr std::pair<int, StringRef> Names[] = {
      {0, "undefined"},     {8, "string"},
      {14, "complex64"},    {15, "complex128"},
      {17, "float8e4m3fn"}, {18, "float8e4m3fnuz"},
      {19, "float8e5m2"},   {20, "float8e5m2fnuz"},
      {21, "uint4"},        {22, "int4"},
      {23, "float4e2m1"},   {24, "float8e8m0"},
      {25, "uint2"},        {26, "int2"}};
  std::string Name = std::to_string(Code);
  for (auto [Number, Known] : Names)
    if (Number == Code)
      Name = Known;
  return error("the element type " + Name + " is not supported");
}

static TensorFields readTensorFields(StringRef Message) {
  TensorFields T;
  for (Field F(Message); F.next();) {
    switch (F.number()) {
    case 1:
      F.appendIntegers(T.Dims);
      break;
    case 2:
      T.ElementType = F.integer();
      break;
    case 4:
    case 10:
      F.appendFixed(T.Reals);
      break;
    case 5:
    case 7:
    case 11:
      F.appendIntegers(T.Integers);
      break;
    case 8:
      T.Name = F.bytes();
      break;
    case 9:
      T.Raw = F.bytes();
      break;
    case 13: {
      StringRef Entry = F.bytes();
      T.External[findBytes(Entry, 1).value_or("")] =
          findBytes(Entry, 2).value_or("");
      break;
    }
    case 14:
      T.IsExternal = F.integer() == 1;
      break;
    default:
      break;
    }
  }
  return T;
}

static Expected<Bytes> readExternal(SourceFile &File,
                                    const llvm::StringMap<StringRef> &Entries,
                                    size_t Size) {
  StringRef Name = Entries.lookup("location");
  size_t Offset = 0;
  size_t Length = Size;
  if ((Entries.contains("offset") &&
       Entries.at("offset").getAsInteger(10, Offset)) ||
      (Entries.contains("length") &&
       Entries.at("length").getAsInteger(10, Length)))
    return error("the offset or length of its external data is not a number");
  TC_TRY(Bytes Source, File.companion(Name));
  StringRef Data = Source.Data.substr(Offset, Length);
  if (Data.size() != Length)
    return error(text("'{0}' is cut short: it has {1} bytes, too few for {2} "
                      "at offset {3}",
                      Name, Source.Data.size(), Length, Offset),
                 "download or export it again");
  return Source.share(Data);
}

Expected<graph::Value> readTensor(SourceFile &File, StringRef Encoded) {
  TensorFields T;
  try {
    T = readTensorFields(Encoded);
  } catch (const protozero::exception &) {
    return error("this is not an ONNX tensor");
  }
  TC_TRY(DType Element, elementType(T.ElementType));
  TensorType Type{Element, Shape(T.Dims.begin(), T.Dims.end())};
  if (std::string Why = Type.whyInvalid(); !Why.empty())
    return error(Why);
  size_t Size = Type.bytes().offset();

  Bytes Data;
  if (T.IsExternal) {
    TC_TRY(Data, readExternal(File, T.External, Size));
  } else if (T.Raw) {
    Data = File.Contents.share(*T.Raw);
  } else if (Element == DType::F32 || Element == DType::F64) {
    Data = Bytes::own(std::move(T.Reals));
  } else {
    // Half-precision numbers are stored as their bits.
    std::string Packed;
    for (int64_t V : T.Integers)
      Packed.append(reinterpret_cast<const char *>(&V), bytesOf(Element));
    Data = Bytes::own(std::move(Packed));
  }
  if (Data.Data.size() != Size)
    return error(text("{0} needs {1} of data, but has {2}", Type.str(),
                      plural(Size, "byte"), Data.Data.size()));
  return graph::makeConstant(Type, Constant::fromBytes(Element, Data),
                             T.Name.str());
}

std::string writeTensor(StringRef Name, const TensorType &Type,
                        StringRef Data) {
  std::string Encoded;
  protozero::pbf_writer Writer(Encoded);
  for (const sym::Expr &Dim : Type.Dims)
    Writer.add_int64(1, Dim.offset());
  Writer.add_int32(2, infoOf(Type.Element).OnnxCode);
  Writer.add_string(8, Name.data(), Name.size());
  Writer.add_bytes(9, Data.data(), Data.size());
  return Encoded;
}

} // namespace tensorc::onnx
