//===- FusedOps.td - Ops that can join a matmul's kernel ---*- tablegen -*-===//
//
// Where one does, what lies between it and its matmul never exists in memory. Fusion.h says when.
//
//===----------------------------------------------------------------------===//

def GroupedMM_DequantizeOp : Op<GroupedMM_Dialect, "dequantize", [Pure]> {
  let summary = "An operand that is stored as FP8, FP4 or INT4 with scales";
  let description = [{
    Each element is `data * scale * factor`. `data` holds f8E4M3FN, f8E4M3FNUZ, f4E2M1FN or i4, and
    its shape counts elements. Four bits are packed along the contiguous dimension, the even index in
    a byte's low nibble. `scale` holds f32, bf16, f16 or, but for i4, f8E8M0FNU, f8E4M3FN or
    f8E4M3FNUZ.

    An i4 is unsigned, and stands for itself less its block's `zero`, which is 8 unless given. `zero`
    is unsigned i8 of the scale's shape, and takes the place of `factor`. It needs a block with one
    side of 1 and one of 16 or more, and scales that are not swizzled.

    One scale serves a `block` of the last two dimensions. A side is 1, 16, 32, 64 or 128, or 0 for
    the whole dimension. So `scale` has the shape of `data`, with those dimensions divided and
    rounded up. Without an encoding it is row-major and aligned to one element. Where offsets split
    K and a block spans it whole, `scale` may also have one more dimension in front, for the groups.

    A `swizzled` scale needs one side of 1, along what is then called the rows, and one of 16 or
    more. Its last dimensions are `ceil(rows / 128) x ceil(blocks / 4) x 512`, and the scale of row
    `r` and block `c` lies at `[r / 128, c / 4, r % 32 * 16 + r % 128 / 32 * 4 + c % 4]`.

    `factor` is f32: one value, or one for each group. For a stack it may also be G x P x Q, or 1 x P x
    Q, with a value for each of so many equal parts of a matrix. One of P and Q is 1. The other
    divides a static dimension into whole blocks, unless it is 1 too.

    As an operand of a matmul, the result's element type is the least precision in which
    `data * scale` is taken, and its range is that of f32. For any other use it is rounded to that
    type. A matrix with a scale or a factor for each group can only be an operand of matmuls, whose
    offsets tell its groups.

    ```mlir
    %w = grouped_mm.dequantize %codes, %scales block [32, 1]
        : tensor<8x2880x512xf4E2M1FN, #grouped_mm.layout<column_major>>,
          tensor<8x90x512xf8E8M0FNU, #grouped_mm.layout<column_major, align = 2>>
       -> tensor<8x2880x512xbf16>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$data, AnyRankedTensor:$scale,
                       Optional<AnyRankedTensor>:$other, DenseI64ArrayAttr:$block,
                       UnitAttr:$swizzled);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $data `,` $scale `block` $block (`swizzled` $swizzled^)? `` custom<FactorOrZero>($other, type($other))
    attr-dict `:` type($data) `,` type($scale) `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Each may be null. They are told apart by their elements.
    mlir::TypedValue<mlir::RankedTensorType> getFactor();
    mlir::TypedValue<mlir::RankedTensorType> getZero();
    /// Which of a matrix's two dimensions has parts with factors of their own.
    std::optional<int> getPartedDim();
    bool hasScalesForEachGroup();
    /// Whether only a matmul's offsets tell which scale or factor an element has.
    bool needsOffsets();
  }];
}

