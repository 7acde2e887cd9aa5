//===- BlockChecks.cpp - Whether a block's tensors fit together -----------===//

#include "BlockChecks.h"

#include "gg/Runtime/LaunchPlan.h"

#include "llvm/Support/FormatVariadic.h"

using namespace gg;
using namespace gg::calls;
using llvm::formatv;

namespace {

bool fit(int64_t hidden, const Shape &up, const Shape &down) {
  return up[0] == down[0] && up[1] == hidden && down[2] == hidden &&
         (up[2] == 2 * down[1] || up[2] == down[1]);
}

void checkChoices(Planner &planner) {
  const Shape x = planner[GG_MOE_X].shape, ids = planner[GG_MOE_IDS].shape,
              weights = planner[GG_MOE_WEIGHTS].shape;
  if (x[0] != ids[0] || weights != ids)
    planner.fail(formatv("x must be [..., hidden], and expert_ids and expert_weights both "
                         "[..., top], but they are {0}, {1} and {2}",
                         describe(x), describe(ids), describe(weights)));
  if (ids[1] == 0)
    planner.fail("only the number of tokens may be 0, but expert_ids is " + describe(ids));
  if (ids[0] * ids[1] > kMaxExtent)
    planner.fail(
        formatv("expert_ids is {0}, past the limit of {1} ids", describe(ids), kMaxExtent));
}

void checkDispatch(Planner &planner, int64_t groups) {
  const Shape x = planner[GG_MOE_X].shape, leading(x.begin(), x.end() - 1);
  if (x.size() == 3 && x[0] != groups)
    planner.fail(formatv("rows must be [{0}, capacity, hidden] for as many experts, not {1}",
                         groups, describe(x)));
  if (const Shape given = planner[GG_MOE_OFFSETS].shape; given[0] != groups)
    planner.fail(formatv("{0} must have shape [{1}], not {2}", x.size() == 3 ? "counts" : "offs",
                         groups, describe(given)),
                 GG_INVALID_OFFSETS);
  if (const Tensor weights = planner[GG_MOE_WEIGHTS]; weights && weights.shape != leading)
    planner.fail("row_weights must have shape " + describe(leading) + ", not " +
                 describe(weights.shape));
}

/// `up` has the gate's columns too.
void checkMatrices(Planner &planner, const Shape &up, const Shape &down) {
  const Shape x = planner[GG_MOE_X].shape;
  if (!fit(x.back(), up, down))
    planner.fail(formatv("for x of {0}, w_up must be [experts, {1}, inner or 2 inner] and w_down "
                         "[experts, inner, {1}], but they are {2} and {3}{4}",
                         describe(x), x.back(), describe(up), describe(down),
                         fit(x.back(), {up[0], up[2], up[1]}, {down[0], down[2], down[1]})
                             ? "; pass their `.mT`"
                             : ""));
  if (llvm::is_contained(down, 0))
    planner.fail("only the number of tokens may be 0, but w_down is " + describe(down));
  for (const int index : {GG_MOE_BIAS_UP, GG_MOE_BIAS_DOWN}) {
    const Shape wanted = {up[0], index == GG_MOE_BIAS_UP ? up[2] : down[2]};
    if (const Tensor bias = planner[index]; bias && bias.shape != wanted)
      planner.fail(planner.nameOf(index) + " must have shape " + describe(wanted) + ", not " +
                   describe(bias.shape));
  }
}

void checkAdapter(Planner &planner, int first, const Shape &weights) {
  const Shape a = planner[first].shape, b = planner[first + 1].shape;
  if (planner[first] && (a[2] == 0 || a != Shape{weights[0], weights[1], a[2]} ||
                         b != Shape{weights[0], a[2], weights[2]}))
    planner.fail(formatv("{0} must be [{1}, {2}, rank] and its b [{1}, rank, {3}], with a rank of "
                         "at least 1, but they are {4} and {5}",
                         planner.nameOf(first), weights[0], weights[1], weights[2], describe(a),
                         describe(b)));
}

} // namespace

