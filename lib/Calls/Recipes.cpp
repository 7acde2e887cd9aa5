//===- Recipes.cpp - Scales as callers of PyTorch's scaled products lay them out -===//

#include "Recipes.h"

#include "Maps.h"
#include "gg/Target/Staging.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace gg;
using namespace gg::calls;
using llvm::alignTo;
using llvm::formatv;

namespace {

struct Recipe {
  StringRef name;
  const char *forFp8, *forFp4;
};

constexpr Recipe kRecipes[] = {
    {"TensorWise", "fp8_tensor", nullptr},    {"RowWise", "fp8_row", nullptr},
    {"BlockWise1x128", "fp8_1x128", nullptr}, {"BlockWise128x128", "fp8_128x128", nullptr},
    {"BlockWise1x32", "mxfp8", "mxfp4"},      {"BlockWise1x16", nullptr, "nvfp4"}};

class Follower {
public:
  Follower(Planner &planner, const Tensor &data, const Division &division, Parts &parts)
      : planner(planner), data(data), division(division), parts(parts), scale(parts.scale),
        recipe(parts.format.name), letter(parts.format.transposed ? 'b' : 'a'),
        packed(bool(reinterpret(data, GG_E2M1_PAIR))), leading(ArrayRef(data.shape).drop_back(2)),
        rows(data.shape.end()[-2]), k(data.shape.back() * (packed ? 2 : 1)),
        groups(leading.empty() ? division.offsets.shape[0] : leading[0]) {}

  void follow(const Recipe &found) {
    const int32_t swizzle = std::exchange(parts.format.swizzled, GG_PLAIN);
    parts.format.name = packed ? found.forFp4 : found.forFp8;
    if (!parts.format.name)
      return (void)planner.fail(
          formatv("mat_{0} is {1}, which has no {2}", letter, describe(data.type), recipe));
    const Format format = *Format::find(parts.format);
    if (!hasType(scale, format.scaleType, recipe) ||
        (parts.factor && !(hasType(parts.factor, GG_F32, "TensorWise") && flatten(parts.factor))))
      return;
    if (format.scaleType != GG_F32)
      followSmallBlocks(format, swizzle);
    else if (swizzle == GG_SWIZZLED)
      planner.fail(formatv("scale_{0} cannot be swizzled for {1}", letter, recipe));
    else if (format.blockRows == 0)
      followTensorWise();
    else if (format.blockK == 0)
      followRowWise();
    else
      followLargeBlocks(format);
  }

private:
  bool hasType(const Tensor &given, int32_t wanted, StringRef name) {
    return reinterpret(given, wanted) ||
           planner.fail(formatv("scale_{0} must be {1} for {2}, not {3}", letter,
                                either(typesFor(wanted)), name, describe(given.type)));
  }

  bool refuse(const Tensor &given, StringRef name, const std::string &wanted) {
    return planner.fail(
        formatv("for {0} and mat_{1} of shape {2}{3}, scale_{1} must have shape {4}, not {5}", name,
                letter, describe(data.transposed(letter == 'b').shape),
                packed ? formatv(" (K is {0}: a byte holds two elements)", k).str() : "", wanted,
                describe(given.shape)));
  }

  Shape stacked(std::initializer_list<int64_t> sizes) const {
    Shape shape = leading;
    shape.append(sizes);
    return shape;
  }

  /// One value, or one for each group.
  bool flatten(Tensor &values) {
    if (values.size() != 1 && values.size() != groups)
      return refuse(values, "TensorWise", "[1] or " + describe(Shape{groups}));
    values = planner.reshape(values, {values.size()});
    return true;
  }

  void followTensorWise() {
    if (!flatten(scale))
      return;
    // Of a matrix, only the global scale can differ between groups.
    if (leading.empty() && scale.size() != 1) {
      if (!parts.factor || parts.factor.size() != 1) {
        scale = parts.factor ? multiply(scale, parts.factor) : scale;
        parts.factor = one();
      }
      std::swap(scale, parts.factor);
    }
    if (scale.size() == 1)
      scale.shape = leading, scale.strides.assign(leading.size(), 0);
  }

  Tensor one() {
    const Tensor result = planner.temporary(GG_F32, {1});
    launchMap(planner, {"one", {}, {rowsOf(result, "_", "")}}, [](MapBuilder &b) {
      return Values{arith::ConstantOp::create(b, b.getF32FloatAttr(1))};
    });
    return result;
  }

