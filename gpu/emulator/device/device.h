/* The emulated device, apart from any vendor's interface. A face, ../cuda or ../hip, decodes a vendor's calls
 * into these.
 *
 * One lock guards everything. ENTER takes it and every function here expects it, unless it says otherwise.
 * It is let go only while a host callback runs and while a wait is held up. */
#pragma once

#include "../common/common.h"

#pragma GCC visibility push(default)
#include "../include/canele_emulator.h"
#pragma GCC visibility pop

typedef uint64_t address;
struct allocation;

/* A point in a stream, which is passed once everything queued up to it has run. All zeros is passed. */
struct mark {
    struct stream *stream;
    uint64_t serial;
};

/* Results, in the numbering that CUDA and HIP share. */
typedef int status;
enum {
    OK = 0,
    BAD_VALUE = 1,
    NO_MEMORY = 2,
    NOT_STARTED = 3,
    ENDED = 4,
    NO_DEVICE = 100,
    BAD_DEVICE = 101,
    BAD_IMAGE = 200,
    NO_CONTEXT = 201,
    NO_FILE = 301,
    BAD_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
    ALREADY_PEERS = 704,
    NOT_PEERS = 705,
    CONTEXT_GONE = 709,
    ALREADY_REGISTERED = 712,
    NOT_REGISTERED = 713,
    MISALIGNED = 716,
    NOT_PERMITTED = 800,
    NOT_SUPPORTED = 801,
};

#define TRY(call) do { status failure = (call); if (failure) return failure; } while (0)
#define REQUIRE(condition) do { if (!(condition)) return (status)BAD_VALUE; } while (0)
/* Stores a call's one answer, where the program has given a place for it. */
#define ANSWER(place, value) ((place) ? (*(place) = (value), (status)OK) : (status)BAD_VALUE)

/* What every device is like. */
enum {
    MULTIPROCESSORS = 8,
    THREADS_PER_BLOCK = 1024,
    THREADS_PER_MULTIPROCESSOR = 2048,
    BLOCKS_PER_MULTIPROCESSOR = 32,
    SHARED_PER_BLOCK = 48 << 10,
    SHARED_PER_MULTIPROCESSOR = 96 << 10,
    BLOCK_DEPTH = 64,
    GRID_HEIGHT = 65535, /* and depth */
    LARGEST_PITCH = INT32_MAX,
    PITCH_UNIT = 512,
};

#define DEVICE_NAME "Canele emulated GPU"

/* ---- settings.c ---- */

extern struct settings {
    enum schedule { LATE, EAGER, SHUFFLED } schedule;
    uint64_t memory, patience_ms;
    int devices;
    bool breach_returns, signal, xnack, nic_lags;
    const char *report;
} settings;

/* ---- What each face defines ---- */

extern const struct vendor {
    /* Whether a "synchronous" copy or memset returns before it ends, unless the host can touch what it writes. */
    bool (*returns_early)(const struct allocation *to, const struct allocation *from, bool is_memset);
    const char *failures, *absences; /* what CANELE_EMULATOR_FAIL and _ABSENT may be set to, in words */
} vendor;

/* ---- breach.c ---- */

/* Numbered as in docs/emulator.md. */
enum rule {
    RULE_HOST_TOUCH = 1,
    RULE_COPY_BOUNDS,
    RULE_KERNEL_BOUNDS,
    RULE_ALIGNMENT,
    RULE_SLOT_REUSED,
    RULE_FREED_IN_USE,
    RULE_FOREIGN_HANDLE,
    RULE_STALE_HANDLE,
    RULE_DEADLOCK,
    RULE_REENTRY,
    RULE_BAD_FREE,
    RULE_NO_CONTEXT,
    RULE_NIC,
};

/* Reports a breach and aborts, or returns `error` if the settings ask for that. */
PRINTF(3) status breach(enum rule rule, status error, const char *format, ...);
PRINTF(2) _Noreturn void fatal_breach(enum rule rule, const char *format, ...);
/* Reports a fault at any of these addresses as a host touch. */
void trap_host_touches(address start, size_t size);

/* ---- call.c ---- */

/* An entry point. ENTER leaves a pointer to one in a section of the library, which is thus their list. */
struct entry {
    const char *name;
    int64_t calls;
    uint64_t seen, fail_from, fail_to; /* the calls numbered `fail_from` to `fail_to` return `error` */
    status error;
};
__attribute__((visibility("hidden"))) extern struct entry *const __start_entries[], *const __stop_entries[];
#define EACH_ENTRY(entry) for (struct entry *const *entry = __start_entries; entry < __stop_entries; entry++)

