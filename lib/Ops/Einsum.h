#pragma once

#include "Ops/Definition.h"

namespace tensorc::ops {

Error einsum(Definition &D);

} // namespace tensorc::ops
