//===- LaneOps.td - What one lane does ---------------------*- tablegen -*-===//
//
// Shared memory is addressed in bytes from its start. Global memory is addressed by `indices`,
// which all lanes of a warp share, plus a lane's own `row` and `column`. Those of a `far` access
// may lead anywhere in the buffer. FP8 and FP4 travel as vectors of bytes.
//
//===----------------------------------------------------------------------===//

def Tile_Vector : FixedVectorOfRankAndType<[1], [AnySignlessInteger, AnyFloat]>;

class Tile_GlobalOp<string mnemonic, MemoryEffect effect, dag more> : Tile_CheckedOp<mnemonic> {
  let arguments = !con((ins Arg<AnyMemRef, "", [effect]>:$buffer, Variadic<Index>:$indices,
                            Index:$row, Index:$column, I1:$active), more);
  string place = "$buffer `[` $indices `]` `+` ` ` `[` $row `,` $column `]` `if` $active ";
}

def Tile_GlobalLoadOp : Tile_GlobalOp<"global_load", MemRead, (ins UnitAttr:$far)> {
  let summary = "An aligned load along the contiguous dimension; zeros where a lane is not active";
  let results = (outs Tile_Vector:$result);
  let assemblyFormat = place # "attr-dict `:` type($buffer) `->` type($result)";
}

def Tile_GlobalStoreOp : Tile_GlobalOp<"global_store", MemWrite, (ins Tile_Vector:$value, UnitAttr:$far)> {
  let summary = "An aligned store along the contiguous dimension";
  let assemblyFormat = "$value `,`" # place # "attr-dict `:` type($value) `,` type($buffer)";
}

def Tile_AsyncCopyOp : Tile_GlobalOp<"async_copy", MemRead, (ins Arg<Index, "", [MemWrite]>:$address)> {
  let summary = "Starts a copy of 16 bytes to shared memory; zeros where a lane is not active";
  let description = [{ On AMD the lanes share `address`, from which their bytes land in turn. }];
  let assemblyFormat = place # "`to` $address attr-dict `:` type($buffer)";
}

def Tile_SharedLoadOp : Tile_CheckedOp<"shared_load", [MemoryEffects<[MemRead]>]> {
  let summary = "An aligned load from shared memory";
  let arguments = (ins Index:$address);
  let results = (outs Tile_Vector:$result);
  let assemblyFormat = "$address attr-dict `:` type($result)";
}

def Tile_SharedStoreOp : Tile_CheckedOp<"shared_store"> {
  let summary = "An aligned store to shared memory";
  let arguments = (ins Tile_Vector:$value, Index:$address);
  let assemblyFormat = "$value `,` $address attr-dict `:` type($value)";
}

def Tile_LoadMatricesOp : Tile_CheckedOp<"load_matrices", [MemoryEffects<[MemRead]>]> {
  let summary = "A warp loads 8 x 8 matrices of 16 bits; lane `l` addresses row `l % 8` of matrix `l / 8`";
  let arguments = (ins Index:$address, UnitAttr:$transpose);
  let results = (outs Tile_Vector:$result);
  let assemblyFormat = "$address (`transpose` $transpose^)? attr-dict `:` type($result)";
}

def Tile_LoadColumnsOp : Tile_CheckedOp<"load_columns", [MemoryEffects<[MemRead]>]> {
  let summary = "Each 16 lanes address rows of 16 elements, 8 bytes each in turn, and each gets a column";
  let arguments = (ins Index:$address);
  let results = (outs Tile_Vector:$result);
  let assemblyFormat = "$address attr-dict `:` type($result)";
}

def Tile_StoreMatricesOp : Tile_CheckedOp<"store_matrices"> {
  let summary = "The reverse of `tile.load_matrices`";
  let arguments = (ins Tile_Vector:$value, Index:$address, UnitAttr:$transpose);
  let assemblyFormat = "$value `,` $address (`transpose` $transpose^)? attr-dict `:` type($value)";
}

def Tile_TurnMatrixOp : Tile_Op<"turn_matrix"> {
  let summary = "A warp transposes an 8 x 8 matrix of 16 bits, of which each lane holds a word";
  let arguments = (ins I32:$word);
  let results = (outs I32:$result);
  let assemblyFormat = "$word attr-dict";
}

def Tile_DecodeOp : Tile_CheckedOp<"decode", [Pure]> {
  let summary = "The values of bytes that hold the narrow type `element`; an i4 stands for 8 less";
  let arguments = (ins Tile_Vector:$bytes, TypeAttr:$element);
  let results = (outs FixedVectorOfRankAndType<[1], [F32]>:$result);
  let assemblyFormat = "$bytes `as` $element attr-dict `:` type($bytes) `->` type($result)";
}

def Tile_PickBytesOp : Tile_Op<"pick_bytes", [Pure]> {
  let summary = "Each of the selector's low four nibbles picks one of eight bytes";
  let description = [{ A nibble of 8 or more gives the sign of its byte, in all eight bits. }];
  let arguments = (ins I32:$low, I32:$high, I32:$selector);
  let results = (outs I32:$result);
  let assemblyFormat = "$low `,` $high `by` $selector attr-dict";
}

