// A stand-in for libcuda.so.1: one card, whose launches run on the simulator (see libcuda_backend.py).
//
// It is stricter than the driver. A misuse gets the driver's error code and also a line in the file $STAND_IN_LOG, as
// does whatever is still held at exit. Device memory starts as garbage, and the host faults if it touches a plain
// allocation. Launches are asynchronous, and a kernel's fault ruins the context. The card's properties come from the
// STAND_IN_* variables in `setting` calls below; tests steer it through the stand_in_* functions at the end.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { OK, INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, NO_DEVICE = 100, INVALID_DEVICE, INVALID_CONTEXT = 201,
       INVALID_HANDLE = 400, NOT_FOUND = 500, NOT_READY = 600, OUT_OF_RESOURCES = 701, NOT_SUPPORTED = 801 };
enum { NEW_CONDITION, START_CONDITION, TEST_CONDITION, END_CONDITION };
enum { SLOTS = 4096, PAGE = 4096, DEFAULT_SHARED = 48 << 10 };
#define DRIVER_VERSION setting("STAND_IN_DRIVER", 13000)
#define MOST_SHARED ((setting("STAND_IN_CAPABILITY", 86) == 90 ? 227 : 99) << 10)

typedef struct { char *base; size_t size, managed, resident; } Allocation;
typedef struct { int registers, static_shared, param_bytes; } Needs;
typedef struct Function { struct Function *next; int module, dynamic_shared; Needs needs; char name[]; } Function;
typedef struct { int loaded; Function *functions; } Module;
typedef struct { int exists, is_timed; double milliseconds; void *stream; long work; } Event;
typedef struct { int type, id; } Location;
typedef struct Launch { Function *function; unsigned shape[7]; char params[4096]; struct Launch *next; } Launch;
// A graph has one WHILE node at most, whose body is a row of kernels. An executable graph is a copy of it.
typedef struct Graph { enum { UNUSED, TOP, BODY, EXECUTABLE } kind; uint64_t condition; struct Graph *body; Launch *first, *last; } Graph;
typedef struct { int type, reserved[3]; uint64_t condition; int loop_type; unsigned size; Graph **bodies; void *context; uint64_t unused[26]; } NodeParams;
typedef struct { Function *function; unsigned shape[7]; void **params, **extra, *kernel, *context; } KernelParams;

static struct {
    int (*load)(int module, const char *ptx, char *log, size_t log_size);
    int (*link)(const char *ptx, int level, char *log, size_t log_size, char **image);
    int (*condition)(int action, uint64_t *handle);
    int (*describe)(int module, const char *entry, Needs *needs);
    int (*run)(int module, const char *entry, unsigned *shape, char *params, int size, Allocation *all, int count);
    int (*encode)(char *map, char *address, int bytes, int rank, uint64_t *sizes, uint64_t *strides, unsigned *box, int swizzle);
} backend;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static Allocation allocations[SLOTS];
static Module modules[SLOTS];
static Event events[SLOTS];
static Graph graphs[SLOTS];
static struct { void *stream; long count; int is_pending; } work;  // the stream of the latest; whether anything has waited for it
static int process, retained, ruined, running, held, primary_context, kernels_run;
static __thread int bound, is_card;  // how many times this thread has pushed the context; whether it runs a kernel
static size_t prefetched, pinned_bytes;  // bytes, in all
static int copying;  // a copy to the card has returned, and nothing has waited for it to land
static struct { char *address; size_t size; int byte, polls; } side_stream;  // it does not block on the default stream
static struct { char *base; size_t size; } pinned[SLOTS];
static struct { char *to, *from; size_t size; int is_upload; } queued_copy;  // it lands when a query finds the stream idle
static struct { const char *name; int calls, fail_with; } counters[64];

static long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }

static int complain(int code, const char *function, const char *what) {
    FILE *log = fopen(getenv("STAND_IN_LOG"), "a");
    fprintf(log, "%s: %s\n", function, what);
    fclose(log);
    return code;
}

static int counter(const char *name) {
    int i = 0;
    while (counters[i].name && strcmp(counters[i].name, name)) i++;
    if (!counters[i].name) counters[i].name = strdup(name);
    return i;
}

typedef enum { NOTHING, DRIVER, CONTEXT, IDLE_CONTEXT } Precondition;

static int admit(const char *function, Precondition needs) {
    int i = counter(function), injected = counters[i].fail_with;
    counters[i].calls++;
    counters[i].fail_with = 0;
    if (injected) return injected;
    if (needs >= DRIVER && process != getpid()) return complain(NOT_INITIALIZED, function, "no cuInit in this process");
    if (needs >= CONTEXT && !(bound && retained)) return complain(INVALID_CONTEXT, function, "no context on this thread");
    while (needs == IDLE_CONTEXT && running && !is_card) pthread_cond_wait(&changed, &lock);
    return needs >= CONTEXT ? ruined : OK;
}

