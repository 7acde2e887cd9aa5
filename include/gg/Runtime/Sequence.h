//===- Sequence.h - Launches that lack only their addresses -----*- C++ -*-===//

#ifndef GG_RUNTIME_SEQUENCE_H
#define GG_RUNTIME_SEQUENCE_H

#include "gg/Runtime/Executable.h"

namespace gg {

/// Sizes and strides are checked as it is built, so that a run does little but launch.
class Sequence {
public:
  /// Sizes and strides over the memory of one of the sequence's tensors.
  struct View {
    int tensor;
    GgBuffer buffer;
  };

  explicit Sequence(GgDevice device) : device(device) {}

  /// A tensor whose address the caller gives. These come before all temporaries.
  int addGiven(std::string name);
  /// A tensor in the workspace, with these sizes and with lines that start on 16 bytes.
  Result<View> addTemporary(GgBuffer shape, int bits, int contiguousDim);
  Status add(std::shared_ptr<const CompiledKernel> kernel, const std::vector<View> &views);
  /// Ends the building. Temporaries that are never needed at once share their memory.
  void placeTemporaries();

  size_t workspaceBytes() const { return workspace; }
  /// Whether some kernel takes this tensor.
  bool uses(int tensor) const { return tensors[tensor].last >= 0; }

  /// Without `memory` it takes its workspace from the device, in the stream's order.
  Status run(void *const *addresses, size_t count, void *memory, size_t bytes, void *stream) const;
  Status run(void *const *addresses, size_t count, const GgAllocator &allocator,
             void *stream) const;

  /// For a check of all but the address.
  static GgBuffer withStandInAddress(const View &view);

  const GgDevice device;

private:
  struct Tensor {
    std::string name;
    size_t bytes = 0, offset = 0;
    /// The steps that use it.
    int first = -1, last = -1;
    /// What its address must be a multiple of; 0 if no kernel follows the address.
    int alignment = 0;
    /// The first step that writes it.
    int written = INT_MAX;
  };
  struct Step {
    std::shared_ptr<const CompiledKernel> kernel;
    std::vector<View> views;
  };

  Status checkAddresses(void *const *addresses, size_t count, bool mayLackResults) const;
  template <typename AddressOf>
  Status queue(const Step &step, AddressOf addressOf, void *stream) const;

  std::vector<Tensor> tensors;
  size_t given = 0, workspace = 0;
  std::vector<Step> steps;
};

/// Sets the strides of a tensor with no gaps but those that start each line on so many bytes.
Status pack(GgBuffer &shape, int bits, int contiguousDim, int lineBytes);
/// The distance in bytes from the first element to just past the last. Strides are not negative.
int64_t spanOf(const GgBuffer &buffer, int bits);

} // namespace gg

#endif // GG_RUNTIME_SEQUENCE_H
