// RUN: gg-opt %s --gg-convert-tile-to-cpu --split-input-file --verify-diagnostics \
// RUN:   | sed 's/\\22//g' | FileCheck %s

#words = #tile.global<4>
#launch = #tile.launch<target = "cpu", warps = 1>

// The arguments in order, then the results that are not in place, in the order of the return.
// CHECK: buffers:[{name:result,type:f32,access:read_write,shape:[{symbol:_,size:-1}]
// CHECK-SAME: {name:unused},
// CHECK-SAME: {name:lhs_rows,type:i32,access:read,
// CHECK-SAME: {name:offsets,
// CHECK-SAME: {name:result2,type:f8E8M0FNU,access:write,shape:[{symbol:M,size:-1,block:32}]
// CHECK-SAME: {name:result1,type:f32,access:write,{{.*}},separate:true}],
// CHECK-SAME: offsets:{buffer:3,rule:cover,symbol:M,multiple:32}
func.func @several(%into: tensor<?xf32>, %spare: i1, %rows: tensor<?xi32>, %ends: tensor<2xi32>)
    -> (tensor<?xf8E8M0FNU>, tensor<?xf32>, tensor<2x4x4xf32>) {
  %y:3 = tile.kernel(%rows, %rows, %ends : tensor<?xi32>, tensor<?xi32>, tensor<2xi32>)
      into %into : tensor<?xf32> -> tensor<?xf32>, tensor<2x4x4xf32>, tensor<?xf8E8M0FNU>
      attributes {
        buffers = [#tile.buffer<"lhs_rows", "M">, #tile.buffer<"result_rows", "M">,
                   #tile.buffer<"offsets", "G">, #tile.buffer<"result", "_">,
                   #tile.buffer<"result1", "G__">,
                   #tile.buffer<"result2", "M" blocks [32]>],
        launch = #launch, ragged = "M", rule = #tile<rule cover>, multiple = 32 : i32,
        shared_bytes = 0 : i32} {
  ^bb0(%0: memref<?xi32, #words>, %1: memref<?xi32, #words>, %2: memref<2xi32, #words>, %3: memref<?xf32, #words>,
       %4: memref<2x4x4xf32, strided<[?, ?, 1]>, #tile.global<16 separate true>>, %5: memref<?xf8E8M0FNU, #tile.global<1>>):
  }
  return %y#2, %y#0, %y#1 : tensor<?xf8E8M0FNU>, tensor<?xf32>, tensor<2x4x4xf32>
}

// -----

#words = #tile.global<4>
#launch = #tile.launch<target = "cpu", warps = 1>

func.func @one_is_lost(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %y:2 = tile.kernel(%x : tensor<4xf32>) -> tensor<4xf32>, tensor<4xf32> attributes {
      buffers = [#tile.buffer<"lhs", "_">, #tile.buffer<"result", "_">,
                 #tile.buffer<"result1", "_">],
      launch = #launch, shared_bytes = 0 : i32} {
  ^bb0(%0: memref<4xf32, #words>, %1: memref<4xf32, #words>, %2: memref<4xf32, #words>):
  }
  // expected-error@+1 {{must return each final result once}}
  return %y#0, %y#0 : tensor<4xf32>, tensor<4xf32>
}
