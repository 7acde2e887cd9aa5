//===- TileOps.td - Kernels, and whole tiles ---------------*- tablegen -*-===//

def Tile_KernelOp : Op<Tile_Dialect, "kernel", [IsolatedFromAbove, SingleBlock, NoTerminator,
    NoMemoryEffect, AttrSizedOperandSegments, OpAsmOpInterface]> {
  let summary = "One launch";
  let description = [{
    The region sees a buffer for each input, and then one for each result. The first results start
    as the tensors `into`. Every thread of the launch runs the region. Run-time offsets obey `rule`
    along the symbol `ragged`, and are each the extent or a multiple of `multiple`.

    A kernel has a `config` until its types say what that did. From then on it has a `launch`.
    The producer of one that is `early` copies only rhs, and does not wait for the kernel before.
  }];
  let hasVerifier = 1;
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs, Variadic<AnyRankedTensor>:$into,
                       TypedArrayAttrBase<Tile_BufferAttr, "buffers">:$buffers,
                       OptionalAttr<Tile_ConfigAttr>:$config, OptionalAttr<Tile_LaunchAttr>:$launch,
                       OptionalAttr<Tile_RuleAttr>:$rule,
                       OptionalAttr<StrAttr>:$ragged, OptionalAttr<I32Attr>:$shared_bytes,
                       DefaultValuedAttr<I32Attr, "1">:$multiple, UnitAttr:$early);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `(` $inputs `:` type($inputs) `)` (`into` $into^ `:` type($into))? `->` type($results)
    attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    /// Only of a kernel that has a `config`.
    const ::gg::Config &getChoices() { return getConfigAttr().getValue(); }
    const ::gg::Target &getTarget();
    /// Its `launch`, or the one that follows from its `config`.
    LaunchAttr describeLaunch();
    /// Gives up the `config` for that.
    void dropConfig();
    BufferAttr describe(::mlir::Value buffer);
    void getAsmBlockArgumentNames(::mlir::Region &region, ::mlir::OpAsmSetValueNameFn setName);
  }];
}

def Tile_TableOp : Tile_CheckedOp<"table", [Pure]> {
  let summary = "Offsets or counts that are part of the kernel";
  let arguments = (ins DenseI32ArrayAttr:$values);
  let results = (outs MemRefRankOf<[I32], [1]>:$result);
  let assemblyFormat = "$values attr-dict `:` type($result)";
}

def Tile_CheckOp : Tile_CheckedOp<"check"> {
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

def Tile_ForTilesOp : Tile_CheckedOp<"for_tiles", [SingleBlock, NoTerminator, RecursiveMemoryEffects,
                                            OpAsmOpInterface]> {
  let summary = "Runs its body once for each tile of the result, in any order";
  let description = [{
    `divider` holds the offsets that split the `ragged` axis, or with `counts` the rows of each
    group. The body is given a tile's group, its first index along M, N and K, where it ends along
    the ragged axis, and its width: its length there, rounded up to a multiple of `step`.
    With `align`, the tiles of a group start on a multiple of that, so the first may start before
    the group does. The body is then given the group's own start in place of the index along K.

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
                       OptionalAttr<I32Attr>:$step, DefaultValuedAttr<I32Attr, "1">:$align);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $groups `x` $rows `x` $columns (`ragged` `` $ragged^)? (`by` $divider^ `:` type($divider))?
    (`cut` `` $cut^)? (`step` $step^)? attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    TileArguments getTile() { return TileArguments(getBody()->getArguments()); }
    /// 0 or 1, where a tile's width varies along M or N.
    std::optional<int> getTokenAxis();
    /// The axis along which the blocks of a cluster lie.
    int getPairedAxis() { return 1 - getTokenAxis().value_or(1); }
    void getAsmBlockArgumentNames(::mlir::Region &region, ::mlir::OpAsmSetValueNameFn setName);
  }];
}

def Tile_WorkOp : Tile_CheckedOp<"work", [SingleBlock, NoTerminator, RecursiveMemoryEffects,
                                   OpAsmOpInterface]> {
  let summary = "The body of `tile.for_tiles`, run for the one tile that a scheduler has found";
  let description = [{
    In a cluster, the blocks' tiles differ only along the `paired` axis.
  }];
  let arguments = (ins Variadic<Index>:$tile, Tile_AxisAttr:$paired);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`(` $tile `)` `paired` `` $paired attr-dict-with-keyword $region";
  let extraClassDeclaration = [{
    void getAsmBlockArgumentNames(::mlir::Region &region, ::mlir::OpAsmSetValueNameFn setName);
  }];
}

def Tile_PadOp : Tile_CheckedOp<"pad"> {
  let summary = "Reads a slice and pads it with zeros to a whole tile";
  let arguments = (ins Arg<MemRefRankOf<[AnyFloat], [2]>, "", [MemRead]>:$slice);
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = "$slice attr-dict `:` type($slice) `to` type($result)";
}

def Tile_CropOp : Tile_CheckedOp<"crop"> {
  let summary = "Writes as much of a tile as fits a slice";
  let description = [{
    It leaves out the `skip` leading elements along the axis `skipped`. With `add`, the tile is
    f32, and is added to what is there before it is rounded.
  }];
  let arguments = (ins Tile_Tensor:$value, Arg<MemRefRankOf<[AnyFloat], [2]>, "", [MemWrite]>:$slice,
                       Optional<Index>:$skip, OptionalAttr<Tile_AxisAttr>:$skipped, UnitAttr:$add);
  let assemblyFormat = [{
    $value `into` $slice (`skip` $skip^ `along` `` $skipped)? attr-dict `:` type($value) `to` type($slice)
  }];
}

