// Headers are valid C++, and give their functions C linkage.
#include "types.h"

#include "Check.h"

int main() {
  tensorc_session *Session = nullptr;
  CHECK(dense_create(nullptr, &Session) == TENSORC_OK);
  CHECK(runsCorrectly(dense_run, Session));
  dense_destroy(Session);
  CHECK_TEXT(types_describe(), "\"module\":\"types\"");
}
