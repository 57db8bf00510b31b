// A run's inputs: read from files, or filled in.
#include "Run/Run.h"
#include "Scalar/Arithmetic.h"
#include "Support/Warning.h"
#include "TensorIO/Images.h"

#include <random>

namespace tensorc::run {

Expected<std::vector<std::optional<Array>>>
assignArrays(ArrayRef<std::string> Arguments, ArrayRef<Port> Ports,
             StringRef Role) {
  std::vector<std::optional<Array>> Assigned(Ports.size());
  std::vector<StringRef> Names;
  for (const Port &P : Ports)
    Names.emplace_back(P.Name);
  std::string Listed = text("the {0}s are {1}", Role, llvm::join(Names, ", "));
  std::vector<Array> Unnamed;
  for (const std::string &Argument : Arguments) {
    TC_TRY(auto Arrays, readArrays(Argument, Role));
    if (Arrays.empty() && !Ports.empty())
      return errorAt(Argument, text("there is no {0} here", Role));
    for (const Array &A : Arrays) {
      size_t Position = llvm::find(Names, A.Name) - Names.begin();
      if (A.Name.empty())
        Unnamed.push_back(A);
      else if (Position == Names.size())
        return errorAt(Argument,
                       text("the model has no {0} named '{1}'", Role, A.Name),
                       Listed);
      else
        Assigned[Position] = A;
    }
  }
  for (const Array &A : Unnamed) {
    auto Free = llvm::find_if(Assigned, [](const auto &Slot) { return !Slot; });
    if (Free == Assigned.end())
      return error(text("there are more arrays than {0}s", Role), Listed);
    *Free = A;
  }
  for (auto [P, A] : llvm::zip(Ports, Assigned))
    if (A)
      A->adopt(P.Type.Element);
  return Assigned;
}

/// Random floats lie in [-1, 1). Random integers are 0 or 1, so that they are
/// valid as indices and masks.
static Array fill(const Port &P, StringRef Mode, std::mt19937_64 &Random) {
  DType Type = P.Type.Element;
  std::vector<Number> Values(P.Type.count().offset());
  for (Number &Value : Values) {
    double Chosen = Mode == "ones" ? 1 : 0;
    if (Mode == "random")
      Chosen = isFloat(Type)
                   ? (static_cast<double>(Random() >> 11) * 0x1p-52) - 1
                   : static_cast<double>(Random() >> 63);
    Value = convert(DType::F64, Type, Number{.Real = Chosen});
  }
  return {P.Name, P.Type, Constant::fromNumbers(Type, Values)->materialize()};
}

/// Takes the dimensions from the flags, and then from the arrays that are
/// given.
static Error bindDimensions(RunJob &Job, ArrayRef<std::optional<Array>> Given,
                            const ShapeOverrides &Shapes) {
  std::vector<graph::Value> Inputs;
  for (const Port &P : Job.About.Inputs)
    Inputs.push_back(graph::makeValue(P.Type, P.Name));
  TC_TRY(auto Named, Shapes.apply(Inputs));
  for (const sym::Symbol &Dimension : Job.About.Dimensions)
    if (sym::Expr Size = Named.lookup(Dimension.name()); Size.isConstant())
      Job.Dimensions[Dimension.key()] = Size;
    else if (sym::Symbol Open = Size.asSymbol(); Open.typical().IsGiven)
      Job.Dimensions[Dimension.key()] = Open.typical().Value;
  for (auto [P, Input, A] : llvm::zip(Job.About.Inputs, Inputs, Given)) {
    for (auto [Dim, Asked] : llvm::zip(P.Type.Dims, Input->shape()))
      if (Dim.isConstant() && Dim != Asked)
        return error(
            text("input '{0}' was compiled as {1}", P.Name, P.Type.str()));
    for (auto [Dim, Size] : llvm::zip(P.Type.Dims, A ? A->Type.Dims : Shape()))
      if (sym::Symbol Dimension = Dim.asSymbol())
        Job.Dimensions[Dimension.key()] = Size;
    for (auto [Dim, Asked] : llvm::zip(P.Type.Dims, Input->shape()))
      if (Asked.isConstant() && sym::substitute(Dim, Job.Dimensions) != Asked)
        return error(
            text("the flags make input '{0}' {1}, but the arrays do not agree",
                 P.Name, Input->Type.str()));
  }
  return Error::success();
}

/// Gives each dimension that has no size the one that it was scheduled for.
static void guessDimensions(RunJob &Job) {
  for (const sym::Symbol &Dimension : Job.About.Dimensions) {
    int64_t Guess = Dimension.typical().Value;
    if (Guess != 0 && Job.Dimensions.try_emplace(Dimension.key(), Guess).second)
      warn("",
           text("the dimension '{0}' is dynamic, and is taken to be {1}",
                Dimension.name(), Guess),
           "to choose its size, give --inputs or --typical-dim");
  }
}

/// Sets the inputs and the dimensions of one call from \p Files.
static Error gatherCall(RunJob &Job, ArrayRef<std::string> Files,
                        const InputOptions &O, const ShapeOverrides &Shapes) {
  TC_TRY(auto Given, assignArrays(Files, Job.About.Inputs, "input"));
  for (auto [P, A] : llvm::zip(Job.About.Inputs, Given)) {
    if (!A || !A->IsImage)
      continue;
    TC_TRY(A, fitImage(*A, P, Job.About.pixels()));
  }
  TC_CHECK(bindDimensions(Job, Given, Shapes));
  if (O.GuessesSizes)
    guessDimensions(Job);
  std::mt19937_64
      Random; // NOLINT(bugprone-random-generator-seed): runs repeat.
  for (auto [Declared, A] : llvm::zip(Job.About.Inputs, Given)) {
    if (A) {
      Job.Inputs.push_back(*A);
      continue;
    }
    bool IsState = llvm::is_contained(O.State, Declared.Name);
    if (!IsState && O.FillMode.empty() && !Files.empty())
      return error("input '" + Declared.Name + "' is not given",
                   "add it to --inputs, or give --fill-mode");
    Port P = Declared;
    for (sym::Expr &Dim : P.Type.Dims) {
      if (IsState && Dim.asSymbol())
        Job.Dimensions.try_emplace(Dim.asSymbol().key(), 0);
      Dim = sym::substitute(Dim, Job.Dimensions);
    }
    if (!P.Type.isStatic())
      return error(text("cannot fill input '{0}', whose shape {1} is dynamic",
                        P.Name, sym::toString(P.Type.Dims)),
                   "give --inputs, --input-shapes or --dim");
    if (std::string Why = P.Type.whyInvalid(); !Why.empty())
      return error(Why);
    StringRef Mode = O.FillMode.empty() ? "random" : StringRef(O.FillMode);
    Job.Inputs.push_back(fill(P, IsState ? "zeros" : Mode, Random));
  }
  return Error::success();
}

/// Moves on to the next call, whose state has the sizes that this call leaves.
static void advanceState(RunJob &Job) {
  sym::Substitution Next;
  for (const codegen::KeptTensor &Kept : Job.About.State)
    for (auto [Old, New] :
         llvm::zip(Kept.Input.Type.Dims, Kept.Output.Type.Dims))
      if (llvm::is_contained(Job.About.StateDimensions, Old.asSymbol()))
        Next[Old.asSymbol().key()] = sym::substitute(New, Job.Dimensions);
  Job.Dimensions = std::move(Next);
  Job.EarlierCalls.push_back(std::exchange(Job.Inputs, {}));
}

Error gatherInputs(RunJob &Job, const InputOptions &O,
                   const ShapeOverrides &Shapes) {
  if (!O.LaterCalls.empty() && Job.About.State.empty())
    return usageError("--then needs a model with state",
                      "compile it with --state");
  for (const sym::Symbol &Dimension : Job.About.StateDimensions)
    Job.Dimensions[Dimension.key()] = 0;
  TC_CHECK(gatherCall(Job, O.Files, O, Shapes));
  for (const std::string &File : O.LaterCalls) {
    advanceState(Job);
    TC_CHECK(gatherCall(Job, File, O, {}));
  }
  return Error::success();
}

} // namespace tensorc::run
