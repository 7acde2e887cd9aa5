//===- RowOps.td - Ops on rows, around the products --------*- tablegen -*-===//
//
// Each of these is a kernel of its own. Every tensor is row-major. Those that the descriptions call
// matrices may have a `#grouped_mm.layout`; the others are aligned to one element. So may the scale
// of `quantize`, unless it is swizzled or for whole rows. It may be column-major, as may the input.
//
//===----------------------------------------------------------------------===//

/// `--gg-select-config` records the `target`.
class GroupedMM_RowOp<string mnemonic, dag inputs, list<Trait> traits = []>
    : Op<GroupedMM_Dialect, mnemonic, !listconcat([Pure], traits)> {
  let arguments = !con(inputs, (ins OptionalAttr<StrAttr>:$target));
  let hasVerifier = 1;
}

def GroupedMM_HistogramOp : GroupedMM_RowOp<"histogram", (ins AnyRankedTensor:$ids)> {
  let summary = "How often each part of a list of ids names each group";
  let description = [{
    `ids` is T x top and holds i32 or i64. The result is P x G and holds i32. Read row by row, the
    ids are cut into P parts of `ceil(T * top / P)`. `top`, P and G are static.

    ```mlir
    %h = grouped_mm.histogram %ids : tensor<?x8xi64> -> tensor<64x128xi32>
    ```
  }];
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$ids attr-dict `:` type($ids) `->` type($result)";
}

def GroupedMM_RouteOp : GroupedMM_RowOp<"route",
    (ins AnyRankedTensor:$ids, Optional<AnyRankedTensor>:$weights,
         Optional<AnyRankedTensor>:$histogram), [AttrSizedOperandSegments]> {
  let summary = "Sorts each token's choices of groups into rows";
  let description = [{
    `ids` is T x top and holds i32 or i64; `top` and G are static. The sort is stable. Choices whose
    id is outside 0 to G - 1 get no row, and leave spare ones at the end.

    | result | type | holds | for no row |
    |---|---|---|---|
    | `offsets` | G, i32 | each group's end | |
    | `tokens` | T * top, i32 | each row's token | -1 |
    | `positions` | T x top, i32 | each choice's row | -1 |
    | `sorted` | T * top, f32 | each row's weight; only with `weights`, which is T x top | 0 |

    `histogram` must be the `grouped_mm.histogram` of the same ids. Without it every id is compared
    with every other, which is the quickest way for up to about a thousand.

    ```mlir
    %offsets, %tokens, %positions = grouped_mm.route %ids histogram %h : tensor<64x128xi32>
        : tensor<?x8xi64> -> tensor<128xi32>, tensor<?xi32>, tensor<?x8xi32>
    ```
  }];
  let results = (outs AnyRankedTensor:$offsets, AnyRankedTensor:$tokens, AnyRankedTensor:$positions,
                      Optional<AnyRankedTensor>:$sorted);
  let assemblyFormat = [{
    $ids oilist(`weights` $weights `:` type($weights) | `histogram` $histogram `:` type($histogram))
    attr-dict `:` type($ids) `->` type($offsets) `,` type($tokens) `,` type($positions)
    (`,` type($sorted)^)?
  }];
}

def GroupedMM_CombineOp : GroupedMM_RowOp<"combine",
    (ins AnyRankedTensor:$rows, AnyRankedTensor:$positions, Optional<AnyRankedTensor>:$weights)> {
  let summary = "The weighted sum of each token's rows";
  let description = [{
    Row `t` of the result is the sum over `j` of `weights[t, j] * rows[positions[t, j]]`, taken in
    that order, in f32. A position that names no row adds nothing, whatever its weight. `rows` and
    the result are matrices. `positions` is T x top and holds i32; `top` is static.

    ```mlir
    %y = grouped_mm.combine %rows[%positions] weights %w : tensor<?x8xf32>
        : tensor<?x2048xbf16>, tensor<?x8xi32> -> tensor<?x2048xbf16>
    ```
  }];
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $rows `[` $positions `]` (`weights` $weights^ `:` type($weights))? attr-dict
    `:` type($rows) `,` type($positions) `->` type($result)
  }];
}

