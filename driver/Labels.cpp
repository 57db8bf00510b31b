#include "Labels.h"

#include "Support/Json.h"
#include "Support/Text.h"

namespace tensorc::driver {

/// A string, or a list of them, as Keras has a synset and a word.
static std::optional<std::string> labelFromJson(const llvm::json::Value *Item) {
  if (!Item)
    return std::nullopt;
  const llvm::json::Array *List = Item->getAsArray();
  std::vector<StringRef> Words;
  for (const llvm::json::Value &Word :
       List ? ArrayRef(List->data(), List->size()) : ArrayRef(*Item)) {
    if (!Word.getAsString())
      return std::nullopt;
    Words.push_back(*Word.getAsString());
  }
  return llvm::join(Words, " ");
}

static Expected<ClassLabels> labelsFromJson(const llvm::json::Value &Root) {
  const llvm::json::Array *List = Root.getAsArray();
  const llvm::json::Object *ByNumber = Root.getAsObject();
  // This is where a Hugging Face model's config.json has them.
  if (ByNumber && ByNumber->getObject("id2label"))
    ByNumber = ByNumber->getObject("id2label");
  ClassLabels Labels;
  for (size_t Class : llvm::seq(List ? List->size() : ByNumber->size())) {
    std::optional<std::string> Label = labelFromJson(
        List ? &(*List)[Class] : ByNumber->get(std::to_string(Class)));
    if (!Label)
      return error(text("this JSON has no name for class {0}", Class),
                   R"(write ["cat", "dog"], or {"0": "cat", "1": "dog"})");
    Labels.Strings.push_back(*Label);
  }
  return Labels;
}

static Expected<ClassLabels> parseLabels(StringRef Text, bool MustBeJson) {
  // A first label may have brackets too, as a vocabulary's [PAD] does.
  Expected<llvm::json::Value> Json = parseJson(Text);
  if (Json && (Json->getAsArray() || Json->getAsObject()))
    return labelsFromJson(*Json);
  if (!Json && MustBeJson)
    return error("this is not JSON: " + llvm::toString(Json.takeError()));
  llvm::consumeError(Json.takeError());
  ClassLabels Labels;
  if (!Text.empty())
    for (StringRef Line : llvm::split(Text, Text.contains('\n') ? '\n' : '\r'))
      Labels.Strings.push_back(Line.trim().str());
  return Labels;
}

Expected<ClassLabels> readLabels(StringRef Path) {
  TC_TRY(Bytes Contents, readText(Path));
  TC_CHECK(withPlace(refusePlaceholder(Contents.Data), displayName(Path)));
  Expected<ClassLabels> Labels =
      parseLabels(Contents.Data.rtrim(), extensionOf(Path) == ".json");
  if (!Labels)
    return withPlace(Labels.takeError(), displayName(Path));
  if (Labels->empty())
    return errorAt(displayName(Path), "there are no labels in this file");
  return Labels;
}

/// Whether \p Output holds the classes that won, and not a score for each.
static bool holdsClasses(const Array &Output) {
  return Output.Type.Element == DType::I64;
}

/// A classifier that ends in a convolution has axes of one after its classes.
static int64_t countClasses(const Array &Scores) {
  for (const sym::Expr &Dim : llvm::reverse(Scores.Type.Dims))
    if (Dim.offset() != 1)
      return Dim.offset();
  return 1;
}

Error checkLabels(const ClassLabels &Labels, const Array &Output) {
  int64_t Classes = countClasses(Output);
  int64_t Given = std::ssize(Labels);
  if (holdsClasses(Output) || Given == Classes)
    return Error::success();
  return error(text("this has {0}, but output '{1}' has {2} classes",
                    plural(Given, "label"), Output.Name, Classes),
               std::abs(Given - Classes) == 1
                   ? "look for a heading, or for a first class, 'background', "
                     "that only one of them has"
                   : "write one label on each line, in the order of the "
                     "classes");
}

std::string labelAt(const ClassLabels &Labels, const Array &Output,
                    int64_t Index) {
  if (holdsClasses(Output)) {
    auto Class = static_cast<size_t>(Output.at(Index).Int);
    return Class < Labels.Strings.size() ? Labels.Strings[Class] : "";
  }
  if (countClasses(Output) != std::ssize(Labels))
    return "";
  size_t Class = Index % std::ssize(Labels);
  return Labels.Strings.empty() ? std::to_string(Labels.Numbers[Class])
                                : Labels.Strings[Class];
}

} // namespace tensorc::driver
