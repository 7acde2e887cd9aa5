//===- FusedOps.td - Views, and tiles of paired columns ----*- tablegen -*-===//
//
// A view stands for a matrix that is not in memory. Tiles are cut from it as from any buffer, and
// the accesses of each lane look through it.
//
//===----------------------------------------------------------------------===//

def Tile_ScaledOp : Tile_CheckedOp<"scaled", [Pure, AttrSizedOperandSegments]> {
  let summary = "A view of the values that narrow data and their scales stand for";
  let description = [{
    `zero`, `block` and `swizzled` are as in `grouped_mm.dequantize`. Tiles start on a multiple of `alike`
    along the result's axis, and so many rows share their scales. The view's values are 2 to the
    power `headroom` smaller than the data's. If `data` is a `tile.indexed` view, each row has the
    scales of the one that it stands for. Only a view with scales may have `zero`. The codes of one
    that is `dealt` are in the order in which lanes meet the other operand's.
  }];
  let arguments = (ins AnyMemRef:$data, Optional<AnyMemRef>:$scale, Optional<AnyMemRef>:$zero,
                       DenseI64ArrayAttr:$block, UnitAttr:$swizzled, DefaultValuedAttr<I32Attr, "1">:$alike,
                       DefaultValuedAttr<I32Attr, "0">:$headroom, UnitAttr:$dealt);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = [{
    $data (`by` $scale^ `:` type($scale))? (`less` $zero^ `:` type($zero))? `block` $block
    attr-dict `:` type($data) `->` type($result)
  }];
}

def Tile_IndexedOp : Tile_CheckedOp<"indexed", [Pure]> {
  let summary = "A view of the rows of a matrix that a list names";
  let description = [{
    Rows lie across the contiguous dimension. One that does not exist reads as zero, and drops what
    is written to it.
  }];
  let arguments = (ins AnyMemRef:$matrix, MemRefRankOf<[I32], [1]>:$rows);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = [{
    $matrix `[` $rows `]` attr-dict `:` type($matrix) `,` type($rows) `->` type($result)
  }];
}

def Tile_AbuttedOp : Tile_CheckedOp<"abutted", [Pure]> {
  let summary = "A view of two buffers, of which the second continues the first along `dim`";
  let description = [{
    Only bulk copies can read it. Each box comes from the buffer in which it starts, and is zero past
    that one's end.
  }];
  let arguments = (ins AnyMemRef:$first, AnyMemRef:$second, I32Attr:$dim);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = [{
    $first `,` $second attr-dict `:` type($first) `,` type($second) `->` type($result)
  }];
}

def Tile_LoadScaleOp : Tile_WindowOp<"load_scale", MemRead,
    (ins DefaultValuedAttr<I32Attr, "0">:$row, DefaultValuedAttr<I32Attr, "0">:$column)> {
  let summary = "Reads the scale of an element of a window, or zero if that lies past a limit";
  let results = (outs F32:$result);
  let assemblyFormat = window # "attr-dict `:` type($buffer)";
}

def Tile_JoinOp : Tile_CheckedOp<"join", [Pure, AllTypesMatch<["first", "second"]>]> {
  let summary = "Two tiles side by side along N, or with their columns `interleaved`";
  let arguments = (ins Tile_Tensor:$first, Tile_Tensor:$second, UnitAttr:$interleaved);
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = [{
    (`interleaved` $interleaved^)? $first `,` $second attr-dict `:` type($first) `->` type($result)
  }];
}

def Tile_HalfOp : Tile_CheckedOp<"half", [Pure]> {
  let summary = "The reverse of `tile.join`: its first operand, or its `second`";
  let arguments = (ins Tile_Tensor:$value, UnitAttr:$second, UnitAttr:$interleaved);
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = [{
    (`second` $second^)? (`interleaved` $interleaved^)? $value attr-dict
    `:` type($value) `->` type($result)
  }];
}

def Tile_SumRunsOp : Tile_CheckedOp<"sum_runs", [Pure]> {
  let summary = "Sums each eight neighbours along N, leaving out the columns from `count` on";
  let arguments = (ins Tile_Tensor:$value, Index:$count);
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = "$value `until` $count attr-dict `:` type($value) `->` type($result)";
}

def Tile_EncodeOp : Tile_CheckedOp<"encode", [Pure]> {
  let summary = "The FP8 or FP4 codes of a tile, and a scale for each block of a row";
  let description = [{
    They are those of `grouped_mm.quantize`. A block is as many columns as there are for each scale.
    The columns from `count` on, which is a multiple of 8, are taken for zeros.
  }];
  let arguments = (ins Tile_Tensor:$value, Optional<Index>:$count);
  let results = (outs Tile_Tensor:$codes, Tile_Tensor:$scales);
  let assemblyFormat = [{
    $value (`until` $count^)? attr-dict `:` type($value) `->` type($codes) `,` type($scales)
  }];
}
