//===- StageOps.td - Shared memory, rings and roles --------*- tablegen -*-===//

def Tile_Stages : MemRefRankOf<[AnyFloat], [3]>;

def Tile_SharedOp : Tile_Op<"shared"> {
  let summary = "Shared memory for one tile in each slot; the strides say which way it lies";
  let arguments = (ins OptionalAttr<I32Attr>:$address);
  let results = (outs Res<Tile_Stages, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Tile_RingOp : Tile_Op<"ring"> {
  let summary = "Makes a ring of slots";
  let description = [{
    The producer acquires a free slot, fills it and commits it. Consumers wait for slots and release
    them, in the same order. With `blocks = 2`, a slot is free once the consumers of both blocks of
    the cluster have released it. Each slot has room for `words` integers. `--gg-distribute` gives
    the ring its `address`. `loaders` are warps that help to fill the slots, or that read the words.
  }];
  let arguments = (ins I32Attr:$slots, DefaultValuedAttr<I32Attr, "1">:$blocks,
                       DefaultValuedAttr<I32Attr, "0">:$words, OptionalAttr<I32Attr>:$address,
                       DefaultValuedAttr<I32Attr, "0">:$loaders);
  let results = (outs Res<Tile_RingType, "", [MemAlloc]>:$result);
  let assemblyFormat = "$slots attr-dict";
  let extraClassDeclaration = [{
    /// Each slot has two 8-byte barriers, and then its words.
    static constexpr int kBarrierBytes = 16;
    int getSlotBytes() { return kBarrierBytes + int(::llvm::alignTo(4 * getWords(), 16)); }
  }];
}

class Tile_RingUser<string mnemonic, dag more = (ins)> : Tile_Op<mnemonic> {
  let arguments = !con((ins Tile_RingType:$ring), more);
  let assemblyFormat = "$ring attr-dict";
}

def Tile_AcquireOp : Tile_RingUser<"acquire"> {
  let summary = "Waits until the producer's next slot is free";
  let results = (outs Index:$slot);
}

def Tile_CommitOp : Tile_RingUser<"commit", (ins I32Attr:$bytes)> {
  let summary = "Hands the acquired slot over, once its copies have brought `bytes`";
  let assemblyFormat = "$ring `bytes` $bytes attr-dict";
}

def Tile_TurnOp : Tile_RingUser<"turn"> {
  let summary = "Whether this loader helps with the next slot; loaders take turns";
  let results = (outs I1:$result);
}

def Tile_SupplyOp : Tile_RingUser<"supply", (ins UnitAttr:$async)> {
  let summary = "A loader's part of the acquired slot is there, once its `async` copies have arrived";
}

def Tile_PassOp : Tile_RingUser<"pass"> {
  let summary = "A loader moves on to the next slot, whether it was its turn or not";
}

def Tile_WaitOp : Tile_RingUser<"wait"> {
  let summary = "Waits until a consumer's next slot is full";
  let results = (outs Index:$slot);
}

def Tile_ReleaseOp : Tile_RingUser<"release"> {
  let summary = "Gives back the oldest slot that this consumer holds";
}

def Tile_DrainOp : Tile_RingUser<"drain"> {
  let summary = "Waits until every slot is free: a block must outlive its partner's releases";
}

def Tile_SendOp : Tile_RingUser<"send", (ins Variadic<Index>:$values)> {
  let summary = "Passes integers through the ring's next slot";
  let assemblyFormat = "$ring `(` $values `)` attr-dict";
}

def Tile_ReceiveOp : Tile_RingUser<"receive"> {
  let summary = "Takes the integers from the ring's next slot, and releases it";
  let results = (outs Variadic<Index>:$values);
  let assemblyFormat = "$ring attr-dict `:` type($values)";
}

def Tile_CopyOp : Tile_WindowOp<"copy", MemRead,
    (ins Arg<Tile_Stages, "", [MemWrite]>:$stages, Index:$slot, Optional<Tile_RingType>:$ring,
         DenseI64ArrayAttr:$shape, I32Attr:$shift, OptionalAttr<Tile_AxisAttr>:$scales,
         Optional<F32>:$factor, UnitAttr:$multicast, UnitAttr:$by_lanes, UnitAttr:$evict_first),
    [AttrSizedOperandSegments]> {
  let summary = "Copies a tile of `shape` into a slot, as `tile.load` would read it";
  let description = [{
    The tile has arrived when a `tile.wait` on `ring` returns the slot or, with no ring, after
    `tile.await_copies` and a barrier. With `multicast`, each block of the cluster copies a share of
    it for both. It lands `shift` columns into the slot. With `scales`, the tile's scales are copied
    instead, one row of them for each index along that axis, times `factor`. One that is `by_lanes`
    is left to the ring's loaders. `evict_first` is that of `tile.bulk_load`.
  }];
  let assemblyFormat = window # [{
    `to` $stages `[` $slot `]` (`of` $ring^)? (`times` $factor^)? attr-dict `:` type($buffer) `,` type($stages)
  }];
}