def GroupedMM_SumRowsOp : GroupedMM_RowOp<"sum_rows",
    (ins AnyRankedTensor:$rows, AnyRankedTensor:$positions)> {
  let summary = "The sum of the row at each position";
  let description = [{
    The result has the shape of `positions`, which is T x top and holds i32; `top` is static. Each
    element is the sum, in f32, of that row of the matrix `rows`, or 0 if there is no such row.

    ```mlir
    %d = grouped_mm.sum_rows %sums[%positions]
        : tensor<?x96xf32>, tensor<?x8xi32> -> tensor<?x8xf32>
    ```
  }];
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $rows `[` $positions `]` attr-dict `:` type($rows) `,` type($positions) `->` type($result)
  }];
}

def GroupedMM_AmaxOp : GroupedMM_RowOp<"amax",
    (ins AnyRankedTensor:$input, Optional<AnyRankedTensor>:$within,
         DefaultValuedAttr<F32Attr, "1.0">:$divisor)> {
  let summary = "The largest finite magnitude in each part of a matrix, as a scale";
  let description = [{
    `input` is a matrix, or a stack of B. The result is P or B x P, and holds f32. Each matrix's
    elements are dealt into P parts, in a way that depends on the target. Each result is its part's
    largest finite magnitude over `divisor`, but at least 2^-126. The parts are worked on side by
    side, so a large matrix takes two of these ops.

    `within` is as for `quantize`, which checks it. Here a bound outside the rows is clamped.

    ```mlir
    %parts = grouped_mm.amax %w : tensor<8x512x2048xbf16> -> tensor<8x256xf32>
    ```
  }];
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $input (`over` $divisor^)? (`within` $within^ `:` type($within))? attr-dict
    `:` type($input) `->` type($result)
  }];
}

// Its optional operands are told apart by their elements: stored IR has no sizes of segments.
def GroupedMM_QuantizeOp : GroupedMM_RowOp<"quantize",
    (ins AnyRankedTensor:$input, Variadic<AnyRankedTensor>:$others, DenseI64ArrayAttr:$block,
         UnitAttr:$swizzled)> {
  let summary = "FP8, FP4 or INT4 codes, and their scales";
  let description = [{
    The reverse of `grouped_mm.dequantize`, which describes `data`, `scale` and `swizzled`. `input`
    and `data` are matrices, or stacks of them. `block` is 128 x 128, or one row by 16, 32, 64, 128
    or 0 for the whole row. `factor` holds one f32 for each matrix. With `q` the largest magnitude
    of `input / factor` in a block, over the largest code:

    | `scale` holds | a block's scale | but at least |
    |---|---|---|
    | f32 | `q` | 2^-126 |
    | bf16, f8E8M0FNU | `q`, rounded up | 2^-126 |
    | f8E4M3FN | `q`, rounded to the nearest | 2^-9 |

    Each element is multiplied by the reciprocals of the factor and of the scale, and rounded to the
    nearest code, ties to even. A block that holds NaN or infinity gets a scale of NaN and codes of
    zero. An i4 stands for -7 to 7 here, and goes with scales of bf16. The padding of a swizzled
    scale is zero.

    `within` holds a matrix's offsets, under `tail zero`, or a stack's counts. Rows that they leave
    out are not read, and count as zeros. They are checked as a matmul's are, and bad ones make every
    scale NaN.

    ```mlir
    %codes, %scales = grouped_mm.quantize %x block [1, 128]
        : tensor<?x2048xbf16> -> tensor<?x2048xf8E4M3FN>, tensor<?x16xf32>
    ```
  }];
  let results = (outs AnyRankedTensor:$data, AnyRankedTensor:$scale);
  let assemblyFormat = [{
    $input `block` $block (`swizzled` $swizzled^)? `` custom<FactorAndWithin>($others, type($others))
    attr-dict `:` type($input) `->` type($data) `,` type($scale)
  }];
  let extraClassDeclaration = [{
    /// Each may be null.
    mlir::Value getFactor();
    mlir::Value getWithin();
  }];
}
