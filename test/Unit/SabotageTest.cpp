//===- SabotageTest.cpp - The emulator catches faults in real kernels -----===//

#include "GeneratedKernel.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/Module.h"

#include <gmock/gmock.h>
#include <map>
#include <numeric>

using namespace llvm;
using testing::HasSubstr;

namespace {

/// One width, so one K loop. No tile divides M, N or K.
constexpr StringLiteral kFunction = R"(
  func.func @product(%x: tensor<?x200xbf16>, %w: tensor<2x200x72xbf16>, %offsets: tensor<2xi32>)
      -> tensor<?x72xbf16> {
    %y = grouped_mm.matmul %x, %w offsets %offsets : tensor<2xi32>
        {config = {tile_m = 64, tile_n = 64, width_step = 64}}
        : tensor<?x200xbf16>, tensor<2x200x72xbf16> -> tensor<?x72xbf16>
    return %y : tensor<?x72xbf16>
  })";

SmallVector<CallInst *> productsOf(Module &module) {
  return callsOf(module, {".mfma.", ".wmma.", ".mma."});
}

/// Each is one call, or a signal and its wait.
SmallVector<SmallVector<CallInst *>> barriersOfKLoop(Module &module) {
  CallInst *product = productsOf(module).front();
  const DominatorTree dominators(*product->getFunction());
  const LoopInfo loops(dominators);
  SmallVector<SmallVector<CallInst *>> barriers;
  for (CallInst *call : callsOf(module, {"amdgcn.s.barrier", "nvvm.barrier"})) {
    if (!loops.getLoopFor(product->getParent())->contains(call))
      continue;
    if (!call->getCalledFunction()->getName().ends_with("wait"))
      barriers.emplace_back();
    barriers.back().push_back(call);
  }
  return barriers;
}

class Sabotage : public testing::TestWithParam<std::string> {
protected:
  static std::string run(function_ref<void(Module &)> edit, uint64_t order = 0) {
    static std::map<std::string, GeneratedKernel> kernels;
    const auto [kernel, added] = kernels.try_emplace(GetParam());
    if (added)
      if (Error error =
              GeneratedKernel::compile({kFunction, ""}, GetParam()).moveInto(kernel->second))
        return toString(std::move(error));
    return kernel->second.run({{70, 37}, edit, {order, 0, nullptr}});
  }
};

TEST_P(Sabotage, NoneGivesTheRightResultInEveryOrder) {
  for (uint64_t order = 0; order < 4; ++order)
    EXPECT_EQ(run(nullptr, order), "");
}

TEST_P(Sabotage, EachRemovedBarrierIsARace) {
  size_t barriers = 1;
  for (size_t removed = 0; removed < barriers; ++removed) {
    auto remove = [&](Module &module) {
      const auto all = barriersOfKLoop(module);
      ASSERT_LT(removed, barriers = all.size());
      for (CallInst *call : all[removed])
        call->eraseFromParent();
    };
    // RDNA3 may find first that the halves of a wave have read different values.
    EXPECT_THAT(run(remove), testing::ContainsRegex("races|another A or B"))
        << "barrier " << removed;
  }
}

/// As if the compiler's map of A had its first two elements, or registers, the other way round.
TEST_P(Sabotage, AWrongLaneMapGivesAWrongResult) {
  auto swapElements = [](Module &module) {
    for (CallInst *product : productsOf(module)) {
      Value *first = product->getArgOperand(0);
      if (auto *type = dyn_cast<FixedVectorType>(first->getType())) {
        SmallVector<int> order(type->getNumElements());
        std::iota(order.begin(), order.end(), 0);
        std::swap(order[0], order[1]);
        product->setArgOperand(0, IRBuilder<>(product).CreateShuffleVector(first, order));
      } else {
        product->setArgOperand(0, product->getArgOperand(1));
        product->setArgOperand(1, first);
      }
    }
  };
  EXPECT_THAT(run(swapElements), HasSubstr("wrong result"));
}