  Tensor multiply(const Tensor &left, const Tensor &right) {
    const Tensor result = planner.temporary(GG_F32, left.shape);
    launchMap(
        planner,
        {"multiply", {rowsOf(left, "G", ""), rowsOf(right, "G", "")}, {rowsOf(result, "G", "")}},
        [](MapBuilder &b) {
          return Values{
              arith::MulFOp::create(b, b.read(0, b.position(0)), b.read(1, b.position(0)))};
        });
    return result;
  }

  void followRowWise() {
    // The second is what a reduction with keepdim leaves.
    const Shape plain = stacked({rows}),
                kept = letter == 'a' ? stacked({rows, 1}) : stacked({1, rows});
    if (scale.shape == plain || scale.shape == kept) {
      scale = planner.reshape(scale, plain);
    } else if (!division.alongK) {
      refuse(scale, recipe, describe(plain));
    } else if (scale.shape == Shape{groups * rows} || scale.shape == Shape{groups, rows}) {
      parts.format.name = "fp8_group_row";
      scale = planner.reshape(scale, {groups, rows});
    } else {
      refuse(scale, recipe, describe(Shape{groups * rows}) + " or " + describe(plain));
    }
  }

  void followLargeBlocks(const Format &format) {
    const Shape plain = format.scaleShape(leading, rows, k);
    const int64_t down = plain.end()[-2], across = plain.back();
    const Shape wanted =
        format.blockRows == 1 ? plain : stacked({int64_t(alignTo(across, 4)), down});
    if (scale.shape != wanted && (format.blockRows == 1 || scale.shape != stacked({across, down})))
      return (void)refuse(scale, recipe, describe(wanted));
    scale = scale.transposed(format.blockRows != 1);
    scale.shape = plain;
  }

  void followSmallBlocks(const Format &format, int32_t swizzle) {
    const Shape plain = format.scaleShape(leading, rows, k);
    const int64_t blocks = plain.back();
    const Shape padded = {int64_t(alignTo(rows, kSwizzledRows)),
                          int64_t(alignTo(blocks, kSwizzledBlocks))};
    const int64_t size = padded[0] * padded[1];
    // PyTorch takes the scales of FP4 as swizzled, whatever it is told.
    if (swizzle == GG_BY_SHAPE && packed && scale.shape == plain && plain == padded)
      return (void)planner.fail(formatv(
          "swizzle_{0} is needed: scales of shape {1} fit either layout", letter, describe(plain)));
    if (swizzle == GG_SWIZZLED || (swizzle == GG_BY_SHAPE && scale.shape != plain))
      return followSwizzled(format, padded, blocks);
    if (swizzle == GG_PADDED && scale.shape == stacked({size})) {
      scale = planner.reshape(scale, stacked({padded[0], padded[1]}));
      scale.shape = plain;
    } else if (scale.shape == stacked({rows * blocks})) {
      scale = planner.reshape(scale, plain);
    } else if (scale.shape != plain) {
      refuse(scale, format.name + std::string(" without a swizzle"), describe(plain));
    }
  }

  void followSwizzled(const Format &format, const Shape &padded, int64_t blocks) {
    const std::string name = std::string("swizzled ") + format.name;
    const int64_t size = padded[0] * padded[1];
    if (!leading.empty() && scale.size() != groups * size)
      return (void)refuse(scale, name, describe(Shape{groups, size}));
    if (scale.size() < size && leading.empty())
      return (void)refuse(scale, name, describe(padded) + ", plus the groups' padding");
    scale = reinterpret(planner.reshape(scale, {scale.size()}), format.scaleType);
    if (leading.empty())
      scale = unswizzleGroups(planner, scale, division, rows, blocks, format.blockK);
    else
      parts.format.swizzled = GG_SWIZZLED;
  }

  Planner &planner;
  const Tensor &data;
  const Division &division;
  Parts &parts;
  Tensor &scale;
  const StringRef recipe;
  const char letter;
  const bool packed;
  const Shape leading;
  const int64_t rows, k, groups;
};

} // namespace

void calls::followRecipe(Planner &planner, const Tensor &data, const Division &division,
                         Parts &parts) {
  for (const Recipe &recipe : kRecipes)
    if (recipe.name == parts.format.name)
      return Follower(planner, data, division, parts).follow(recipe);
}
