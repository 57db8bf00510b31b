// Reads the tables of a TFLite file. Each enumeration numbers the fields of
// one.
#include "Frontend/Tflite/Model.h"

#include "Support/Limits.h"

#include <cmath>

namespace tensorc::tflite {
namespace {

enum : uint8_t {
  ModelVersion,
  ModelCodes,
  ModelSubgraphs,
  ModelBuffers = 4,
  ModelSignatures = 7
};
enum : uint8_t { CodeInByte, CodeCustomName, CodeInWord = 3 };
enum : uint8_t { GraphTensors, GraphInputs, GraphOutputs, GraphNodes };
enum : uint8_t { BufferData, BufferOffset, BufferSize };
enum : uint8_t {
  TensorShape,
  TensorTypeCode,
  TensorBuffer,
  TensorName,
  TensorQuantization,
  TensorIsVariable,
  TensorSparsity,
  TensorExternalBuffer = 10
};
enum : uint8_t {
  QuantizationScales = 2,
  QuantizationZeroPoints,
  QuantizationDetails,
  QuantizationAxis = 6
};
enum : uint8_t {
  NodeCode,
  NodeInputs,
  NodeOutputs,
  NodeOptions = 4,
  NodeCustomOptions,
  NodeNewerOptions = 12
};
enum : uint8_t {
  SignatureInputs,
  SignatureOutputs,
  SignatureKey,
  SignatureEntry = 4
};
enum : uint8_t { AliasName, AliasTensor };

Error damaged(const Twine &Why) {
  return error("this TFLite file is damaged: " + Why);
}

class Reader {
public:
  explicit Reader(Model &M)
      : M(M), Root(Table::rootOf(*M.File)), Codes(Root.tables(ModelCodes)),
        Buffers(Root.tables(ModelBuffers)) {}

  Error run() {
    constexpr uint32_t KnownVersion = 3;
    if (auto Version = Root.get<uint32_t>(ModelVersion);
        Version != KnownVersion)
      return error(text("this TFLite file has version {0} of the schema, and "
                        "tensorc reads version {1}",
                        Version, KnownVersion));
    for (const Table &Stored : Root.tables(ModelSubgraphs)) {
      TC_TRY(M.Subgraphs.emplace_back(), readSubgraph(Stored));
    }
    if (M.Subgraphs.empty())
      return damaged("it has no subgraph");
    for (const Table &Stored : Root.tables(ModelSignatures)) {
      M.Signatures.push_back({Stored.string(SignatureKey),
                              Stored.get<uint32_t>(SignatureEntry),
                              aliases(Stored, SignatureInputs),
                              aliases(Stored, SignatureOutputs)});
      if (M.Signatures.back().Entry >= M.Subgraphs.size())
        return damaged("a signature names a subgraph that does not exist");
    }
    return Error::success();
  }

private:
  static Aliases aliases(const Table &Of, unsigned Field) {
    Aliases Names;
    for (const Table &Alias : Of.tables(Field))
      Names.emplace(Alias.get<int32_t>(AliasTensor), Alias.string(AliasName));
    return Names;
  }

  Expected<StringRef> readData(const Tensor &T, uint32_t Number) {
    // Buffer zero is always empty, and some writers leave it out.
    if (Number == 0)
      return StringRef();
    if (Number >= Buffers.size())
      return damaged("the buffer of '" + T.Name + "' does not exist");
    auto Offset = Buffers[Number].get<uint64_t>(BufferOffset);
    auto Size = Buffers[Number].get<uint64_t>(BufferSize);
    if (Offset <= 1)
      return Buffers[Number].bytes(BufferData);
    StringRef Data = M.Contents.Data.substr(Offset, Size);
    M.File->holds(Data.size() == Size);
    return Data;
  }

  static Error readQuantization(Tensor &T, const Table &Stored) {
    // Calibration leaves scales on floats too, where they mean nothing.
    if (!T.holdsFloats())
      T.Scales = Stored.list<float, float>(QuantizationScales);
    T.ZeroPoints = Stored.list<int64_t>(QuantizationZeroPoints);
    T.QuantizedAxis =
        T.Dims.size() == 1 ? 0 : Stored.get<int32_t>(QuantizationAxis);
    T.HasOtherQuantization = Stored.flag(QuantizationDetails);
    // Old converters give a scale of zero to what is not quantised.
    if (T.Scales == std::vector<float>{0})
      T.Scales.clear();
    T.ZeroPoints.resize(T.Scales.size(),
                        T.ZeroPoints.empty() ? 0 : T.ZeroPoints[0]);
    if (llvm::any_of(T.Scales,
                     [](float S) { return !std::isfinite(S) || S < 0; }) ||
        !llvm::all_of(T.ZeroPoints, llvm::isInt<32>))
      return damaged("'" + T.Name + "' has an impossible scale or zero point");
    if (T.Scales.size() > 1 &&
        (T.QuantizedAxis < 0 || T.QuantizedAxis >= std::ssize(T.Dims) ||
         T.Dims[T.QuantizedAxis] != std::ssize(T.Scales)))
      return damaged("the scales of '" + T.Name + "' do not fit its shape");
    return Error::success();
  }

