#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifndef TIRLAB_NO_THREADS
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#endif

/* The runtime: an allocator, a parallel loop and a trap. Only idle threads outlast a call. */

#define TL_MAYBE_UNUSED __attribute__((unused))
#define TL_MOST_THREADS 64

typedef struct tlContext tlContext;
typedef struct tlPool tlPool;
typedef int tlTask(tlContext *, uintptr_t captures, uint64_t start, uint64_t end);

typedef struct tlBlock {
    struct tlBlock *below;
    uintptr_t data;
    uint64_t bytes;
} tlBlock;

typedef struct {
    void *data;
    uint64_t capacity;
} tlResult;

typedef struct {
    uint64_t site;
    int64_t values[2];
} tlFault;

/* One thread's state. Machine code relies on the order of the pointers. */
struct tlContext {
    const void *const *constants;
    uintptr_t (*allocate)(tlContext *, uint64_t);
    void (*release)(tlContext *, uintptr_t);
    uintptr_t (*output)(tlContext *, uint64_t, uint64_t);
    void *(*copy)(void *, const void *, size_t);
    int (*parallel)(tlContext *, tlTask *, uintptr_t, uint64_t);
    void (*trap)(tlContext *, uint64_t, uint64_t, uint64_t);
    void (*clock)(tlContext *, int64_t);
    tlBlock *top;
    uint64_t held;
    const tlResult *results;
    int overflowed;
    tlFault fault;
    int threads;
    tlPool *pool;
};

/* A call computes with subnormal numbers and rounds to nearest, whatever its host has chosen. */
#if defined(__x86_64__)
#define TL_STANDARD_MODE 0x1f80 /* MXCSR with every exception masked, and nothing else. */
static uint64_t tlSwapMode(uint64_t mode) {
    uint32_t before, after = (uint32_t)mode;
    __asm__ volatile("stmxcsr %0\n\tldmxcsr %1" : "=m"(before) : "m"(after) : "memory");
    return before;
}
#elif defined(__aarch64__)
#define TL_STANDARD_MODE 0
static uint64_t tlSwapMode(uint64_t mode) {
    uint64_t before;
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(before) : "r"(mode) : "memory");
    return before;
}
#else
#define TL_STANDARD_MODE 0
static uint64_t tlSwapMode(uint64_t mode) { return mode; }
#endif

static uintptr_t tlAllocate(tlContext *context, uint64_t bytes) {
    if (bytes > TL_MEMORY_LIMIT - context->held || bytes > SIZE_MAX / 2) return 0;
    tlBlock *block = malloc(sizeof *block + 63 + bytes);
    if (!block) return 0;
    *block = (tlBlock){context->top, ((uintptr_t)(block + 1) + 63) & ~(uintptr_t)63, bytes};
    context->top = block;
    context->held += bytes;
    return block->data;
}

/* Frees the allocation at `data` and all later ones; everything, if `data` is 0. */
static void tlRelease(tlContext *context, uintptr_t data) {
    while (context->top) {
        tlBlock block = *context->top;
        free(context->top);
        context->top = block.below;
        context->held -= block.bytes;
        if (block.data == data) break;
    }
}

static uintptr_t tlOutput(tlContext *context, uint64_t index, uint64_t bytes) {
    /* An empty output may be given as NULL, which here would mean failure. */
    if (bytes == 0) return (uintptr_t)context;
    if (bytes <= context->results[index].capacity) return (uintptr_t)context->results[index].data;
    context->overflowed = 1;
    return 0;
}

static void tlTrap(tlContext *context, uint64_t site, uint64_t first, uint64_t second) {
    context->fault = (tlFault){site, {(int64_t)first, (int64_t)second}};
}

#ifdef TIRLAB_NO_THREADS

static int tlThreads = 1;

static int tlParallel(tlContext *context, tlTask *task, uintptr_t captures, uint64_t count) {
    return task(context, captures, 0, count);
}

static void tlRetireWorkers(tlContext *context) { (void)context; }

static void tlSetThreads(int threads) { tlThreads = threads; }

#else

static atomic_int tlThreads = 1;

/* A worker yields this often before it sleeps: about half a millisecond, which spans the gaps between a call's loops. */
#define TL_YIELDS 2000

/* The workers of one call at a time. */
struct tlPool {
    tlTask *task; /* NULL tells the workers to stop. */
    uintptr_t captures;
    uint64_t count, chunk;
    tlContext model; /* What each worker's context starts the loop as. */
    atomic_ullong round, next;
    atomic_int busy, failed, sleepers;
    tlFault fault;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    tlPool *next_idle;
    int threads, size; /* The threads that were asked for, and the workers that could be started. */
    pthread_t workers[TL_MOST_THREADS];
};

static pthread_mutex_t tlIdleLock = PTHREAD_MUTEX_INITIALIZER;
static tlPool *tlIdlePools;

static void tlWork(tlContext *context, tlPool *pool) {
    for (uint64_t start; !pool->failed && (start = atomic_fetch_add(&pool->next, pool->chunk)) < pool->count;) {
        uint64_t end = pool->count - start > pool->chunk ? start + pool->chunk : pool->count;
        if (pool->task(context, pool->captures, start, end) && !atomic_exchange(&pool->failed, 1)) {
            pool->fault = context->fault;
        }
    }
}

