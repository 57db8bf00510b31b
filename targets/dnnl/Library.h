// Offloading to oneDNN.
#pragma once

#include "Offload/Library.h"

namespace tensorc::dnnl {

const offload::Library &library();

} // namespace tensorc::dnnl
