//===- StageOps.td - Shared memory, rings and roles --------*- tablegen -*-===//

def Tile_SharedOp : Tile_CheckedOp<"shared"> {
  let summary = "Allocates shared memory";
  let description = [{
    `--gg-allocate-shared` gives it its `address`. An `overlay` is in use only while all others are
    not, and takes their place.
  }];
  let arguments = (ins OptionalAttr<I32Attr>:$address, UnitAttr:$overlay);
  let results = (outs Res<Tile_SharedType, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Tile_RingOp : Tile_CheckedOp<"ring"> {
  let summary = "Makes a ring, whose barriers and words `--gg-allocate-shared` gives an `address`";
  let description = [{ Once it has committed `ramp` slots, the producer waits until the first is full. }];
  let arguments = (ins OptionalAttr<I32Attr>:$address, DefaultValuedAttr<I32Attr, "0">:$ramp);
  let results = (outs Res<Tile_RingType, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
  let extraClassDeclaration = [{
    int getSlotBytes() { return ::gg::getRingSlotBytes(getType().getWords()); }
    int getBytes() {
      return ::gg::getRingBytes(getType().getSlots(), getType().getWords(), getType().getColumns() > 0);
    }
  }];
}

class Tile_RingUser<string mnemonic, dag more = (ins)> : Tile_CheckedOp<mnemonic> {
  let arguments = !con((ins Tile_RingType:$ring), more);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
}

def Tile_AcquireOp : Tile_RingUser<"acquire"> {
  let summary = "Waits until the producer's next slot is free";
  let results = (outs Index:$slot);
}

def Tile_CommitOp : Tile_RingUser<"commit", (ins I32Attr:$bytes)> {
  let summary = "Hands the acquired slot over, once its copies have brought `bytes` or its products are done";
  let assemblyFormat = "$ring `bytes` $bytes attr-dict `:` qualified(type($ring))";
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

def Tile_ReleaseOp : Tile_RingUser<"release", (ins UnitAttr:$issued)> {
  let summary = "Gives back the oldest slot that this consumer holds, once what it has `issued` is done";
  let description = [{
    In a pair, the second block's issuer hands the slot to the first's, which gives back both.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$ring), [{ build($_builder, $_state, ring, false); }]>];
}

def Tile_DrainOp : Tile_RingUser<"drain"> {
  let summary = "Waits until every slot is free: a block must outlive its partner's releases";
  let description = [{ A ring in tensor memory then frees that. }];
}

def Tile_SendOp : Tile_RingUser<"send", (ins Variadic<Index>:$values)> {
  let summary = "Passes integers through the ring's next slot";
  let assemblyFormat = "$ring `(` $values `)` attr-dict `:` qualified(type($ring))";
}

def Tile_ReceiveOp : Tile_RingUser<"receive"> {
  let summary = "Takes the integers from the ring's next slot, and releases it";
  let results = (outs Variadic<Index>:$values);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring)) `->` type($values)";
}

def Tile_CopyOp : Tile_WindowOp<"copy", MemRead,
    (ins Arg<Tile_SharedType, "", [MemWrite]>:$stages, Index:$slot, Optional<Tile_RingType>:$ring,
         DenseI64ArrayAttr:$shape, I32Attr:$shift, OptionalAttr<Tile_AxisAttr>:$scales,
         Variadic<F32>:$factors, UnitAttr:$multicast, UnitAttr:$by_lanes, UnitAttr:$evict_first,
         UnitAttr:$tf32),
    [AttrSizedOperandSegments]> {
  let summary = "Copies a tile of `shape` into a slot, as `tile.load` would read it";
  let description = [{
    The tile has arrived when a `tile.wait` on `ring` returns the slot or, with no ring, after
    `tile.await_copies` and a barrier. With `multicast`, each block of the cluster copies a share of
    it for both. It lands `shift` columns into the slot. With `scales`, the tile's scales are copied
    instead, one row of them for each index along that axis, times one of `factors` for each of
    the stages' parts. One that is `by_lanes`
    is left to the ring's loaders. `evict_first` is that of `tile.bulk_load`. With `tf32`, scaled
    values are rounded for an instruction that reads only so many digits. Scales
    that go in `passes` are not multiplied: a factor tells the unit that they share if they can.
  }];
  let assemblyFormat = window # [{
    `to` $stages `[` $slot `]` (`of` $ring^ `:` qualified(type($ring)))? (`times` $factors^)? attr-dict
    `:` type($buffer) `,` qualified(type($stages))
  }];
}

