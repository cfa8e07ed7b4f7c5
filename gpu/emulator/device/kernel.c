/* Kernels: the register of host twins, launches, and the checks on what a running kernel touches. */
#include <inttypes.h>
#include <string.h>

#include "device.h"

/* Each parameter's copy is aligned to this, which suits every type. */
enum { PARAMETER_ALIGNMENT = 16, LARGEST_PARAMETERS = 32764 };

struct kernel *kernels;

struct launch {
    struct operation operation;
    const char *name;
    canele_emulator_twin *twin;
    struct canele_emulator_launch launch;
    status fault;
};

/* It holds the lock while it runs, so there is only one. */
static struct launch *running;

struct kernel *kernel_find(const char *name) {
    struct kernel *kernel = kernels;
    while (kernel && strcmp(kernel->name, name)) kernel = kernel->next;
    return kernel;
}

int canele_emulator_register_kernel(const char *name, canele_emulator_twin *twin, const size_t *sizes, size_t count) {
    REQUIRE(name && twin && (sizes || !count) && count <= LARGEST_PARAMETERS);
    for (size_t i = 0; i < count; i++) REQUIRE(sizes[i] > 0 && sizes[i] <= LARGEST_PARAMETERS);
    lock_for(__func__);
    struct kernel *kernel = kernel_find(name);
    if (!kernel) {
        kernel = make(sizeof *kernel);
        kernel->name = strcpy(make(strlen(name) + 1), name);
        kernel->next = kernels;
        kernels = kernel;
    }
    kernel->twin = twin;
    kernel->count = count;
    kernel->sizes = grow(kernel->sizes, (count + 1) * sizeof *sizes);
    for (size_t i = 0; i < count; i++) kernel->sizes[i] = sizes[i];
    unlock();
    return OK;
}

static status run_launch(struct operation *operation) {
    struct launch *launch = running = (struct launch *)operation;
    in_stream = true;
    launch->twin(&launch->launch);
    in_stream = false;
    running = NULL;
    nic_end_kernel(launch->name);
    return launch->fault;
}

/* Only a parameter's size is known, so it is taken to be aligned to the largest power of two, up to 8, that
 * divides that. */
static size_t packed_offset(size_t end_of_previous, size_t size) {
    return round_up(end_of_previous, MIN(size & -size, (size_t)8));
}

status kernel_launch(const char *name, struct canele_emulator_launch shape, const char *packed, size_t packed_size,
                     struct stream *stream) {
    struct kernel *kernel = kernel_find(name);
    if (!kernel) {
        say("%s: the kernel `%s` has no host twin, and the emulator cannot run device code; register one with "
            "canele_emulator_register_kernel", current_call, name);
        return NOT_SUPPORTED;
    }
    size_t header = round_up(sizeof(struct launch) + kernel->count * sizeof(void *), PARAMETER_ALIGNMENT);
    size_t size = header, packed_end = 0;
    for (size_t i = 0; i < kernel->count; i++) {
        REQUIRE(packed || (shape.parameters && shape.parameters[i]));
        size += round_up(kernel->sizes[i], PARAMETER_ALIGNMENT);
        packed_end = packed_offset(packed_end, kernel->sizes[i]) + kernel->sizes[i];
    }
    REQUIRE(!packed || packed_end <= packed_size);

    struct launch *launch = make(size);
    *launch = (struct launch){
        {.run = run_launch, .in_flight = true, .is_kernel = true}, kernel->name, kernel->twin, shape, OK};
    void **parameters = (void **)(launch + 1);
    char *place = (char *)launch + header;
    for (size_t i = 0, offset = 0; i < kernel->count; offset += kernel->sizes[i++]) {
        offset = packed_offset(offset, kernel->sizes[i]);
        parameters[i] = memcpy(place, packed ? packed + offset : shape.parameters[i], kernel->sizes[i]);
        place += round_up(kernel->sizes[i], PARAMETER_ALIGNMENT);
    }
    launch->launch.parameters = parameters;
    counters.launches++;
    kernel->launches++;
    stream_submit(stream, &launch->operation);
    return OK;
}

/* Why kernels of `context` cannot reach an allocation, or null if they can. */
static const char *obstacle(const struct context *context, const struct allocation *allocation) {
    unsigned device = 1u << context->device;
    switch (allocation->kind) {
    case PLAIN:
        if (allocation->context == context || context_has_peer(context, allocation->context)) return NULL;
        return "is another context's memory; enable peer access, or launch in that context";
    case POOLED: return allocation->pool->access & device ? NULL : "is in a pool with no access set for this device";
    case MAPPED: return allocation->access & device ? NULL : "is mapped with no access set for this device";
    case REGISTERED: return "is the host address of registered memory; ask the driver for its device address";
    case REGISTERED_ALIAS:
        if (allocation->context == context || allocation->other_view->portable) return NULL;
        return "was registered by another context; register it as portable";
    case MANAGED:
    case PINNED: break;
    }
    return NULL;
}

bool memory_is_reachable(const struct allocation *allocation, const struct context *context) {
    return !obstacle(context, allocation->kind == REGISTERED ? allocation->other_view : allocation);
}

static status check_access(struct allocation *allocation, address at, size_t size, size_t alignment) {
    if (allocation) TRY(memory_check_in_use(allocation, at, running->operation.newest_allocation));
    const char *fault = allocation ? obstacle(running->operation.stream->context, allocation)
                        : in_arena(at) ? "is in no allocation: it was freed, or is past the end of one"
                                       : "is not memory that the device can reach";
    if (!fault && memory_extent(allocation, at, size) < size) fault = "is too near the end of its allocation";
    if (fault) {
        return breach(RULE_KERNEL_BOUNDS, ILLEGAL_ADDRESS, "illegal address (700): `%s` used %zu bytes at %#" PRIx64 ", which %s",
                      running->name, size, at, fault);
    }
    if (alignment < 2 || at % alignment == 0) return OK;
    return breach(RULE_ALIGNMENT, MISALIGNED, "misaligned address (716): `%s` used %#" PRIx64 ", which is not a multiple of %zu",
                  running->name, at, alignment);
}

status kernel_window(address at, size_t size, size_t alignment, struct window *window) {
    struct allocation *allocation = memory_find(at);
    TRY(running->fault);
    status fault = check_access(allocation, at, size, alignment);
    if (fault) return running->fault = fault;
    char *bytes = memory_bytes(allocation, at, size, false);
    size_t before = at - allocation->start, after = allocation->size - before;
    if (allocation->store && allocation->store->fresh_pieces) {
        /* Only the piece that holds `at` is sure to be poisoned. */
        size_t in_piece = (allocation->store_offset + before) % PIECE;
        before = MIN(before, in_piece);
        after = MIN(after, PIECE - in_piece);
    }
    *window = (struct window){at - before, before + (after > size ? after : size), bytes - before, on_device(allocation)};
    nic_check_kernel(running->operation.serial, running->name, at, size, window);
    if (!on_device(allocation)) watch_excuse(window->bytes, window->size);
    return OK;
}

void *canele_emulator_translate(uint64_t at, size_t bytes, size_t alignment) {
    static max_align_t nothing;
    if (!running) {
        current_call = __func__;
        fatal_breach(RULE_HOST_TOUCH, "only a twin may translate device addresses; the host copies with the driver");
    }
    if (bytes == 0) return &nothing;
    struct window window;
    return kernel_window(at, bytes, alignment, &window) ? NULL : window.bytes + (at - window.start);
}