static void unlock(int *unused) { pthread_mutex_unlock(&lock); }
#define LOCKED __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&lock)
#define ENTER(needs) LOCKED; int refusal = admit(__func__, needs); if (refusal) return refusal
#define REQUIRE(condition, code) if (!(condition)) return complain(code, __func__, "needs " #condition)
#define UNLOCKED(statement) pthread_mutex_unlock(&lock); statement; pthread_mutex_lock(&lock)

// Streams. There are two, which do not wait for each other. Work on one must be ordered after all that is on the other.

static int poll_side_stream(void), land_copy(void);

static int submit(const char *function, void *stream) {
    if (stream && stream != &side_stream) return complain(INVALID_HANDLE, function, "no such stream");
    if (work.is_pending && work.stream != stream) complain(OK, function, "it is not ordered after the other stream's work");
    while (stream && poll_side_stream()) continue;
    if (!running) land_copy();
    work = (typeof(work)){stream, work.count + 1, 1};
    return OK;
}

#define SUBMIT(stream) if (submit(__func__, stream)) return INVALID_HANDLE

// The card

extern int PyGILState_Ensure(void), PyRun_SimpleString(const char *);
extern void PyGILState_Release(int);

static int cuInit(unsigned flags) {
    ENTER(NOTHING);
    REQUIRE(flags == 0, INVALID_VALUE);
    if (!setting("STAND_IN_CARDS", 1)) return NO_DEVICE;
    if (!process) {
        UNLOCKED(int gil = PyGILState_Ensure(); PyRun_SimpleString("__import__('libcuda_backend')"); PyGILState_Release(gil));
        REQUIRE(backend.run, NOT_INITIALIZED);
        process = getpid();
    }
    return process == getpid() ? OK : NOT_INITIALIZED;
}

static int cuDriverGetVersion(int *version) { ENTER(NOTHING); *version = DRIVER_VERSION; return OK; }
static int cuDeviceGetCount(int *count) { ENTER(DRIVER); *count = 1; return OK; }
static int cuDeviceGet(int *card, int ordinal) { ENTER(DRIVER); REQUIRE(ordinal == 0, INVALID_DEVICE); *card = 0; return OK; }

static int cuDeviceGetName(char *name, int size, int card) {
    ENTER(DRIVER);
    REQUIRE(card == 0, INVALID_DEVICE);
    snprintf(name, size, "Stand-in GPU");
    return OK;
}

static int cuDeviceGetAttribute(int *value, int attribute, int card) {
    ENTER(DRIVER);
    REQUIRE(card == 0, INVALID_DEVICE);
    switch (attribute) {
    case 16: *value = 3; return OK;  // multiprocessors
    case 75: *value = setting("STAND_IN_CAPABILITY", 86) / 10; return OK;
    case 76: *value = setting("STAND_IN_CAPABILITY", 86) % 10; return OK;
    case 83: *value = setting("STAND_IN_MANAGED", 1); return OK;
    case 89: *value = setting("STAND_IN_CONCURRENT", 1); return OK;
    case 97: *value = MOST_SHARED; return OK;
    }
    return complain(INVALID_VALUE, __func__, "an attribute that the stand-in does not know");
}

// The context

static int cuDevicePrimaryCtxRetain(void **context, int card) {
    ENTER(DRIVER);
    REQUIRE(card == 0, INVALID_DEVICE);
    retained++;
    *context = &primary_context;
    return OK;
}

static int cuDevicePrimaryCtxRelease(int card) {
    ENTER(DRIVER);
    REQUIRE(card == 0 && retained > 0, INVALID_CONTEXT);
    while (running) pthread_cond_wait(&changed, &lock);
    retained--;
    return OK;
}

static int cuCtxPushCurrent(void *context) {
    ENTER(DRIVER);
    REQUIRE(context == &primary_context && retained, INVALID_CONTEXT);
    bound++;
    return OK;
}

static int cuCtxPopCurrent(void **context) {
    ENTER(DRIVER);
    REQUIRE(bound > 0, INVALID_CONTEXT);
    bound--;
    *context = &primary_context;
    return OK;
}

// Memory

static size_t free_bytes(void) {
    size_t left = setting("STAND_IN_MIB", 16384) << 20;
    for (Allocation *a = allocations; a < allocations + SLOTS; a++) left -= a->base && a->resident ? a->size : 0;
    return left;
}

