// From the bytes of a PNG or JPEG file to its pixels.
#pragma once

#include "Support/Diagnostic.h"

namespace tensorc {

/// Rows of pixels, each of which is RGBA.
struct Bitmap {
  static constexpr int PixelBytes = 4;

  /// An error if a picture may not have this size.
  static Error checkSize(int64_t Width, int64_t Height);
  static Expected<Bitmap> make(int64_t Width, int64_t Height);

  unsigned char *at(int64_t X = 0, int64_t Y = 0) {
    return reinterpret_cast<unsigned char *>(Data.data()) +
           (((Y * Width) + X) * PixelBytes);
  }

  int Width = 0;
  int Height = 0;
  std::string Data;
  /// EXIF's number for how the camera was held. One is upright.
  int Orientation = 1;
};

/// These give the samples as they are stored, with no gamma or colour profile
/// applied, since that is what models are trained on.
Expected<Bitmap> decodePng(StringRef Contents);
/// \p Place is for warnings.
Expected<Bitmap> decodeJpeg(StringRef Contents, StringRef Place);

} // namespace tensorc
