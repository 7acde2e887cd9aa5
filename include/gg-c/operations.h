/*===- operations.h - Typed calls, with no IR ---------------------*- C -*-===*\
|* Describe your tensors, get an operation, and run it as often as you like.  *|
|* Every function may be called from several threads at once.                 *|
|* libgg has them all. libgg-runtime lacks those that are marked "Compiler".  *|
\*===----------------------------------------------------------------------===*/

#ifndef GG_C_OPERATIONS_H
#define GG_C_OPERATIONS_H

#include "gg-c/gg.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum GgType {
  GG_ABSENT = 0,
  GG_BF16 = 1,
  GG_F16 = 2,
  GG_F32 = 3,
  GG_I32 = 4,
  GG_I64 = 5,
  GG_BYTE = 6, /* It may stand for any of the last three. */
  GG_E4M3 = 7,
  GG_E4M3_FNUZ = 8,
  GG_E8M0 = 9,
  GG_E2M1_PAIR = 10, /* Two FP4 codes in a byte, which counts as one element here. */
  GG_INT4_PAIR = 11  /* Likewise. */
} GgType;

/* Sizes and strides are counted in elements. Any strides that are not negative work; what no kernel
   can take where it lies goes through a copy in the workspace. Planning reads nothing at `data`: it
   sees only how that is aligned, and whether a result overlaps an input. NULL counts as aligned. */
typedef struct GgTensor {
  void *data;
  int32_t type; /* A GgType. */
  int32_t rank;
  int64_t sizes[GG_MAX_RANK];
  int64_t strides[GG_MAX_RANK];
} GgTensor;

/* Launches that are bound to a device, and to their tensors' sizes, strides and alignment. */
typedef struct GgOperation GgOperation;

/* Binds a compiled function to buffers, as ggLaunch takes them, for a caller that wants to own the
   workspace. The operation's tensors are those buffers. */
GG_API GgStatus ggPlanKernel(const GgKernel *kernel, const GgBuffer *buffers, size_t count,
                             GgDevice device, GgOperation **operation);
/* Runs that are queued, and graphs that captured one, stay valid. */
GG_API void ggOperationDestroy(GgOperation *operation);

/* The number of its tensors, which is that of the addresses that a run takes. */
GG_API size_t ggOperationTensorCount(const GgOperation *operation);
/* The type, sizes and strides of one of them; GG_ABSENT if it has no such. That is how to learn
   what to allocate for a result that was not described. */
GG_API GgTensor ggOperationTensor(const GgOperation *operation, size_t index);
/* The bytes from a tensor's first element to just past its last; 0 if a run never touches it. */
GG_API size_t ggOperationTensorBytes(const GgOperation *operation, size_t index);
GG_API size_t ggOperationWorkspaceBytes(const GgOperation *operation);
/* The launch plan of its main program. It lasts as long as the operation. */
GG_API const char *ggOperationPlan(const GgOperation *operation);

/* Queues the launches on `stream`, as ggLaunch does. `addresses` has one entry for each tensor,
   aligned at least as it was described. `workspace` starts on 16 bytes, and is free again once the
   stream has done this work; if it is NULL, gg takes one from the device, in the stream's order. */
GG_API GgStatus ggRun(const GgOperation *operation, void *const *addresses, size_t count,
                      void *workspace, size_t workspaceBytes, void *stream);
/* The same with the least memory: each temporary, and each result whose address is NULL, is asked
   for just before its first launch, and a temporary is given back after its last. */
GG_API GgStatus ggRunWithAllocator(const GgOperation *operation, void *const *addresses,
                                   size_t count, const GgAllocator *allocator, void *stream);

/* The functions below take `count` tensors, in the order of their enumeration; later ones are
   absent. A result that is absent gets the layout that suits the kernels. Row counts compile
   nothing new beyond a few ranges, and planning the same again is a look-up.

   Zero each options structure, then set its `size`. GG_TARGET and GG_EMULATE are obeyed. */

typedef struct GgTuning {
  const char *target; /* NULL: the device's. */
  const char
      *config; /* NULL, or an MLIR dictionary: a matmul's `config`, or a block's `configs`. */
  int32_t keepPadding; /* Switch padding elision off. */
} GgTuning;