static size_t promised_bytes(void) {
    size_t promised = 0;
    for (Allocation *a = allocations; a < allocations + SLOTS; a++) promised += a->base && !a->resident ? a->size : 0;
    return promised;
}

static Allocation *holder(char *address, size_t size) {
    for (Allocation *a = allocations; a < allocations + SLOTS; a++)
        if (a->base && address >= a->base && size <= a->size && (size_t)(address - a->base) <= a->size - size) return a;
    return NULL;
}

static void show(Allocation *a) { mprotect(a->base, a->size, PROT_READ | PROT_WRITE); }
static void hide(Allocation *a) { if (!a->managed) mprotect(a->base, a->size, PROT_NONE); }

static int allocate(char **address, size_t size, int managed) {
    Allocation *a = allocations;
    while (a < allocations + SLOTS && a->base) a++;
    REQUIRE(size > 0 && a < allocations + SLOTS, INVALID_VALUE);
    REQUIRE(size + promised_bytes() <= free_bytes(), OUT_OF_MEMORY);
    char *base = mmap(NULL, size + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED) return OUT_OF_MEMORY;
    *a = (Allocation){*address = base, size, managed, !managed};
    show(a);
    memset(base, 0xA5, size < 1 << 20 ? size : 1 << 20);
    hide(a);
    return OK;
}

static int cuMemAlloc(char **address, size_t size) { ENTER(CONTEXT); return allocate(address, size, 0); }

static int cuMemAllocManaged(char **address, size_t size, unsigned flags) {
    ENTER(CONTEXT);
    REQUIRE(flags == 1, INVALID_VALUE);
    REQUIRE(setting("STAND_IN_MANAGED", 1), NOT_SUPPORTED);
    return allocate(address, size, 1);
}

static int cuMemFree(char *address) {
    ENTER(IDLE_CONTEXT);
    Allocation *a = holder(address, 1);
    REQUIRE(a && a->base == address, INVALID_VALUE);
    munmap(a->base, a->size + PAGE);
    a->base = NULL;
    return OK;
}

static int cuMemGetInfo(size_t *free, size_t *total) {
    ENTER(CONTEXT);
    *free = free_bytes();
    *total = setting("STAND_IN_MIB", 16384) << 20;
    return OK;
}

static int copy(char *to, char *from, size_t size, int to_card, int from_card) {
    Allocation *target = holder(to, size), *source = holder(from, size);
    REQUIRE(size > 0 && !!target == to_card && !!source == from_card, INVALID_VALUE);
    if (target) show(target);
    if (source) show(source);
    memcpy(to, from, size);
    copying = to_card;
    if (target) hide(target);
    if (source) hide(source);
    return OK;
}

static int cuMemcpyHtoD(char *to, char *from, size_t size) { ENTER(IDLE_CONTEXT); SUBMIT(NULL); return copy(to, from, size, 1, 0); }
static int cuMemcpyDtoH(char *to, char *from, size_t size) { ENTER(IDLE_CONTEXT); SUBMIT(NULL); work.is_pending = 0; return copy(to, from, size, 0, 1); }
static int cuMemcpyDtoD(char *to, char *from, size_t size) { ENTER(IDLE_CONTEXT); SUBMIT(NULL); return copy(to, from, size, 1, 1); }

static int pinned_slot(char *base) {
    int slot = 0;
    while (slot < SLOTS && pinned[slot].base != base) slot++;
    return slot;
}

static int is_pinned(char *address, size_t size) {
    for (int slot = 0; slot < SLOTS; slot++)
        if (pinned[slot].base && address >= pinned[slot].base && address + size <= pinned[slot].base + pinned[slot].size) return 1;
    return 0;
}

static int cuMemAllocHost(char **address, size_t size) {
    ENTER(IDLE_CONTEXT);
    int slot = pinned_slot(NULL);
    REQUIRE(size > 0 && slot < SLOTS, INVALID_VALUE);
    pinned[slot].base = *address = memset(malloc(size), 0xA5, pinned[slot].size = size);
    return OK;
}

static int cuMemFreeHost(char *address) {
    ENTER(IDLE_CONTEXT);
    int slot = pinned_slot(address);
    REQUIRE(address && slot < SLOTS, INVALID_VALUE);
    if (is_pinned(queued_copy.is_upload ? queued_copy.from : queued_copy.to, 1)) land_copy();
    free(address);
    pinned[slot].base = NULL;
    return OK;
}

static int land_copy(void) {
    size_t size = queued_copy.size;
    int up = queued_copy.is_upload;
    queued_copy.size = 0;
    return size && holder(up ? queued_copy.to : queued_copy.from, size) ? copy(queued_copy.to, queued_copy.from, size, up, !up) : OK;
}

