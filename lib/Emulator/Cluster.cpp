//===- Cluster.cpp - Running the waves of a launch ------------------------===//

#include "Block.h"

#include "llvm/Support/FormatVariadic.h"

#include <numeric>

using namespace gg::emulator;

Stamp GroupQueue::issue(Cluster &cluster) {
  return last = {last.time == 0 ? cluster.addAgent() : last.agent, committed + 1};
}

void GroupQueue::wait(Clock &clock, uint32_t pending) const {
  if (last.time != 0 && committed > pending)
    clock.pass({last.agent, committed - pending});
}

void WaveState::publish(Clock &to) {
  to.join(clock);
  ++now.time;
  clock.pass(now);
}

Block::Block(Cluster &cluster, const LaunchPlan &plan, int waveLanes)
    : cluster(cluster), lanes(plan.threads), waves(plan.threads / waveLanes),
      shared(plan.sharedBytes) {
  for (auto [thread, lane] : llvm::enumerate(lanes)) {
    lane.block = this;
    lane.wave = &waves[thread / waveLanes];
    lane.thread = int(thread);
    lane.index = lane.thread % waveLanes;
    if (lane.index == 0)
      lane.wave->lanes = {&lane, size_t(waveLanes)};
  }
}

void Block::reset(int number) {
  index = number;
  shared.poison();
  tensor.reset();
  barriers = {};
  mbarriers.clear();
  visitors.clear();
  resources.clear();
  resourcePlaces.clear();
  for (WaveState &wave : waves) {
    const llvm::MutableArrayRef<Lane> own = wave.lanes;
    wave = {};
    wave.lanes = own;
    wave.now = {cluster.addAgent(), 1};
    wave.clock.pass(wave.now);
    wave.wakeAll();
  }
  started = waves.front().now;
  for (Lane &lane : lanes) {
    lane.unfenced = lane.signalled = false;
    lane.copies.clear();
    lane.committedGroups = 0;
    lane.bulkStores = {};
  }
}

int Block::countFinishedWaves() const {
  return int(llvm::count_if(waves, [](const WaveState &wave) { return wave.finished; }));
}

bool Block::hasAwaitedVisitors() const {
  return llvm::all_of(llvm::make_second_range(visitors), [&](Stamp visit) {
    return llvm::any_of(waves, [&](const WaveState &wave) { return wave.clock.follows(visit); });
  });
}

Cluster::Cluster(const LaunchPlan &plan, int waveLanes, Entry entry, const void *arguments,
                 GlobalMemory memory, const RunOptions &options)
    : entry(entry), arguments(arguments), options(options), random(options.seed),
      memory(std::move(memory)) {
  for (int rank = 0; rank < plan.clusterBlocks; ++rank)
    blocks.push_back(std::make_unique<Block>(*this, plan, waveLanes));
}

void Cluster::runLane(void *self) {
  Lane &lane = *static_cast<Lane *>(self);
  const Cluster &cluster = lane.block->cluster;
  cluster.entry(cluster.arguments, &lane);
  lane.finish();
}

std::vector<int> Cluster::order(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  if (options.seed != 0)
    std::shuffle(numbers.begin(), numbers.end(), random);
  return numbers;
}

void Cluster::runWaves() {
  const int waves = int(blocks.front()->waves.size());
  for (bool moved = true; std::exchange(moved, false);) {
    for (const int number : order(waves * int(blocks.size()))) {
      const WaveState &wave = blocks[number / waves]->waves[number % waves];
      if (wave.ready == 0)
        continue;
      scheduler.switchTo(wave.lanes[llvm::countr_zero(wave.ready)].fiber);
      if (!failure.empty())
        return;
      moved = true;
    }
  }
  for (const std::unique_ptr<Block> &block : blocks)
    if (!block->hasLeft() && failure.empty())
      failure = llvm::formatv("block {0} deadlocks: {1} of its {2} waves left the kernel, and the "
                              "others wait at a barrier",
                              block->index, block->countFinishedWaves(), waves);
}

llvm::Error Cluster::run(int launchBlocks, char *stacks, size_t stackBytes) {
  const int size = int(blocks.size());
  for (const int next : order(launchBlocks / size)) {
    agents = 0;
    barrier = {};
    char *stack = stacks;
    for (int rank = 0; rank < size; ++rank) {
      blocks[rank]->reset(next * size + rank);
      for (Lane &lane : blocks[rank]->lanes)
        lane.fiber.start(std::exchange(stack, stack + stackBytes), stackBytes, runLane, &lane);
    }
    runWaves();
    if (!failure.empty())
      return llvm::createStringError(failure);
  }
  return llvm::Error::success();
}
