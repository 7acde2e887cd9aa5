//===- Arguments.cpp - From checked buffers to an argument block ----------===//

#include "gg/Runtime/Arguments.h"

#include <cstring>

using namespace gg;

template <typename T>
static void put(ArgumentBlock &block, const ArgumentPlan &argument, T value) {
  std::memcpy(block.bytes + argument.offset, static_cast<const void *>(&value), sizeof(T));
}

void gg::fillArguments(const LaunchPlan &plan, const GgBuffer *checked, int32_t blocks,
                       const void *fault, ArgumentBlock &block) {
  std::memset(block.bytes, 0, plan.argumentBytes);
  for (const ArgumentPlan &argument : plan.arguments) {
    switch (argument.kind) {
    case ArgumentPlan::Kind::Address:
      put(block, argument, checked[argument.buffer].data);
      break;
    case ArgumentPlan::Kind::Size:
      put(block, argument, int32_t(checked[argument.buffer].sizes[argument.dim]));
      break;
    case ArgumentPlan::Kind::Stride:
      put(block, argument, checked[argument.buffer].strides[argument.dim]);
      break;
    case ArgumentPlan::Kind::Blocks:
      put(block, argument, blocks);
      break;
    case ArgumentPlan::Kind::Fault:
      put(block, argument, fault);
      break;
    case ArgumentPlan::Kind::TensorMap:
      break;
    }
  }
}
