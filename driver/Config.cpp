#include "Config.h"

#include "Support/Text.h"
#include "Support/Toml.h"

#include "llvm/Support/Path.h"

namespace tensorc::driver {
namespace {

constexpr int64_t ConfigFormatVersion = 1;
constexpr StringRef CommandLineOnly[] = {"config", "help", "input", "output"};
/// These flags take a list with commas, which a TOML list may stand for.
constexpr StringRef ListsInOneWord[] = {"cpu", "features", "pixel-mean",
                                        "pixel-std"};

const Flag *findFlag(ArrayRef<Subcommand> Subs, StringRef Name) {
  for (const Subcommand &Sub : Subs)
    for (const Flag &F : Sub.Flags)
      if (F.Name == Name)
        return &F;
  return nullptr;
}

class ConfigReader {
public:
  ConfigReader(StringRef Path, ArrayRef<Subcommand> All)
      : Path(Path), All(All) {}

  Expected<std::vector<FlagDefault>> read() {
    TC_TRY(Bytes Contents, readText(Path));
    TC_TRY(TomlValue Keys, TomlValue::parse(Contents.Data, Path));
    TC_CHECK(Keys.checkFormat(ConfigFormatVersion));
    Error Problems = Error::success();
    for (const TomlValue &Entry : Keys.Items)
      if (Entry.Key != "format")
        Problems = joinErrors(std::move(Problems), add(Entry));
    if (Problems)
      return Problems;
    return std::move(Defaults);
  }

private:
  [[nodiscard]] Error unknownKey(const TomlValue &Entry) const {
    std::vector<StringRef> Known{"format"};
    for (const Subcommand &Sub : All)
      for (const Flag &F : Sub.Flags)
        Known.emplace_back(F.Name);
    std::string Near = suggest(StringRef(Entry.Key).ltrim('-'), Known);
    return errorAt(Entry.Place, "unknown key '" + Entry.Key + "'",
                   Near.empty() ? "the keys are the long flags that 'tensorc "
                                  "compile --help' lists, without dashes"
                                : Near);
  }

  /// \p Value with a relative path taken from the config file's folder, so that
  /// the file means the same from any working folder.
  [[nodiscard]] std::string withPathResolved(const Flag &F,
                                             StringRef Value) const {
    if (F.ValueName != "FILE" && !Value.ends_with_insensitive(".toml"))
      return Value.str();
    StringRef File = Value;
    if (F.Values == Flag::Takes::Many && Value.contains('='))
      File = Value.split('=').second;
    if (File.empty() || File == "-" || llvm::sys::path::is_absolute(File))
      return Value.str();
    return Value.drop_back(File.size()).str() + siblingPath(Path, File);
  }

  /// \p Value as the command line would give it.
  Expected<std::string> word(const Flag &F, const TomlValue &Value) const {
    if (F.Values == Flag::Takes::Nothing) {
      if (const auto *Switch = std::get_if<bool>(&Value.Held))
        return *Switch ? "true" : "false";
      return Value.mustBe("true or false");
    }
    if (const auto *Text = std::get_if<std::string>(&Value.Held))
      return withPathResolved(F, *Text);
    if (const auto *Integer = std::get_if<int64_t>(&Value.Held))
      return withPathResolved(F, std::to_string(*Integer));
    if (const auto *Real = std::get_if<double>(&Value.Held);
        Real && F.ValueName == "FLOAT")
      return text("{0:e17}", *Real);
    if (F.Values == Flag::Takes::Many)
      return Value.mustBe("a string, or a list of strings");
    return Value.mustBe(F.ValueName == "INT" ? "an integer"
                                             : "one string or number");
  }

