// A zip archive of npy files.
#include "TensorIO/TensorFiles.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

namespace tensorc {

static constexpr size_t PieceBytes = 1 << 20;

static Error damaged() {
  return error("this npz file is cut short or damaged");
}

static Expected<Array> readMember(unzFile Zip) {
  std::string Name(UINT16_MAX + 1, '\0');
  if (unzGetCurrentFileInfo64(Zip, nullptr, Name.data(), UINT16_MAX, nullptr, 0,
                              nullptr, 0) != UNZ_OK ||
      unzOpenCurrentFile(Zip) != UNZ_OK)
    return damaged();
  std::string Contents;
  std::string Piece(PieceBytes, '\0');
  int Count = 0;
  while ((Count = unzReadCurrentFile(Zip, Piece.data(), PieceBytes)) > 0)
    Contents.append(Piece, 0, Count);
  if (unzCloseCurrentFile(Zip) != UNZ_OK || Count < 0)
    return damaged();

  StringRef Stem = StringRef(Name).split('\0').first;
  Stem.consume_back(".npy");
  Expected<Array> A = readNpy(Bytes::own(std::move(Contents)));
  if (!A)
    return withContext(A.takeError(), "'" + Stem + "': ");
  A->Name = Stem;
  return A;
}

Expected<std::vector<Array>> readNpz(StringRef Path) {
  std::unique_ptr<void, int (*)(unzFile)> Zip(unzOpen64(Path.str().c_str()),
                                              unzClose);
  if (!Zip)
    return damaged();
  std::vector<Array> Arrays;
  int Status = unzGoToFirstFile(Zip.get());
  for (; Status == UNZ_OK; Status = unzGoToNextFile(Zip.get())) {
    TC_TRY(Arrays.emplace_back(), readMember(Zip.get()));
  }
  if (Status != UNZ_END_OF_LIST_OF_FILE)
    return damaged();
  return Arrays;
}

static bool writeMember(zipFile Zip, const Array &A) {
  constexpr uLong NameIsUtf8 = 1 << 11;
  zip_fileinfo Info{};
  Info.tmz_date.tm_mday = 1;
  std::string Contents = writeNpy(A);
  bool Good =
      zipOpenNewFileInZip4_64(Zip, (A.Name + ".npy").c_str(), &Info, nullptr, 0,
                              nullptr, 0, nullptr, /*method=*/0, 0, 0, 0, 0, 0,
                              nullptr, 0, 0, NameIsUtf8, /*zip64=*/1) == ZIP_OK;
  for (StringRef Rest = Contents; Good && !Rest.empty();
       Rest = Rest.substr(PieceBytes))
    Good = zipWriteInFileInZip(Zip, Rest.data(),
                               std::min(Rest.size(), PieceBytes)) == ZIP_OK;
  return Good && zipCloseFileInZip(Zip) == ZIP_OK;
}

Error writeNpz(StringRef Path, ArrayRef<Array> Arrays) {
  zipFile Zip = zipOpen64(Path.str().c_str(), APPEND_STATUS_CREATE);
  // A model may list one output twice.
  DenseSet<StringRef> Written;
  bool Good = Zip && llvm::all_of(Arrays, [&](const Array &A) {
                return !Written.insert(A.Name).second || writeMember(Zip, A);
              });
  if (zipClose(Zip, nullptr) != ZIP_OK || !Good)
    return error("cannot write the file");
  return Error::success();
}

} // namespace tensorc
