/* NOLINTBEGIN(readability-identifier-naming) */
#ifndef TENSORC_ABI_VERSION
#define TENSORC_ABI_VERSION 1

#include <stddef.h>
#include <stdint.h>

/* What every call returns. Later versions may add more. */
enum {
  TENSORC_OK = 0,
  TENSORC_INVALID_ARGUMENT = 1,
  TENSORC_OUT_OF_MEMORY = 2,
  TENSORC_UNSUPPORTED_CPU = 3,
  TENSORC_NO_DEVICE = 4,
  TENSORC_DEVICE_ERROR = 5,
  TENSORC_BAD_WEIGHTS = 6
};

/* One caller's state. It serves one call at a time, from any thread. */
typedef struct tensorc_session tensorc_session;

/* Zero means the default. */
typedef struct tensorc_options {
  /* Default: TENSORC_NUM_THREADS, else the CPUs that the process may use. */
  int32_t threads;
  int32_t device_index;
  /* Separate weights: a file to map, or bytes that the caller keeps alive. */
  const char *weights_path;
  const void *weights_data;
  size_t weights_size;
  /* The caller's memory. With it, nothing is allocated. */
  void *arena;
  size_t arena_size;
  /* A session of the same model whose weights to reuse. */
  tensorc_session *share;
  /* A chain of structs that each start with a tensorc_extension. */
  const void *next;
} tensorc_options;

typedef struct tensorc_extension {
  uint32_t tag;
  const void *next;
} tensorc_extension;

enum { TENSORC_EXTENSION_PROFILE = 1 };

/* Each call adds each kernel's time to nanoseconds[i], in the order of
   "kernels" in the description. The array must outlive the session. */
typedef struct tensorc_profile {
  tensorc_extension header;
  uint64_t *nanoseconds;
  size_t count;
} tensorc_profile;

/* These three have the layout and the values of DLPack's DLTensor. */
enum { TENSORC_DEVICE_CPU = 1 };
typedef struct tensorc_device {
  int32_t device_type;
  int32_t device_id;
} tensorc_device;

enum {
  TENSORC_TYPE_INT = 0,
  TENSORC_TYPE_UINT = 1,
  TENSORC_TYPE_FLOAT = 2,
  TENSORC_TYPE_BFLOAT = 4,
  TENSORC_TYPE_BOOL = 6,
  TENSORC_TYPE_FLOAT8_E4M3FN = 10,
  TENSORC_TYPE_FLOAT8_E4M3FNUZ = 11,
  TENSORC_TYPE_FLOAT8_E5M2 = 12,
  TENSORC_TYPE_FLOAT8_E5M2FNUZ = 13,
  TENSORC_TYPE_FLOAT8_E8M0 = 14,
  TENSORC_TYPE_FLOAT4_E2M1 = 17
};
typedef struct tensorc_dtype {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} tensorc_dtype;

typedef struct tensorc_tensor {
  void *data;
  tensorc_device device;
  int32_t ndim;
  tensorc_dtype dtype;
  int64_t *shape;
  int64_t *strides; /* In elements: NULL, or row-major. */
  uint64_t byte_offset;
} tensorc_tensor;

#endif /* TENSORC_ABI_VERSION */

#ifndef TENSORC_EXTENSION_DEVICE
#define TENSORC_EXTENSION_DEVICE 2

enum {
  TENSORC_DEVICE_CUDA = 2,
  TENSORC_DEVICE_OPENCL = 4,
  TENSORC_DEVICE_ROCM = 10
};

/* For a model that runs on a GPU. With a context or a queue, invoke also takes
   tensors that lie on that device, and uses them in place. */
typedef struct tensorc_device_options {
  tensorc_extension header;
  void *context; /* A cl_context or a CUcontext. HIP has none. */
  void *queue; /* An in-order cl_command_queue, a CUstream or a hipStream_t. */
  /* Where OpenCL keeps built programs. Default: TENSORC_OPENCL_CACHE. */
  const char *cache_folder;
} tensorc_device_options;

#endif /* TENSORC_EXTENSION_DEVICE */

#ifndef TENSORC_FUNCTIONS_VERSION
#define TENSORC_FUNCTIONS_VERSION 1

/* A status: a user's function, or a library that does part of the work,
   failed. */
enum { TENSORC_EXTERNAL_ERROR = 7 };

enum {
  TENSORC_VALUE_INPUT = 1,  /* A tensor to read. */
  TENSORC_VALUE_OUTPUT = 2, /* A tensor to write. */
  TENSORC_VALUE_INTEGER = 3,
  TENSORC_VALUE_REAL = 4,
  TENSORC_VALUE_STRING = 5
};
typedef struct tensorc_value {
  int32_t kind;
  const char *name; /* An attribute's. NULL for an input or an output. */
  union {
    const tensorc_tensor *tensor;
    int64_t integer;
    double real;
    const char *string;
  } as;
} tensorc_value;

/* Takes the inputs, the outputs, and then the attributes in the order of their
   names. Returns 0, or else fails the model's call. It may then set *message to
   a text that outlives this call. */
typedef int tensorc_function(void *context, const tensorc_value *values,
                             size_t count, const char **message);

typedef struct tensorc_named_function {
  const char *name;
  tensorc_function *function;
  void *context;
} tensorc_named_function;

enum { TENSORC_EXTENSION_FUNCTIONS = 3 };

/* The packed functions that a model calls by name, from the thread that runs
   it. This struct and its array must outlive the session. */
typedef struct tensorc_functions {
  tensorc_extension header;
  const tensorc_named_function *functions;
  size_t count;
} tensorc_functions;

#endif /* TENSORC_FUNCTIONS_VERSION */

#ifndef TENSORC_EXTENSION_VERIFY_WEIGHTS
/* The tag of a bare tensorc_extension. With it, create reads all of the
   separate weights, and compares their hash with the one that was compiled. */
#define TENSORC_EXTENSION_VERIFY_WEIGHTS 4
#endif

#ifndef TENSORC_EXTENSION_THREAD_POOL
#define TENSORC_EXTENSION_THREAD_POOL 5
#define TENSORC_EXTENSION_SHARED_POOL 6
#define TENSORC_EXTENSION_SEED 7

/* A status: another thread cancelled the call. */
enum { TENSORC_CANCELLED = 8 };

typedef void tensorc_work(void *job, int32_t index);

/* The application's threads, in place of the session's own. */
typedef struct tensorc_thread_pool {
  tensorc_extension header;
  int32_t threads; /* How many may work at once. */
  /* Calls work(job, i) once for each i below count, on any threads and in any
     order, and returns when all have returned. */
  void (*parallel_for)(void *context, tensorc_work *work, void *job,
                       int32_t count);
  void *context;
} tensorc_thread_pool;

/* One set of threads for all the sessions that are given this struct, of any
   model. It must be writable, and outlive them. */
typedef struct tensorc_shared_pool {
  tensorc_extension header;
  /* These start as zeros, and belong to the sessions. */
  tensorc_thread_pool pool;
  size_t users;
  int is_locked;
  void (*keep_awake)(void *context, int is_busy);
  void (*stop)(void *context);
} tensorc_shared_pool;

/* Chooses the numbers that random operators draw. The default is 0. */
typedef struct tensorc_seed {
  tensorc_extension header;
  uint64_t seed;
} tensorc_seed;

#endif /* TENSORC_EXTENSION_THREAD_POOL */
/* NOLINTEND(readability-identifier-naming) */
