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
      Optional<AnyRankedTensor>:$w_gate, Variadic<AnyRankedTensor>:$lora_up,
      Variadic<AnyRankedTensor>:$lora_down, UnitAttr:$sorted, GroupedMM_PartAttr:$part,
      OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$expected_rows,
      OptionalAttr<DictionaryAttr>:$configs));
  let regions = (region SizedRegion<1>:$region);
  let hasVerifier = 1;
  string options = [{
    (`parameters` $parameters^)? (`gate` $w_gate^)? (`lora_up` ` ` `(` $lora_up^ `)`)?
    (`lora_down` ` ` `(` $lora_down^ `)`)? `as` custom<Part>($part)
  }];
}

def GroupedMM_MoeOp : GroupedMM_BlockOp<"moe",
    (ins AnyRankedTensor:$x, AnyRankedTensor:$ids, Optional<AnyRankedTensor>:$weights,
         AnyRankedTensor:$w_up, AnyRankedTensor:$w_down, Optional<AnyRankedTensor>:$bias_up, UnitAttr:$fp8_tokens)> {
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
    | `w_gate` | G x H x I. Then `w_up` has this shape too, and the part is `concatenated` |
    | `lora_up`, `lora_down` | G x H x r and G x r x U; G x I x r and G x r x H |

    Only T may be dynamic. The weights hold `x`'s type, and may come from `dequantize`. The region
    is `f`, with an epilogue's ops. It takes one value if the part is `element`, where U is I; else
    the gate and the up value, where U is 2 I. Then it takes each parameter.

    With an adapter `(a, b)`, the block acts as if that matrix were `w + a @ b`.

    The rows of a `sorted` block have been dispatched already. In place of `ids` it takes G offsets
    for an `x` of T x H, or G counts for one of G x T x H, as a matmul does with `tail zero`. Its
    `weights` are optional, and have one value for each row.

    With `fp8_tokens`, `x` and the values of `f` are first quantized to FP8, with an f32 scale for
    each 128 of a row. A backward pass takes no notice of that rounding.

    For a backward pass the op has five more results: the R x U values that `f` was given, where R
    is T * top, and the four results of `route`. A `sorted` one has only the first, with the rows
    of `x`. `expected_rows` hints at R. `configs` holds a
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
    (`sorted` $sorted^)? $x `[` $ids `]` (`weights` $weights^)? `up` $w_up (`bias` $bias_up^)?
    `down` $w_down (`bias` $bias_down^)?
  }] # options # [{
    attr-dict `:` functional-type(operands, results) $region
  }];
}

def GroupedMM_MoeBackwardOp : GroupedMM_BlockOp<"moe_backward",
    (ins AnyRankedTensor:$gradient, AnyRankedTensor:$x, Variadic<AnyRankedTensor>:$kept,
         AnyRankedTensor:$w_up, AnyRankedTensor:$w_down, StrArrayAttr:$wanted, UnitAttr:$derived)> {
  let summary = "The gradients of a block of experts";
  let description = [{
    `gradient` is that of `moe`'s result, and `kept` are its further results. For a `sorted` block,
    its offsets or counts follow them, and its weights if it has any. There is one result for each
    of `x`, `weights`, `w_up`, `w_down`, `bias_up`, `bias_down`, `w_gate`, `lora_up_a`, `lora_up_b`,
    `lora_down_a` and `lora_down_b` that is named, in that order. It has that tensor's shape. Those
    of `x` and of the experts' matrices hold `x`'s type, and the latter may be column-major.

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
    (`sorted` $sorted^)? $gradient `of` $x `kept` ` ` `(` $kept `)` `up` $w_up `down` $w_down
    (`bias` $bias_down^)?
  }] # options # [{
    `for` $wanted (`derived` $derived^)? attr-dict `:` functional-type(operands, results) $region
  }];
  let extraClassDeclaration = [{
    static constexpr std::array<llvm::StringLiteral, 11> kGradients = {
        "x", "weights", "w_up", "w_down", "bias_up", "bias_down", "w_gate",
        "lora_up_a", "lora_up_b", "lora_down_a", "lora_down_b"};
    /// A tensor of the shape of `moe`'s ids.
    mlir::Value getIds() { return getKept()[getSorted() ? 1 : 3]; }
    /// Null unless that gradient is wanted.
    mlir::Value getGradientOf(llvm::StringRef name);
  }];
}
