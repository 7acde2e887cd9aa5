//===- TensorMemoryOps.td - Products that one warp issues --*- tablegen -*-===//

def Tile_IssueOp : Tile_CheckedOp<"issue", [AttrSizedOperandSegments]> {
  let summary = "Starts the products of the tiles in a slot, into an acquired slot of tensor memory";
  let description = [{
    They cover `width` along the instruction's N, and `depth` k. They start from zero unless it
    `adds`. The scales are those that the instruction takes. The blocks of a cluster are a pair: each
    holds half of that width's operand, and the first starts the products of both.
  }];
  let arguments = (ins Arg<Tile_SharedType, "", [MemRead]>:$lhs, Arg<Tile_SharedType, "", [MemRead]>:$rhs,
                       Index:$slot, Arg<Tile_RingType, "", [MemWrite]>:$ring, Index:$into, Index:$width,
                       I1:$adds, Optional<Index>:$depth,
                       Arg<Optional<Tile_SharedType>, "", [MemRead]>:$lhs_scales,
                       Arg<Optional<Tile_SharedType>, "", [MemRead]>:$rhs_scales, Tile_SumsAttr:$layout);
  let assemblyFormat = [{
    $lhs `,` $rhs `[` $slot `]` `to` $ring `[` $into `]` `width` $width `adds` $adds (`depth` $depth^)?
    (`lhs_scales` $lhs_scales^ `:` qualified(type($lhs_scales)))?
    (`rhs_scales` $rhs_scales^ `:` qualified(type($rhs_scales)))?
    attr-dict `:` qualified(type($lhs)) `,` qualified(type($rhs)) `,` qualified(type($ring))
  }];
  let extraClassDeclaration = [{
    ::mlir::Value getScales(int operand) { return operand == 0 ? getLhsScales() : getRhsScales(); }
    int getStep() { return getLhs().getType().getBuffer().shape[1]; }
  }];
}

def Tile_TakeOp : Tile_RingUser<"take"> {
  let summary = "Waits for the next slot of tensor memory, reads its sums and releases it";
  let results = (outs Tile_F32Tensor:$result);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring)) `->` type($result)";
}

def Tile_TensorMmaOp : Tile_RingUser<"tensor_mma",
    (ins Index:$column, Index:$a, Index:$b, Index:$width, I1:$adds, Tile_InstructionAttr:$instruction,
         TypeAttr:$element, I32Attr:$depth, UnitAttr:$a_transposed, UnitAttr:$b_transposed,
         DenseI32ArrayAttr:$scales)> {
  let summary = "One lane starts a matrix instruction, whose sums lie from `column` of tensor memory on";
  let description = [{
    Its operands are as for `tile.shared_mma`. `scales` is empty, or has the columns of A's and of B's,
    and the byte of their words at which they start.
  }];
  let assemblyFormat = [{
    $instruction $a `,` $b `to` $ring `[` $column `]` `width` $width `adds` $adds attr-dict
    `:` qualified(type($ring))
  }];
}

def Tile_TensorCopyOp : Tile_RingUser<"tensor_copy", (ins Index:$address, I32Attr:$column)> {
  let summary = "One lane starts a copy of a tile of scales, which later products see";
  let assemblyFormat = "$address `to` $ring `[` $column `]` attr-dict `:` qualified(type($ring))";
}

def Tile_TensorLoadOp : Tile_RingUser<"tensor_load", (ins Index:$lane, Index:$column)> {
  let summary = "A warp reads pieces of sums from 16 lanes of tensor memory; a `tile.release` must follow";
  let results = (outs Variadic<Tile_Vector>:$pieces);
  let assemblyFormat = "$ring `[` $lane `,` $column `]` attr-dict `:` qualified(type($ring)) `->` type($pieces)";
}
