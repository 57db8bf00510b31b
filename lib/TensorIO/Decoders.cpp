#include "TensorIO/Decoders.h"

#include "Support/Warning.h"

#include <libexif/exif-data.h>
#include <png.h>
#include <turbojpeg.h>

namespace tensorc {

Error Bitmap::checkSize(int64_t Width, int64_t Height) {
  constexpr int64_t MostPixels = int64_t{1} << 27;
  constexpr int64_t LongestSide = int64_t{1} << 20;
  bool IsEmpty = Width <= 0 || Height <= 0;
  if (!IsEmpty && std::max(Width, Height) <= LongestSide &&
      Width * Height <= MostPixels)
    return Error::success();
  return error(text("a picture of {0} x {1} pixels is {2}", Width, Height,
                    IsEmpty ? "empty" : "too large"),
               text("it must have from 1 to {0} pixels, and at most {1} on a "
                    "side",
                    MostPixels, LongestSide));
}

Expected<Bitmap> Bitmap::make(int64_t Width, int64_t Height) {
  TC_CHECK(checkSize(Width, Height));
  return Bitmap{static_cast<int>(Width), static_cast<int>(Height),
                std::string(Width * Height * PixelBytes, '\0')};
}

/// \p Holder is a JPEG file, or the contents of its EXIF segment.
static int orientationOf(StringRef Holder) {
  std::unique_ptr<ExifData, void (*)(ExifData *)> Tags(
      exif_data_new_from_data(Holder.bytes_begin(), Holder.size()),
      exif_data_unref);
  const ExifEntry *Entry =
      Tags ? exif_content_get_entry(Tags->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION)
           : nullptr;
  if (!Entry || Entry->format != EXIF_FORMAT_SHORT || Entry->size < 2)
    return 1;
  return exif_get_short(Entry->data, exif_data_get_byte_order(Tags.get()));
}

namespace {

/// libpng's simplified API will not do: it always corrects the gamma, and
/// garbles 16-bit files that are interlaced.
class PngReader {
public:
  explicit PngReader(StringRef Contents) : Unread(Contents) {
    png_set_read_fn(Png, this, supply);
    png_set_user_limits(Png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  }
  PngReader(const PngReader &) = delete;
  PngReader &operator=(const PngReader &) = delete;
  ~PngReader() { png_destroy_read_struct(&Png, &Info, nullptr); }

  Expected<Bitmap> read() {
    TC_CHECK(attempt([&] { png_read_info(Png, Info); }));
    TC_TRY(Bitmap Picture, Bitmap::make(png_get_image_width(Png, Info),
                                        png_get_image_height(Png, Info)));
    TC_CHECK(attempt([&] { readPixels(Picture); }));
    png_uint_32 Size = 0;
    if (png_bytep Tags = nullptr; png_get_eXIf_1(Png, Info, &Size, &Tags))
      Picture.Orientation = orientationOf(
          std::string("Exif\0\0", 6) + llvm::toStringRef({Tags, Size}).str());
    return Picture;
  }

private:
  /// libpng jumps out of \p Step when it fails, so that must own nothing.
  Error attempt(function_ref<void()> Step) {
    if (setjmp(png_jmpbuf(Png)) != 0)
      return error("this PNG file is cut short or damaged: " + Problem);
    Step();
    return Error::success();
  }

  void readPixels(Bitmap &Into) {
    png_set_expand(Png);
    png_set_strip_16(Png);
    png_set_gray_to_rgb(Png);
    png_set_add_alpha(Png, UINT8_MAX, PNG_FILLER_AFTER);
    int Passes = png_set_interlace_handling(Png);
    png_read_update_info(Png, Info);
    for (int Pass = 0; Pass < Passes; ++Pass)
      for (int Y = 0; Y < Into.Height; ++Y)
        png_read_row(Png, Into.at(0, Y), nullptr);
    png_read_end(Png, Info);
  }

  static void supply(png_structp From, png_bytep Into, size_t Count) {
    StringRef &Rest = static_cast<PngReader *>(png_get_io_ptr(From))->Unread;
    if (Count > Rest.size())
      png_error(From, "it ends too early");
    std::copy_n(Rest.bytes_begin(), Count, Into);
    Rest = Rest.drop_front(Count);
  }

  static void stop(png_structp From, png_const_charp Why) {
    static_cast<PngReader *>(png_get_error_ptr(From))->Problem = Why;
    png_longjmp(From, 1);
  }

  StringRef Unread;
  std::string Problem;
  // Its warnings are about chunks that hold no pixels.
  png_structp Png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, stop,
                                           [](png_structp, png_const_charp) {});
  png_infop Info = png_create_info_struct(Png);
};

} // namespace

Expected<Bitmap> decodePng(StringRef Contents) {
  return PngReader(Contents).read();
}

/// Whether libjpeg's \p Warning is for a slip that cameras and editors make,
/// and that leaves the picture whole. Stray bytes after a header may not:
/// damage within a scan also makes it end before its data does.
static bool isHarmless(StringRef Warning, bool IsInHeader) {
  return (IsInHeader && Warning.contains("extraneous bytes")) ||
         Warning.contains("Invalid SOS parameters") ||
         Warning.contains("unknown JFIF revision") ||
         Warning.contains("Unknown Adobe color");
}

/// JPEG files store the light that each ink lets through.
static void convertFromCmyk(Bitmap &Picture) {
  for (int64_t I = 0; I < int64_t{Picture.Width} * Picture.Height; ++I) {
    unsigned char *Pixel = Picture.at(I);
    for (int C = 0; C < 3; ++C)
      Pixel[C] = ((Pixel[C] * Pixel[3]) + (UINT8_MAX / 2)) / UINT8_MAX;
    Pixel[3] = UINT8_MAX;
  }
}

Expected<Bitmap> decodeJpeg(StringRef Contents, StringRef Place) {
  // TurboJPEG keeps only its first warning, so a slip would hide that the file
  // is cut short. Further start markers make reading past the end an error.
  // They outlast a segment that was cut, and takes them for its data.
  constexpr size_t LongestSegment = 1 << 16;
  std::string Fenced = Contents.str();
  while (Fenced.size() <= Contents.size() + LongestSegment)
    Fenced += "\xff\xd8";
  ArrayRef<uint8_t> File = llvm::arrayRefFromStringRef(Fenced);
  std::unique_ptr<void, int (*)(tjhandle)> Reader(tjInitDecompress(),
                                                  tjDestroy);
  auto Damaged = [](StringRef Why) {
    return error("this JPEG file is cut short or damaged: " +
                     (Why.contains("two SOI") ? "it ends too early" : Why),
                 "if a viewer shows it whole, save it again from there");
  };
  std::string Slip;
  auto Check = [&](int Status, bool IsInHeader) -> Error {
    StringRef Why = tjGetErrorStr2(Reader.get());
    // Decoding reads the header again, and repeats its warning.
    if (Status == 0 || Why == Slip)
      return Error::success();
    Slip = Why;
    return isHarmless(Why, IsInHeader) ? Error::success() : Damaged(Why);
  };
  int Width = 0;
  int Height = 0;
  int Subsampling = 0;
  int Colors = 0;
  TC_CHECK(Check(tjDecompressHeader3(Reader.get(), File.data(), File.size(),
                                     &Width, &Height, &Subsampling, &Colors),
                 /*IsInHeader=*/true));
  if (Width == 0)
    return Damaged("it holds no picture");
  TC_TRY(Bitmap Picture, Bitmap::make(Width, Height));
  bool IsCmyk = Colors == TJCS_CMYK || Colors == TJCS_YCCK;
  TC_CHECK(
      Check(tjDecompress2(Reader.get(), File.data(), File.size(), Picture.at(),
                          Width, 0, Height, IsCmyk ? TJPF_CMYK : TJPF_RGBA,
                          TJFLAG_LIMITSCANS),
            /*IsInHeader=*/false));
  if (!Slip.empty())
    warn(Place, "this JPEG file is read despite a flaw: " + Slip);
  if (IsCmyk)
    convertFromCmyk(Picture);
  Picture.Orientation = orientationOf(Contents);
  return Picture;
}

} // namespace tensorc
