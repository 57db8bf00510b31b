// PNG and JPEG files as a model's input.
#pragma once

#include "TensorIO/TensorFiles.h"

namespace tensorc {

bool isImage(StringRef Contents);
/// An error that names the format, for a picture that is not a PNG or a JPEG.
Error refuseOtherImage(StringRef Contents);
/// The picture as u8[height, width, 4] in the order RGBA, upright. \p Place is
/// for warnings.
Expected<Array> readImage(StringRef Contents, StringRef Place);
/// \p Image as the input \p Wanted, scaled to each of its sizes that is fixed.
/// \p Order is that of --pixels, or empty.
Expected<Array> fitImage(const Array &Image, const Port &Wanted,
                         StringRef Order);

} // namespace tensorc