/// A lane that is out of bounds gives AMD's buffers a huge offset, and cp.async a size of 0.
void removeBounds(Module &module, StringRef intrinsic, unsigned operand) {
  for (CallInst *access : callsOf(module, intrinsic))
    if (auto *bound = dyn_cast<SelectInst>(access->getArgOperand(operand))) {
      auto *constant = dyn_cast<ConstantInt>(bound->getTrueValue());
      const bool inverted = constant && (constant->isZero() || constant->isNegative());
      access->setArgOperand(operand, inverted ? bound->getFalseValue() : bound->getTrueValue());
    }
}

TEST_P(Sabotage, ARemovedBoundIsAReadOutsideAnOperand) {
  auto remove = [](Module &module) {
    removeBounds(module, "buffer.load.v", 1);
    removeBounds(module, "buffer.load.lds", 3);
    removeBounds(module, "cp.async.cg", 2);
  };
  EXPECT_THAT(run(remove), HasSubstr("reads 16 bytes outside every operand"));
}

INSTANTIATE_TEST_SUITE_P(Targets, Sabotage,
                         testing::Values("gfx942", "gfx950", "gfx1100", "gfx1201", "sm_80"),
                         [](const auto &test) { return test.param; });

class AmdSabotage : public Sabotage {};

TEST_P(AmdSabotage, ARemovedBoundIsAWriteOutsideTheResult) {
  EXPECT_THAT(run([](Module &module) { removeBounds(module, "buffer.store", 2); }),
              testing::ContainsRegex("writes [0-9]+ bytes outside every operand"));
}

INSTANTIATE_TEST_SUITE_P(Targets, AmdSabotage, testing::Values("gfx942", "gfx1201"),
                         [](const auto &test) { return test.param; });

class AsyncSabotage : public Sabotage {};

TEST_P(AsyncSabotage, ARemovedWaitLeavesNan) {
  auto remove = [](Module &module) {
    for (CallInst *wait : callsOf(module, {"cp.async.wait", "s.waitcnt"}))
      wait->eraseFromParent();
  };
  EXPECT_THAT(run(remove), testing::ContainsRegex("wrong result.* is -?nan"));
}

INSTANTIATE_TEST_SUITE_P(Targets, AsyncSabotage, testing::Values("sm_80", "gfx950"),
                         [](const auto &test) { return test.param; });

/// A kernel whose two blocks each have several tiles, and go round their rings and their queue.
class TileSabotage : public testing::Test {
protected:
  TileSabotage(StringRef target, const Twine &config, std::vector<int> counts)
      : counts(std::move(counts)) {
    const std::string function = (R"(
      func.func @product(%x: tensor<?x200xbf16>, %w: tensor<2x200x72xbf16>, %offsets: tensor<2xi32>)
          -> tensor<?x72xbf16> {
        %y = grouped_mm.matmul %x, %w offsets %offsets : tensor<2xi32> {config = {)" +
                                  config + R"(}}
            : tensor<?x200xbf16>, tensor<2x200x72xbf16> -> tensor<?x72xbf16>
        return %y : tensor<?x72xbf16>
      })")
                                     .str();
    kernel = cantFail(GeneratedKernel::compile({function, ""}, target));
  }

  std::string run(function_ref<void(Module &)> edit, uint64_t order = 0) {
    return kernel.run({counts, edit, {order, 2, nullptr}});
  }

  static void remove(CallInst &call) {
    if (!call.use_empty()) // A wait passes.
      call.replaceAllUsesWith(ConstantInt::getTrue(call.getContext()));
    call.eraseFromParent();
  }

  /// What comes of editing each call of an intrinsic, one at a time.
  std::vector<std::string> runEach(StringRef intrinsic, function_ref<void(CallInst &)> edit) {
    std::vector<std::string> outcomes;
    for (size_t count = 1; outcomes.size() < count;)
      outcomes.push_back(run([&](Module &module) {
        const SmallVector<CallInst *> calls = callsOf(module, intrinsic);
        ASSERT_LT(outcomes.size(), count = calls.size());
        edit(*calls[outcomes.size()]);
      }));
    return outcomes;
  }

  std::string runWithout(StringRef intrinsic) {
    return run([&](Module &module) {
      for (CallInst *call : callsOf(module, intrinsic))
        call->eraseFromParent();
    });
  }

private:
  GeneratedKernel kernel;
  const std::vector<int> counts;
};

/// The blocks share the tokens, and store under the next tile's products.
class HopperSabotage : public TileSabotage {
protected:
  HopperSabotage()
      : TileSabotage("sm_90a",
                     "tile_m = 128, tile_n = 64, width_step = 128, stages = 2, cluster = 2, "
                     "store_buffers = 1, defer = true",
                     {390, 200}) {}

