module {
  func.func @halves(%arg0: tensor<40x256xf16>, %arg1: tensor<4x256x128xf4E2M1FN, #grouped_mm.layout<column_major>>, %arg2: tensor<4x8x128xf8E8M0FNU>, %arg3: tensor<4xi32>) -> tensor<40x128xf16> {
    %0 = grouped_mm.dequantize %arg1, %arg2 block [32, 1] : tensor<4x256x128xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<4x8x128xf8E8M0FNU> -> tensor<4x256x128xf16>
    %1 = grouped_mm.matmul %arg0, %0 offsets %arg3 : tensor<4xi32> {config = {band = 8 : i64, blocks = 3 : i64, cluster = 1 : i64, copy = "async", exchange = 0 : i64, instruction = "mma_16x8x16", rounds = 1 : i64, shorten = false, split = "even", stages = 5 : i64, store_buffers = 0 : i64, swap = false, target = "sm_80", teams_m = 1 : i64, teams_n = 4 : i64, tile_k = 64 : i64, tile_m = 16 : i64, tile_n = 64 : i64, width_step = 16 : i64}} : tensor<40x256xf16>, tensor<4x256x128xf16> -> tensor<40x128xf16>
    return %1 : tensor<40x128xf16>
  }
}