static void tlAwaitRoundAfter(tlPool *pool, unsigned long long round) {
    for (int yields = 0; yields < TL_YIELDS && pool->round == round; yields++) sched_yield();
    if (pool->round != round) return;
    pthread_mutex_lock(&pool->lock);
    pool->sleepers++;
    while (pool->round == round) pthread_cond_wait(&pool->wake, &pool->lock);
    pool->sleepers--;
    pthread_mutex_unlock(&pool->lock);
}

/* A worker counts itself as a sleeper before its last look at the round, so it sees the new one or is woken. */
static void tlStartRound(tlPool *pool) {
    pool->round++;
    if (!pool->sleepers) return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

static void *tlServe(void *argument) {
    tlPool *pool = argument;
    tlSwapMode(TL_STANDARD_MODE);
    for (unsigned long long round = 0;; round++) {
        tlAwaitRoundAfter(pool, round);
        if (!pool->task) return 0;
        tlContext context = pool->model;
        tlWork(&context, pool);
        tlRelease(&context, 0);
        pool->busy--;
    }
}

static void tlStopPool(tlPool *pool) {
    pool->task = 0;
    tlStartRound(pool);
    while (pool->size) pthread_join(pool->workers[--pool->size], 0);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

/* Takes an idle pool, or gives NULL. */
static tlPool *tlTakeIdlePool(void) {
    pthread_mutex_lock(&tlIdleLock);
    tlPool *pool = tlIdlePools;
    if (pool) tlIdlePools = pool->next_idle;
    pthread_mutex_unlock(&tlIdleLock);
    return pool;
}

/* No worker may outlive the library's code. */
__attribute__((destructor)) static void tlStopIdlePools(void) {
    for (tlPool *pool; (pool = tlTakeIdlePool());) tlStopPool(pool);
}

/* The child of a fork has none of the workers. */
static void tlForgetPools(void) {
    tlIdlePools = 0;
    pthread_mutex_init(&tlIdleLock, 0);
}

__attribute__((constructor)) static void tlWatchForks(void) { pthread_atfork(0, 0, tlForgetPools); }

static tlPool *tlTakePool(int threads) {
    tlPool *pool;
    while ((pool = tlTakeIdlePool()) && pool->threads != threads) tlStopPool(pool);
    if (pool || !(pool = calloc(1, sizeof *pool))) return pool;
    pthread_mutex_init(&pool->lock, 0);
    pthread_cond_init(&pool->wake, 0);
    pool->threads = threads;
    while (pool->size < threads - 1 && !pthread_create(&pool->workers[pool->size], 0, tlServe, pool)) pool->size++;
    return pool;
}

static int tlParallel(tlContext *context, tlTask *task, uintptr_t captures, uint64_t count) {
    int threads = (int64_t)count > 1 ? context->threads : 1;
    if (threads > 1 && !context->pool) context->pool = tlTakePool(threads);
    tlPool *pool = context->pool;
    if (threads == 1 || !pool) return task(context, captures, 0, count);
    context->threads = 1; /* A loop inside this one is serial. */
    pool->model = *context;
    pool->model.top = 0;
    pool->task = task;
    pool->captures = captures;
    pool->count = count;
    pool->chunk = count / (4 * (uint64_t)threads) + 1; /* Four pieces each even out threads of unequal speed. */
    pool->next = 0;
    pool->failed = 0;
    pool->busy = pool->size;
    tlStartRound(pool);
    tlWork(context, pool);
    context->threads = threads;
    while (pool->busy) sched_yield();
    context->fault = pool->fault;
    return pool->failed;
}

/* Leaves the call's workers for a later one. */
static void tlRetireWorkers(tlContext *context) {
    if (!context->pool) return;
    pthread_mutex_lock(&tlIdleLock);
    context->pool->next_idle = tlIdlePools;
    tlIdlePools = context->pool;
    pthread_mutex_unlock(&tlIdleLock);
}

static void tlSetThreads(int threads) {
    if (atomic_exchange(&tlThreads, threads) != threads) tlStopIdlePools();
}

#endif

TL_MAYBE_UNUSED static int64_t tlMin(int64_t a, int64_t b) { return a < b ? a : b; }
TL_MAYBE_UNUSED static int64_t tlMax(int64_t a, int64_t b) { return a > b ? a : b; }

/* Sizes wrap, as they do in the code, which then refuses them. */
TL_MAYBE_UNUSED static int64_t tlAdd(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }
TL_MAYBE_UNUSED static int64_t tlSub(int64_t a, int64_t b) { return (int64_t)((uint64_t)a - (uint64_t)b); }
TL_MAYBE_UNUSED static int64_t tlMul(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }
TL_MAYBE_UNUSED static int64_t tlFloorDiv(int64_t a, int64_t b) { return b > 0 ? a / b - (a % b < 0) : 0; }
TL_MAYBE_UNUSED static int64_t tlFloorMod(int64_t a, int64_t b) { return tlSub(a, tlMul(tlFloorDiv(a, b), b)); }

static int tlFail(int status, char *message, size_t size, const char *text) {
    if (size) snprintf(message, size, "%s", text);
    return status;
}

/* A trap's message has a value between each two of its pieces. */
static int tlExplain(const char *const pieces[3], const int64_t values[2], char *message, size_t size) {
    char numbers[2][24] = {"", ""};
    for (int i = 0; i < 2; i++) {
        if (pieces[i + 1]) snprintf(numbers[i], sizeof numbers[i], "%lld", (long long)values[i]);
    }
    const char *second = pieces[1] ? pieces[1] : "", *third = pieces[2] ? pieces[2] : "";
    if (size) snprintf(message, size, "%s%s%s%s%s", pieces[0], numbers[0], second, numbers[1], third);
    return 1;
}
