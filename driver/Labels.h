// The names of a classifier's classes, from `--labels` or from the model.
#pragma once

#include "TensorIO/TensorFiles.h"

namespace tensorc::driver {

/// Reads a label from each line, or JSON.
Expected<ClassLabels> readLabels(StringRef Path);
/// An error unless there is a label for each score of \p Output.
Error checkLabels(const ClassLabels &Labels, const Array &Output);
/// The class that element \p Index of \p Output stands for, or nothing.
std::string labelAt(const ClassLabels &Labels, const Array &Output,
                    int64_t Index);

} // namespace tensorc::driver
