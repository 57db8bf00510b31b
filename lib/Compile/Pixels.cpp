#include "Compile/Pixels.h"

#include "Graph/Builder.h"

#include "llvm/Support/Format.h"

#include <cmath>

namespace tensorc {
using graph::Value;

/// Numbers or fractions, parted by commas or spaces, maybe in brackets.
static Expected<std::vector<double>> parseNumbers(StringRef Flag,
                                                  StringRef List) {
  SmallVector<StringRef> Items;
  llvm::SplitString(List, Items, ", []()");
  std::vector<double> Numbers;
  for (StringRef Item : Items) {
    auto [Above, Below] = Item.split('/');
    double Numerator = 0;
    double Denominator = 1;
    if (!llvm::to_float(Above, Numerator) ||
        (Item.contains('/') && !llvm::to_float(Below, Denominator)) ||
        !std::isfinite(static_cast<float>(Numerator / Denominator)))
      return usageError(Flag + " takes numbers, and '" + Item + "' is not one");
    Numbers.push_back(Numerator / Denominator);
  }
  if (Numbers.size() != 1 && (Numbers.size() != 3 || Flag == "--pixel-scale"))
    return usageError(Flag + " takes one number" +
                      (Flag == "--pixel-scale" ? "" : ", or three"));
  return Numbers;
}

Expected<Preprocessing> Preprocessing::parse(const Flags &Given) {
  Preprocessing P{.Order = Given.Order, .Inputs = Given.Inputs};
  if (P.empty() && (!P.Inputs.empty() || !(Given.ModelOrder + Given.Scale +
                                           Given.Mean + Given.Deviation)
                                              .empty()))
    return usageError("the flags for preprocessing go with --pixels",
                      "add --pixels rgb");
  if (!Given.ModelOrder.empty())
    P.ModelOrder = Given.ModelOrder;
  if (!Given.Scale.empty()) {
    TC_TRY(auto Scale, parseNumbers("--pixel-scale", Given.Scale));
    P.Scale = Scale[0];
  }
  if (!Given.Mean.empty()) {
    TC_TRY(P.Mean, parseNumbers("--pixel-mean", Given.Mean));
  }
  if (!Given.Deviation.empty()) {
    TC_TRY(P.Deviation, parseNumbers("--pixel-std", Given.Deviation));
  }
  if (llvm::any_of(P.Deviation, [](double D) {
        return !std::isnormal(static_cast<float>(D));
      }))
    return usageError("--pixel-std cannot be zero");
  for (auto [Flag, Numbers] : {std::pair("--pixel-mean", &P.Mean),
                               std::pair("--pixel-std", &P.Deviation)})
    if (Given.Scale.empty() && *llvm::max_element(*Numbers) > 1)
      return usageError(text("{0} is over 1, but pixels are first scaled to "
                             "lie between 0 and 1",
                             Flag),
                        "for numbers between 0 and 255, add --pixel-scale 1");
  return P;
}

std::string Preprocessing::str() const {
  auto List = [](ArrayRef<double> Numbers) {
    std::string Text;
    llvm::raw_string_ostream OS(Text);
    for (double Number : Numbers)
      OS << llvm::format(" %.7g", Number);
    return Text;
  };
  return text("{0} to {1}, scale{2}, mean{3}, std{4}{5}{6}", Order, ModelOrder,
              List(Scale), List(Mean), List(Deviation),
              Inputs.empty() ? "" : ", for ", llvm::join(Inputs, " "));
}

/// Where the channels of \p Input are, if it may be a picture.
static std::optional<size_t> channelAxis(const Value &Input,
                                         const PortScale &Stored) {
  size_t Rank = Input->rank();
  if (Rank < 3 || (!isFloat(Input->element()) &&
                   Input->element() != DType::U8 && Stored.empty()))
    return std::nullopt;
  for (int64_t Channels : {3, 1})
    for (size_t Axis : {Rank - 3, Rank - 1})
      if (Input->shape()[Axis] == Channels)
        return Axis;
  return std::nullopt;
}

/// The model's channel number \p Channel, between 0 and 255. \p Read gives the
/// byte at a place in the pixel.
static Scalar channelOf(const Preprocessing &P, const sym::Expr &Channel,
                        int64_t Channels,
                        function_ref<Scalar(const sym::Expr &)> Read) {
  if (P.Order == "gray")
    return Read(0);
  // These are the weights of Rec. 601, which image libraries use too.
  if (Channels == 1) {
    int64_t Red = P.Order[0] == 'r' ? 0 : 2;
    return Read(Red) * 0.299 + Read(1) * 0.587 + Read(2 - Red) * 0.114;
  }
  return Read(P.Order[0] == P.ModelOrder[0] ? Channel : 2 - Channel);
}

/// Defines \p Input by a node of \p Into, and returns the pixels that it reads.
/// \p Stored is what the input's integers stand for, if it is quantised.
static Expected<Value> preprocess(const Preprocessing &P, const Value &Input,
                                  PortScale Stored, graph::Region &Into) {
  std::optional<size_t> Axis = channelAxis(Input, Stored);
  if (!Axis)
    return error(text("input '{0}' is {1}, which is not a picture", Input->Name,
                      Input->Type.str()),
                 "--pixels needs floats, bytes or quantised numbers with 1 or "
                 "3 channels, before or after the height and the width; "
                 "--input-shapes can fix that size");
  bool IsFloat = isFloat(Input->element());
  if (!IsFloat && Stored.empty()) {
    Preprocessing Plain;
    if (P.Scale != Plain.Scale || P.Mean != Plain.Mean ||
        P.Deviation != Plain.Deviation)
      return error("input '" + Input->Name + "' takes bytes as they are",
                   "leave out --pixel-scale, --pixel-mean and --pixel-std");
    Stored.Scale = static_cast<float>(Plain.Scale);
  }
  int64_t Channels = Input->shape()[*Axis].offset();
  if (std::max(std::ssize(P.Mean), std::ssize(P.Deviation)) > Channels)
    return error("input '" + Input->Name + "' has one channel",
                 "give one number to --pixel-mean and to --pixel-std");
  auto InPixels = [&](graph::Indices At, const sym::Expr &Last) {
    Shape Moved(At.begin(), At.end());
    Moved.erase(Moved.begin() + static_cast<ptrdiff_t>(*Axis));
    Moved.push_back(Last);
    return Moved;
  };
  Value Pixels = graph::makeValue(
      {DType::U8,
       InPixels(Input->shape(), P.Order == "gray" ? 1 : std::ssize(P.Order))},
      Input->Name);

  std::vector<Number> Factors;
  std::vector<Number> Offsets;
  for (size_t C : llvm::seq<size_t>(Channels)) {
    double Deviation = P.Deviation[C % P.Deviation.size()];
    Factors.push_back({.Real = static_cast<float>(P.Scale / Deviation)});
    Offsets.push_back(
        {.Real = static_cast<float>(P.Mean[C % P.Mean.size()] / Deviation)});
  }
  Value Factor = graph::makeConstant(DType::F32, {Channels}, Factors);
  Value Offset = graph::makeConstant(DType::F32, {Channels}, Offsets);
  graph::Builder B(Into, {.Origins = {{Input->Name, "Preprocess"}}});
  B.compute(Input->element(), Input->shape(), [&](graph::Indices At) {
    Scalar Level = channelOf(P, At[*Axis], Channels, [&](const sym::Expr &C) {
      return cast(DType::F32, B.raw(Pixels, InPixels(At, C)));
    });
    Scalar Real = Level * B.read(Factor, At[*Axis]) - B.read(Offset, At[*Axis]);
    // The cast to an integer saturates.
    return IsFloat ? Real
                   : apply(Op::Round, Real / double{Stored.Scale}) +
                         static_cast<double>(Stored.ZeroPoint);
  });
  Input->Name += "_normalized";
  Input->Producer = Into.Nodes.back().get();
  Input->Producer->Outputs = {Input};
  return Pixels;
}

Error Preprocessing::applyTo(graph::Graph &G) const {
  std::vector<StringRef> All;
  std::vector<std::string> Chosen = Inputs;
  for (const Value &Input : G.Main.Params) {
    All.emplace_back(Input->Name);
    if (Inputs.empty() &&
        (G.Main.Params.size() == 1 ||
         channelAxis(Input, G.InputScales.lookup(Input->Name))))
      Chosen.push_back(Input->Name);
  }
  std::string Listed = "the inputs are " + llvm::join(All, ", ");
  if (Inputs.empty() && Chosen.size() != 1)
    return error("cannot tell which input is the picture",
                 "name it with --pixel-inputs; " + Listed);
  for (const std::string &Name : Chosen)
    if (!llvm::is_contained(All, Name))
      return error("the model has no input named '" + Name + "'", Listed);
  graph::Region Before;
  for (Value &Input : G.Main.Params) {
    if (!llvm::is_contained(Chosen, Input->Name))
      continue;
    PortScale Stored = G.InputScales.lookup(Input->Name);
    G.InputScales.erase(Input->Name);
    TC_TRY(Input, preprocess(*this, Input, Stored, Before));
  }
  graph::Builder(Before).splice(G.Main);
  G.Main.Nodes = std::move(Before.Nodes);
  return Error::success();
}

} // namespace tensorc
