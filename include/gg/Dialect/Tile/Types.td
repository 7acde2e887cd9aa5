//===- Types.td - Memory spaces, layouts and configurations -*- tablegen -*-===//

class Tile_Attr<string name, string spelled> : AttrDef<Tile_Dialect, name> {
  let mnemonic = spelled;
}

def Tile_ConfigAttr : Tile_Attr<"Config", "config"> {
  let summary = "The choices that shape a kernel of tiles";
  let description = [{
    It has the keys of a matmul's `config`, and obeys every rule that needs nothing else to check.

    ```mlir
    #tile.config<target = "cpu", tile_m = 64, tile_n = 64, tile_k = 64, width_step = 16>
    ```
  }];
  let parameters = (ins AttrParameter<"::gg::Config", "", "const ::gg::Config &">:$value);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let genMnemonicAlias = 1;
}

def Tile_LaunchAttr : Tile_Attr<"Launch", "launch"> {
  let summary = "A kernel's target, the warps of a block, and its blocks on a multiprocessor and in a cluster";
  let description = [{
    An access that is not `far` lies fewer than `reach` rows from its indices.
  }];
  let parameters = (ins StringRefParameter<>:$target, "int":$warps,
                        DefaultValuedParameter<"int", "1">:$blocks,
                        DefaultValuedParameter<"int", "1">:$cluster,
                        DefaultValuedParameter<"int", "1">:$reach);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static LaunchAttr of(::mlir::MLIRContext *context, const ::gg::Config &config);
  }];
}

def Tile_BufferAttr : Tile_Attr<"Buffer", "buffer"> {
  let summary = "What the launch plan calls a kernel's buffer, and the symbols of its dimensions";
  let description = [{
    With `blocks`, each dimension is its symbol divided by one of them, rounded up. The symbol `_`
    relates to nothing.
  }];
  let parameters = (ins StringRefParameter<>:$name, StringRefParameter<>:$symbols,
                        OptionalArrayRefParameter<"int64_t">:$blocks);
  let assemblyFormat = "`<` $name `,` $symbols (`blocks` `[` $blocks^ `]`)? `>`";
  let genVerifyDecl = 1;
}

def Tile_GlobalAttr : Tile_Attr<"Global", "global"> {
  let summary = "The memory space of a buffer whose address and strides are multiples of so many bytes";
  let description = [{
    A `separate` buffer's address is that of a table with one for each group.
  }];
  let parameters = (ins "int":$align, DefaultValuedParameter<"bool", "false">:$separate);
  let assemblyFormat = "`<` $align (`separate` $separate^)? `>`";
  let genVerifyDecl = 1;
}

def Tile_InstructionAttr : Tile_Attr<"Instruction", "instruction"> {
  let summary = "A matrix instruction of the targets' table, by its name";
  let parameters = (ins "const ::gg::MatrixInstruction *":$value);
  let returnType = "const ::gg::MatrixInstruction *";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::gg::tile::InstructionAttr::get($_builder.getContext(), $0)";
  let hasCustomAssemblyFormat = 1;
}

def Tile_SumsAttr : Tile_Attr<"Sums", "sums"> {
  let summary = "The layout of a tile that lies in registers as a matrix instruction leaves it";
  let description = [{
    A narrow tile is the leading part of one of `tile_m` by `tile_n`.

    ```mlir
    tensor<48x128xf32, #tile.sums<tile_m = 256, tile_n = 128, instruction = "wgmma_64x8x16", teams_n = 2, swap = true>>
    ```
  }];
  let parameters = (ins AttrParameter<"::gg::TeamLayout", "", "const ::gg::TeamLayout &">:$value);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let genMnemonicAlias = 1;
}

def Tile_RunsAttr : Tile_Attr<"Runs", "runs"> {
  let summary = "The layout of a tile of which each thread takes eight neighbours at a time";
  let description = [{
    Neighbouring threads take neighbouring runs. The tile exists only `chunk` rows at a time, which
    are counted along the dimension `axis`.
  }];
  let parameters = (ins "int":$axis, "int":$chunk);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
  let genMnemonicAlias = 1;
}

def Tile_SharedType : TypeDef<Tile_Dialect, "Shared"> {
  let mnemonic = "shared";
  let summary = "slots in shared memory, each for one matrix";
  let description = [{
    The layout is `swizzled`, `spread` or `padded`, in `row_major` or `column_major` order. Or each
    row holds the `scales` of so many rows of a tile. `gg::SharedBuffer` describes them.

    ```mlir
    !tile.shared<4x256x64xbf16, swizzled row_major>
    !tile.shared<4x1x1xf32, scales 128>
    ```
  }];
  let parameters = (ins TypeParameter<"::gg::SharedBuffer", "", "const ::gg::SharedBuffer &">:$buffer);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Tile_RingType : TypeDef<Tile_Dialect, "Ring"> {
  let mnemonic = "ring";
  let summary = "a queue of slots between a producer and its consumers";
  let description = [{
    The producer acquires a free slot, fills it and commits it. The block's first warps, its
    `consumers`, wait for slots and release them, in the same order. With `blocks = 2`, a slot is
    free once the consumers of both blocks of the cluster have released it. Each slot has room for
    `words` integers. `loaders` are the warps after the producer that help to fill the slots, or
    that read the words.

    With `issuer`, the block's last warp, which issues the products, waits for slots and releases them
    too; with `alone` the consumers do not. A ring with `columns` allocates so many of tensor memory.
    Its slots hold sums, and its producer is the issuer.
  }];
  let parameters = (ins "int":$slots, "int":$consumers, DefaultValuedParameter<"int", "0">:$loaders,
                        DefaultValuedParameter<"int", "1">:$blocks,
                        DefaultValuedParameter<"int", "0">:$words,
                        DefaultValuedParameter<"bool", "false">:$issuer,
                        DefaultValuedParameter<"bool", "false">:$alone,
                        DefaultValuedParameter<"int", "0">:$columns);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
  let genMnemonicAlias = 1;
}

def Tile_FetchedType : TypeDef<Tile_Dialect, "Fetched"> {
  let mnemonic = "fetched";
  let summary = "a tile in registers, on its way to shared memory";
}

class Tile_TensorOf<list<Type> elements>
    : RankedTensorOf<elements, [HasStaticShapePred, HasAnyRankOfPred<[2]>], "tile">;
def Tile_Tensor : Tile_TensorOf<[AnyFloat]>;
def Tile_F32Tensor : Tile_TensorOf<[F32]>;
