//===- CallOp.td - What the ops become on buffers ----------*- tablegen -*-===//

def GroupedMM_CallOp : Op<GroupedMM_Dialect, "call",
                          [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Runs a function of the other ops on buffers";
  let description = [{
    One-shot bufferization makes one of each op with those that fuse into it, and
    `--gg-lower-to-runtime-calls` turns it into a call of libgg. `function` is the text of a
    `func.func` on tensors, so no pass takes it apart. The buffers are its arguments, then those of
    its results that are not written in place. `writes` numbers the buffers that it changes.

    ```mlir
    grouped_mm.call(%x, %w, %ends, %y) writes [3]
        : memref<64x16xf32>, memref<2x16x8xf32, strided<[128, 1, 16]>>, memref<2xi32>, memref<64x8xf32>
        = "func.func @matmul(...) {...}"
    ```
  }];
  let arguments = (ins Variadic<AnyStridedMemRef>:$buffers, DenseI64ArrayAttr:$writes,
                       StrAttr:$function);
  let assemblyFormat = [{
    `(` $buffers `)` `writes` $writes attr-dict `:` type($buffers) `=` $function
  }];
  let hasVerifier = 1;
}
