//===- TileOps.td - Kernels, and whole tiles ---------------*- tablegen -*-===//

def Tile_KernelOp : Tile_Op<"kernel", [IsolatedFromAbove, SingleBlock, NoTerminator,
                                       NoMemoryEffect, AttrSizedOperandSegments, OpAsmOpInterface]> {
  let summary = "One launch";
  let description = [{
    The region sees a buffer for each input, and then one for each result. The first results start
    as the tensors `into`. Every thread of the launch runs the region. Run-time offsets obey `rule`
    along the symbol `ragged`, and are each the extent or a multiple of `multiple`.
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs, Variadic<AnyRankedTensor>:$into,
                       TypedArrayAttrBase<Tile_BufferAttr, "buffers">:$buffers,
                       DictionaryAttr:$config, OptionalAttr<Tile_RuleAttr>:$rule,
                       OptionalAttr<StrAttr>:$ragged, OptionalAttr<I32Attr>:$shared_bytes,
                       DefaultValuedAttr<I32Attr, "1">:$multiple);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `(` $inputs `:` type($inputs) `)` (`into` $into^ `:` type($into))? `->` type($results)
    attr-dict-with-keyword $region
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The verifier has checked that it parses.
    ::gg::Config getChoices();
    BufferAttr describe(::mlir::Value buffer);
    void getAsmBlockArgumentNames(::mlir::Region &region, ::mlir::OpAsmSetValueNameFn setName);
  }];
}

def Tile_TableOp : Tile_Op<"table", [Pure]> {
  let summary = "Offsets or counts that are part of the kernel";
  let arguments = (ins DenseI32ArrayAttr:$values);
  let results = (outs MemRefRankOf<[I32], [1]>:$result);
  let assemblyFormat = "$values attr-dict `:` type($result)";
}

def Tile_CheckOp : Tile_Op<"check"> {
  let summary = "Whether run-time offsets or counts obey a rule";
  let description = [{
    Reports the first group that does not.

    ```mlir
    %ok = tile.check %offsets within %rows : memref<8xi32>
    ```
  }];
  let arguments = (ins MemRefRankOf<[I32, I64], [1]>:$values, Tile_RuleAttr:$rule, Index:$extent,
                       DefaultValuedAttr<I32Attr, "1">:$multiple);
  let results = (outs I1:$ok);
  let assemblyFormat = "$values `` $rule $extent attr-dict `:` type($values)";
}

def Tile_ForTilesOp : Tile_Op<"for_tiles", [SingleBlock, NoTerminator, RecursiveMemoryEffects,
                                            OpAsmOpInterface]> {
  let summary = "Runs its body once for each tile of the result, in any order";
  let description = [{
    `divider` holds the offsets that split the `ragged` axis, or with `counts` the rows of each
    group. The body is given a tile's group, its first index along M, N and K, where it ends along
    the ragged axis, and its width: its length there, rounded up to a multiple of `step`.

    ```mlir
    tile.for_tiles %groups x %m x %n ragged m by %offsets : memref<8xi32> {
    ^bb0(%group: index, %m: index, %n: index, %k: index, %end: index, %width: index):
    }
    ```
  }];
  let arguments = (ins Index:$groups, Index:$rows, Index:$columns,
                       Optional<MemRefRankOf<[I32, I64], [1]>>:$divider,
                       OptionalAttr<Tile_AxisAttr>:$ragged, UnitAttr:$counts,
                       DefaultValuedAttr<Tile_CutAttr, "Cut::Fixed">:$cut,
                       OptionalAttr<I32Attr>:$step);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $groups `x` $rows `x` $columns (`ragged` `` $ragged^)? (`by` $divider^ `:` type($divider))?
    (`cut` `` $cut^)? (`step` $step^)? attr-dict-with-keyword $region
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    TileArguments getTile() { return TileArguments(getBody()->getArguments()); }
    /// 0 or 1, where a tile's width varies along M or N.
    std::optional<int> getTokenAxis();
    /// The axis along which the blocks of a cluster lie.
    int getPairedAxis() { return 1 - getTokenAxis().value_or(1); }
    void getAsmBlockArgumentNames(::mlir::Region &region, ::mlir::OpAsmSetValueNameFn setName);
  }];
}

