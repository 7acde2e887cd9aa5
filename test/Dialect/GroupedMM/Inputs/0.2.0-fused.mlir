"builtin.module"() ({
  "func.func"() <{function_type = (tensor<?x96xbf16>, tensor<4x96x48xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<4x1x2x512xf8E4M3FN>, tensor<4xf32>, tensor<4xi32>) -> tensor<?x48xf32>, sym_name = "nvfp4"}> ({
  ^bb0(%arg15: tensor<?x96xbf16>, %arg16: tensor<4x96x48xf4E2M1FN, #grouped_mm.layout<column_major>>, %arg17: tensor<4x1x2x512xf8E4M3FN>, %arg18: tensor<4xf32>, %arg19: tensor<4xi32>):
    %14 = "grouped_mm.dequantize"(%arg16, %arg17, %arg18) <{block = array<i64: 16, 1>, swizzled}> : (tensor<4x96x48xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<4x1x2x512xf8E4M3FN>, tensor<4xf32>) -> tensor<4x96x48xbf16>
    %15 = "grouped_mm.matmul"(%arg15, %14, %arg19) <{operandSegmentSizes = array<i32: 1, 1, 1, 0, 0, 0, 0>, tail = #grouped_mm<tail zero>}> : (tensor<?x96xbf16>, tensor<4x96x48xbf16>, tensor<4xi32>) -> tensor<?x48xf32>
    "func.return"(%15) : (tensor<?x48xf32>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<24x?xf8E4M3FN>, tensor<24x?xf8E8M0FNU>, tensor<?x16xf8E4M3FNUZ>, tensor<4x1x16xf32>, tensor<4xi32>) -> tensor<4x24x16xf32, #grouped_mm.separate<<row_major>>>, sym_name = "gradient"}> ({
  ^bb0(%arg10: tensor<24x?xf8E4M3FN>, %arg11: tensor<24x?xf8E8M0FNU>, %arg12: tensor<?x16xf8E4M3FNUZ>, %arg13: tensor<4x1x16xf32>, %arg14: tensor<4xi32>):
    %11 = "grouped_mm.dequantize"(%arg10, %arg11) <{block = array<i64: 1, 32>}> : (tensor<24x?xf8E4M3FN>, tensor<24x?xf8E8M0FNU>) -> tensor<24x?xbf16>
    %12 = "grouped_mm.dequantize"(%arg12, %arg13) <{block = array<i64: 0, 1>}> : (tensor<?x16xf8E4M3FNUZ>, tensor<4x1x16xf32>) -> tensor<?x16xbf16>
    %13 = "grouped_mm.matmul"(%11, %12, %arg14) <{operandSegmentSizes = array<i32: 1, 1, 1, 0, 0, 0, 0>, tail = #grouped_mm<tail reject>}> : (tensor<24x?xbf16>, tensor<?x16xbf16>, tensor<4xi32>) -> tensor<4x24x16xf32, #grouped_mm.separate<<row_major>>>
    "func.return"(%13) : (tensor<4x24x16xf32, #grouped_mm.separate<<row_major>>>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<?x96xbf16>, tensor<?xi32>, tensor<4x96x48xbf16>, tensor<4xi32>, tensor<?xf32>, tensor<?x24xbf16>, tensor<?xi32>) -> (tensor<?x3xf32>, tensor<?x24xbf16>, tensor<?x48xbf16>), sym_name = "swiglu"}> ({
  ^bb0(%arg0: tensor<?x96xbf16>, %arg1: tensor<?xi32>, %arg2: tensor<4x96x48xbf16>, %arg3: tensor<4xi32>, %arg4: tensor<?xf32>, %arg5: tensor<?x24xbf16>, %arg6: tensor<?xi32>):
    %0 = "grouped_mm.gather"(%arg0, %arg1) <{dim = 0 : i64}> : (tensor<?x96xbf16>, tensor<?xi32>) -> tensor<?x96xbf16>
    %1 = "grouped_mm.matmul"(%0, %arg2, %arg3) <{operandSegmentSizes = array<i32: 1, 1, 1, 0, 0, 0, 0>, tail = #grouped_mm<tail zero>}> : (tensor<?x96xbf16>, tensor<4x96x48xbf16>, tensor<4xi32>) -> tensor<?x48xf32>
    %2:3 = "grouped_mm.epilogue"(%1, %arg4) <{input_parts = [#grouped_mm<part concatenated>, #grouped_mm<part row>], result_parts = [#grouped_mm<part interleaved>, #grouped_mm<part element>, #grouped_mm<part sums>]}> ({
    ^bb0(%arg7: f32, %arg8: f32, %arg9: f32):
      %4 = "arith.constant"() <{value = 1.000000e+00 : f32}> : () -> f32
      %5 = "arith.negf"(%arg7) <{fastmath = #arith.fastmath<none>}> : (f32) -> f32
      %6 = "math.exp"(%5) <{fastmath = #arith.fastmath<none>}> : (f32) -> f32
      %7 = "arith.addf"(%6, %4) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
      %8 = "arith.divf"(%arg7, %7) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
      %9 = "arith.mulf"(%8, %arg8) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
      %10 = "arith.mulf"(%9, %arg9) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
      "grouped_mm.yield"(%arg7, %arg8, %10, %9) : (f32, f32, f32, f32) -> ()
    }) : (tensor<?x48xf32>, tensor<?xf32>) -> (tensor<?x48xbf16>, tensor<?x24xbf16>, tensor<?x3xf32>)
    %3 = "grouped_mm.scatter"(%2#1, %arg5, %arg6) : (tensor<?x24xbf16>, tensor<?x24xbf16>, tensor<?xi32>) -> tensor<?x24xbf16>
    "func.return"(%2#2, %3, %2#0) : (tensor<?x3xf32>, tensor<?x24xbf16>, tensor<?x48xbf16>) -> ()
  }) : () -> ()
}) : () -> ()