bool calls::hasTypesAndRanks(Planner &planner) {
  const bool sorted = bool(planner[GG_MOE_OFFSETS]);
  auto optional = [&](int index, int least, int most) {
    return !planner[index] || planner.require(index, least, most);
  };
  auto pair = [&](int first) {
    return !(planner[first] || planner[first + 1]) ||
           (planner.require(first, 3, 3) && planner.require(first + 1, 3, 3));
  };
  for (const int index : {GG_MOE_X, GG_MOE_WEIGHTS, GG_MOE_BIAS_UP, GG_MOE_BIAS_DOWN})
    planner.allow(index, kFloats);
  if (sorted && planner[GG_MOE_IDS])
    return planner.fail("a block takes expert_ids, or else offsets or counts");
  return planner.allow(GG_MOE_IDS, kIndices) && planner.allow(GG_MOE_OFFSETS, kIndices) &&
         planner.allow(GG_MOE_PARAMETERS, GG_F32) && planner.require(GG_MOE_X, 2, 2 + sorted) &&
         (sorted ? optional(GG_MOE_OFFSETS, 1, 1) && optional(GG_MOE_WEIGHTS, 1, 2)
                 : planner.require(GG_MOE_IDS, 2, 2) && planner.require(GG_MOE_WEIGHTS, 2, 2)) &&
         planner.require(GG_MOE_UP, 3, 3) && planner.require(GG_MOE_DOWN, 3, 3) &&
         optional(GG_MOE_GATE, 3, 3) && pair(GG_MOE_LORA_UP_A) && pair(GG_MOE_LORA_DOWN_A) &&
         optional(GG_MOE_PARAMETERS, 1, 1);
}

void calls::checkBlock(Planner &planner, const GgMoeOptions &options, const Operand &up,
                       const Operand &down, const Operand *gate) {
  const int frozen = (up.isQuantized() ? 1 << GG_MOE_UP | 1 << GG_MOE_GATE : 0) |
                     (down.isQuantized() ? 1 << GG_MOE_DOWN : 0);
  for (const int index : {GG_MOE_UP, GG_MOE_DOWN, GG_MOE_GATE, GG_MOE_LORA_UP_A, GG_MOE_LORA_UP_B,
                          GG_MOE_LORA_DOWN_A, GG_MOE_LORA_DOWN_B})
    if (!(frozen >> index & 1))
      planner.allow(index, planner[GG_MOE_X].type,
                    "; give it the type of x, or call under autocast");
  Shape whole = up.shape();
  if (gate && (gate->shape() != whole || options.interleaved))
    planner.fail(formatv("a gate and an up that are two tensors must have one shape and cannot be "
                         "interleaved, but they are {0} and {1}",
                         describe(gate->shape()), describe(whole)));
  if (gate && whole[2] != down.shape()[1])
    planner.fail(formatv("gate and up must be [experts, hidden, inner] and w_down [experts, inner, "
                         "hidden], but they are {0} and {1}",
                         describe(whole), describe(down.shape())));
  whole[2] *= gate ? 2 : 1;
  planner[GG_MOE_OFFSETS] ? checkDispatch(planner, whole[0]) : checkChoices(planner);
  checkMatrices(planner, whole, down.shape());
  checkAdapter(planner, GG_MOE_LORA_UP_A, whole);
  checkAdapter(planner, GG_MOE_LORA_DOWN_A, down.shape());
  if (options.interleaved && whole[2] == down.shape()[1])
    planner.fail("interleaved needs a w_up with twice as many columns as w_down has rows");
  if (options.tokenFormat && llvm::StringRef(options.tokenFormat) != "fp8_1x128")
    planner.fail("token_format must be fp8_1x128, not '" +
                 llvm::StringRef(options.tokenFormat).take_front(80) + "'");
  if (options.tokenFormat && !(up.fitsFp8() && down.fitsFp8()))
    planner.fail("token_format needs w_up and w_down in FP8 or mxfp4");
  if (options.gradients & frozen || unsigned(options.gradients) >> GG_MOE_IDS)
    planner.fail("only the tensors before the ids have gradients, and quantized weights have none");
}
