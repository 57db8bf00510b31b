#include "dnnl/Library.h"

#include "Support/Embedded.h"
#include "dnnl/Steps.h"

namespace tensorc::embedded {
extern const Folder DnnlFiles;
} // namespace tensorc::embedded

namespace tensorc::dnnl {

const offload::Library &library() {
  static constexpr offload::Library Own{
      "dnnl", [](const graph::Node &Root) { return startStep(Root).Refusal; },
      [](const offload::Pattern &Start, const graph::Node &Next) {
        Step So = stepOf(Start);
        return fuse(So, Next);
      },
      encode,
      [](const Platform &On) -> StringRef {
        return embedded::DnnlFiles[text("dnnl-{0}.bc", On.Name)];
      }};
  return Own;
}

} // namespace tensorc::dnnl