def Tile_WorkOp : Tile_Op<"work", [SingleBlock, NoTerminator, RecursiveMemoryEffects,
                                   OpAsmOpInterface]> {
  let summary = "The body of `tile.for_tiles`, run for the one tile that a scheduler has found";
  let description = [{
    In a cluster, the blocks' tiles differ only along the `paired` axis.
  }];
  let arguments = (ins Variadic<Index>:$tile, Tile_AxisAttr:$paired);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`(` $tile `)` `paired` `` $paired attr-dict-with-keyword $region";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    void getAsmBlockArgumentNames(::mlir::Region &region, ::mlir::OpAsmSetValueNameFn setName);
  }];
}

def Tile_PadOp : Tile_Op<"pad"> {
  let summary = "Reads a slice and pads it with zeros to a whole tile";
  let arguments = (ins Arg<MemRefRankOf<[AnyFloat], [2]>, "", [MemRead]>:$slice);
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = "$slice attr-dict `:` type($slice) `to` type($result)";
}

def Tile_CropOp : Tile_Op<"crop"> {
  let summary = "Writes as much of a tile as fits a slice";
  let arguments = (ins Tile_Tensor:$value, Arg<MemRefRankOf<[AnyFloat], [2]>, "", [MemWrite]>:$slice);
  let assemblyFormat = "$value `into` $slice attr-dict `:` type($value) `to` type($slice)";
}

/// A tile's place in a buffer. `indices` address its first element, and it spans the last two
/// dimensions up to `row_limit` and `column_limit`. Along the contiguous dimension, its start and
/// its limit are multiples of `multiple`.
class Tile_WindowOp<string mnemonic, MemoryEffect effect, dag more, list<Trait> traits = []>
    : Tile_Op<mnemonic, traits> {
  let arguments = !con((ins Arg<AnyMemRef, "", [effect]>:$buffer, Variadic<Index>:$indices,
                            Index:$row_limit, Index:$column_limit,
                            Tile_MaskAttr:$row_mask, Tile_MaskAttr:$column_mask,
                            I32Attr:$multiple), more);
  string window = [{
    $buffer `[` $indices `]` `until` ` ` `[` $row_limit `` $row_mask `,` $column_limit `` $column_mask `]`
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    Window getWindow() {
      return {getBuffer(), getIndices(), {getRowLimit(), getColumnLimit()},
              {getRowMask(), getColumnMask()}, int(getMultiple())};
    }
  }];
}

def Tile_LoadOp : Tile_WindowOp<"load", MemRead, (ins)> {
  let summary = "Reads a tile, within limits";
  let description = [{
    Past a limit the tile holds `zero` or `any` value, NaN included; `none` promises that the tile
    does not reach the limit. Memory outside the buffer is never read.

    ```mlir
    %t = tile.load %x[%m, %k] until [%end any, %depth zero] {multiple = 8 : i32}
        : memref<?x72xbf16, strided<[?, 1]>> -> tensor<256x64xbf16>
    ```
  }];
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = window # "attr-dict `:` type($buffer) `->` type($result)";
}

def Tile_StoreOp : Tile_WindowOp<"store", MemWrite, (ins Tile_Tensor:$value)> {
  let summary = "Writes the part of a tile that lies within limits";
  let assemblyFormat = "$value `,`" # window # "attr-dict `:` type($value) `,` type($buffer)";
}

def Tile_FillOp : Tile_WindowOp<"fill", MemWrite,
    (ins AnyFloat:$value, Arg<Optional<MemRefRankOf<[I32, I64], [1]>>, "", [MemRead]>:$counts),
    [AttrSizedOperandSegments]> {
  let summary = "Sets everything from the indices to the limits; the threads of the launch share the work";
  let description = [{
    Groups have no limit but the buffer's. With `counts`, each group keeps that many more rows.
  }];
  let assemblyFormat = "$value `,`" # window # [{
    (`past` $counts^ `:` type($counts))? attr-dict `:` type($value) `,` type($buffer)
  }];
}