enum {
  GG_PLAIN,
  GG_SWIZZLED,
  GG_BY_SHAPE, /* For a recipe: swizzled, unless the scale has its plain shape. */
  GG_PADDED    /* For a recipe: plain, and perhaps flat and padded to whole tiles, as under ROCm. */
};

/* How a quantized tensor [..., rows, K] is stored: "fp8_row", "fp8_1x128", "fp8_128x128", "mxfp8",
   "mxfp4", "nvfp4" or "int4", as docs/formats.md describes them. NULL is a plain tensor. A product
   also takes the name of one of PyTorch's recipes, such as "RowWise", with scales in its layouts.
   The zero points of "int4" are GG_BYTE, and are given in place of a global scale. */
typedef struct GgFormat {
  const char *name;
  int32_t swizzled;
  /* The operand is [..., K, rows]; its tensors are still described as stored. */
  int32_t transposed;
} GgFormat;

typedef struct GgFormatInfo {
  const char *name;
  int32_t dataType;    /* GG_E4M3 stands for GG_E4M3_FNUZ too. */
  int32_t scaleType;   /* Likewise. It is the one that ggPlanQuantize makes. */
  int32_t blockRows;   /* 0 for all, and then the scale has no such dimension. */
  int32_t blockK;      /* The scales of "int4" tell theirs by their shape. */
  int32_t perGroup;    /* A matrix whose K is ragged has scales for each group. */
  int32_t columnMajor; /* How ggPlanQuantize stores the scales. */
  int32_t quantizes;   /* ggPlanQuantize makes it. */
} GgFormatInfo;

/* Compiler: each format in turn, and then NULL. */
GG_API const GgFormatInfo *ggFormat(size_t index);

enum {
  GG_PRODUCT_A,
  GG_PRODUCT_B,
  GG_PRODUCT_OFFSETS, /* Or the counts, if it is `masked`. */
  GG_PRODUCT_BIAS,
  GG_PRODUCT_ALPHA,
  GG_PRODUCT_A_SCALE,
  GG_PRODUCT_A_GLOBAL_SCALE,
  GG_PRODUCT_B_SCALE,
  GG_PRODUCT_B_GLOBAL_SCALE,
  GG_PRODUCT_OUT,
  GG_PRODUCT_TENSORS
};

typedef struct GgProductOptions {
  size_t size;
  GgTuning tuning;
  GgFormat a, b;
  int32_t outType;    /* GG_ABSENT: that of `out`, else that of the operands, else bf16. */
  int32_t strict;     /* Offsets must cover the dimension that they divide. */
  int32_t masked;     /* Both operands have rank 3, and counts mask their rows. */
  int32_t accumulate; /* Add to `out`. */
  int32_t denseOut;   /* Do not pad a new result's rows to 16 bytes. */
  /* Not 0: a run is given, for `out`, a table on the device with the address of each group's
     matrix. They are multiples of so many bytes, and overlap no input. */
  int32_t separate;
} GgProductOptions;

/* Compiler: alpha[g] * (a @ b) + bias[g] for each group g, in the form that the ranks choose. */
GG_API GgStatus ggPlanProduct(const GgTensor *tensors, size_t count,
                              const GgProductOptions *options, GgDevice device,
                              GgOperation **operation);

enum {
  GG_QUANTIZE_X,      /* [rows, K] or [G, rows, K]. */
  GG_QUANTIZE_WITHIN, /* A matrix's offsets, or a stack's counts. */
  GG_QUANTIZE_DATA,
  GG_QUANTIZE_SCALE,
  GG_QUANTIZE_GLOBAL_SCALE, /* Of nvfp4. */
  GG_QUANTIZE_TENSORS
};

typedef struct GgQuantizeOptions {
  size_t size;
  GgTuning tuning;
  GgFormat format;
  int32_t fnuz;
} GgQuantizeOptions;

/* Compiler. */
GG_API GgStatus ggPlanQuantize(const GgTensor *tensors, size_t count,
                               const GgQuantizeOptions *options, GgDevice device,
                               GgOperation **operation);

