/* Compiles a grouped matmul and launches it on the CPU. On a GPU only the device, the stream and
   the memory differ. */

#include <gg-c/gg.h>

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char ir[] =
    "func.func @experts(%x: tensor<?x4xf32>, %w: tensor<2x4x4xf32>, %ends: tensor<2xi32>)\n"
    "    -> tensor<?x4xf32> {\n"
    "  %y = grouped_mm.matmul %x, %w offsets %ends : tensor<2xi32> tail zero\n"
    "      : tensor<?x4xf32>, tensor<2x4x4xf32> -> tensor<?x4xf32>\n"
    "  return %y : tensor<?x4xf32>\n"
    "}\n";

static void check(GgStatus status) {
  if (status == GG_OK)
    return;
  fprintf(stderr, "%s\n", ggLastError());
  exit(EXIT_FAILURE);
}

int main(void) {
  const GgDevice device = {GG_DEVICE_CPU, 0};
  GgCompileOptions options = {.size = sizeof(options)};
  check(ggDeviceTarget(device, &options.target));
  GgKernel *kernel = NULL;
  check(ggCompile(ir, strlen(ir), &options, &kernel));

  /* The first expert doubles a row, and the second reverses it. The last row is spare. */
  alignas(16) float x[4][4] = {{1, 2, 3, 4}, {1, 2, 3, 4}, {5, 6, 7, 8}, {9, 9, 9, 9}};
  alignas(16) float w[2][4][4] = {0};
  for (int i = 0; i < 4; ++i) {
    w[0][i][i] = 2;
    w[1][i][3 - i] = 1;
  }
  int32_t ends[2] = {1, 3};
  alignas(16) float y[4][4];

  const GgBuffer buffers[] = {{x, 2, {4, 4}, {4, 1}},
                              {w, 3, {2, 4, 4}, {16, 4, 1}},
                              {ends, 1, {2}, {1}},
                              {y, 2, {4, 4}, {4, 1}}};
  check(ggLaunch(kernel, buffers, 4, device, NULL));
  check(ggSynchronize(device));
  for (int row = 0; row < 4; ++row)
    printf("%g %g %g %g\n", y[row][0], y[row][1], y[row][2], y[row][3]);

  ends[1] = 5;
  if (ggLaunch(kernel, buffers, 4, device, NULL) == GG_INVALID_OFFSETS)
    printf("refused: %s\n", ggLastError());
  ggKernelDestroy(kernel);
  return EXIT_SUCCESS;
}
