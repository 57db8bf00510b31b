#include "Support/Nearest.h"

namespace tensorc {

std::string offerNearest(StringRef Name, ArrayRef<StringRef> Candidates) {
  constexpr size_t Listed = 3;
  if (std::string Close = suggestNames(Name, Candidates); !Close.empty())
    return Close;
  // Letters that are only left out count half, as when a name is shortened.
  auto Distance = [&](StringRef Known) {
    return Name.edit_distance_insensitive(Known, /*AllowReplacements=*/false) -
           (static_cast<double>(Known.size()) / 2);
  };
  std::vector<StringRef> Sorted = Candidates;
  llvm::stable_sort(Sorted, [&](StringRef A, StringRef B) {
    return Distance(A) < Distance(B);
  });
  return "the nearest are '" +
         llvm::join(ArrayRef(Sorted).take_front(Listed), "', '") + "'";
}

} // namespace tensorc