def GroupedMM_GatherOp : Op<GroupedMM_Dialect, "gather", [Pure]> {
  let summary = "An operand whose rows are picked from a matrix";
  let description = [{
    Row `i` of the result is row `rows[i]` of `source`, or zero if there is no such row. Rows are
    counted along `dim`, and `rows` holds i32. `source` holds bf16, f16, f32, or FP8 codes or scales;
    f8E8M0FNU has no zero, and gets its least value. The op joins a matmul's kernel where `dim` is
    the ragged dimension and not the contiguous one.

    ```mlir
    %sorted = grouped_mm.gather %x[%tokens] dim 0
        : tensor<?x2048xbf16>, tensor<?xi32> -> tensor<?x2048xbf16>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$source, AnyRankedTensor:$rows, I64Attr:$dim);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $source `[` $rows `]` `dim` $dim attr-dict `:` type($source) `,` type($rows) `->` type($result)
  }];
  let hasVerifier = 1;
}

def GroupedMM_Part : I32Enum<"Part", "how a tensor lines up with an epilogue's elements", [
    I32EnumCase<"Element", 0, "element">, I32EnumCase<"Concatenated", 1, "concatenated">,
    I32EnumCase<"Interleaved", 2, "interleaved">, I32EnumCase<"Row", 3, "row">,
    I32EnumCase<"Column", 4, "column">, I32EnumCase<"Sums", 5, "sums">]> {
  let cppNamespace = "::gg::grouped_mm";
}
def GroupedMM_PartAttr : EnumAttr<GroupedMM_Dialect, GroupedMM_Part, "part">;
def GroupedMM_Parts : TypedArrayAttrBase<GroupedMM_PartAttr, "parts">;

def GroupedMM_EpilogueOp : Op<GroupedMM_Dialect, "epilogue",
                              [Pure, IsolatedFromAbove, SingleBlock]> {
  let summary = "Elementwise work on a matmul's result, before it is stored";
  let description = [{
    The first input is the result of a matmul. The region runs once for each row and each of W
    columns, on scalars, with `arith` and `math` ops. It takes and yields f32; tensors hold bf16,
    f16 or f32. Each tensor has a part:

    | part | shape | values | |
    |---|---|---|---|
    | `element` | the product's, with W columns | 1 | |
    | `concatenated` | with 2W columns | 2 | columns `j` and `W + j` |
    | `interleaved` | with 2W columns | 2 | columns `2j` and `2j + 1` |
    | `row` | M, or G x M | 1 | inputs only |
    | `column` | W, or G x W | 1 | inputs only |
    | `sums` | with `ceil(W / 8)` columns | 1 | results only: each is the sum over 8 columns |

    Pairs and sums need a static W, and a form whose offsets do not split N or K. Where the matmul
    promises zeros (empty groups, masked and uncovered rows), every result is zero.

    ```mlir
    %h, %a = grouped_mm.epilogue (%y) as [concatenated] to [concatenated, element]
        : (tensor<?x1536xf32>) -> (tensor<?x1536xbf16>, tensor<?x768xbf16>) {
    ^bb0(%gate: f32, %up: f32):
      %product = arith.mulf %gate, %up : f32
      grouped_mm.yield %gate, %up, %product
    }
    ```
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs, GroupedMM_Parts:$input_parts,
                       GroupedMM_Parts:$result_parts);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    ` ` `(` $inputs `)` `as` custom<Parts>($input_parts) `to` custom<Parts>($result_parts) attr-dict
    `:` functional-type($inputs, $results) $region
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    static constexpr int kSummedColumns = 8;
    Part getInputPart(size_t index);
    Part getResultPart(size_t index);
    MatmulOp getMatmul();
    /// Whether a result or an input holds pairs or sums.
    bool mixesColumns();
  }];
}

def GroupedMM_YieldOp : Op<GroupedMM_Dialect, "yield", [
    Pure, Terminator, ParentOneOf<["EpilogueOp", "MoeOp", "MoeBackwardOp"]>]> {
  let summary = "Ends an epilogue, or an activation, with the values of its results";
  let arguments = (ins Variadic<F32>:$values);
  let assemblyFormat = "$values attr-dict";
}

def GroupedMM_ScatterOp : Op<GroupedMM_Dialect, "scatter",
                             [Pure, AllTypesMatch<["into", "result"]>]> {
  let summary = "Stores the rows of a result at given rows of a matrix";
  let description = [{
    The result is `into`, with row `i` of `value` at row `rows[i]` if there is such a row. A kernel
    does so in place. `rows` holds i32, and names no row twice. The op joins the kernel of a
    matmul whose offsets split M, where it is the only use of a result and `into` is row-major.

    ```mlir
    %z = grouped_mm.scatter %y into %out[%places]
        : tensor<?x2048xbf16>, tensor<?xi32> -> tensor<?x2048xbf16>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$value, AnyRankedTensor:$into, AnyRankedTensor:$rows);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $value `into` $into `[` $rows `]` attr-dict `:` type($value) `,` type($rows) `->` type($result)
  }];
  let hasVerifier = 1;
}
