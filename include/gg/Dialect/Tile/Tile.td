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

def Tile_InKernel : NativeOpTrait<"InKernel"> {
  let cppNamespace = "::gg::tile";
}

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, !listconcat(traits, [Tile_InKernel])>;

/// One that needs more checks than those of its types and traits.
class Tile_CheckedOp<string mnemonic, list<Trait> traits = []> : Tile_Op<mnemonic, traits> {
  let hasVerifier = 1;
}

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

include "gg/Dialect/Tile/Types.td"
include "gg/Dialect/Tile/TileOps.td"
include "gg/Dialect/Tile/FusedOps.td"
include "gg/Dialect/Tile/StageOps.td"
include "gg/Dialect/Tile/LaneOps.td"
include "gg/Dialect/Tile/TensorMemoryOps.td"
include "gg/Dialect/Tile/CpuOps.td"

#endif // GG_DIALECT_TILE_TILE_TD