def Tile_OpaqueOp : Tile_Op<"opaque"> {
  let summary = "The same index; what is computed from it stays in the loop, and holds no registers";
  let arguments = (ins Index:$value);
  let results = (outs Index:$result);
  let assemblyFormat = "$value attr-dict";
}

def Tile_MmaOp : Tile_CheckedOp<"mma", [AllTypesMatch<["sums", "result"]>, AttrSizedOperandSegments]> {
  let summary = "A matrix instruction, on registers";
  let arguments = (ins Tile_InstructionAttr:$instruction, Tile_Vector:$a, Tile_Vector:$b, Tile_Vector:$sums,
                       Optional<Tile_Vector>:$a_scale, Optional<Tile_Vector>:$b_scale);
  let results = (outs Tile_Vector:$result);
  let assemblyFormat = [{
    $instruction $a `,` $b `,` $sums (`scales` $a_scale^ `,` $b_scale `:` type($a_scale) `,` type($b_scale))?
    attr-dict `:` type($a) `,` type($b) `->` type($result)
  }];
}

def Tile_SharedMmaOp : Tile_CheckedOp<"shared_mma", [AttrSizedOperandSegments]> {
  let summary = "Starts `steps` matrix instructions on swizzled tiles";
  let description = [{
    `a` and `b` are the tiles' addresses; instead of `a` there may be one of `fragments` for each
    step. The tiles hold `depth` k.
    An operand is `transposed` if k is not its contiguous dimension. With `count`, only that
    many of the steps run. Without `sums` they start from zero. The `last` one completes a batch, as
    `tile.await_dots` counts them.
  }];
  let arguments = (ins Tile_InstructionAttr:$instruction, Optional<Index>:$a,
                       Variadic<Tile_Vector>:$fragments, Index:$b,
                       Optional<Index>:$count, Variadic<Tile_Vector>:$sums,
                       TypeAttr:$element, I32Attr:$steps, I32Attr:$depth, UnitAttr:$a_transposed,
                       UnitAttr:$b_transposed, UnitAttr:$last);
  let results = (outs Variadic<Tile_Vector>:$results);
  let assemblyFormat = [{
    $instruction ($a^)? (`[` $fragments^ `:` type($fragments) `]`)? `,` $b (`count` $count^)?
    (`(` $sums^ `:` type($sums) `)`)? attr-dict `->` type($results)
  }];
}

class Tile_BoxOp<string mnemonic, dag more> : Tile_CheckedOp<mnemonic, [AttrSizedOperandSegments]> {
  let arguments = !con((ins AnyMemRef:$buffer, Variadic<Index>:$indices, Optional<Index>:$end,
                            Index:$address, I32Attr:$rows, I32Attr:$columns), more);
  string box = "$buffer `[` $indices `]` (`until` $end^)? ";
}

def Tile_BulkLoadOp : Tile_BoxOp<"bulk_load",
    (ins Tile_RingType:$ring, UnitAttr:$multicast, UnitAttr:$evict_first)> {
  let summary = "Starts a copy of a box of `rows` by `columns` into the ring's acquired slot";
  let description = [{
    Rows from `end` on, and everything outside the buffer, are zero. With `evict_first`, the cache
    gives up what is read before anything else.
  }];
  let assemblyFormat = box # "`to` $address `of` $ring attr-dict `:` type($buffer) `,` qualified(type($ring))";
}

def Tile_BulkStoreOp : Tile_BoxOp<"bulk_store", (ins UnitAttr:$evict_first)> {
  let summary = "Starts a copy of such a box out of shared memory, clipped and cached likewise";
  let assemblyFormat = "$address `,`" # box # "attr-dict `:` type($buffer)";
}

def Tile_AwaitStoresOp : Tile_CheckedOp<"await_stores"> {
  let summary = "Waits until all but the last `pending` bulk stores of this thread have read their source";
  let arguments = (ins I32Attr:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

def Tile_ElectOp : Tile_Op<"elect"> {
  let summary = "True in one lane of the warp, always the same";
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_PublishOp : Tile_Op<"publish"> {
  let summary = "Lets bulk copies and teams' products see the shared memory that this thread sees";
  let assemblyFormat = "attr-dict";
}

def Tile_StartOp : Tile_Op<"start"> {
  let summary = "Waits until the cluster's rings, if any, are ready, and then as `tile.follow` does";
  let description = [{ One that is `early` leaves the second wait to each role. }];
  let arguments = (ins UnitAttr:$early);
  let assemblyFormat = "attr-dict";
}

def Tile_FollowOp : Tile_Op<"follow"> {
  let summary = "Waits until the kernel before this one has ended, and lets the next one start";
  let assemblyFormat = "attr-dict";
}

def Tile_SetRegistersOp : Tile_CheckedOp<"set_registers"> {
  let summary = "Grows or shrinks a team's share of the registers";
  let arguments = (ins I32Attr:$count, UnitAttr:$grow);
  let assemblyFormat = "$count (`grow` $grow^)? attr-dict";
}