  std::string runReplacing(StringRef old, StringRef replacement) {
    return run([&](Module &module) {
      for (Instruction &instruction : instructions(*callsOf(module, {"tid.x"})[0]->getFunction())) {
        auto *call = dyn_cast<CallInst>(&instruction);
        auto *assembly = call ? dyn_cast<InlineAsm>(call->getCalledOperand()) : nullptr;
        if (!assembly || !assembly->getAsmString().contains(old))
          continue;
        const auto [before, after] = assembly->getAsmString().split(old);
        call->setCalledOperand(InlineAsm::get(assembly->getFunctionType(),
                                              (before + replacement + after).str(),
                                              assembly->getConstraintString(), true));
      }
    });
  }
};

TEST_F(HopperSabotage, NoneGivesTheRightResultInEveryOrder) {
  for (uint64_t order = 0; order < 4; ++order)
    EXPECT_EQ(run(nullptr, order), "");
}

TEST_F(HopperSabotage, ARemovedWaitOnARingIsCaught) {
  // The producer's two waits on the queue are idle here: the ring lets it run no tile ahead.
  const auto caught = testing::ContainsRegex("races|deadlocks");
  EXPECT_THAT(runEach("mbarrier.try.wait", remove),
              testing::UnorderedElementsAre(caught, caught, caught, caught, "", ""));
}

TEST_F(HopperSabotage, AWrongCountOfBytesIsADeadlock) {
  auto miscount = [](CallInst &commit) {
    IRBuilder<> builder(&commit);
    commit.setArgOperand(1, builder.CreateAdd(commit.getArgOperand(1), builder.getInt32(16)));
  };
  EXPECT_THAT(runEach("expect.tx", miscount), testing::Each(HasSubstr("deadlocks")));
}

TEST_F(HopperSabotage, RemovedBarriersAreCaught) {
  EXPECT_THAT(runWithout("barrier.cluster"), HasSubstr("nothing has initialised"));
  EXPECT_THAT(runWithout("barrier.cta"), HasSubstr("races"));
}

TEST_F(HopperSabotage, ABulkStoreNeedsAProxyFence) {
  EXPECT_THAT(runWithout("fence.proxy"), HasSubstr("no proxy fence"));
}

TEST_F(HopperSabotage, ABufferIsBusyUntilItsBulkStoreIsAwaited) {
  EXPECT_THAT(runWithout("bulk.wait.group"), HasSubstr("races: it writes"));
}

TEST_F(HopperSabotage, ASlotIsBusyUntilItsProductsAreAwaited) {
  EXPECT_THAT(runReplacing("wait_group.sync.aligned 1", "wait_group.sync.aligned 2"),
              HasSubstr("races: it writes"));
}

TEST_F(HopperSabotage, AWrongTranspositionGivesAWrongResult) {
  EXPECT_THAT(runReplacing("add, 1, 1, 1, 0;", "add, 1, 1, 0, 0;"), HasSubstr("wrong result"));
}

/// One block, or a pair.
class BlackwellSabotage : public TileSabotage, public testing::WithParamInterface<int> {
protected:
  BlackwellSabotage()
      : TileSabotage("sm_100a",
                     "tile_m = 256, width_step = 256, stages = 2, cluster = " + Twine(GetParam()),
                     {800, 300}) {}

