//===- CallAttributes.h - What generated code tells ggCall ------*- C++ -*-===//

#ifndef GG_EMBEDDING_CALLATTRIBUTES_H
#define GG_EMBEDDING_CALLATTRIBUTES_H

namespace gg {

/// On the function of a call: its tensors take the layouts that the buffers turn out to have.
constexpr const char *kAnyLayoutAttribute = "gg.any_layout";
/// Beside it: two FP4 elements share a byte. Otherwise each has its own, as upstream lowers a
/// memref.
constexpr const char *kPackedFp4Attribute = "gg.packed_fp4";

} // namespace gg

#endif // GG_EMBEDDING_CALLATTRIBUTES_H