// A copy from or to pinned memory happens as late as it may. With pageable memory, the call blocks.
static int queue_copy(char *to, char *from, size_t size, int is_upload) {
    int is_late = is_pinned(is_upload ? from : to, size);
    REQUIRE(size > 0 && holder(is_upload ? to : from, size), INVALID_VALUE);
    while (running && (queued_copy.size || !is_late)) pthread_cond_wait(&changed, &lock);  // there is room for one
    land_copy();
    if (!is_late) return copy(to, from, size, is_upload, !is_upload);
    queued_copy = (typeof(queued_copy)){to, from, size, is_upload};
    pinned_bytes += size;
    return OK;
}

static int cuMemcpyDtoHAsync(char *to, char *from, size_t size, void *stream) { ENTER(CONTEXT); SUBMIT(stream); return queue_copy(to, from, size, 0); }
static int cuMemcpyHtoDAsync(char *to, char *from, size_t size, void *stream) { ENTER(CONTEXT); SUBMIT(stream); return queue_copy(to, from, size, 1); }
static int cuMemcpyDtoDAsync(char *to, char *from, size_t size, void *stream) { ENTER(IDLE_CONTEXT); SUBMIT(stream); return copy(to, from, size, 1, 1); }

static int cuPointerGetAttribute(int *value, int attribute, char *address) {
    ENTER(CONTEXT);
    REQUIRE(attribute == 9, INVALID_VALUE);  // the card's ordinal
    *value = 0;
    return holder(address, 1) ? OK : INVALID_VALUE;
}

static int cuMemsetD8Async(char *address, unsigned char value, size_t size, void *stream) {
    ENTER(IDLE_CONTEXT);
    SUBMIT(stream);
    Allocation *a = holder(address, size);
    REQUIRE(a && size > 0, INVALID_VALUE);
    size_t dropped = value == 0 && address == a->base ? size / PAGE * PAGE : 0;  // these pages come back as zeros
    show(a);
    madvise(a->base, dropped, MADV_DONTNEED);
    memset(address + dropped, value, size - dropped);
    hide(a);
    return OK;
}

static int cuMemsetD8(char *address, unsigned char value, size_t size) { return cuMemsetD8Async(address, value, size, NULL); }

static int cuMemPrefetchAsync(char *address, size_t size, Location place, unsigned flags, void *stream) {
    ENTER(CONTEXT);
    Allocation *a = holder(address, size);
    REQUIRE(a && a->managed && size > 0 && flags == 0, INVALID_VALUE);
    SUBMIT(stream);
    REQUIRE(place.type == 1 && place.id == 0 && setting("STAND_IN_CONCURRENT", 1), INVALID_DEVICE);
    a->resident |= size == a->size;
    prefetched += size;
    return OK;
}

// The simulator checks the geometry, and gives its own bytes.
static int cuTensorMapEncodeTiled(char *map, int type, unsigned rank, char *address, uint64_t *sizes, uint64_t *strides,
                                  unsigned *box, unsigned *steps, int interleave, int swizzle, int promotion, int fill) {
    ENTER(CONTEXT);
    REQUIRE(setting("STAND_IN_CAPABILITY", 86) >= 90, NOT_SUPPORTED);
    REQUIRE(map && sizes && strides && box && steps && rank >= 1 && rank <= 5 && holder(address, 1), INVALID_VALUE);
    REQUIRE((uintptr_t)map % 64 == 0, INVALID_VALUE);
    REQUIRE(type >= 0 && type <= 4 && type != 3 && !interleave && !fill, INVALID_VALUE);  // unsigned integers
    REQUIRE(swizzle >= 0 && swizzle <= 3 && promotion >= 0 && promotion <= 3, INVALID_VALUE);
    for (unsigned axis = 0; axis < rank; axis++) REQUIRE(steps[axis] == 1, INVALID_VALUE);
    UNLOCKED(int status = backend.encode(map, address, type == 4 ? 8 : 1 << type, rank, sizes, strides, box, swizzle ? 16 << swizzle : 0));
    return status;
}

// Modules

static int cuModuleLoadDataEx(Module **module, const char *ptx, unsigned count, int *options, void **values) {
    ENTER(CONTEXT);
    REQUIRE(count == 2 && options[0] == 5 && options[1] == 6, INVALID_VALUE);  // the error log, and its size
    int slot = 0;
    while (slot < SLOTS && modules[slot].loaded) slot++;
    REQUIRE(slot < SLOTS, OUT_OF_MEMORY);
    *(*module = modules + slot) = (Module){.loaded = 1};
    UNLOCKED(int status = backend.load(slot, ptx, values[0], (size_t)values[1]));
    modules[slot].loaded = status == OK;
    return status;
}

