//===- Recipes.h - Scales as callers of PyTorch's scaled products lay them out --*- C++ -*-===//

#ifndef GG_LIB_CALLS_RECIPES_H
#define GG_LIB_CALLS_RECIPES_H

#include "Formats.h"

namespace gg::calls {

/// How a product divides its operands of rank 2.
struct Division {
  Tensor offsets;
  bool alongK = false;
};

/// All of a quantized operand but its data.
struct Parts {
  GgFormat format;
  Tensor scale, factor;
};

/// If the format's name is a recipe's, it becomes that of a format, and the scales take its shapes.
void followRecipe(Planner &planner, const Tensor &data, const Division &division, Parts &parts);

/// The plain [rows, blocks] of flat scales that were swizzled group by group, each group padded to
/// whole tiles. What the groups would need from past their end is NaN.
Tensor unswizzleGroups(Planner &planner, const Tensor &tiles, const Division &division,
                       int64_t rows, int64_t blocks, int64_t blockK);

} // namespace gg::calls

#endif // GG_LIB_CALLS_RECIPES_H
