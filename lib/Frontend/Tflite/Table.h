// A table of a FlatBuffer, read by the numbers of its fields. FlatBuffers' own
// verifier checks each field as it is read. One that fails reads as absent, and
// marks the file as damaged.
#pragma once

#include "Support/Files.h"

#include <flatbuffers/flatbuffers.h>

namespace tensorc::tflite {

/// What the tables of one file share.
struct FlatFile {
  explicit FlatFile(StringRef Data);
  /// Records the outcome of a check, and returns it. Damage elsewhere must not
  /// change it, as readers count on a field to give the same value each time.
  bool holds(bool Check) {
    IsIntact &= Check;
    return Check;
  }
  /// Fields may point at the same list, so a small file could ask for any
  /// amount of copying. This fails once that is out of all proportion.
  bool affords(size_t Elements) { return holds((Budget -= Elements) >= 0); }

  StringRef Data;
  flatbuffers::Verifier Verifier;
  int64_t Budget;
  bool IsIntact = true;
};

class Table {
public:
  Table() = default;
  static Table rootOf(FlatFile &File);

  explicit operator bool() const { return Fields != nullptr; }

  template <typename T>
  [[nodiscard]] T get(unsigned Field, T Default = 0) const {
    return Fields && File->holds(Fields->VerifyField<T>(
                         File->Verifier, placeOf(Field), /*align=*/1))
               ? read<T>(Fields->GetAddressOf(placeOf(Field)), Default)
               : Default;
  }
  [[nodiscard]] bool flag(unsigned Field) const {
    return get<uint8_t>(Field) != 0;
  }
  /// A string, or a vector whose elements have \p Size bytes, where it lies.
  [[nodiscard]] StringRef bytes(unsigned Field, size_t Size = 1) const;
  [[nodiscard]] std::string string(unsigned Field) const;
  /// A vector of Stored, each converted to T.
  template <typename Stored, typename T = int64_t>
  [[nodiscard]] std::vector<T> list(unsigned Field) const {
    StringRef Raw = bytes(Field, sizeof(Stored));
    std::vector<T> Items;
    if (!Raw.empty() && File->affords(Raw.size() / sizeof(Stored)))
      for (size_t At = 0; At < Raw.size(); At += sizeof(Stored))
        Items.push_back(read<Stored>(Raw.bytes_begin() + At, 0));
    return Items;
  }
  [[nodiscard]] Table table(unsigned Field) const;
  [[nodiscard]] std::vector<Table> tables(unsigned Field) const;

private:
  /// The table that the offset at \p Pointer leads to, if there is one.
  Table(FlatFile &File, const uint8_t *Pointer);

  static flatbuffers::voffset_t placeOf(unsigned Field) {
    return flatbuffers::FieldIndexToOffset(Field);
  }
  template <typename T> static T read(const uint8_t *From, T Default) {
    if (From)
      std::memcpy(&Default, From, sizeof(T));
    return Default;
  }
  /// Where the offset in \p Field lies, or null.
  [[nodiscard]] const uint8_t *offsetIn(unsigned Field) const;

  FlatFile *File = nullptr;
  const flatbuffers::Table *Fields = nullptr;
};

} // namespace tensorc::tflite