static struct { int exists, level; char *log, *image; size_t log_size; } linker;  // one at a time, of one file of PTX

static int cuLinkCreate(unsigned count, int *options, void **values, void **state) {
    ENTER(CONTEXT);
    REQUIRE(count == 3 && options[0] == 5 && options[1] == 6 && options[2] == 7 && (size_t)values[2] <= 4, INVALID_VALUE);
    REQUIRE(!linker.exists, OUT_OF_MEMORY);
    linker = (typeof(linker)){1, (size_t)values[2], values[0], NULL, (size_t)values[1]};
    *state = &linker;
    return OK;
}

static int cuLinkAddData(void *state, int type, char *data, size_t size, char *name, unsigned count, int *options, void **values) {
    ENTER(CONTEXT);
    REQUIRE(state == &linker && linker.exists && !linker.image, INVALID_HANDLE);
    REQUIRE(type == 1 && size && !data[size - 1] && !count, INVALID_VALUE);  // PTX must end in a NUL
    UNLOCKED(int status = backend.link(data, linker.level, linker.log, linker.log_size, &linker.image));
    return status;
}

static int cuLinkComplete(void *state, char **image, size_t *size) {
    ENTER(CONTEXT);
    REQUIRE(state == &linker && linker.exists && linker.image, INVALID_HANDLE);
    *size = strlen(*image = linker.image) + 1;
    return OK;
}

static int cuLinkDestroy(void *state) {
    ENTER(CONTEXT);
    REQUIRE(state == &linker && linker.exists, INVALID_HANDLE);
    if (linker.image) memset(linker.image, 0xA5, strlen(linker.image));  // it belongs to the linker
    linker.exists = 0;
    return OK;
}

static int is_module(Module *m) { return m >= modules && m < modules + SLOTS && m->loaded; }

static int is_function(Function *wanted) {
    for (Module *m = modules; m < modules + SLOTS; m++)
        for (Function *f = m->loaded ? m->functions : NULL; f; f = f->next)
            if (f == wanted) return 1;
    return 0;
}

static int cuModuleUnload(Module *module) {
    ENTER(IDLE_CONTEXT);
    REQUIRE(is_module(module), INVALID_HANDLE);
    module->loaded = 0;  // its functions stay allocated, so that no later one can be mistaken for them
    return OK;
}

static int cuModuleGetFunction(Function **function, Module *module, const char *name) {
    ENTER(CONTEXT);
    REQUIRE(is_module(module), INVALID_HANDLE);
    Needs needs;
    UNLOCKED(int status = backend.describe(module - modules, name, &needs));
    if (status) return status;
    Function *f = *function = malloc(sizeof *f + strlen(name) + 1);
    *f = (Function){module->functions, module - modules, DEFAULT_SHARED - needs.static_shared, needs};
    strcpy(f->name, name);
    module->functions = f;
    return OK;
}

// A block has 65,536 registers, which go to groups of four warps, eight a thread at a time.
static unsigned most_threads(Function *f) {
    unsigned threads = 65536 / ((f->needs.registers + 7) / 8 * 8) / 128 * 128;
    return threads < 1024 ? threads : 1024;
}

static int cuFuncGetAttribute(int *value, int attribute, Function *f) {
    ENTER(CONTEXT);
    REQUIRE(is_function(f), INVALID_HANDLE);
    switch (attribute) {
    case 0: *value = most_threads(f); return OK;
    case 1: *value = f->needs.static_shared; return OK;
    case 4: *value = f->needs.registers; return OK;
    case 8: *value = f->dynamic_shared; return OK;
    }
    return complain(INVALID_VALUE, __func__, "an attribute that the stand-in does not know");
}

static int cuFuncSetAttribute(Function *f, int attribute, int value) {
    ENTER(CONTEXT);
    REQUIRE(is_function(f), INVALID_HANDLE);
    REQUIRE(attribute == 8 && value >= 0 && value + f->needs.static_shared <= MOST_SHARED, INVALID_VALUE);
    f->dynamic_shared = value;
    return OK;
}

// Launches

static int run_launch(Launch *launch) {
    static Allocation reachable[SLOTS];
    Function *f = launch->function;
    int count = 0;
    REQUIRE(is_function(f), INVALID_HANDLE);
    for (Allocation *a = allocations; a < allocations + SLOTS; a++)
        if (a->base) { show(a); a->resident = 1; reachable[count++] = *a; }
    UNLOCKED(int status = backend.run(f->module, f->name, launch->shape, launch->params, f->needs.param_bytes, reachable, count));
    for (Allocation *a = allocations; a < allocations + SLOTS; a++)
        if (a->base) hide(a);
    kernels_run++;
    return status;
}

