//===- Passes.td - Passes on the grouped_mm dialect --------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def VerifyOffsetsPass : Pass<"gg-verify-offsets"> {
  let summary = "Check offsets, sizes and counts as far as the IR tells them";
  let description = [{
    It follows each entry's range and divisors through arith, tensor, linalg and scf ops, and refuses
    those that cannot be right. Offsets that are all known become static ones. The rest are left for
    the kernel to check. Sizes become offsets, and casts that hide a size are folded.

    ```mlir
    %offs = arith.constant dense<[3, 8]> : tensor<2xi32>
    %y = grouped_mm.matmul %x, %w offsets %offs : tensor<2xi32> : ...
    // becomes
    %y = grouped_mm.matmul %x, %w offsets [3, 8] : ...
    ```
  }];
  let dependentDialects = ["::mlir::linalg::LinalgDialect", "::mlir::scf::SCFDialect"];
}

def SelectConfigPass : Pass<"gg-select-config"> {
  let summary = "Record the target, and choose tiles, stages and clusters for it";
  let description = [{
    Completes each matmul's `config`. Values that are already there win; a set that the passes
    cannot build is refused, with the rule that it breaks.

    ```mlir
    grouped_mm.matmul ... {config = {stages = 3}}
    // becomes
    grouped_mm.matmul ... {config = {stages = 3, target = "sm_90a", tile_m = 256, ...}}
    ```
  }];
  let options = [Option<"target", "target", "std::string", "",
                        "The target; by default the recorded one, else cpu">,
                 Option<"vectors", "vectors", "std::string", "",
                        "The CPU's vector unit, unless one is pinned; by default avx2">];
}

def TilePass : Pass<"gg-tile"> {
  let summary = "Turn each matmul into a kernel that loops over tiles and along K";
  let description = [{
    Every slice is padded with zeros to a whole tile, and every result is cropped. The ops around
    the matmul join its kernel: `dequantize` becomes a `tile.scaled` view of a buffer, `gather` and
    `scatter` become `tile.indexed` views, and an epilogue's region is inlined on whole tiles.

    ```mlir
    tile.kernel(%x, %w, %offs) {
      %ok = tile.check %offsets within %rows
      scf.if %ok {
        tile.for_tiles %groups x %rows x %columns ragged m by %offsets {
          %sums = scf.for %k = ... {
            %a = tile.pad %slice_of_lhs
            %b = tile.pad %slice_of_rhs
            scf.yield tile.dot %a, %b, %sums
          }
          tile.crop %rounded into %slice_of_result
        }
      }
      scf.if %ok { tile.fill %zero, %result[%covered, 0] } else { tile.fill %nan, %result[0, 0] }
    }
    ```
  }];
  let dependentDialects = ["::gg::tile::TileDialect", "::mlir::arith::ArithDialect",
                           "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def LowerRowsPass : Pass<"gg-lower-rows"> {
  let summary = "Turn each op on rows into a kernel of lane-level ops";
  let description = [{
    These kernels hold no tiles, so the passes on tiles leave them alone.

    ```mlir
    %y = grouped_mm.combine %rows[%positions] {target = "sm_90a"} : ...
    // becomes
    %y = tile.kernel(%rows, %positions) {config = {blocks = 4, target = "sm_90a", warps = 8}} {
      tile.start
      scf.while (%token, %span) {
        %position = tile.global_load %positions[...]
        %row = tile.global_load %rows[...] + [%position, %column] if %inside
        tile.global_store %sum, %result[...]
      }
    }
    ```
  }];
  let dependentDialects = ["::gg::tile::TileDialect", "::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"];
}
