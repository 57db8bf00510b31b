#include "TensorIO/Decoders.h"

#include "Support/Warning.h"

#include <libexif/exif-data.h>
#include <png.h>

// libjpeg's headers need these first, in this order.
#include <csetjmp>
#include <cstdio>

#include <jpeglib.h>

#include <jerror.h>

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

/// What a JPEG file's EXIF segment starts with.
static constexpr StringRef ExifSignature("Exif\0\0", 6);

static int orientationOf(StringRef Segment) {
  std::unique_ptr<ExifData, void (*)(ExifData *)> Tags(
      exif_data_new_from_data(Segment.bytes_begin(), Segment.size()),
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
          (ExifSignature + llvm::toStringRef({Tags, Size})).str());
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

/// JPEG files store the light that each ink lets through.
static void convertFromCmyk(Bitmap &Picture) {
  for (int64_t I = 0; I < int64_t{Picture.Width} * Picture.Height; ++I) {
    unsigned char *Pixel = Picture.at(I);
    for (int C = 0; C < 3; ++C)
      Pixel[C] = ((Pixel[C] * Pixel[3]) + (UINT8_MAX / 2)) / UINT8_MAX;
    Pixel[3] = UINT8_MAX;
  }
}

namespace {

class JpegReader {
public:
  explicit JpegReader(StringRef Contents) : Contents(Contents) {
    Jpeg.err = jpeg_std_error(&Errors);
    Jpeg.client_data = this;
    Errors.error_exit = stop;
    Errors.emit_message = notice;
  }
  JpegReader(const JpegReader &) = delete;
  JpegReader &operator=(const JpegReader &) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&Jpeg); }

  Expected<Bitmap> read(StringRef Place) {
    TC_CHECK(attempt([&] { readHeader(); }));
    TC_TRY(Bitmap Picture, Bitmap::make(Jpeg.image_width, Jpeg.image_height));
    Picture.Orientation = orientationOf(exifSegment());
    bool IsCmyk = Jpeg.out_color_space == JCS_CMYK;
    if (!IsCmyk)
      Jpeg.out_color_space = JCS_EXT_RGBA;
    TC_CHECK(attempt([&] { readPixels(Picture); }));
    if (IsCmyk)
      convertFromCmyk(Picture);
    if (!Problem.empty())
      warn(Place, "this JPEG file is read despite a flaw: " + Problem);
    return Picture;
  }

private:
  /// libjpeg jumps out of \p Step when it fails, so that must own nothing.
  Error attempt(function_ref<void()> Step) {
    if (setjmp(Failure) != 0)
      return error("this JPEG file is cut short or damaged: " + Problem,
                   "if a viewer shows it whole, save it again from there");
    Step();
    return Error::success();
  }

  void readHeader() {
    jpeg_create_decompress(&Jpeg);
    jpeg_mem_src(&Jpeg, Contents.bytes_begin(), Contents.size());
    jpeg_save_markers(&Jpeg, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(&Jpeg, /*require_image=*/TRUE);
    Jpeg.progress = &Progress;
  }

  [[nodiscard]] StringRef exifSegment() const {
    for (const auto *Saved = Jpeg.marker_list; Saved; Saved = Saved->next)
      if (StringRef Segment =
              llvm::toStringRef({Saved->data, Saved->data_length});
          Segment.starts_with(ExifSignature))
        return Segment;
    return {};
  }

  void readPixels(Bitmap &Into) {
    jpeg_start_decompress(&Jpeg);
    for (int Y = 0; Y < Into.Height; ++Y) {
      JSAMPROW Row = Into.at(0, Y);
      jpeg_read_scanlines(&Jpeg, &Row, 1);
    }
    jpeg_finish_decompress(&Jpeg);
  }

  /// Whether the latest warning is for a slip that cameras and editors make,
  /// and that leaves the picture whole. Stray bytes after the header may not:
  /// damage within a scan also makes it end before its data does.
  [[nodiscard]] bool isHarmless() const {
    return (Errors.msg_code == JWRN_EXTRANEOUS_DATA &&
            Jpeg.input_scan_number == 0) ||
           llvm::is_contained(
               {JWRN_NOT_SEQUENTIAL, JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM},
               Errors.msg_code);
  }

  static JpegReader &readerOf(j_common_ptr From) {
    return *static_cast<JpegReader *>(From->client_data);
  }

  static void keepMessage(j_common_ptr From) {
    std::array<char, JMSG_LENGTH_MAX> Text{};
    From->err->format_message(From, Text.data());
    readerOf(From).Problem = From->err->msg_code == JWRN_JPEG_EOF
                                 ? "it ends too early"
                                 : Text.data();
  }

  static void stop(j_common_ptr From) {
    keepMessage(From);
    std::longjmp(readerOf(From).Failure, 1);
  }

  /// A negative \p Level is a warning, and the others only trace.
  static void notice(j_common_ptr From, int Level) {
    if (Level < 0)
      (readerOf(From).isHarmless() ? keepMessage : stop)(From);
  }

  /// A scan of a few bytes can cost a pass over the whole picture.
  static void limitScans(j_common_ptr From) {
    constexpr int MostScans = 500;
    JpegReader &Own = readerOf(From);
    if (Own.Jpeg.input_scan_number <= MostScans)
      return;
    Own.Problem = text("it has more than {0} scans", MostScans);
    std::longjmp(Own.Failure, 1);
  }

  StringRef Contents;
  std::string Problem;
  std::jmp_buf Failure{};
  jpeg_error_mgr Errors{};
  jpeg_progress_mgr Progress{.progress_monitor = limitScans};
  jpeg_decompress_struct Jpeg{};
};

} // namespace

Expected<Bitmap> decodeJpeg(StringRef Contents, StringRef Place) {
  return JpegReader(Contents).read(Place);
}

} // namespace tensorc
