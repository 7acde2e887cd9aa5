//===- Matchers.h - Expectations of a Status --------------------*- C++ -*-===//

#ifndef GG_TEST_UNIT_HOST_MATCHERS_H
#define GG_TEST_UNIT_HOST_MATCHERS_H

#include "gg/Runtime/Status.h"

#include <gmock/gmock.h>

namespace gg {

inline void PrintTo(const Status &status, std::ostream *out) {
  *out << "status " << status.code << ": " << status.message;
}

inline testing::Matcher<Status> succeeds() { return testing::Field(&Status::code, GG_OK); }

inline testing::Matcher<Status> fails(GgStatus code, const std::string &words) {
  return testing::AllOf(testing::Field(&Status::code, code),
                        testing::Field(&Status::message, testing::HasSubstr(words)));
}

} // namespace gg

#endif // GG_TEST_UNIT_HOST_MATCHERS_H
