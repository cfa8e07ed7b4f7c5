/* Canelé's own kernels, compiled for the host from the source that their device code comes from. The threads
 * of a launch run one after another. */
#include <setjmp.h>
#include <string.h>

#include "device.h"

/* A kernel uses few allocations, so nearly every access falls in a window that was checked already. */
static struct window windows[4];
static size_t oldest_window;
static jmp_buf on_fault;
static unsigned long long thread_index, thread_count;

__attribute__((noinline)) static const struct window *open_window(address at, size_t size, size_t alignment) {
    struct window *window = &windows[oldest_window++ % LENGTH(windows)];
    if (kernel_window(at, size, alignment, window)) longjmp(on_fault, 1);
    return window;
}

static inline const struct window *window_on(address at, size_t size, size_t alignment) {
    for (size_t i = 0; at % alignment == 0 && i < LENGTH(windows); i++) {
        size_t offset = at - windows[i].start;
        if (offset < windows[i].size && size <= windows[i].size - offset) return &windows[i];
    }
    return open_window(at, size, alignment);
}

static inline void *locate(address at, size_t size, size_t alignment, bool *on_device) {
    const struct window *window = window_on(at, size, alignment);
    if (on_device) *on_device = window->on_device;
    return window->bytes + (at - window->start);
}

static inline void move(address to, address from, size_t size, size_t alignment) {
    bool from_device, to_device;
    const void *source = locate(from, size, alignment, &from_device);
    memmove(locate(to, size, alignment, &to_device), source, size);
    counters.kernel_bytes[from_device][to_device] += (int64_t)size;
}

static void run_threads(const struct canele_emulator_launch *launch, void (*thread)(const void *)) {
    memset(windows, 0, sizeof windows);
    thread_count = 1;
    for (int axis = 0; axis < 3; axis++) thread_count *= (unsigned long long)launch->grid[axis] * launch->block[axis];
    if (setjmp(on_fault)) return;
    for (thread_index = 0; thread_index < thread_count; thread_index++) thread(launch->parameters[0]);
}

#define THREAD_INDEX (thread_index + 0)
#define THREAD_COUNT (thread_count + 0)
#define AT(type, at) (*(type *)locate(at, sizeof(type), _Alignof(type), NULL))
#define MOVE(type, to, from) move(to, from, sizeof(type), _Alignof(type))
#define HELPER static inline
#define KERNEL(name, type) EXPANDED_KERNEL(name, type)
#define EXPANDED_KERNEL(name, type) \
    static inline void body_of_##name(type args); \
    static void thread_of_##name(const void *args) { body_of_##name(*(const type *)args); } \
    static void twin_of_##name(const struct canele_emulator_launch *launch) { run_threads(launch, thread_of_##name); } \
    __attribute__((constructor)) static void register_##name(void) { \
        canele_emulator_register_kernel(#name, twin_of_##name, &(size_t){sizeof(type)}, 1); \
    } \
    static inline void body_of_##name(type args)

#include "../kernels.c"
#include "../reductions.c"
