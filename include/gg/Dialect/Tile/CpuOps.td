//===- CpuOps.td - What only a worker of the CPU does ------*- tablegen -*-===//

def Tile_TouchOp : Tile_GlobalOp<"touch", MemWrite, (ins)> {
  let summary = "Asks the cache for an element, which may lie outside the buffer";
  let description = [{ It changes nothing, and counts as a write only so that it stays. }];
  let assemblyFormat = place # "attr-dict `:` type($buffer)";
}

def Tile_BlockMmaOp : Tile_CheckedOp<"block_mma"> {
  let summary = "Multiplies two blocks of bf16 in scratch memory, and leaves the f32 product there";
  let description = [{
    A word holds the values of two k. `a` has `rows` rows of `words` words, which is a multiple of
    16, and `b` has as many rows as that, of `columns` words. `pitches` are the bytes from row to
    row of `a`, `b` and the `product`. Subnormal operands and sums count as zero.

    ```mlir
    tile.block_mma %a, %b words %count to %product
        {rows = 32 : i32, columns = 16 : i32, pitches = array<i32: 1088, 64, 128>}
    ```
  }];
  let arguments = (ins Index:$a, Index:$b, Index:$words, Index:$product, I32Attr:$rows,
                       I32Attr:$columns, DenseI32ArrayAttr:$pitches);
  let assemblyFormat = "$a `,` $b `words` $words `to` $product attr-dict";
}
