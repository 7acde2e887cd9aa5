//===- Rows.cpp - Routing and combining, on their own ---------------------===//

#include "Planner.h"
#include "gg/Dialect/GroupedMM/GroupedMM.h"

using namespace mlir;
using namespace gg;
using namespace gg::calls;

/// The tokens, and the sorted rows.
constexpr StringRef kDynamic = "TR";

void calls::planRoute(Planner &planner, const GgRowOptions &options) {
  const Tensor ids = planner[GG_ROUTE_IDS], weights = planner[GG_ROUTE_WEIGHTS];
  if (!planner.require(GG_ROUTE_IDS, 2, 2) || (weights && !planner.require(GG_ROUTE_WEIGHTS, 2, 2)))
    return;
  const int64_t rows = ids.shape[0] * ids.shape[1];
  if (options.groups < 0 || options.groups > kMaxGroups || rows > kMaxExtent)
    return (void)planner.fail("there must be from 0 to " + Twine(kMaxGroups) +
                              " groups, and at most " + Twine(kMaxExtent) + " ids");
  auto result = [&](int index, GgType type, const Shape &shape, StringRef dims) {
    return rowsOf(planner.result(index, type, shape, 1), dims, kDynamic);
  };
  planner.launch({"route",
                  {rowsOf(ids, "TJ", kDynamic), rowsOf(weights, "TJ", kDynamic)},
                  {result(GG_ROUTE_OFFSETS, GG_I32, {options.groups}, "G"),
                   result(GG_ROUTE_TOKENS, GG_I32, {rows}, "R"),
                   result(GG_ROUTE_POSITIONS, GG_I32, ids.shape, "TJ"),
                   weights ? result(GG_ROUTE_SORTED_WEIGHTS, GG_F32, {rows}, "R") : Argument()}},
                 [](ImplicitLocOpBuilder &b, ArrayRef<Value> given, ArrayRef<Type> types) {
                   return Values(grouped_mm::RouteOp::create(b, types[0], types[1], types[2],
                                                             types[3], given[0], given[1], Value(),
                                                             StringAttr())
                                     ->getResults());
                 });
}

void calls::planCombine(Planner &planner, const GgRowOptions &) {
  const Tensor rows = planner[GG_COMBINE_ROWS], positions = planner[GG_COMBINE_POSITIONS],
               weights = planner[GG_COMBINE_WEIGHTS], given = planner[GG_COMBINE_OUT];
  if (!planner.require(GG_COMBINE_ROWS, 2, 2) || !planner.require(GG_COMBINE_POSITIONS, 2, 2) ||
      (weights && !planner.require(GG_COMBINE_WEIGHTS, 2, 2)))
    return;
  const Tensor out = planner.result(GG_COMBINE_OUT, given ? given.type : rows.type,
                                    {positions.shape[0], rows.shape[1]}, 1);
  planner.launch({"combine",
                  {rowsOf(rows, "RH", kDynamic, true), rowsOf(positions, "TJ", kDynamic),
                   rowsOf(weights, "TJ", kDynamic)},
                  {rowsOf(out, "TH", kDynamic, true)}},
                 [](ImplicitLocOpBuilder &b, ArrayRef<Value> values, ArrayRef<Type> types) {
                   return Values{grouped_mm::CombineOp::create(b, types[0], values[0], values[1],
                                                               values[2], StringAttr())};
                 });
}