  Expected<Tensor> readTensor(const Table &Stored, size_t Number) {
    Tensor T{.Name = Stored.string(TensorName),
             .TypeCode = Stored.get<int8_t>(TensorTypeCode),
             .Dims = Stored.list<int32_t>(TensorShape),
             .IsVariable = Stored.flag(TensorIsVariable),
             .Sparsity = Stored.table(TensorSparsity)};
    // Names are often stripped, to save flash.
    if (T.Name.empty())
      T.Name = text("tensor{0}", Number);
    if (Stored.get<uint32_t>(TensorExternalBuffer) != 0)
      return T.error("its data is in another file, which is not supported",
                     "convert the model with its weights inside it");
    TC_TRY(T.Data, readData(T, Stored.get<uint32_t>(TensorBuffer)));
    TC_CHECK(readQuantization(T, Stored.table(TensorQuantization)));
    return T;
  }

  Expected<Node> readNode(const Table &Stored) {
    auto Number = Stored.get<uint32_t>(NodeCode);
    if (Number >= Codes.size())
      return damaged("an operator's code does not exist");
    if (++NodeCount > limits::Nodes)
      return limits::tooManyNodes();
    const Table &Code = Codes[Number];
    Table Options = Stored.table(NodeOptions);
    return Node{.Code = std::max<int32_t>(Code.get<int8_t>(CodeInByte),
                                          Code.get<int32_t>(CodeInWord)),
                .CustomName = Code.string(CodeCustomName),
                .Inputs = Stored.list<int32_t, int32_t>(NodeInputs),
                .Outputs = Stored.list<int32_t, int32_t>(NodeOutputs),
                .Options = Options ? Options : Stored.table(NodeNewerOptions),
                .CustomOptions = Stored.bytes(NodeCustomOptions)};
  }

  Expected<Subgraph> readSubgraph(const Table &Stored) {
    Subgraph G{.Inputs = Stored.list<int32_t, int32_t>(GraphInputs),
               .Outputs = Stored.list<int32_t, int32_t>(GraphOutputs)};
    for (const Table &Each : Stored.tables(GraphTensors)) {
      TC_TRY(Tensor T, readTensor(Each, G.Tensors.size()));
      G.Tensors.push_back(std::move(T));
    }
    auto AllExist = [&](ArrayRef<int32_t> Numbers, int32_t Least = 0) {
      return llvm::all_of(Numbers, [&](int32_t Number) {
        return Number >= Least && Number < std::ssize(G.Tensors);
      });
    };
    bool IsSound = AllExist(G.Inputs) && AllExist(G.Outputs);
    for (const Table &Each : Stored.tables(GraphNodes)) {
      TC_TRY(Node N, readNode(Each));
      IsSound &= AllExist(N.Inputs, NoTensor) && AllExist(N.Outputs);
      G.Nodes.push_back(std::move(N));
    }
    if (!IsSound)
      return damaged("it names a tensor that does not exist");
    return G;
  }

  Model &M;
  Table Root;
  std::vector<Table> Codes;
  std::vector<Table> Buffers;
  size_t NodeCount = 0;
};

} // namespace

Error Model::checkIntact() const {
  if (File->IsIntact)
    return Error::success();
  return error("this TFLite file is cut short or damaged",
               "copy or download it again, as a binary file");
}

Expected<Model> Model::read(const Bytes &Contents) {
  if (Contents.Data.substr(4, 4) != "TFL3")
    return error("this is not a TFLite file: it lacks the identifier 'TFL3'");
  Model M{Contents, std::make_unique<FlatFile>(Contents.Data)};
  Error Outcome = Reader(M).run();
  // Damage explains whatever else seemed wrong.
  if (Error Damage = M.checkIntact()) {
    llvm::consumeError(std::move(Outcome));
    return Damage;
  }
  TC_CHECK(std::move(Outcome));
  return M;
}

} // namespace tensorc::tflite
