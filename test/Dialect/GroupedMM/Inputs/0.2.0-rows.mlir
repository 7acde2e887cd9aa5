"builtin.module"() ({
  "func.func"() <{function_type = (tensor<?x8xi64>) -> tensor<64x128xi32>, sym_name = "histogram"}> ({
  ^bb0(%arg15: tensor<?x8xi64>):
    %9 = "grouped_mm.histogram"(%arg15) : (tensor<?x8xi64>) -> tensor<64x128xi32>
    "func.return"(%9) : (tensor<64x128xi32>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<?x8xi32>, tensor<?x8xbf16>) -> (tensor<128xi32>, tensor<?xi32>, tensor<?x8xi32>, tensor<?xf32>), sym_name = "route_few"}> ({
  ^bb0(%arg13: tensor<?x8xi32>, %arg14: tensor<?x8xbf16>):
    %8:4 = "grouped_mm.route"(%arg13, %arg14) <{operandSegmentSizes = array<i32: 1, 1, 0>}> : (tensor<?x8xi32>, tensor<?x8xbf16>) -> (tensor<128xi32>, tensor<?xi32>, tensor<?x8xi32>, tensor<?xf32>)
    "func.return"(%8#0, %8#1, %8#2, %8#3) : (tensor<128xi32>, tensor<?xi32>, tensor<?x8xi32>, tensor<?xf32>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<8192x8xi64>, tensor<64x128xi32>) -> (tensor<128xi32>, tensor<65536xi32>, tensor<8192x8xi32>), sym_name = "route_many"}> ({
  ^bb0(%arg11: tensor<8192x8xi64>, %arg12: tensor<64x128xi32>):
    %7:3 = "grouped_mm.route"(%arg11, %arg12) <{operandSegmentSizes = array<i32: 1, 0, 1>}> : (tensor<8192x8xi64>, tensor<64x128xi32>) -> (tensor<128xi32>, tensor<65536xi32>, tensor<8192x8xi32>)
    "func.return"(%7#0, %7#1, %7#2) : (tensor<128xi32>, tensor<65536xi32>, tensor<8192x8xi32>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<?x2048xbf16>, tensor<?x8xi32>, tensor<?x8xf32>) -> tensor<?x2048xbf16>, sym_name = "combine"}> ({
  ^bb0(%arg8: tensor<?x2048xbf16>, %arg9: tensor<?x8xi32>, %arg10: tensor<?x8xf32>):
    %6 = "grouped_mm.combine"(%arg8, %arg9, %arg10) : (tensor<?x2048xbf16>, tensor<?x8xi32>, tensor<?x8xf32>) -> tensor<?x2048xbf16>
    "func.return"(%6) : (tensor<?x2048xbf16>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<?x96xf32, #grouped_mm.layout<row_major, align = 8>>, tensor<?x8xi32>) -> tensor<?x8xf32>, sym_name = "sum_rows"}> ({
  ^bb0(%arg6: tensor<?x96xf32, #grouped_mm.layout<row_major, align = 8>>, %arg7: tensor<?x8xi32>):
    %5 = "grouped_mm.sum_rows"(%arg6, %arg7) : (tensor<?x96xf32, #grouped_mm.layout<row_major, align = 8>>, tensor<?x8xi32>) -> tensor<?x8xf32>
    "func.return"(%5) : (tensor<?x8xf32>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<?x?xf16>) -> tensor<1xf32>, sym_name = "amax"}> ({
  ^bb0(%arg5: tensor<?x?xf16>):
    %4 = "grouped_mm.amax"(%arg5) <{divisor = 2.688000e+03 : f32}> : (tensor<?x?xf16>) -> tensor<1xf32>
    "func.return"(%4) : (tensor<1xf32>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<8x200x2880xbf16>, tensor<8xf32>) -> (tensor<8x200x2880xf4E2M1FN>, tensor<8x2x45x512xf8E4M3FN>), sym_name = "nvfp4"}> ({
  ^bb0(%arg3: tensor<8x200x2880xbf16>, %arg4: tensor<8xf32>):
    %3:2 = "grouped_mm.quantize"(%arg3, %arg4) <{block = array<i64: 1, 16>, swizzled}> : (tensor<8x200x2880xbf16>, tensor<8xf32>) -> (tensor<8x200x2880xf4E2M1FN>, tensor<8x2x45x512xf8E4M3FN>)
    "func.return"(%3#0, %3#1) : (tensor<8x200x2880xf4E2M1FN>, tensor<8x2x45x512xf8E4M3FN>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<?x2048xbf16>) -> (tensor<?x2048xf8E4M3FN>, tensor<?x16xf32>), sym_name = "fp8_tokens"}> ({
  ^bb0(%arg2: tensor<?x2048xbf16>):
    %2:2 = "grouped_mm.quantize"(%arg2) <{block = array<i64: 1, 128>}> : (tensor<?x2048xbf16>) -> (tensor<?x2048xf8E4M3FN>, tensor<?x16xf32>)
    "func.return"(%2#0, %2#1) : (tensor<?x2048xf8E4M3FN>, tensor<?x16xf32>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<?x2048xbf16>) -> (tensor<?x2048xf8E4M3FN>, tensor<?x16xf32, #grouped_mm.layout<column_major, align = 4>>), sym_name = "scales_by_column"}> ({
  ^bb0(%arg1: tensor<?x2048xbf16>):
    %1:2 = "grouped_mm.quantize"(%arg1) <{block = array<i64: 1, 128>}> : (tensor<?x2048xbf16>) -> (tensor<?x2048xf8E4M3FN>, tensor<?x16xf32, #grouped_mm.layout<column_major, align = 4>>)
    "func.return"(%1#0, %1#1) : (tensor<?x2048xf8E4M3FN>, tensor<?x16xf32, #grouped_mm.layout<column_major, align = 4>>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<256x384xbf16>) -> (tensor<256x384xf8E4M3FNUZ>, tensor<2x3xf32>), sym_name = "fp8_weights"}> ({
  ^bb0(%arg0: tensor<256x384xbf16>):
    %0:2 = "grouped_mm.quantize"(%arg0) <{block = array<i64: 128, 128>}> : (tensor<256x384xbf16>) -> (tensor<256x384xf8E4M3FNUZ>, tensor<2x3xf32>)
    "func.return"(%0#0, %0#1) : (tensor<256x384xf8E4M3FNUZ>, tensor<2x3xf32>) -> ()
  }) : () -> ()
}) : () -> ()