def Tile_FetchOp : Tile_WindowOp<"fetch", MemRead,
    (ins Tile_Stages:$stages, DenseI64ArrayAttr:$shape, I32Attr:$shift,
         OptionalAttr<Tile_AxisAttr>:$scales)> {
  let summary = "The first half of a copy through registers: starts the loads";
  let results = (outs Tile_FetchedType:$result);
  let assemblyFormat = window # "`for` $stages attr-dict `:` type($buffer) `,` type($stages)";
}

def Tile_PutOp : Tile_Op<"put"> {
  let summary = "The second half: writes what a `tile.fetch` loaded into a slot of its stages";
  let arguments = (ins Tile_FetchedType:$fetched, Index:$slot);
  let assemblyFormat = "$fetched `to` $slot attr-dict";
}

def Tile_CommitCopiesOp : Tile_Op<"commit_copies"> {
  let summary = "Closes a batch of this thread's asynchronous copies";
  let assemblyFormat = "attr-dict";
}

def Tile_AwaitCopiesOp : Tile_Op<"await_copies"> {
  let summary = "Waits for all but the last `pending` batches";
  let arguments = (ins I32Attr:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

def Tile_BarrierOp : Tile_Op<"barrier"> {
  let summary = "Waits for the multiplying threads, or for those of one team, and orders shared memory";
  let arguments = (ins Optional<Index>:$team);
  let assemblyFormat = "(`team` $team^)? attr-dict";
}

def Tile_SharedDotOp : Tile_Op<"shared_dot", [AllTypesMatch<["sums", "result"]>,
                                              AttrSizedOperandSegments]> {
  let summary = "`tile.dot` on the tiles in a slot; narrow sums use their leading part";
  let description = [{
    With `async`, the slot is in use and the sums are unreadable until a `tile.await_dots`.
    Operands may be narrow and have stages of scales. The products are multiplied by `factor`.
  }];
  let arguments = (ins Arg<Tile_Stages, "", [MemRead]>:$lhs, Arg<Tile_Stages, "", [MemRead]>:$rhs,
                       Index:$slot, StaticShapeTensorOf<[F32]>:$sums, Optional<Index>:$depth,
                       Arg<Optional<Tile_Stages>, "", [MemRead]>:$lhs_scales,
                       Arg<Optional<Tile_Stages>, "", [MemRead]>:$rhs_scales,
                       DefaultValuedAttr<I32Attr, "1">:$factor, UnitAttr:$async);
  let results = (outs StaticShapeTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    (`async` $async^)? $lhs `,` $rhs `[` $slot `]` `,` $sums (`depth` $depth^)?
    (`lhs_scales` $lhs_scales^ `:` type($lhs_scales))? (`rhs_scales` $rhs_scales^ `:` type($rhs_scales))?
    attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let extraClassDeclaration = [{
    ::mlir::Value getScales(int operand) { return operand == 0 ? getLhsScales() : getRhsScales(); }
    /// Whether the products are summed apart, and then added to the sums.
    bool promotes();
    /// Whether an operand is unpacked on its way to the instruction.
    bool unpacks();
  }];
}

def Tile_AwaitDotsOp : Tile_Op<"await_dots", [AllTypesMatch<["sums", "results"]>]> {
  let summary = "Waits for all but the last `pending` asynchronous dots";
  let description = [{ Sums pass through it, so that nothing can read them earlier. }];
  let arguments = (ins I32Attr:$pending, Variadic<AnyShaped>:$sums);
  let results = (outs Variadic<AnyShaped>:$results);
  let assemblyFormat = "`pending` $pending (`(` $sums^ `:` type($sums) `)`)? attr-dict";
}

def Tile_HoldOp : Tile_Op<"hold", [AllTypesMatch<["value", "result"]>]> {
  let summary = "Computes a tile now, and keeps it in registers";
  let arguments = (ins Tile_Tensor:$value);
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
}

def Tile_StoreBoxOp : Tile_WindowOp<"store_box", MemWrite, (ins Tile_Tensor:$value, Index:$box)> {
  let summary = "One of the bulk copies of each team that make up a `tile.store`; they run in order";
  let assemblyFormat = "$box `of` $value `,`" # window # "attr-dict `:` type($value) `,` type($buffer)";
}

def Tile_RolesOp : Tile_Op<"roles", [SingleBlock, NoTerminator, RecursiveMemoryEffects]> {
  let summary = "Gives each warp of the block one region to run";
  let description = [{
    The multiplying teams run `consumer`. The first warp of the last team runs `producer`, and its
    other warps run `rest`: they are the loaders, and do the fills.
  }];
  let regions = (region SizedRegion<1>:$consumer, SizedRegion<1>:$producer, SizedRegion<1>:$rest);
  let assemblyFormat = "`consumer` $consumer `producer` $producer `rest` $rest attr-dict";
}
