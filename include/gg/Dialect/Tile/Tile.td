//===- Tile.td - The tile dialect --------------------------*- tablegen -*-===//

#ifndef GG_DIALECT_TILE_TILE_TD
#define GG_DIALECT_TILE_TILE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::gg::tile";
  let summary = "How a kernel works, for any target";
  let description = [{
    Tiles, bounds, rings of buffers, warp roles and per-lane accesses. This dialect is internal: it
    changes between releases, so do not store it.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;

class Tile_Enum<string name, string summary, list<string> cases>
    : I32Enum<name, summary, !foreach(i, !range(cases), I32EnumCase<cases[i], i, !tolower(cases[i])>)> {
  let cppNamespace = "::gg::tile";
}

def Tile_Axis : Tile_Enum<"Axis", "an axis of the product", ["M", "N", "K"]>;
def Tile_AxisAttr : EnumAttr<Tile_Dialect, Tile_Axis, "axis">;

def Tile_Mask : Tile_Enum<"Mask", "what a tile holds past a limit", ["None", "Zero", "Any"]>;
def Tile_MaskAttr : EnumAttr<Tile_Dialect, Tile_Mask, "mask">;

// In the order of gg::OffsetsPlan::Rule.
def Tile_Rule : Tile_Enum<"Rule", "what offsets must obey", ["Cover", "Within", "Counts"]>;
def Tile_RuleAttr : EnumAttr<Tile_Dialect, Tile_Rule, "rule">;

// In the order of gg::Split.
def Tile_Cut : Tile_Enum<"Cut", "how a group is cut into tiles", ["Fixed", "Even", "Equal"]>;
def Tile_CutAttr : EnumAttr<Tile_Dialect, Tile_Cut, "cut">;

def Tile_IdKind : Tile_Enum<"IdKind", "a thread's place", 
    ["Thread", "Lane", "Warp", "Block", "Blocks"]>;
def Tile_IdKindAttr : EnumAttr<Tile_Dialect, Tile_IdKind, "id">;

def Tile_BufferAttr : AttrDef<Tile_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "A kernel buffer's name, the symbols of its dimensions, and its alignment in bytes";
  let description = [{
    With `blocks`, each dimension is its symbol divided by one of them, rounded up. The symbol `_`
    relates to nothing. A `separate` buffer's address is that of a table with one for each group.
  }];
  let parameters = (ins StringRefParameter<>:$name, StringRefParameter<>:$symbols, "unsigned":$align,
                        OptionalArrayRefParameter<"int64_t">:$blocks,
                        DefaultValuedParameter<"bool", "false">:$separate);
  let assemblyFormat = [{
    `<` $name `,` $symbols `,` $align (`blocks` `[` $blocks^ `]`)? (`separate` $separate^)? `>`
  }];
}

def Tile_RingType : TypeDef<Tile_Dialect, "Ring"> {
  let mnemonic = "ring";
  let summary = "A queue of slots between a producer and its consumers";
}

def Tile_FetchedType : TypeDef<Tile_Dialect, "Fetched"> {
  let mnemonic = "fetched";
  let summary = "A tile in registers, on its way to shared memory";
}

def Tile_Tensor : StaticShapeTensorOf<[AnyFloat]>;

include "gg/Dialect/Tile/TileOps.td"
include "gg/Dialect/Tile/FusedOps.td"
include "gg/Dialect/Tile/StageOps.td"
include "gg/Dialect/Tile/LaneOps.td"

#endif // GG_DIALECT_TILE_TILE_TD