static int ask_condition(int action, uint64_t *handle) {
    UNLOCKED(int answer = backend.condition(action, handle));
    return answer;
}

// It takes one launch, or an executable graph.
static void *run_on_card(void *argument) {
    Graph *job = argument;
    int status = OK;
    LOCKED;
    is_card = 1;
    while (held) pthread_cond_wait(&changed, &lock);
    if (job->condition) ask_condition(START_CONDITION, &job->condition);
    do for (Launch *launch = job->first; launch && !status; launch = launch->next) status = run_launch(launch);
    while (!status && job->condition && ask_condition(TEST_CONDITION, &job->condition) == 1);
    if (job->condition) ask_condition(END_CONDITION, &job->condition);
    else free(job->first);
    free(job);
    ruined = status;
    running = 0;
    pthread_cond_broadcast(&changed);
    return NULL;
}

static int start_card(Graph job) {
    pthread_t card;
    running = 1;
    pthread_create(&card, NULL, run_on_card, memcpy(malloc(sizeof job), &job, sizeof job));
    return pthread_detach(card);
}

static int describe_launch(Launch **launch, Function *f, unsigned *shape, void **params, void **extra) {
    unsigned gx = shape[0], gy = shape[1], gz = shape[2], bx = shape[3], by = shape[4], bz = shape[5], shared = shape[6];
    REQUIRE(is_function(f), INVALID_HANDLE);
    REQUIRE(gx && gy && gz && gx < 1u << 31 && gy < 65536 && gz < 65536, INVALID_VALUE);
    REQUIRE(bx && by && bz && bx <= 1024 && by <= 1024 && bz <= 64 && bx * by * bz <= 1024, INVALID_VALUE);
    REQUIRE(shared <= (unsigned)f->dynamic_shared, INVALID_VALUE);
    REQUIRE(bx * by * bz <= most_threads(f), OUT_OF_RESOURCES);
    REQUIRE(!params && (!extra || (extra[0] == (void *)1 && extra[2] == (void *)2 && !extra[4])), INVALID_VALUE);
    size_t size = extra ? *(size_t *)extra[3] : 0;
    REQUIRE(size == (size_t)f->needs.param_bytes && size <= 4096, OUT_OF_RESOURCES);  // even tail padding is refused
    *(*launch = malloc(sizeof **launch)) = (Launch){f, {gx, gy, gz, bx, by, bz, shared}};
    if (size) memcpy((*launch)->params, extra[1], size);
    return OK;
}

static int cuLaunchKernel(Function *f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                          unsigned shared, void *stream, void **params, void **extra) {
    ENTER(IDLE_CONTEXT);
    SUBMIT(stream);
    Launch *launch;
    int status = describe_launch(&launch, f, (unsigned[]){gx, gy, gz, bx, by, bz, shared}, params, extra);
    return status ? status : start_card((Graph){.first = launch});
}

// Graphs

static int is_graph(Graph *g, int kind) { return g >= graphs && g < graphs + SLOTS && g->kind == kind; }

static Graph *new_graph(Graph content) {
    Graph *g = graphs;
    while (g->kind) g++;
    *g = content;
    return g;
}

static int cuGraphCreate(Graph **graph, unsigned flags) {
    ENTER(CONTEXT);
    REQUIRE(flags == 0, INVALID_VALUE);
    *graph = new_graph((Graph){TOP});
    return OK;
}

static int cuGraphConditionalHandleCreate(uint64_t *handle, Graph *graph, void *context, unsigned initial, unsigned flags) {
    ENTER(CONTEXT);
    REQUIRE(is_graph(graph, TOP) && !graph->condition && context == &primary_context, INVALID_VALUE);
    REQUIRE(initial == 1 && flags == 1, INVALID_VALUE);  // or else its value at a launch is undefined
    ask_condition(NEW_CONDITION, &graph->condition);
    *handle = graph->condition;
    return OK;
}

static int cuGraphAddNode(void **node, Graph *graph, void **before, void *edges, size_t count, NodeParams *p) {
    static const NodeParams blank;
    ENTER(CONTEXT);
    REQUIRE(DRIVER_VERSION >= 12040, NOT_SUPPORTED);
    REQUIRE(node && is_graph(graph, TOP) && !graph->body && !before && !edges && !count, INVALID_VALUE);
    REQUIRE(p->type == 13 && p->loop_type == 1 && p->size == 1 && p->context == &primary_context, INVALID_VALUE);
    REQUIRE(p->condition && p->condition == graph->condition, INVALID_VALUE);
    REQUIRE(!memcmp(p->reserved, blank.reserved, sizeof p->reserved) && !memcmp(p->unused, blank.unused, sizeof p->unused), INVALID_VALUE);
    *node = graph->body = new_graph((Graph){BODY});
    p->bodies = &graph->body;
    return OK;
}

