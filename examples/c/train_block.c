/* Trains a block of experts for one step on the CPU, with no IR. On a GPU only the device, the
   stream and the memory differ. */

#include <gg-c/operations.h>

#include <stdio.h>
#include <stdlib.h>

enum { kTokens = 32, kHidden = 16, kInner = 8, kExperts = 4, kTop = 2 };

static void check(GgStatus status) {
  if (status == GG_OK)
    return;
  fprintf(stderr, "%s\n", ggLastError());
  exit(EXIT_FAILURE);
}

static float *randomFloats(size_t count) {
  static uint32_t state = 1;
  float *values = malloc(count * sizeof(float));
  for (size_t index = 0; index < count; ++index) {
    state = state * 1664525 + 1013904223;
    values[index] = (float)(state >> 8) / (1 << 24) - 0.5F;
  }
  return values;
}

/* Allocates the results that `tensors` still lack, as the operation describes them, and runs it. */
static void run(const GgOperation *operation, GgTensor *tensors) {
  void *addresses[GG_MOE_TENSORS];
  const size_t count = ggOperationTensorCount(operation);
  for (size_t index = 0; index < count; ++index) {
    const size_t bytes = ggOperationTensorBytes(operation, index);
    if (tensors[index].type == GG_ABSENT && bytes > 0) {
      tensors[index] = ggOperationTensor(operation, index);
      tensors[index].data = malloc(bytes);
    }
    addresses[index] = tensors[index].data;
  }
  const size_t bytes = ggOperationWorkspaceBytes(operation);
  void *workspace = bytes > 0 ? malloc(bytes) : NULL;
  check(ggRun(operation, addresses, count, workspace, bytes, NULL));
  free(workspace);
}

/* Half the summed squares of y - target. It leaves that difference, its gradient, in y. */
static float takeLoss(float *y, const float *target) {
  float loss = 0;
  for (int index = 0; index < kTokens * kHidden; ++index) {
    y[index] -= target[index];
    loss += y[index] * y[index] / 2;
  }
  return loss;
}

static void descend(const GgTensor *weights, const GgTensor *gradient, float rate) {
  for (int64_t expert = 0; expert < kExperts; ++expert)
    for (int64_t row = 0; row < weights->sizes[1]; ++row) {
      float *to = (float *)weights->data + expert * weights->strides[0] + row * weights->strides[1];
      const float *from =
          (float *)gradient->data + expert * gradient->strides[0] + row * gradient->strides[1];
      for (int64_t column = 0; column < weights->sizes[2]; ++column)
        to[column] -= rate * from[column];
    }
}

static GgTensor randomMatrices(int64_t rows, int64_t columns) {
  float *values = randomFloats((size_t)(kExperts * rows * columns));
  return (GgTensor){values, GG_F32, 3, {kExperts, rows, columns}, {rows * columns, columns, 1}};
}

int main(void) {
  int32_t *ids = malloc(sizeof(int32_t) * kTokens * kTop);
  for (int choice = 0; choice < kTokens * kTop; ++choice)
    ids[choice] = (choice + choice / kTop) % kExperts;
  const size_t elements = (size_t)kTokens * kHidden;
  float *target = randomFloats(elements);
  GgTensor tensors[GG_MOE_TENSORS] = {
      [GG_MOE_X] = {randomFloats(elements), GG_F32, 2, {kTokens, kHidden}, {kHidden, 1}},
      [GG_MOE_IDS] = {ids, GG_I32, 2, {kTokens, kTop}, {kTop, 1}},
      [GG_MOE_WEIGHTS] =
          {randomFloats((size_t)kTokens * kTop), GG_F32, 2, {kTokens, kTop}, {kTop, 1}},
      [GG_MOE_UP] = randomMatrices(kHidden, (int64_t)2 * kInner),
      [GG_MOE_DOWN] = randomMatrices(kInner, kHidden)};
  const GgMoeOptions options = {.size = sizeof(options),
                                .activation = "swiglu",
                                .gradients = 1 << GG_MOE_UP | 1 << GG_MOE_DOWN};
  const GgDevice device = {GG_DEVICE_CPU, 0};

  GgOperation *forward = NULL, *backward = NULL;
  check(ggPlanMoe(tensors, GG_MOE_Y, &options, device, &forward));
  run(forward, tensors);
  const float before = takeLoss(tensors[GG_MOE_Y].data, target);

  check(ggPlanMoeBackward(tensors, GG_MOE_GRADIENTS, &options, device, &backward));
  run(backward, tensors);
  for (int weights = GG_MOE_UP; weights <= GG_MOE_DOWN; ++weights)
    descend(&tensors[weights], &tensors[GG_MOE_GRADIENTS + weights], 1);

  run(forward, tensors);
  const float after = takeLoss(tensors[GG_MOE_Y].data, target);
  printf("the loss %s from %.2f to %.2f\n", after < before ? "falls" : "rises", before, after);

  ggOperationDestroy(forward);
  ggOperationDestroy(backward);
  for (int index = 0; index < GG_MOE_TENSORS; ++index)
    free(tensors[index].data);
  free(target);
  return EXIT_SUCCESS;
}