/// A tile's place in a buffer. `indices` address its first element, and it spans the last two
/// dimensions up to `row_limit` and `column_limit`. Along the contiguous dimension, its start and
/// its limit are multiples of `multiple`.
class Tile_WindowOp<string mnemonic, MemoryEffect effect, dag more, list<Trait> traits = []>
    : Tile_CheckedOp<mnemonic, traits> {
  let arguments = !con((ins Arg<AnyMemRef, "", [effect]>:$buffer, Variadic<Index>:$indices,
                            Index:$row_limit, Index:$column_limit,
                            Tile_MaskAttr:$row_mask, Tile_MaskAttr:$column_mask,
                            I32Attr:$multiple), more);
  string window = [{
    $buffer `[` $indices `]` `until` ` ` `[` $row_limit `` $row_mask `,` $column_limit `` $column_mask `]`
  }];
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
        : memref<?x72xbf16, strided<[?, 1]>, #tile.global<16>> -> tensor<256x64xbf16>
    ```
  }];
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = window # "attr-dict `:` type($buffer) `->` type($result)";
}

/// With `buffers`, each team passes boxes of the tile through its share of them, and bulk copies
/// store those. The boxes are numbered along the axis `wide` last. `skip` and `add` are those of
/// `tile.crop`.
class Tile_StoringOp<string mnemonic, dag more> : Tile_WindowOp<mnemonic, MemWrite,
    !con((ins Tile_Tensor:$value), more, (ins Optional<Tile_SharedType>:$buffers,
         OptionalAttr<Tile_AxisAttr>:$wide, UnitAttr:$evict_first, Optional<Index>:$skip,
         OptionalAttr<Tile_AxisAttr>:$skipped, UnitAttr:$add)), [AttrSizedOperandSegments]> {
  let extraClassDeclaration = [{
    Window getWindow() {
      return {getBuffer(), getIndices(), {getRowLimit(), getColumnLimit()},
              {getRowMask(), getColumnMask()}, int(getMultiple()), getSkip(),
              int(getSkipped().value_or(Axis::M))};
    }
  }];
  string stored = "$value `,`" # window # [{
    (`skip` $skip^ `along` `` $skipped)?
    (`through` $buffers^ `:` qualified(type($buffers)))? (`along` `` $wide^)?
    attr-dict `:` type($value) `,` type($buffer)
  }];
}

def Tile_StoreOp : Tile_StoringOp<"store", (ins)> {
  let summary = "Writes the part of a tile that lies within limits";
  let assemblyFormat = stored;
}

def Tile_FillOp : Tile_WindowOp<"fill", MemWrite,
    (ins AnyTypeOf<[AnyFloat, I8]>:$value, Arg<Optional<MemRefRankOf<[I32, I64], [1]>>, "", [MemRead]>:$counts),
    [AttrSizedOperandSegments]> {
  let summary = "Sets everything from the indices to the limits; the threads of the launch share the work";
  let description = [{
    Groups have no limit but the buffer's. With `counts`, each group keeps that many more rows.
    FP8 and FP4 are filled with a byte.
  }];
  let assemblyFormat = "$value `,`" # window # [{
    (`past` $counts^ `:` type($counts))? attr-dict `:` type($value) `,` type($buffer)
  }];
}

def Tile_SpreadOp : Tile_CheckedOp<"spread", [AttrSizedOperandSegments]> {
  let summary = "Reads a line of a buffer as f32, and repeats it across a tile";
  let description = [{
    The line starts at `indices` and runs along the buffer's dimension `dim`, and along the tile's
    `axis`. Each of its values serves `block` elements, in which that index and `limit` are counted.
    Past `limit` the tile holds anything. With `rows`, the line is that of the rows which they name.
  }];
  let arguments = (ins Arg<MemRefOf<[AnyFloat]>, "", [MemRead]>:$buffer, Variadic<Index>:$indices,
                       Index:$limit, Arg<Optional<MemRefRankOf<[I32], [1]>>, "", [MemRead]>:$rows,
                       Tile_AxisAttr:$axis, I32Attr:$dim,
                       DefaultValuedAttr<I32Attr, "1">:$block);
  let results = (outs Tile_F32Tensor:$result);
  let assemblyFormat = [{
    $buffer `[` $indices `]` `until` $limit `along` `` $axis (`rows` $rows^ `:` type($rows))? attr-dict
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

def Tile_DotOp : Tile_CheckedOp<"dot", [Pure, AllTypesMatch<["sums", "result"]>]> {
  let summary = "`sums + lhs @ rhs`, in f32";
  let description = [{
    With `depth`, both operands are zero from that k on, so those products may be skipped.
  }];
  let arguments = (ins Tile_Tensor:$lhs, Tile_Tensor:$rhs, Tile_F32Tensor:$sums,
                       Optional<Index>:$depth);
  let results = (outs Tile_F32Tensor:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $sums (`depth` $depth^)? attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
}

def Tile_TrimOp : Tile_CheckedOp<"trim", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "An operand of a dot, with zeros outside the k from `first` up to `end`";
  let description = [{ It bounds a tile whose copy cannot start or stop at every k. }];
  let arguments = (ins Tile_Tensor:$value, Index:$first, Index:$end);
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = "$value `from` $first `to` $end attr-dict `:` type($result)";
}

def Tile_WidenOp : Tile_CheckedOp<"widen", [Pure]> {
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