static int cuGraphAddKernelNode(Launch **node, Graph *body, Launch **before, size_t count, KernelParams *p) {
    ENTER(CONTEXT);
    REQUIRE(is_graph(body, BODY), INVALID_VALUE);
    REQUIRE(body->last ? count == 1 && before[0] == body->last : count == 0, INVALID_VALUE);  // or they run side by side
    int status = describe_launch(node, p->function, p->shape, p->params, p->extra);
    if (!status) body->last = *(body->last ? &body->last->next : &body->first) = *node;
    return status;
}

static int cuGraphInstantiateWithFlags(Graph **executable, Graph *graph, unsigned long long flags) {
    ENTER(CONTEXT);
    REQUIRE(is_graph(graph, TOP) && graph->body && graph->body->first && flags == 0, INVALID_VALUE);
    *executable = new_graph((Graph){EXECUTABLE, graph->condition, .first = graph->body->first});
    return OK;
}

static int cuGraphLaunch(Graph *executable, void *stream) {
    ENTER(IDLE_CONTEXT);
    REQUIRE(is_graph(executable, EXECUTABLE), INVALID_VALUE);
    SUBMIT(stream);
    return start_card(*executable);
}

static int cuGraphDestroy(Graph *graph) {
    ENTER(CONTEXT);
    REQUIRE(is_graph(graph, TOP), INVALID_VALUE);
    if (graph->body) graph->body->kind = UNUSED;  // its launches stay allocated, for the executable graph
    graph->kind = UNUSED;
    return OK;
}

static int cuGraphExecDestroy(Graph *executable) {
    ENTER(CONTEXT);
    REQUIRE(is_graph(executable, EXECUTABLE), INVALID_VALUE);
    executable->kind = UNUSED;
    return OK;
}

// Waits

static int poll_side_stream(void) {
    if (side_stream.polls && !--side_stream.polls) {
        Allocation *a = holder(side_stream.address, side_stream.size);
        show(a);
        memset(side_stream.address, side_stream.byte, side_stream.size);
        hide(a);
    }
    return side_stream.polls ? NOT_READY : OK;
}

static int cuStreamQuery(void *stream) {
    ENTER(CONTEXT);
    REQUIRE(!stream || stream == &side_stream, INVALID_HANDLE);
    if (stream && poll_side_stream()) return NOT_READY;
    if (stream != work.stream) return OK;
    copying &= running;
    work.is_pending &= running;
    if (running) return NOT_READY;
    int status = land_copy();
    copying = 0;
    return status;
}

// Events

static int is_event(Event *e) { return e >= events && e < events + SLOTS && e->exists; }

static int cuEventCreate(Event **event, unsigned flags) {
    ENTER(CONTEXT);
    Event *e = events;
    while (e < events + SLOTS && e->exists) e++;
    REQUIRE((flags == 0 || flags == 2) && e < events + SLOTS, INVALID_VALUE);
    *(*event = e) = (Event){.exists = 1, .is_timed = !flags};
    return OK;
}

static int cuEventRecord(Event *event, void *stream) {
    ENTER(CONTEXT);
    REQUIRE(is_event(event) && (!stream || stream == &side_stream), INVALID_HANDLE);
    while (event->is_timed && running) pthread_cond_wait(&changed, &lock);
    event->stream = stream, event->work = work.count;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    event->milliseconds = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
    return OK;
}

static int cuStreamWaitEvent(void *stream, Event *event, unsigned flags) {
    ENTER(CONTEXT);
    REQUIRE(is_event(event) && (!stream || stream == &side_stream) && flags == 0, INVALID_HANDLE);
    if (event->stream == work.stream && event->work == work.count) work.stream = stream;
    return OK;
}

static int cuEventElapsedTime(float *milliseconds, Event *start, Event *end) {
    ENTER(CONTEXT);
    REQUIRE(is_event(start) && is_event(end) && start->is_timed && start->milliseconds && end->milliseconds, INVALID_HANDLE);
    *milliseconds = end->milliseconds - start->milliseconds;
    return OK;
}

static int cuEventDestroy(Event *event) {
    ENTER(CONTEXT);
    REQUIRE(is_event(event), INVALID_HANDLE);
    event->exists = 0;
    return OK;
}

// How the bindings find all of the above. The number is the first CUDA version whose signature is the one here.

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status);