  Error add(const TomlValue &Entry) {
    StringRef Name = Entry.Key;
    if (llvm::is_contained(CommandLineOnly, Name))
      return errorAt(Entry.Place,
                     "'" + Name + "' can only be given on the command line");
    const Flag *F = findFlag(All, Name);
    if (!F)
      return unknownKey(Entry);
    const auto *Kind = std::get_if<TomlValue::Container>(&Entry.Held);
    bool HasCommas = llvm::is_contained(ListsInOneWord, Name);
    bool IsList = Kind && *Kind == TomlValue::Container::List &&
                  (F->Values == Flag::Takes::Many || HasCommas);
    FlagDefault Default{.Name = F->Name, .Place = Entry.Place};
    for (const TomlValue &Value :
         IsList ? ArrayRef(Entry.Items) : ArrayRef(Entry)) {
      TC_TRY(Default.Values.emplace_back(), word(*F, Value));
    }
    if (HasCommas)
      Default.Values = {llvm::join(Default.Values, ",")};
    for (const FlagDefault &Other : Defaults)
      if (llvm::is_contained(F->Excludes, Other.Name) &&
          !llvm::is_contained(Other.Values, "false") &&
          !llvm::is_contained(Default.Values, "false"))
        return errorAt(Default.Place,
                       text("'{0}' excludes '{1}'", Name, Other.Name));
    Defaults.push_back(std::move(Default));
    return Error::success();
  }

  StringRef Path;
  ArrayRef<Subcommand> All;
  std::vector<FlagDefault> Defaults;
};

/// Whether the flags \p Given override \p F in \p File.
bool isOverridden(const Flag &F, ArrayRef<FlagDefault> File,
                  ArrayRef<std::string> Given) {
  auto IsGiven = [&](StringRef Name) {
    return llvm::is_contained(Given, Name);
  };
  // A CPU goes with the target that it was chosen for.
  if ((F.Name == "cpu" || F.Name == "features") && IsGiven("target") &&
      llvm::any_of(File, [](auto &D) { return D.Name == "target"; }))
    return true;
  // The compiler's macros describe the compiler's own choice of both.
  if (F.Name == "compiler-macros" && (IsGiven("target") || IsGiven("cpu")))
    return true;
  // Shapes and dimensions are overridden one by one, by coming later.
  if (F.Name == "dim" || F.Name == "typical-dim" || F.Name == "input-shapes")
    return false;
  return IsGiven(F.Name) || llvm::any_of(F.Excludes, IsGiven);
}

} // namespace

Expected<std::vector<FlagDefault>>
readDefaults(ArrayRef<std::string> Paths, ArrayRef<Subcommand> All,
             const Subcommand &Chosen, std::vector<std::string> Given) {
  std::vector<FlagDefault> Defaults;
  for (StringRef Path : llvm::reverse(Paths)) {
    TC_TRY(auto File, ConfigReader(Path, All).read());
    for (const FlagDefault &Default : File) {
      const Flag *F = findFlag(Chosen, Default.Name);
      if (F && !isOverridden(*F, File, Given))
        Defaults.insert(Defaults.begin(), Default);
    }
    for (const FlagDefault &Default : Defaults)
      Given.push_back(Default.Name);
  }
  return Defaults;
}

/// Whether \p Message has \p Value, or one of its parts, in quotes.
static bool quotes(StringRef Message, StringRef Value) {
  return llvm::any_of(llvm::split(Value, ','), [&](StringRef Part) {
    return llvm::any_of(
        ArrayRef{Value, Part, Part.ltrim("+-"), Part.split('=').first,
                 Part.split(":[").first},
        [&](StringRef Word) { return Message.contains(text("'{0}'", Word)); });
  });
}

Error explainDefaults(Error E, ArrayRef<FlagDefault> Defaults) {
  return amend(std::move(E), [&](Diagnostic &D) {
    for (const FlagDefault &Default : Defaults)
      if (llvm::any_of(Default.Values, [&](StringRef Value) {
            return D.Place == Value || quotes(D.Message, Value);
          }))
        D.Notes.push_back(
            text("'{0}' is set at {1}", Default.Name, Default.Place));
  });
}

} // namespace tensorc::driver
