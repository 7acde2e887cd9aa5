//===- Passes.td - Passes on the tile dialect --------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

class Tile_Pass<string name> : Pass<name> {
  let dependentDialects = ["::gg::tile::TileDialect", "::mlir::arith::ArithDialect",
                           "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
}

def MaskPass : Tile_Pass<"gg-mask"> {
  let summary = "Turn padded slices into bounded loads, and cropped writes into bounded stores";
  let description = [{
    ```mlir
    %slice = memref.subview %x[%m, %k] [min(%end - %m, 256), min(%depth - %k, 64)] [1, 1]
    %a = tile.pad %slice
    // becomes
    %a = tile.load %x[%m, %k] until [%end zero, %depth zero]
    ```
  }];
}

def ElidePaddingPass : Tile_Pass<"gg-elide-padding"> {
  let summary = "Spend no work on padding";
  let description = [{
    Drops bounds that divisibility proves needless, lets rows that are not contracted hold anything,
    shortens the last K step, and makes one K loop for each width of a tile. The result keeps its
    bits.

    ```mlir
    %a = tile.load %x[%m, %k] until [%end zero, %c256 zero] -> tensor<256x64xbf16>
    // becomes, in the case for 48 rows of an scf.index_switch on the width
    %a = tile.load %x[%m, %k] until [%end any, %c256 none] -> tensor<48x64xbf16>
    ```
  }];
}

def SchedulePass : Tile_Pass<"gg-schedule"> {
  let summary = "Check the offsets and deal out the tiles, on the device";
  let description = [{
    Each block takes every n-th tile. A warp counts the tiles of one group in each lane, and finds
    a tile's group in their running sum. With `rounds`, groups take their turns by the size of
    their tiles. With `last_parts`, the last tiles are cut narrower, for blocks that would have none.

    ```mlir
    tile.for_tiles ... { body }
    // becomes
    scf.for %first_group = %c0 to %groups step %c32 {
      %past = ... tile.shuffle ...
      scf.while (%index < %total) {
        %owner = tile.first_lane (%index < %past)
        tile.work(%group, %m, %n, %k, %end, %width) { body }
      }
    }
    ```
  }];
}

def StageLoadsPass : Tile_Pass<"gg-stage-loads"> {
  let summary = "Pass a dot's operands through a ring of slots in shared memory";
  let description = [{
    Decides where each narrow operand is unpacked and scaled. Scales that are applied past the copy
    get stages of their own. A copy that needs more than moving bytes is marked `by_lanes`.

    ```mlir
    %a = tile.load ...
    %b = tile.load ...
    %next = tile.dot %a, %b, %sums
    // becomes
    %free = tile.acquire %ring
    tile.copy ... to %lhs_stages[%free] of %ring
    tile.copy ... to %rhs_stages[%free] of %ring
    tile.commit %ring bytes 49152
    %full = tile.wait %ring
    %next = tile.shared_dot %lhs_stages, %rhs_stages[%full], %sums
    tile.release %ring
    ```
  }];
}

def SpecializeWarpsPass : Tile_Pass<"gg-specialize-warps"> {
  let summary = "With bulk copies, give the two ends of the ring to different warps";
  let description = [{
    Copies that are `by_lanes` go to the loaders, three warps that take a K step each in turn.

    ```mlir
    tile.role "consumer" { tile.receive; tile.wait; tile.shared_dot async; tile.release; tile.store }
    tile.role "producer" { the scheduler; tile.send; tile.acquire; tile.copy; tile.commit }
    tile.role "rest"     { tile.receive; tile.turn; tile.copy; tile.supply; tile.report; tile.fill }
    ```
  }];
}

def DeferStoresPass : Tile_Pass<"gg-defer-stores"> {
  let summary = "Let a tile leave while the next one is being multiplied";
  let description = [{
    With `defer`, the consumers keep the rounded tile in registers, and store one box of it in each
    of the next tile's first K steps.

    ```mlir
    scf.while { scf.for { tile.shared_dot }; tile.store %rounded }
    // becomes
    scf.while (%held) {
      scf.for { tile.shared_dot; tile.store_box %step of %held }
      scf.yield tile.hold %rounded
    }
    scf.for { tile.store_box %box of %held }
    ```
  }];
}

def PrefetchPass : Tile_Pass<"gg-prefetch"> {
  let summary = "Without bulk copies, run the copies ahead of the dots in the same warps";
  let description = [{
    The ring becomes one barrier for each K step, or two if it has a single slot. Copies that are
    `by_lanes` pass through registers, beside asynchronous ones too.

    ```mlir
    scf.for %k {                      scf.for %k {
      tile.await_copies pending 1       %next = tile.fetch ...[%k + 1 step]
      tile.barrier                      tile.barrier
      tile.copy ...[%k + 2 steps]       tile.shared_dot
      tile.commit_copies                tile.put %next
      tile.shared_dot                 }
    }
    ```
  }];
}

def AssignLayoutsPass : Tile_Pass<"gg-assign-layouts"> {
  let summary = "On a GPU, put what is left of the configuration into types";
  let description = [{
    Each tile gets a layout, and the result the shared memory through which it leaves: an exchange,
    or store buffers. The kernel gives up its `config` for a `launch`, so no later pass can read it.

    ```mlir
    %y = arith.truncf %sums : tensor<128x128xf32> to tensor<128x128xbf16>
    // becomes, with `exchange = 32`
    %runs = tile.exchange %sums through %shared
        : tensor<128x128xf32, #sums>, !tile.shared<2x32x128xf32, padded row_major> -> tensor<128x128xf32, #runs>
    %y = arith.truncf %runs : tensor<128x128xf32, #runs> to tensor<128x128xbf16, #runs>
    ```
  }];
}

def AllocateSharedPass : Tile_Pass<"gg-allocate-shared"> {
  let summary = "Give each shared buffer and each ring its address, and the kernel their size";
  let description = [{
    Swizzled buffers come first, as they must start on the swizzle's period.

    ```mlir
    %scales = tile.shared : !tile.shared<2x64x1xf32, scales 1>
    %stages = tile.shared : !tile.shared<2x64x64xbf16, swizzled row_major>
    // becomes
    %scales = tile.shared {address = 16384 : i32} : ...
    %stages = tile.shared {address = 0 : i32} : ...
    ```
  }];
}

def DistributePass : Tile_Pass<"gg-distribute"> {
  let summary = "On a GPU, turn tiles into each lane's fragments";
  let description = [{
    Derives every access from the layouts in the types. Views are resolved in each access, and an
    epilogue is computed piece by piece as it is stored.

    ```mlir
    %next = tile.shared_dot %lhs, %rhs[%slot], %sums : ... -> tensor<128x256xf32, #sums>
    // becomes
    %a = tile.load_matrices %address : vector<8xbf16>
    %next_0 = tile.mma <"mma_16x8x16"> %a, %b, %sums_0 : vector<8xbf16>, vector<4xbf16> -> vector<4xf32>
    ```
  }];
}

def VectorizePass : Tile_Pass<"gg-vectorize"> {
  let summary = "On the CPU, turn tiles into loops over vectors";
  let description = [{
    The sums live in a worker's scratch memory. Each K step packs its operands there too, unpacked
    and gathered, and multiplies them in blocks that fit the registers. Rows and columns that may
    hold anything are left out; where a block reaches into them they hold NaN, so that every test
    notices if such a value reaches a result.

    ```mlir
    %next = tile.dot %a, %b, %sums
    // becomes loops around
    %sum = vector.fma %from_a, %from_b, %partial : vector<8xf32>
    ```
  }];
}
