#include "Support/Pass.h"

namespace tensorc {

bool PassRunner::announce(StringRef When, StringRef Name,
                          ArrayRef<std::string> Wanted) {
  if (!llvm::is_contained(Wanted, Name) && !llvm::is_contained(Wanted, "all"))
    return false;
  llvm::errs() << "// IR " << When << ' ' << Name << '\n';
  return true;
}

Error PassRunner::blame(StringRef Name, Error Invalid) {
  return amend(std::move(Invalid), [&](Diagnostic &D) {
    D.Message = text("internal error: pass '{0}' left invalid IR: {1}", Name,
                     D.Message);
    D.Notes.emplace_back("this is a bug in tensorc; -O0 may avoid it");
  });
}

void PassRunner::finish() const {
  if (!Options.PrintTimes)
    return;
  double Total = 0;
  for (const auto &[Name, Seconds] : Times) {
    llvm::errs() << text("{0,10:F1} ms  {1}\n", Seconds * 1e3, Name);
    Total += Seconds;
  }
  llvm::errs() << text("{0,10:F1} ms  total\n", Total * 1e3);
}

} // namespace tensorc