enum need {
    NEED_NOTHING,
    NEED_DRIVER,
    NEED_CONTEXT, /* current, alive and free of sticky errors */
    NEED_CONTEXT_FOR_WORK, /* the same, and having none is a breach */
};

#define LIST_ENTRY() LIST_ENTRY_AS(__func__)
#define LIST_ENTRY_AS(call) \
    static struct entry entry = {.name = call}; \
    static struct entry *const listed __attribute__((used, section("entries"))) = &entry

/* Opens an entry point: counts it, checks what it needs, and holds the lock until it returns. */
#define ENTER(need) \
    LIST_ENTRY(); \
    bool locked __attribute__((cleanup(leave))) = false; \
    TRY(enter(&entry, need, &locked))

status enter(struct entry *entry, enum need need, bool *locked);
void leave(bool *locked);
status driver_start(void);
bool entry_is_called(const struct entry *entry, const char *name);
/* Makes calls `from` to `to` of an entry point fail, counting from 1. False if there is none so named. */
bool entry_fail(const char *name, status error, uint64_t from, uint64_t to);
bool driver_usable(void);
bool driver_forked(void);
void lock(void);
void unlock(void);
/* Takes the lock for one of the extra entry points, which are not counted. */
void lock_for(const char *call);

/* The call that this thread is in, or the one that queued the work that it runs. */
extern _Thread_local const char *current_call;
/* Whether this thread runs a host callback or a twin. */
extern _Thread_local bool in_stream;

/* ---- absent.c ---- */

/* Looks a symbol up in this library alone. Needs no lock. */
void *own_symbol(const char *name);
void hide_symbol(const char *name);

/* ---- counters.c ---- */

extern struct counters {
    int64_t calls, starts, copies, pageable_copies, bytes[2][2] /* [from the device][to the device] */, bytes_set;
    int64_t kernel_bytes[2][2] /* likewise */, nic_bytes[2] /* [to the device] */;
    int64_t launches, allocations, device_allocations, host_allocations, registrations;
    int64_t contexts, contexts_on[MAX_DEVICES], streams, events, modules, peak_in_flight;
    int64_t in_flight, live_allocations, live_registrations;
} counters;

/* ---- handles.c ---- */

/* Programs hold handles, never pointers, and no handle is given out twice: a stale one is always caught. */
enum handle_kind { STREAM = 1, EVENT, MODULE, FUNCTION, POOL, PHYSICAL };
struct context;

/* `destroy` runs when the handle is closed, as it is at the end of `owner`. Either may be null. */
void *handle_open(enum handle_kind kind, void *object, struct context *owner, void (*destroy)(void *));
/* Stores the object's pointer at `object`. */
status handle_get(enum handle_kind kind, const void *handle, void *object);
void handle_close(const void *handle);
/* Checks a handle, and closes it. */
status handle_destroy(enum handle_kind kind, const void *handle);
void handles_close_all(const struct context *owner);

/* ---- context.c ---- */

/* A context's record is never freed, so its address can serve as its handle. */
struct context {
    struct context *next;
    uint64_t id; /* new at each start */
    int device;
    unsigned flags, retained;
    bool primary, alive, sync_memops;
    status sticky;
    struct stream *legacy;
    struct mark gate; /* new work in any of its streams waits for this */
    struct mark synchronous_work; /* the last "synchronous" operation that returned early */
    uint64_t *peers; /* the ids of the contexts whose memory its kernels reach */
    size_t peer_count;
    size_t limits[8];
    int cache_preference;
};

status device_check(int device);
static inline int device_bus(int device) { return device + 1; }
status device_bus_id(char *id, int size, int device);
status device_with_bus_id(int *device, const char *id);
status device_name(char *name, int size, int device);
status device_uuid(char uuid[16], int device);
struct context *context_primary(int device);
struct context *context_create(int device);
void context_start(struct context *context);
void context_end(struct context *context);
bool context_exists(const struct context *context);
status context_check(const struct context *context);
bool context_has_peer(const struct context *context, const struct context *peer);
status context_set_peer(struct context *context, const struct context *peer, bool enabled);
struct context *context_current(void);
void context_push(struct context *context);
struct context *context_pop(void);

#include "memory.h"
#include "queue.h"
#include "work.h"
