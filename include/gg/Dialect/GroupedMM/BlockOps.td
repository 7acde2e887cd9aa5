//===- BlockOps.td - A whole block of experts --------------*- tablegen -*-===//
//
// `--gg-expand-blocks` says what these mean in the dialect's other ops.
//
//===----------------------------------------------------------------------===//

class GroupedMM_BlockOp<string mnemonic, dag inputs>
    : Op<GroupedMM_Dialect, mnemonic,
         [NoMemoryEffect, IsolatedFromAbove, SingleBlock, AttrSizedOperandSegments]> {
  let arguments = !con(inputs, (ins
      Optional<AnyRankedTensor>:$bias_down, Optional<AnyRankedTensor>:$parameters,
      GroupedMM_PartAttr:$part,
      OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$expected_rows,
      OptionalAttr<DictionaryAttr>:$configs));
  let regions = (region SizedRegion<1>:$region);
  let hasVerifier = 1;
}

def GroupedMM_MoeOp : GroupedMM_BlockOp<"moe",
    (ins AnyRankedTensor:$x, AnyRankedTensor:$ids, AnyRankedTensor:$weights, AnyRankedTensor:$w_up,
         AnyRankedTensor:$w_down, Optional<AnyRankedTensor>:$bias_up, UnitAttr:$fp8_tokens)> {
  let summary = "Sends each token through its experts, and sums their results by weight";
  let description = [{
    With `e = ids[t, j]`, row `t` of the result is the sum over `j` of
    `weights[t, j] * (f(x[t] @ w_up[e] + bias_up[e]) @ w_down[e] + bias_down[e])`. An id that names
    no expert adds nothing.

    | tensor | shape |
    |---|---|
    | `x`, the result | T x H, row-major |
    | `ids`, `weights` | T x top |
    | `w_up`, `bias_up` | G x H x U, G x U |
    | `w_down`, `bias_down` | G x I x H, G x H |
    | `parameters` | P, of f32 |

    Only T may be dynamic. The weights hold `x`'s type, and may come from `dequantize`. The region
    is `f`, with an epilogue's ops. It takes one value if the part is `element`, where U is I; else
    the gate and the up value, where U is 2 I. Then it takes each parameter.

    With `fp8_tokens`, `x` and the values of `f` are first quantized to FP8, with an f32 scale for
    each 128 of a row. A backward pass takes no notice of that rounding.

    For a backward pass the op has five more results: the R x U values that `f` was given, where R
    is T * top, and the four results of `route`. `expected_rows` hints at R. `configs` holds a
    `config` for each product that it names.

    ```mlir
    %y = grouped_mm.moe %x[%ids] weights %p up %w1 down %w2 as concatenated
        : (tensor<?x64xbf16>, tensor<?x2xi32>, tensor<?x2xf32>, tensor<4x64x256xbf16>,
           tensor<4x128x64xbf16>) -> tensor<?x64xbf16> {
    ^bb0(%gate: f32, %up: f32):
      %bent = math.tanh %gate : f32
      %product = arith.mulf %bent, %up : f32
      grouped_mm.yield %product
    }
    ```
  }];
  let results = (outs AnyRankedTensor:$result, Variadic<AnyRankedTensor>:$kept);
  let assemblyFormat = [{
    $x `[` $ids `]` `weights` $weights `up` $w_up (`bias` $bias_up^)? `down` $w_down
    (`bias` $bias_down^)? (`parameters` $parameters^)? `as` custom<Part>($part) attr-dict
    `:` functional-type(operands, results) $region
  }];
}

def GroupedMM_MoeBackwardOp : GroupedMM_BlockOp<"moe_backward",
    (ins AnyRankedTensor:$gradient, AnyRankedTensor:$x, Variadic<AnyRankedTensor>:$kept,
         AnyRankedTensor:$w_up, AnyRankedTensor:$w_down, StrArrayAttr:$wanted, UnitAttr:$derived)> {
  let summary = "The gradients of a block of experts";
  let description = [{
    `gradient` is that of `moe`'s result, and `kept` are its five further results. There is one
    result for each of `x`, `weights`, `w_up`, `w_down`, `bias_up` and `bias_down` that is named, in
    that order. It has that tensor's shape. Those of `x`, `w_up` and `w_down` hold `x`'s type, and
    the last two may be column-major.

    The region is `moe`'s, and its derivative is taken here. Where a maximum's or a minimum's
    operands are equal, the first gets the gradient. A `derived` region states the derivative
    itself: it takes one more value, the gradient of its result, and yields after that result the
    gradient of each value that is no parameter.

    ```mlir
    %dx, %dw = grouped_mm.moe_backward %dy of %x kept (%h, %offsets, %tokens, %positions, %sorted)
        up %w1 down %w2 as concatenated for ["x", "w_down"] : (...) -> (...) { ... }
    ```
  }];
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let assemblyFormat = [{
    $gradient `of` $x `kept` ` ` `(` $kept `)` `up` $w_up `down` $w_down (`bias` $bias_down^)?
    (`parameters` $parameters^)? `as` custom<Part>($part) `for` $wanted (`derived` $derived^)?
    attr-dict `:` functional-type(operands, results) $region
  }];
  let extraClassDeclaration = [{
    static constexpr std::array<llvm::StringLiteral, 6> kGradients = {
        "x", "weights", "w_up", "w_down", "bias_up", "bias_down"};
    /// Null unless that gradient is wanted.
    mlir::Value getGradientOf(llvm::StringRef name);
  }];
}
