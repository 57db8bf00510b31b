// Chooses a tensor file's format from its contents or its name.
#include "TensorIO/TensorFiles.h"

#include "Frontend/Onnx/Proto.h"
#include "Scalar/Arithmetic.h"
#include "TensorIO/Images.h"

#include "llvm/Support/FileSystem.h"

namespace fs = llvm::sys::fs;

namespace tensorc {

Number Array::at(int64_t Index) const {
  return decode(Type.Element, Data.Data, Index);
}

void Array::adopt(DType Wanted) {
  if (!IsUntyped || !isStorageOnly(Wanted) || bitsOf(Wanted) > 8)
    return;
  if (isPacked(Wanted)) {
    std::vector<Number> Values;
    for (int64_t I = 0; I < count(); ++I)
      Values.push_back(decode(Wanted, Data.Data.substr(I), 0));
    Data = Constant::fromNumbers(Wanted, Values)->materialize();
  }
  Type.Element = Wanted;
}

static Expected<std::vector<Array>> decodeFile(StringRef Path) {
  TC_TRY(SourceFile Source, SourceFile::open(Path));
  const Bytes &File = Source.Contents;
  TC_CHECK(refusePlaceholder(File.Data));
  if (isImage(File.Data)) {
    TC_TRY(Array Picture, readImage(File.Data, displayName(Path)));
    return std::vector{Picture};
  }
  // minizip cannot open an archive with no members.
  if (File.Data.starts_with("PK\5\6"))
    return std::vector<Array>();
  if (File.Data.starts_with("PK") || extensionOf(Path) == ".npz") {
    TC_TRY(auto Arrays, readNpz(Path));
    // numpy.savez numbers the arrays that were given no name.
    for (auto [Position, A] : llvm::enumerate(Arrays))
      if (A.Name == text("arr_{0}", Position))
        A.Name.clear();
    return Arrays;
  }
  if (File.Data.starts_with("\x93") || extensionOf(Path) == ".npy") {
    TC_TRY(Array A, readNpy(File));
    return std::vector{A};
  }
  if (extensionOf(Path) != ".pb") {
    TC_CHECK(refuseOtherImage(File.Data));
    return error(File.Data.empty()
                     ? "this file is empty"
                     : "this is not an npy, npz, pb, PNG or JPEG file");
  }
  TC_TRY(graph::Value V, onnx::readTensor(Source, File.Data));
  return std::vector{Array{"", V->Type, V->Data->materialize()}};
}

static Expected<std::vector<Array>> readOneFile(StringRef Path) {
  Expected<std::vector<Array>> Arrays = decodeFile(Path);
  if (!Arrays)
    return withPlace(Arrays.takeError(), displayName(Path));
  return Arrays;
}

static Expected<std::vector<Array>> readFolder(StringRef Folder,
                                               StringRef Role) {
  std::vector<Array> Arrays;
  while (true) {
    std::string Path =
        text("{0}/{1}_{2}.pb", Folder.rtrim('/'), Role, Arrays.size());
    if (!fs::exists(Path))
      return Arrays;
    TC_TRY(auto One, readOneFile(Path));
    llvm::append_range(Arrays, One);
  }
}

Expected<std::vector<Array>> readArrays(StringRef Argument, StringRef Role) {
  if (fs::is_directory(Argument))
    return readFolder(Argument, Role);
  auto [Name, Path] = Argument.split('=');
  if (Path.empty() || fs::exists(Argument))
    return readOneFile(Argument);
  TC_TRY(auto Arrays, readOneFile(Path));
  if (Arrays.size() != 1)
    return errorAt(Path, text("'{0}' needs one array, but this file has {1}",
                              Name, Arrays.size()));
  Arrays[0].Name = Name;
  return Arrays;
}

static bool namesFolder(StringRef Path) {
  return Path.ends_with("/") || fs::is_directory(Path);
}

Error checkArraysPath(StringRef Path, size_t Count) {
  std::string Extension = extensionOf(Path);
  bool HoldsOne = Extension == ".npy" || Extension == ".pb";
  if (namesFolder(Path) || Extension == ".npz" || (HoldsOne && Count == 1))
    return Error::success();
  return usageError(
      text("cannot write {0} to '{1}'", plural(Count, "output"), Path),
      "give an .npz file, or a folder that ends in '/'");
}

Error writeArrays(StringRef Path, ArrayRef<Array> Arrays) {
  auto Encode = [](const Array &A) {
    return onnx::writeTensor(A.Name, A.Type, A.Data.Data);
  };
  OutputSet Outputs;
  if (namesFolder(Path)) {
    if (std::error_code Code = fs::create_directories(Path))
      return errorAt(Path, "cannot create the folder: " + Code.message());
    for (auto [Number, A] : llvm::enumerate(Arrays))
      TC_CHECK(Outputs.write(text("{0}/output_{1}.pb", Path.rtrim('/'), Number),
                             Encode(A)));
  } else if (extensionOf(Path) == ".npz") {
    TC_TRY(std::string Temporary, Outputs.reserve(Path));
    TC_CHECK(withPlace(writeNpz(Temporary, Arrays), Path));
  } else {
    TC_CHECK(Outputs.write(Path, extensionOf(Path) == ".pb"
                                     ? Encode(Arrays[0])
                                     : writeNpy(Arrays[0])));
  }
  return Outputs.commit();
}

} // namespace tensorc