/* With T tokens of H features, and G experts that are I wide; U is I, or 2 I with a gate. */
enum {
  GG_MOE_X,         /* [T, H] */
  GG_MOE_WEIGHTS,   /* [T, top] */
  GG_MOE_UP,        /* [G, H, U] */
  GG_MOE_DOWN,      /* [G, I, H] */
  GG_MOE_BIAS_UP,   /* [G, U] */
  GG_MOE_BIAS_DOWN, /* [G, H] */
  GG_MOE_GATE,      /* [G, H, I], in the format of GG_MOE_UP, which then has this shape too. */
  /* Adapters: the block acts as if a weight were w + a @ b. */
  GG_MOE_LORA_UP_A,   /* [G, H, r] */
  GG_MOE_LORA_UP_B,   /* [G, r, U] */
  GG_MOE_LORA_DOWN_A, /* [G, I, r] */
  GG_MOE_LORA_DOWN_B, /* [G, r, H] */
  GG_MOE_IDS,         /* [T, top] */
  /* [G], in place of the ids, for rows that have been dispatched: the offsets of x, or the counts
     of an x of [G, T, H]. GG_MOE_WEIGHTS then has one value for each row, and may be absent. */
  GG_MOE_OFFSETS,
  GG_MOE_UP_SCALE,
  GG_MOE_UP_GLOBAL_SCALE,
  GG_MOE_DOWN_SCALE,
  GG_MOE_DOWN_GLOBAL_SCALE,
  GG_MOE_GATE_SCALE,
  GG_MOE_GATE_GLOBAL_SCALE,
  GG_MOE_PARAMETERS, /* f32 [P], for the activation. */
  GG_MOE_Y,          /* The result. The backward pass reads its gradient here. */
  GG_MOE_KEPT, /* Five results of the forward pass, or one without ids, for the backward pass. */
  GG_MOE_GRADIENTS = GG_MOE_KEPT + 5, /* Plus the place of a tensor before GG_MOE_IDS. */
  GG_MOE_TENSORS = GG_MOE_GRADIENTS + GG_MOE_IDS
};

typedef struct GgMoeOptions {
  size_t size;
  GgTuning tuning;
  GgFormat up, down;
  /* "swiglu" (also for NULL), "geglu", "geglu_tanh", "clamped_swiglu" or "relu2". Or IR with a
     `func.func @activation` of f32 values: the gate and the up value, or the one value, and then
     each parameter. gg takes its derivative, unless there is a `func.func @derivative`. That takes
     the result's gradient too, and returns the result and the gradients of the values. */
  const char *activation;
  int32_t
      interleaved; /* The columns are gate, up, gate, up and so on. Else the gates come first. */
  /* 1 << GG_MOE_X, and so on, for the gradients that are wanted. With any, the forward pass has the
     results GG_MOE_KEPT. */
  int32_t gradients;
  /* NULL, or "fp8_1x128": x and the activation's values are quantized on the way. It needs weights
     of FP8 or "mxfp4". The backward pass takes no notice of it. */
  const char *tokenFormat;
} GgMoeOptions;

/* Compiler: a whole block of experts. */
GG_API GgStatus ggPlanMoe(const GgTensor *tensors, size_t count, const GgMoeOptions *options,
                          GgDevice device, GgOperation **operation);
/* Compiler: its gradients. It takes the same tensors and options. */
GG_API GgStatus ggPlanMoeBackward(const GgTensor *tensors, size_t count,
                                  const GgMoeOptions *options, GgDevice device,
                                  GgOperation **operation);

/* The block's first and last steps, for an activation that the caller runs between products. */

enum {
  GG_ROUTE_IDS,
  GG_ROUTE_WEIGHTS,
  GG_ROUTE_OFFSETS,
  GG_ROUTE_TOKENS,
  GG_ROUTE_POSITIONS,
  GG_ROUTE_SORTED_WEIGHTS,
  GG_ROUTE_TENSORS
};
enum {
  GG_COMBINE_ROWS,
  GG_COMBINE_POSITIONS,
  GG_COMBINE_WEIGHTS,
  GG_COMBINE_OUT,
  GG_COMBINE_TENSORS
};

typedef struct GgRowOptions {
  size_t size;
  GgTuning tuning;
  int64_t groups; /* For routing. */
} GgRowOptions;

/* Compiler: `grouped_mm.route`, and `grouped_mm.combine`. */
GG_API GgStatus ggPlanRoute(const GgTensor *tensors, size_t count, const GgRowOptions *options,
                            GgDevice device, GgOperation **operation);
GG_API GgStatus ggPlanCombine(const GgTensor *tensors, size_t count, const GgRowOptions *options,
                              GgDevice device, GgOperation **operation);

#ifdef __cplusplus
}
#endif

#endif /* GG_C_OPERATIONS_H */
