#include <stdint.h>
#include <string.h>

/* The runtime is that of the process which loads this code. */

#define TL_MAYBE_UNUSED __attribute__((unused))

typedef struct tlContext tlContext;
typedef int tlTask(tlContext *, uintptr_t captures, uint64_t start, uint64_t end);

struct tlContext {
    const void *const *constants;
    uintptr_t (*allocate)(tlContext *, uint64_t);
    void (*release)(tlContext *, uintptr_t);
    uintptr_t (*output)(tlContext *, uint64_t, uint64_t);
    void *(*copy)(void *, const void *, size_t);
    int (*parallel)(tlContext *, tlTask *, uintptr_t, uint64_t);
    void (*trap)(tlContext *, uint64_t, uint64_t, uint64_t);
};

#define tlConstants context->constants
#define tlAllocate context->allocate
#define tlRelease context->release
#define tlOutput context->output
#define tlParallel context->parallel
#define tlTrap context->trap
