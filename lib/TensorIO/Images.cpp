#include "TensorIO/Images.h"

#include "TensorIO/Decoders.h"

#define STB_IMAGE_RESIZE_STATIC
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#include <stb/stb_image_resize.h>

namespace tensorc {

static constexpr StringRef PngMagic = "\x89PNG";

bool isImage(StringRef Contents) {
  return Contents.starts_with(PngMagic) || Contents.starts_with("\xff\xd8\xff");
}

Error refuseOtherImage(StringRef Contents) {
  struct Signature {
    StringRef Format;
    size_t Offset;
    StringRef Magic;
  };
  static constexpr Signature Table[] = {
      {"WebP", 8, "WEBP"},     {"AVIF", 4, "ftypavi"},   {"HEIC", 4, "ftyphe"},
      {"HEIC", 4, "ftypmif1"}, {"GIF", 0, "GIF8"},       {"BMP", 0, "BM"},
      {"TIFF", 0, "II*"},      {"TIFF", 0, {"MM\0*", 4}}};
  for (const Signature &Known : Table)
    if (Contents.substr(Known.Offset).starts_with(Known.Magic))
      return error("this picture's format is " + Known.Format,
                   "convert it to PNG or JPEG; renaming it is not enough");
  return Error::success();
}

static Bitmap turnUpright(Bitmap Stored) {
  int Orientation = Stored.Orientation;
  if (Orientation < 2 || Orientation > 8)
    return Stored;
  bool Transposes = Orientation >= 5;
  bool MirrorsX = llvm::is_contained({2, 3, 7, 8}, Orientation);
  bool MirrorsY = llvm::is_contained({3, 4, 6, 7}, Orientation);
  Bitmap Upright = Stored;
  if (Transposes)
    std::swap(Upright.Width, Upright.Height);
  for (int Y = 0; Y < Stored.Height; ++Y)
    for (int X = 0; X < Stored.Width; ++X)
      std::copy_n(Stored.at(MirrorsX ? Stored.Width - 1 - X : X,
                            MirrorsY ? Stored.Height - 1 - Y : Y),
                  Bitmap::PixelBytes,
                  Transposes ? Upright.at(Y, X) : Upright.at(X, Y));
  return Upright;
}

Expected<Array> readImage(StringRef Contents, StringRef Place) {
  TC_TRY(Bitmap Picture, Contents.starts_with(PngMagic)
                             ? decodePng(Contents)
                             : decodeJpeg(Contents, Place));
  Picture = turnUpright(std::move(Picture));
  return Array{
      .Type = {DType::U8, {Picture.Height, Picture.Width, Bitmap::PixelBytes}},
      .Data = Bytes::own(std::move(Picture.Data)),
      .IsImage = true};
}

/// The \p Channels of each pixel of \p Image, and then a byte of 255.
static std::string withCoverage(const Array &Image, int64_t Channels,
                                bool IsBgr) {
  std::string Data;
  Data.reserve(Image.count() / Bitmap::PixelBytes * (Channels + 1));
  for (int64_t At = 0; At < std::ssize(Image.Data.Data);
       At += Bitmap::PixelBytes) {
    std::array<unsigned char, Bitmap::PixelBytes + 1> Pixel{};
    std::copy_n(Image.Data.Data.bytes_begin() + At, Bitmap::PixelBytes,
                Pixel.begin());
    if (Channels == 1)
      Pixel[0] =
          ((299 * Pixel[0]) + (587 * Pixel[1]) + (114 * Pixel[2]) + 500) / 1000;
    else if (IsBgr)
      std::swap(Pixel[0], Pixel[2]);
    Pixel[Channels] = UINT8_MAX;
    Data.append(reinterpret_cast<const char *>(Pixel.data()), Channels + 1);
  }
  return Data;
}

/// Near a border, Pillow and PyTorch average only the pixels that exist. So
/// does stb, if it takes their coverage for alpha, and all around them as
/// clear.
static Expected<std::string> resize(const Array &Image, int64_t NewHeight,
                                    int64_t NewWidth, int Channels,
                                    bool IsBgr) {
  TC_CHECK(Bitmap::checkSize(NewWidth, NewHeight));
  std::string Old = withCoverage(Image, Channels, IsBgr);
  std::string New(NewHeight * NewWidth * (Channels + 1), '\0');
  if (stbir_resize_uint8_generic(
          StringRef(Old).bytes_begin(),
          static_cast<int>(Image.Type.Dims[1].offset()),
          static_cast<int>(Image.Type.Dims[0].offset()), 0,
          reinterpret_cast<unsigned char *>(New.data()),
          static_cast<int>(NewWidth), static_cast<int>(NewHeight), 0,
          Channels + 1, Channels, 0, STBIR_EDGE_ZERO, STBIR_FILTER_TRIANGLE,
          STBIR_COLORSPACE_LINEAR, nullptr) == 0)
    return error("there is no memory to scale the picture");
  std::string Data;
  for (size_t At = 0; At < New.size(); At += Channels + 1)
    Data.append(New, At, Channels);
  return Data;
}

Expected<Array> fitImage(const Array &Image, const Port &Wanted,
                         StringRef Order) {
  ArrayRef<sym::Expr> Dims = Wanted.Type.Dims;
  int64_t Channels = Dims.size() < 3 ? 0 : Dims.back().constant().value_or(0);
  if (Wanted.Type.Element != DType::U8 ||
      !llvm::is_contained({1, 3, 4}, Channels))
    return error(
        text("input '{0}' is {1}, and a picture is "
             "u8[height,width,channels]",
             Wanted.Name, Wanted.Type.str()),
        "compile the model with --pixels rgb, and the --pixel-mean and "
        "--pixel-std that it was trained with");
  size_t Batches = Dims.size() - 3;
  int64_t Height =
      Dims[Batches].constant().value_or(Image.Type.Dims[0].offset());
  int64_t Width =
      Dims[Batches + 1].constant().value_or(Image.Type.Dims[1].offset());
  TC_TRY(std::string Data,
         resize(Image, Height, Width, static_cast<int>(Channels),
                Order.starts_with("bgr")));
  Shape Fitted(Batches, 1);
  llvm::append_values(Fitted, Height, Width, Channels);
  return Array{Image.Name, {DType::U8, Fitted}, Bytes::own(std::move(Data))};
}

} // namespace tensorc