#define API(name, version) {#name, name, version}
static const struct { const char *name; void *function; int version; } api[] = {
    API(cuInit, 2000), API(cuDriverGetVersion, 2020), API(cuDeviceGetCount, 2000), API(cuDeviceGet, 2000),
    API(cuDeviceGetName, 2000), API(cuDeviceGetAttribute, 2000), API(cuDevicePrimaryCtxRetain, 7000),
    API(cuDevicePrimaryCtxRelease, 11000), API(cuCtxPushCurrent, 4000), API(cuCtxPopCurrent, 4000),
    API(cuMemAlloc, 3020), API(cuMemAllocManaged, 6000), API(cuMemFree, 3020), API(cuMemGetInfo, 3020),
    API(cuMemcpyHtoD, 3020), API(cuMemcpyDtoH, 3020), API(cuMemcpyDtoD, 3020), API(cuMemsetD8Async, 3020),
    API(cuMemPrefetchAsync, 12020), API(cuModuleLoadDataEx, 2010), API(cuModuleUnload, 2000),
    API(cuModuleGetFunction, 2000), API(cuFuncGetAttribute, 2020), API(cuFuncSetAttribute, 9000),
    API(cuLaunchKernel, 4000), API(cuStreamQuery, 2000), API(cuPointerGetAttribute, 4000),
    API(cuEventCreate, 2000), API(cuEventRecord, 2000), API(cuEventElapsedTime, 2000), API(cuEventDestroy, 4000),
    API(cuTensorMapEncodeTiled, 12000), {"cuGetProcAddress", cuGetProcAddress_v2, 12000},
    API(cuMemAllocHost, 3020), API(cuMemFreeHost, 2000), API(cuMemcpyDtoHAsync, 3020), API(cuMemcpyHtoDAsync, 3020),
    API(cuMemcpyDtoDAsync, 3020), API(cuMemsetD8, 3020), API(cuStreamWaitEvent, 3020), API(cuGraphCreate, 10000), API(cuGraphDestroy, 10000),
    API(cuGraphConditionalHandleCreate, 12030), API(cuGraphAddNode, 12030), API(cuGraphAddKernelNode, 12000),
    API(cuGraphInstantiateWithFlags, 11040), API(cuGraphLaunch, 10000), API(cuGraphExecDestroy, 10000),
    API(cuLinkCreate, 6050), API(cuLinkAddData, 6050), API(cuLinkComplete, 5050), API(cuLinkDestroy, 5050),
};

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
    *function = NULL;
    // cuda-bindings asks for each function as of the version that last changed it, which an older driver refuses.
    if (version > DRIVER_VERSION) return INVALID_VALUE;
    for (size_t i = 0; i < sizeof api / sizeof *api; i++)
        if (!strcmp(api[i].name, name) && version >= api[i].version) *function = api[i].function;
    if (status) *status = !*function;
    return OK;
}

// For the backend and the tests

void stand_in_attach(void *load, void *describe, void *run) { backend.load = load, backend.describe = describe, backend.run = run; }
void stand_in_attach_encoder(void *encode) { backend.encode = encode; }
void stand_in_attach_more(void *condition, void *link) { backend.condition = condition, backend.link = link; }
void stand_in_fail_next(const char *function, int code) { LOCKED; counters[counter(function)].fail_with = code; }
int stand_in_calls(const char *function) { LOCKED; return counters[counter(function)].calls; }
int stand_in_bound(void) { return bound; }
void stand_in_hold_launches(int hold) { LOCKED; held = hold; pthread_cond_broadcast(&changed); }

size_t stand_in_prefetched(void) { return prefetched; }
size_t stand_in_pinned_bytes(void) { return pinned_bytes; }
int stand_in_kernels_run(void) { LOCKED; return kernels_run; }
void *stand_in_side_stream(void) { return &side_stream; }
void *stand_in_last_stream(void) { LOCKED; return work.stream; }
int stand_in_copying(void) { return copying; }

void *stand_in_queue_fill(char *address, int byte, size_t size) {
    LOCKED;
    side_stream = (typeof(side_stream)){address, size, byte, 3};
    return &side_stream;
}

int stand_in_holdings(void) {
    int count = linker.exists;
    for (int i = 0; i < SLOTS; i++) count += !!allocations[i].base + modules[i].loaded + !!pinned[i].base + events[i].exists + !!graphs[i].kind;
    return count;
}

__attribute__((destructor)) static void report_leaks(void) {
    if (process != getpid() || ruined || running) return;  // then nothing can be given back
    if (stand_in_holdings()) complain(OK, "exit", "memory or a module was never freed");
    if (retained) complain(OK, "exit", "the primary context was never released");
}