  std::string runFlipping(unsigned operand, uint64_t bits) {
    return run([&](Module &module) {
      for (CallInst *call : productsOf(module))
        call->setArgOperand(operand,
                            IRBuilder<>(call).CreateXor(call->getArgOperand(operand), bits));
    });
  }
};

TEST_P(BlackwellSabotage, NoneGivesTheRightResultInEveryOrder) {
  for (uint64_t order = 0; order < 4; ++order)
    EXPECT_EQ(run(nullptr, order), "");
}

TEST_P(BlackwellSabotage, EachRemovedCommitIsADeadlock) {
  EXPECT_THAT(runEach("tcgen05.commit", remove),
              testing::ElementsAre(HasSubstr("deadlocks"), HasSubstr("deadlocks")));
}

TEST_P(BlackwellSabotage, AnArrivalInACommitsPlaceIsARace) {
  auto arrive = [](CallInst &commit) {
    IRBuilder<> builder(&commit);
    Value *barrier = commit.getArgOperand(0);
    for (int block = 0; block < GetParam(); ++block)
      builder.CreateIntrinsic(Intrinsic::nvvm_mbarrier_arrive_scope_cta_space_cluster, {},
                              {builder.CreateIntrinsic(Intrinsic::nvvm_mapa_shared_cluster, {},
                                                       {barrier, builder.getInt32(block)}),
                               builder.getInt32(1)});
    commit.eraseFromParent();
  };
  EXPECT_THAT(runEach("tcgen05.commit", arrive), testing::Each(HasSubstr("races")));
}

TEST_P(BlackwellSabotage, RemovedFencesAndWaitsAreRaces) {
  for (const char *intrinsic : {"fence.before.thread.sync", "fence.after.thread.sync", "wait.ld"})
    EXPECT_THAT(runWithout(intrinsic), testing::ContainsRegex("races.*tensor memory")) << intrinsic;
}

TEST_P(BlackwellSabotage, ARemovedWaitOnARingIsCaught) {
  // As on Hopper, the producer's two waits on the queue are idle. So is its last one in a pair,
  // which the issuer's outlasts.
  EXPECT_THAT(runEach("mbarrier.try.wait", remove), testing::Contains("").Times(1 + GetParam()));
}

TEST_P(BlackwellSabotage, TensorMemoryMustBeFreed) {
  EXPECT_THAT(runWithout("tcgen05.dealloc"), HasSubstr("has not freed its tensor memory"));
}

TEST_P(BlackwellSabotage, AWrongDescriptorIsCaught) {
  constexpr unsigned kOfB = 2, kOfProduct = 3;
  constexpr uint64_t kSwizzle = 3ULL << 62, kVersion = 1ULL << 46, kTypes = 1 << 7 | 1 << 10,
                     kSparse = 1 << 2;
  EXPECT_THAT(runFlipping(kOfB, kSwizzle), HasSubstr("wrong result"));
  EXPECT_THAT(runFlipping(kOfB, kVersion), HasSubstr("matrix descriptor"));
  EXPECT_THAT(runFlipping(kOfProduct, kTypes), HasSubstr("wrong result"));
  EXPECT_THAT(runFlipping(kOfProduct, kSparse), HasSubstr("instruction descriptor"));
}

INSTANTIATE_TEST_SUITE_P(Blocks, BlackwellSabotage, testing::Values(1, 2));

class AlternationSabotage : public TileSabotage {
protected:
  AlternationSabotage()
      : TileSabotage("gfx950", "tile_m = 128, tile_n = 128, width_step = 128, alternate = true",
                     {390, 200}) {}
};

TEST_F(AlternationSabotage, NoneGivesTheRightResultInEveryOrder) {
  for (uint64_t order = 0; order < 4; ++order)
    EXPECT_EQ(run(nullptr, order), "");
}

TEST_F(AlternationSabotage, EachRemovedWaitIsCaught) {
  EXPECT_THAT(runEach("s.waitcnt", remove),
              testing::Each(testing::ContainsRegex("nan|races|no fence")));
}

} // namespace
