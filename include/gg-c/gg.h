/*===- gg.h - The C API of gg -------------------------------------*- C -*-===*\
|* Compile grouped_mm IR, and launch it on your own stream.                   *|
|* Every function may be called from several threads at once.                 *|
|* libgg has them all. libgg-runtime lacks those that are marked "Compiler".  *|
\*===----------------------------------------------------------------------===*/

#ifndef GG_C_GG_H
#define GG_C_GG_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GG_API __attribute__((visibility("default")))

typedef enum GgStatus {
  GG_OK = 0,
  GG_INVALID_ARGUMENT = 1, /* A buffer, plan or option that does not fit. */
  GG_INVALID_OFFSETS = 2,  /* Of this call, or of an earlier one that only the device could see. */
  GG_COMPILE_FAILED = 3,   /* IR that does not parse, verify or lower. */
  GG_DEVICE_FAILED = 4,    /* No driver, no device, or an error from the driver. */
  GG_INTERNAL = 5
} GgStatus;

/* The message of this thread's last failure. It lasts until its next one. */
GG_API const char *ggLastError(void);
GG_API const char *ggVersion(void);

typedef enum GgDeviceKind {
  GG_DEVICE_CPU = 0, /* Runs a GPU target's kernel too, if it was compiled with `emulate`. */
  GG_DEVICE_CUDA = 1,
  GG_DEVICE_HIP = 2
} GgDeviceKind;

typedef struct GgDevice {
  int32_t kind; /* A GgDeviceKind. */
  int32_t index;
} GgDevice;

/* Compiler: the best target for a device, or GG_TARGET where that is set and the device is a GPU.
   The string is never freed. */
GG_API GgStatus ggDeviceTarget(GgDevice device, const char **target);

/* Zero it, then set `size` to sizeof(GgCompileOptions): later releases add fields at the end. */
typedef struct GgCompileOptions {
  size_t size;
  const char *target;  /* NULL: that of the first GPU, else "cpu". */
  const char *entry;   /* NULL: the only public function. */
  int32_t emulate;     /* Run a GPU target's code on the CPU, lane by lane. */
  int32_t keepPadding; /* Switch padding elision off. */
} GgCompileOptions;

/* A compiled function: one kernel, or a program of several. */
typedef struct GgKernel GgKernel;

/* Compiler: compiles a `func.func`, from text or bytecode, or finds it in a cache. `options` may be
   NULL. */
GG_API GgStatus ggCompile(const char *ir, size_t length, const GgCompileOptions *options,
                          GgKernel **kernel);
/* Loads what gg-compile wrote: a plan, and its binary or PTX. Both are copied. It refuses a pair
   that was not written together, and code that this processor cannot run. The binary is code that
   will run, so trust it as you would a library. */
GG_API GgStatus ggKernelLoad(const char *plan, size_t planLength, const void *binary,
                             size_t binaryLength, GgKernel **kernel);
/* Launches that are queued, and graphs that captured one, stay valid. */
GG_API void ggKernelDestroy(GgKernel *kernel);
/* The launch plan as JSON. It lasts as long as the kernel. */
GG_API const char *ggKernelPlan(const GgKernel *kernel);

/* Compiler: the `expected_rows` to compile for, so that many row counts share a few kernels. */
GG_API int64_t ggRepresentativeRows(int64_t rows, int64_t groups);
/* Compiler: the same, fitted to a target and to the bits of the narrower operand's elements. A
   target that is null or unknown changes nothing. */
GG_API int64_t ggRepresentativeRowsFor(int64_t rows, int64_t groups, const char *target, int bits);

#define GG_MAX_RANK 4

/* Sizes and strides are counted in elements, those of FP4 too. Where the plan calls a buffer
   `separate`, `data` is a table on the device with each group's address, and strides[0] is unused.
 */
typedef struct GgBuffer {
  void *data;
  int64_t rank;
  int64_t sizes[GG_MAX_RANK];
  int64_t strides[GG_MAX_RANK];
} GgBuffer;

/* Queues the kernel on `stream` (a CUstream or hipStream_t; ignored on the CPU) and returns.
   `buffers` are the function's arguments in order, then its results, but for those that are written
   in place onto an argument. If an earlier launch on this stream met bad offsets, this reports
   them, once, and launches nothing. On the CPU each thread is a stream. A program that needs a
   workspace takes it from the device, in the stream's order; ggPlanKernel lets you own it. */
GG_API GgStatus ggLaunch(GgKernel *kernel, const GgBuffer *buffers, size_t count, GgDevice device,
                         void *stream);

/* Memory that is taken and given back while an operation's launches are queued, so it must be safe
   in the stream's order, as that of a framework's caching allocator is. `index` is that of a result
   whose address is null, with 0 `bytes`, or past those of all tensors for a temporary. Only
   temporaries are released. `allocate` returns NULL if it fails. */
typedef struct GgAllocator {
  void *context;
  void *(*allocate)(void *context, size_t index, size_t bytes);
  void (*release)(void *context, size_t index, void *memory);
} GgAllocator;

/* Lets later launches, of all threads, use at most so many of a GPU's multiprocessors or of the
   CPU's cores, so that other work can run beside them; 0 lifts the limit. Results keep their bits.
   A launch has at least one cluster of blocks, and a graph keeps the limit of its capture. At first
   the limit is that of GG_MULTIPROCESSOR_LIMIT. */
GG_API GgStatus ggSetMultiprocessorLimit(int32_t limit);
GG_API GgStatus ggGetMultiprocessorLimit(int32_t *limit);

/* Compiler: what `--gg-lower-to-runtime-calls` calls. It compiles `ir`, a C string, at its first
   use on a device, and launches it. A failure is kept for ggTakeFault, and makes NaN of the first
   `resultBytes` of the last buffer. A function with the attribute `gg.any_layout` is compiled for
   the strides that the buffers have, and its `resultBytes` count no gaps between elements. */
GG_API void ggCall(const char *ir, const GgBuffer *buffers, size_t count, size_t resultBytes);
/* Compiler: the same for several results. `resultBytes` has an entry for each buffer. */
GG_API void ggCallMany(const char *ir, const GgBuffer *buffers, size_t count,
                       const size_t *resultBytes);
/* Compiler: where this thread's calls of ggCall run from now on. At first it is the CPU. */
GG_API void ggSetCallDevice(GgDevice device, void *stream);

/* Reports, once, the bad offsets that finished launches met and the failures of ggCall, of all
   devices and streams. It does not wait. What nobody has taken is printed when the process ends. */
GG_API GgStatus ggTakeFault(void);
/* Waits for all work on the device, then calls ggTakeFault. */
GG_API GgStatus ggSynchronize(GgDevice device);

/* Compiler: the programs for which this process ran the compiler, and those that it read from the
   disk cache. */
GG_API void ggCacheInfo(int64_t *compiled, int64_t *diskHits);

/* Compiler: a message about trouble that ggCompile worked around, such as a cache folder that it
   cannot write; NULL if there is none. A process gets one of each kind, once. It lasts until this
   thread's next call. */
GG_API const char *ggTakeWarning(void);

#ifdef __cplusplus
}
#endif

#endif /* GG_C_GG_H */
