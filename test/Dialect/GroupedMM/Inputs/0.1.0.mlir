"builtin.module"() ({
  "func.func"() <{function_type = (tensor<2176x256xbf16>, tensor<3x256x512xbf16>) -> tensor<2176x512xbf16>, sym_name = "static_offsets"}> ({
  ^bb0(%arg14: tensor<2176x256xbf16>, %arg15: tensor<3x256x512xbf16>):
    %4 = "grouped_mm.matmul"(%arg14, %arg15) <{operandSegmentSizes = array<i32: 1, 1, 0, 0, 0, 0, 0>, static_offsets = array<i64: 176, 416, 2176>, tail = #grouped_mm<tail reject>}> : (tensor<2176x256xbf16>, tensor<3x256x512xbf16>) -> tensor<2176x512xbf16>
    "func.return"(%4) : (tensor<2176x512xbf16>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<?x256xbf16>, tensor<8x256x512xbf16>, tensor<8xi32>) -> tensor<?x512xbf16>, sym_name = "spare_rows"}> ({
  ^bb0(%arg11: tensor<?x256xbf16>, %arg12: tensor<8x256x512xbf16>, %arg13: tensor<8xi32>):
    %3 = "grouped_mm.matmul"(%arg11, %arg12, %arg13) <{expected_rows = 64 : i64, operandSegmentSizes = array<i32: 1, 1, 1, 0, 0, 0, 0>, tail = #grouped_mm<tail zero>}> : (tensor<?x256xbf16>, tensor<8x256x512xbf16>, tensor<8xi32>) -> tensor<?x512xbf16>
    "func.return"(%3) : (tensor<?x512xbf16>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<16x?xf16, #grouped_mm.layout<column_major>>, tensor<?x32xf16>, tensor<?xi64>, tensor<?xf32>, tensor<?x16x32xf32>) -> tensor<?x16x32xf32>, sym_name = "weight_gradient"}> ({
  ^bb0(%arg6: tensor<16x?xf16, #grouped_mm.layout<column_major>>, %arg7: tensor<?x32xf16>, %arg8: tensor<?xi64>, %arg9: tensor<?xf32>, %arg10: tensor<?x16x32xf32>):
    %2 = "grouped_mm.matmul"(%arg6, %arg7, %arg8, %arg9, %arg10) <{operandSegmentSizes = array<i32: 1, 1, 1, 0, 1, 0, 1>, tail = #grouped_mm<tail reject>}> : (tensor<16x?xf16, #grouped_mm.layout<column_major>>, tensor<?x32xf16>, tensor<?xi64>, tensor<?xf32>, tensor<?x16x32xf32>) -> tensor<?x16x32xf32>
    "func.return"(%2) : (tensor<?x16x32xf32>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<2x5x7xf32>, tensor<7x9xf32, #grouped_mm.layout<row_major, align = 4>>, tensor<2x5xf32>) -> tensor<5x9xf32>, sym_name = "ragged_columns"}> ({
  ^bb0(%arg3: tensor<2x5x7xf32>, %arg4: tensor<7x9xf32, #grouped_mm.layout<row_major, align = 4>>, %arg5: tensor<2x5xf32>):
    %1 = "grouped_mm.matmul"(%arg3, %arg4, %arg5) <{operandSegmentSizes = array<i32: 1, 1, 0, 0, 0, 1, 0>, static_offsets = array<i64: 0, 3>, tail = #grouped_mm<tail zero>}> : (tensor<2x5x7xf32>, tensor<7x9xf32, #grouped_mm.layout<row_major, align = 4>>, tensor<2x5xf32>) -> tensor<5x9xf32>
    "func.return"(%1) : (tensor<5x9xf32>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<4x8x16xbf16>, tensor<4x16x32xbf16>, tensor<4xi32>) -> tensor<4x8x32xbf16>, sym_name = "masked"}> ({
  ^bb0(%arg0: tensor<4x8x16xbf16>, %arg1: tensor<4x16x32xbf16>, %arg2: tensor<4xi32>):
    %0 = "grouped_mm.matmul"(%arg0, %arg1, %arg2) <{operandSegmentSizes = array<i32: 1, 1, 0, 1, 0, 0, 0>, tail = #grouped_mm<tail reject>}> : (tensor<4x8x16xbf16>, tensor<4x16x32xbf16>, tensor<4xi32>) -> tensor<4x8x32xbf16>
    "func.return"(%0) : (tensor<4x8x32xbf16>) -> ()
  }) : () -> ()
}) : () -> ()

