//===- Elementwise.td - Kernels for what cannot fuse -------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def LowerElementwisePass : Pass<"gg-lower-elementwise"> {
  let summary = "Turn a function's one linalg.generic, or scatter, into a kernel of lane-level ops";
  let description = [{
    Takes each function in which one `linalg.generic` or `grouped_mm.scatter` makes every tensor
    that is not a constant. The generic has one to four loops, all parallel. Its `outs`, and the
    scatter's `into`, are arguments of the function, and are written in place.

    The body may hold `arith` and `math` ops on scalars, `linalg.index`, `scf.if`, `scf.for`, and
    `tensor.extract` and `tensor.dim` of arguments and constants. It counts indices in 64 bits. An
    extract that is out of bounds reads nothing, and gives bits of zero. FP8 and FP4 can be
    selected and extended, and FP8 can be stored.

    A tensor's `#grouped_mm.layout` gives its contiguous dimension and its alignment. Without one it
    is row-major, and aligned to one element. Consecutive threads take consecutive runs of the first
    result, of up to 16 bytes. An input that is contiguous along another loop goes through shared
    memory, in tiles of 64 x 64.

    ```mlir
    %y = linalg.generic {...} ins(%x : tensor<?x?xbf16>) outs(%out : tensor<?x?xbf16>) {...}
    // becomes
    %y = tile.kernel(%x) into %out {config = {blocks = 4, target = "sm_90a", warps = 8}} {
      tile.start
      scf.while (%row, %run) {
        %values = tile.global_load %input[...] + [%row, %column]
        tile.global_store %values, %result[...] + [%row, %column]
      }
    }
    ```
  }];
  let options = [Option<"target", "target", "std::string", "", "The target; by default cpu">];
  let dependentDialects = ["::gg::tile::TileDialect", "::mlir::arith::ArithDialect",
                           "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
}
