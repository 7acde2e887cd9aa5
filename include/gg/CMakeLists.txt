function(gg_dialect folder name)
  set(at Dialect/${folder})
  gg_tablegen(${at}/${folder}.td
    ${at}/Dialect.h.inc "-gen-dialect-decls -dialect=${name}"
    ${at}/Dialect.cpp.inc "-gen-dialect-defs -dialect=${name}"
    ${at}/Enums.h.inc -gen-enum-decls
    ${at}/Enums.cpp.inc -gen-enum-defs
    ${at}/Attributes.h.inc "-gen-attrdef-decls -attrdefs-dialect=${name}"
    ${at}/Attributes.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=${name}"
    ${at}/Ops.h.inc -gen-op-decls
    ${at}/Ops.cpp.inc -gen-op-defs
    ${ARGN})
  gg_tablegen(${at}/Passes.td ${at}/Passes.h.inc "-gen-pass-decls -name ${folder}")
endfunction()

gg_dialect(GroupedMM grouped_mm)
gg_tablegen(Dialect/GroupedMM/Elementwise.td
  Dialect/GroupedMM/Elementwise.h.inc "-gen-pass-decls -name Elementwise")
gg_tablegen(Dialect/GroupedMM/Folding.td
  Dialect/GroupedMM/Folding.h.inc "-gen-pass-decls -name Folding")
gg_dialect(Tile tile
  Dialect/Tile/Types.h.inc "-gen-typedef-decls -typedefs-dialect=tile"
  Dialect/Tile/Types.cpp.inc "-gen-typedef-defs -typedefs-dialect=tile")
gg_tablegen(Conversion/Passes.td Conversion/Passes.h.inc "-gen-pass-decls -name Conversion")
gg_tablegen(Conversion/GroupedMMToLinalg.td
  Conversion/GroupedMMToLinalg.h.inc "-gen-pass-decls -name GroupedMMToLinalg")
gg_tablegen(Embedding/RuntimeCalls.td Embedding/RuntimeCalls.h.inc "-gen-pass-decls -name Embedding")
gg_tablegen(Dialect/GroupedMM/Programs.td
  Dialect/GroupedMM/Programs.h.inc "-gen-pass-decls -name Programs")