def Tile_FetchOp : Tile_WindowOp<"fetch", MemRead,
    (ins Tile_SharedType:$stages, DenseI64ArrayAttr:$shape, I32Attr:$shift,
         OptionalAttr<Tile_AxisAttr>:$scales, UnitAttr:$tf32)> {
  let summary = "The first half of a copy through registers: starts the loads";
  let results = (outs Tile_FetchedType:$result);
  let assemblyFormat = window # "`for` $stages attr-dict `:` type($buffer) `,` qualified(type($stages))";
}

def Tile_PutOp : Tile_CheckedOp<"put"> {
  let summary = "The second half: writes what a `tile.fetch` loaded into a slot of its stages";
  let arguments = (ins Tile_FetchedType:$fetched, Index:$slot);
  let assemblyFormat = "$fetched `to` $slot attr-dict";
}

def Tile_CommitCopiesOp : Tile_Op<"commit_copies"> {
  let summary = "Closes a batch of this thread's asynchronous copies";
  let assemblyFormat = "attr-dict";
}

def Tile_AwaitCopiesOp : Tile_CheckedOp<"await_copies"> {
  let summary = "Waits for all but the last `pending` batches";
  let arguments = (ins I32Attr:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

def Tile_BarrierOp : Tile_CheckedOp<"barrier"> {
  let summary = "Waits for the block, for its first `threads` or for those of one team, and orders shared memory";
  let arguments = (ins Optional<Index>:$team, DefaultValuedAttr<I32Attr, "0">:$threads);
  let assemblyFormat = "(`team` $team^)? attr-dict";
}

def Tile_PhaseOp : Tile_Op<"phase"> {
  let summary = "A barrier of the block that copies may outlast; past it the warp `multiplies`, or else loads";
  let arguments = (ins UnitAttr:$multiplies);
  let assemblyFormat = "(`multiplies` $multiplies^)? attr-dict";
}

def Tile_ClearOp : Tile_CheckedOp<"clear"> {
  let summary = "The consumers make a `tile.trim` of both operands in a slot that they hold";
  let description = [{ It clears their `scales` too, as another group's may be NaN. }];
  let arguments = (ins Arg<Tile_SharedType, "", [MemWrite]>:$lhs, Arg<Tile_SharedType, "", [MemWrite]>:$rhs,
                       Index:$slot, Index:$first, Index:$end, Arg<Variadic<Tile_SharedType>, "", [MemWrite]>:$scales);
  let assemblyFormat = [{
    $lhs `,` $rhs `[` $slot `]` `outside` $first `to` $end (`scales` $scales^ `:` qualified(type($scales)))? attr-dict
    `:` qualified(type($lhs)) `,` qualified(type($rhs))
  }];
}

def Tile_SharedDotOp : Tile_CheckedOp<"shared_dot", [AllTypesMatch<["sums", "result"]>,
                                              AttrSizedOperandSegments]> {
  let summary = "`tile.dot` on the tiles in a slot; narrow sums use their leading part";
  let description = [{
    With `async`, the slot is in use and the sums are unreadable until a `tile.await_dots`.
    Past `depth` the operands hold zeros; one that unpacks skips them only if that is a constant.
    Operands may be narrow and have stages of scales. The products are multiplied by `factor`.
    The scales of an operand that is unpacked may be `by_k`: a row of them for each k. Or they go
    in `passes`, as their type says. Other f32 scales multiply the sums, but with `scale_values`
    that operand's multiply its values. With `dealt`, the other operand's k lie as in such a view.
    With `products`, another role has multiplied the slot, and this one only promotes. One that
    `alternates` has a `tile.phase` around each run of products, and awaits all copies before the last.
  }];
  let arguments = (ins Arg<Tile_SharedType, "", [MemRead]>:$lhs, Arg<Tile_SharedType, "", [MemRead]>:$rhs,
                       Index:$slot, Tile_F32Tensor:$sums, Optional<Index>:$depth,
                       Arg<Optional<Tile_SharedType>, "", [MemRead]>:$lhs_scales,
                       Arg<Optional<Tile_SharedType>, "", [MemRead]>:$rhs_scales,
                       Optional<Tile_F32Tensor>:$products,
                       DefaultValuedAttr<I32Attr, "1">:$factor, UnitAttr:$async,
                       UnitAttr:$by_k, UnitAttr:$scale_values, UnitAttr:$dealt,
                       UnitAttr:$alternates);
  let results = (outs Tile_F32Tensor:$result);
  let assemblyFormat = [{
    (`async` $async^)? $lhs `,` $rhs `[` $slot `]` `,` $sums (`depth` $depth^)?
    (`lhs_scales` $lhs_scales^ `:` qualified(type($lhs_scales)))?
    (`rhs_scales` $rhs_scales^ `:` qualified(type($rhs_scales)))?
    (`products` $products^ `:` type($products))?
    attr-dict `:` qualified(type($lhs)) `,` qualified(type($rhs)) `->` type($result)
  }];
  let extraClassDeclaration = [{
    ::mlir::Value getScales(int operand) { return operand == 0 ? getLhsScales() : getRhsScales(); }
    /// Of its kernel's config, or else of its sums; null without either.
    const ::gg::TeamLayout *getLayout();
    /// The k of a slot.
    int getStep() { return getLhs().getType().getBuffer().shape[1]; }
    /// Whether the products are summed apart, and then added to the sums.
    bool promotes();
    /// Whether an operand's scales are applied then.
    bool scalesSums(int operand);
    /// Whether an operand is unpacked on its way to the instruction.
    bool unpacks();
    /// Whether its scales go in passes.
    bool folds();
    /// How often it promotes in a slot, if it does.
    int countPromotions() { return folds() ? std::max(1, getStep() / ::gg::kPromotionDepth) : 1; }
  }];
}

def Tile_AwaitDotsOp : Tile_CheckedOp<"await_dots", [AllTypesMatch<["sums", "results"]>]> {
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

def Tile_StoreBoxOp : Tile_StoringOp<"store_box", (ins Index:$box)> {
  let summary = "One of the bulk copies of each team that make up a `tile.store`; they run in order";
  let assemblyFormat = "$box `of` " # stored;
}

def Tile_ExchangeOp : Tile_CheckedOp<"exchange"> {
  let summary = "Passes sums through shared memory, a chunk at a time, and gives each thread runs of them";
  let arguments = (ins Tile_F32Tensor:$sums, Arg<Tile_SharedType, "", [MemRead]>:$through);
  let results = (outs Tile_F32Tensor:$result);
  let assemblyFormat = [{
    $sums `through` $through attr-dict `:` type($sums) `,` qualified(type($through)) `->` type($result)
  }];
}

def Tile_RolesOp : Tile_Op<"roles", [SingleBlock, NoTerminator, HasParent<"KernelOp">]> {
  let summary = "Gives each warp of the block one `tile.role` to run";
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$region attr-dict";
  let hasRegionVerifier = 1;
}

def Tile_RoleOp : Tile_Op<"role", [SingleBlock, NoTerminator, HasParent<"RolesOp">]> {
  let summary = "What the warps from `first` up to `end` run, each thread with so many `registers`";
  let description = [{
    ```mlir
    tile.roles {
      tile.role "consumer" warps 0 to 8 registers 232 { ... }
      tile.role "producer" warps 8 to 9 registers 40 { ... }
      tile.role "rest" warps 9 to 12 registers 40 { ... }
    }
    ```
  }];
  let arguments = (ins StrAttr:$name, I32Attr:$first, I32Attr:$end, OptionalAttr<I32Attr>:$registers);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$name `warps` $first `to` $end (`registers` $registers^)? $region attr-dict";
  let extraClassDeclaration = [{
    int countWarps() { return int(getEnd() - getFirst()); }
  }];
}
