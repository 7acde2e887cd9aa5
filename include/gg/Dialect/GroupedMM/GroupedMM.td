//===- GroupedMM.td - The grouped_mm dialect ---------------*- tablegen -*-===//

#ifndef GG_DIALECT_GROUPEDMM_GROUPEDMM_TD
#define GG_DIALECT_GROUPEDMM_GROUPEDMM_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def GroupedMM_Dialect : Dialect {
  let name = "grouped_mm";
  let cppNamespace = "::gg::grouped_mm";
  let summary = "Grouped matrix multiplication on tensors";
  let description = [{
    What to compute, with no word of how. This dialect is public: IR that one release accepts,
    every later release accepts.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect"];
  let useDefaultAttributePrinterParser = 1;
  let hasCanonicalizer = 1;
}

def GroupedMM_Tail : I32Enum<"Tail", "what becomes of rows past the last offset", [
    I32EnumCase<"Reject", 0, "reject">, I32EnumCase<"Zero", 1, "zero">]> {
  let cppNamespace = "::gg::grouped_mm";
}
def GroupedMM_TailAttr : EnumAttr<GroupedMM_Dialect, GroupedMM_Tail, "tail">;

def GroupedMM_Order : I32Enum<"Order", "which of the last two dimensions is contiguous", [
    I32EnumCase<"RowMajor", 0, "row_major">, I32EnumCase<"ColumnMajor", 1, "column_major">]> {
  let cppNamespace = "::gg::grouped_mm";
}

def GroupedMM_LayoutAttr : AttrDef<GroupedMM_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "How a matrix lies in memory";
  let description = [{
    A tensor's encoding. It names the contiguous one of the last two dimensions. The other strides
    are given at launch; they and the address are multiples of `align` bytes. A tensor without an
    encoding is `<row_major, align = 16>`.

    ```mlir
    tensor<8x256x512xbf16, #grouped_mm.layout<column_major>>
    tensor<?x7xbf16, #grouped_mm.layout<row_major, align = 2>>
    ```
  }];
  let parameters = (ins EnumParameter<GroupedMM_Order>:$order,
                        DefaultValuedParameter<"unsigned", "16">:$align);
  let assemblyFormat = "`<` $order (`,` `align` `=` $align^)? `>`";
  let genVerifyDecl = 1;
}

def GroupedMM_SeparateAttr : AttrDef<GroupedMM_Dialect, "Separate"> {
  let mnemonic = "separate";
  let summary = "Each group's matrix lies in an allocation of its own";
  let description = [{
    An encoding for a matmul's result of rank 3. The matrices share one layout. The buffer's address
    is that of a table with the address of each group's matrix, and its first stride means nothing.

    ```mlir
    tensor<8x256x512xf32, #grouped_mm.separate<<row_major>>>
    ```
  }];
  let parameters = (ins GroupedMM_LayoutAttr:$layout);
  let assemblyFormat = "`<` $layout `>`";
}

def GroupedMM_MatmulOp : Op<GroupedMM_Dialect, "matmul", [NoMemoryEffect, AttrSizedOperandSegments]> {
  let summary = "One matrix product for each group";
  let description = [{
    Computes `alpha[g] * (lhs @ rhs) + bias[g]` for each group `g`. The operands' ranks select the
    form:

    | lhs | rhs | offsets split | result |
    |---|---|---|---|
    | M x K | G x K x N | M | M x N |
    | M x K | K x N | K | G x M x N |
    | G x M x K | K x N | N | M x N |
    | G x M x K | G x K x N | nothing; `counts` may mask each group's rows | G x M x N |

    Offsets are each group's end. They rise or stay, start at 0 or more, and end at the extent that
    they split. With `tail zero` they may end earlier, and the rest of the result is zero. Empty
    groups and masked rows are zero too, whatever `alpha` and `bias` hold. Sums are kept in f32 and
    rounded once. With `accumulate`, the result is added to that tensor before it is rounded.

    `sizes` gives each group's length in place of `offsets`, and the rules hold for their running
    sums. Static sizes are read as the offsets that they mean.

    ```mlir
    %y = grouped_mm.matmul %x, %w offsets [176, 416, 2176]
        : tensor<2176x256xbf16>, tensor<3x256x512xbf16> -> tensor<2176x512xbf16>

    %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> tail zero
        bias %b : tensor<8x512xbf16> {expected_rows = 64}
        : tensor<?x256xbf16>, tensor<8x256x512xbf16> -> tensor<?x512xbf16>
    ```

    `expected_rows` hints at a dynamic ragged extent, and `config` pins choices that
    `--gg-select-config` would make.
  }];
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs,
                       Optional<AnyRankedTensor>:$offsets, Optional<AnyRankedTensor>:$counts,
                       Optional<AnyRankedTensor>:$alpha, Optional<AnyRankedTensor>:$bias,
                       Optional<AnyRankedTensor>:$accumulate,
                       OptionalAttr<DenseI64ArrayAttr>:$static_offsets,
                       DefaultValuedAttr<GroupedMM_TailAttr, "Tail::Reject">:$tail,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$expected_rows,
                       OptionalAttr<DictionaryAttr>:$config, UnitAttr:$sizes);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `` custom<Offsets>($offsets, type($offsets), $static_offsets, $sizes)
    oilist(`counts` $counts `:` type($counts) | `tail` $tail | `alpha` $alpha `:` type($alpha)
           | `bias` $bias `:` type($bias) | `accumulate` $accumulate `:` type($accumulate))
    attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasVerifier = 1;
  let useCustomPropertiesEncoding = 1;
  let extraClassDeclaration = [{
    Form getForm();
    /// Each is static if any operand says what it is.
    Extents getExtents();
    /// The extent that the offsets split, or that the counts mask.
    int64_t getRaggedExtent();
    ::gg::OffsetsPlan::Rule getRule();
    /// What each offset must be a multiple of, unless it is the extent: a block of scales along K.
    int64_t getOffsetsMultiple();
    /// The offsets, sizes or counts that are given as a tensor; null if there are none.
    ::mlir::Value getDivider();
    /// The operands, then the result.
    ::llvm::SmallVector<Operand> getNamedTensors();
    /// Reports the first of these offsets or counts that breaks a rule.
    ::llvm::LogicalResult verifyValues(::llvm::ArrayRef<int64_t> values);
  }];
}

include "gg/Dialect/GroupedMM/CallOp.td"
include "gg/Dialect/GroupedMM/FusedOps.td"
include "gg/Dialect/GroupedMM/RowOps.td"
include "gg/Dialect/GroupedMM/BlockOps.td"

#endif // GG_DIALECT_GROUPEDMM_GROUPEDMM_TD