def Tile_SpreadOp : Tile_Op<"spread"> {
  let summary = "Reads a line of a buffer as f32, and repeats it across a tile";
  let description = [{
    The line starts at `indices` and runs along the buffer's dimension `dim`, and along the tile's
    `axis`. Each of its values serves `block` elements, in which that index and `limit` are counted.
    Past `limit` the tile holds anything.
  }];
  let arguments = (ins Arg<MemRefOf<[AnyFloat]>, "", [MemRead]>:$buffer, Variadic<Index>:$indices,
                       Index:$limit, Tile_AxisAttr:$axis, I32Attr:$dim,
                       DefaultValuedAttr<I32Attr, "1">:$block);
  let results = (outs StaticShapeTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $buffer `[` $indices `]` `until` $limit `along` `` $axis attr-dict
    `:` type($buffer) `->` type($result)
  }];
}

def Tile_SplatOp : Tile_Op<"splat", [Pure, TypesMatchWith<"holds the value", "result", "value",
    "::llvm::cast<::mlir::ShapedType>($_self).getElementType()">]> {
  let summary = "A tile of one value";
  let arguments = (ins AnyFloat:$value);
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
}

def Tile_DotOp : Tile_Op<"dot", [Pure, AllTypesMatch<["sums", "result"]>]> {
  let summary = "`sums + lhs @ rhs`, in f32";
  let description = [{
    With `depth`, both operands are zero from that k on, so those products may be skipped.
  }];
  let arguments = (ins Tile_Tensor:$lhs, Tile_Tensor:$rhs, StaticShapeTensorOf<[F32]>:$sums,
                       Optional<Index>:$depth);
  let results = (outs StaticShapeTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $sums (`depth` $depth^)? attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_WidenOp : Tile_Op<"widen", [Pure]> {
  let summary = "Extends a narrow tile to the full size with any values";
  let arguments = (ins Tile_Tensor:$value);
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = "$value attr-dict `:` type($value) `to` type($result)";
}

def Tile_IdOp : Tile_Op<"id", [Pure]> {
  let summary = "The number of a thread, a lane, a warp or a block, or the count of blocks";
  let description = [{ On the CPU a block is a worker with one lane. }];
  let arguments = (ins Tile_IdKindAttr:$kind);
  let results = (outs Index:$result);
  let assemblyFormat = "`` $kind attr-dict";
}

def Tile_ShuffleOp : Tile_Op<"shuffle", [NoMemoryEffect]> {
  let summary = "Another lane's value; `uniform` promises that all lanes name the same one";
  let arguments = (ins Index:$value, Index:$lane, UnitAttr:$uniform);
  let results = (outs Index:$result);
  let assemblyFormat = "$value `from` $lane (`uniform` $uniform^)? attr-dict";
}

def Tile_FirstLaneOp : Tile_Op<"first_lane", [NoMemoryEffect]> {
  let summary = "The first lane whose condition holds, or the number of lanes";
  let arguments = (ins I1:$condition);
  let results = (outs Index:$result);
  let assemblyFormat = "$condition attr-dict";
}

def Tile_BallotOp : Tile_Op<"ballot", [NoMemoryEffect]> {
  let summary = "One bit for each lane whose condition holds";
  let arguments = (ins I1:$condition);
  let results = (outs I64:$result);
  let assemblyFormat = "$condition attr-dict";
}

def Tile_ReportOp : Tile_Op<"report"> {
  let summary = "One thread of the launch writes these four words as the host's FaultRecord";
  let arguments = (ins FixedVectorOfLengthAndType<[4], [I32]>:$record);
  let assemblyFormat = "$record attr-dict `:` type($record)";
}
