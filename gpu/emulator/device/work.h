/* Copies, memsets and kernels. Part of device.h. */
#pragma once

/* ---- copy.c ---- */

struct shape {
    size_t width, height, depth;
};

struct side {
    address at;
    enum { ANYWHERE, ON_HOST, ON_DEVICE } declared;
    size_t pitch, slice; /* the bytes between rows, and between layers */
};

/* How the program asked for it. A synchronous call may still return early, and an asynchronous one block. */
enum manner { SYNCHRONOUS, ASYNCHRONOUS };

status copy(struct side to, struct side from, struct shape shape, struct stream *stream, enum manner manner);
/* Fills with the `unit` low bytes of `value`. The shape's width is in bytes. */
status fill(struct side to, uint32_t value, size_t unit, struct shape shape, struct stream *stream,
            enum manner manner);

/* ---- watch.c ---- */

/* Pinned bytes that a queued copy will use, with a fingerprint to tell whether the host has changed them. */
struct watch {
    struct watch *next, **link; /* `link` is null if it is not, or no longer, watched */
    const char *bytes;
    size_t pitch, slice, span;
    struct shape shape;
    uint64_t fingerprint;
};

void watch_start(struct watch *watch);
/* Aborts if the bytes have changed. */
void watch_check(const struct watch *watch);
void watch_stop(struct watch *watch);
/* These bytes may change lawfully: work that is ordered before a copy can write what the copy reads. */
void watch_excuse(const char *bytes, size_t size);
void watch_excuse_all(void);

/* ---- kernel.c ---- */

struct kernel {
    struct kernel *next;
    char *name;
    canele_emulator_twin *twin;
    size_t *sizes, count;
    int64_t launches;
};
extern struct kernel *kernels;

struct kernel *kernel_find(const char *name);
/* The parameters are either in `parameters`, one by one, or `packed` as a C structure would have them. */
status kernel_launch(const char *name, struct canele_emulator_launch launch, const char *packed,
                     size_t packed_size, struct stream *stream);

/* Whether kernels of `context` can reach an allocation, at its device address. */
bool memory_is_reachable(const struct allocation *allocation, const struct context *context);

/* Device addresses that the running kernel may use with no further check. */
struct window {
    address start;
    size_t size;
    char *bytes;
    bool on_device;
};
/* Checks one access of the running kernel, and gives a window that holds it. */
status kernel_window(address at, size_t size, size_t alignment, struct window *window);

/* ---- module.c ---- */

struct module {
    void *handle;
    struct context *context;
    struct function *functions;
    bool (*declares)(const char *text, const char *name); /* null if it has every kernel */
    char text[];
};

struct function {
    struct function *next;
    void *handle;
    struct module *module;
    int most_shared, carveout;
    char name[];
};

/* A module of the current context, with the kernels that `text` declares, or with all if that is null. */
status module_load(void **handle, const char *text, bool (*declares)(const char *text, const char *name));
/* Gives a face's `load` the start of a file, as a string. */
status module_load_file(void *handle, const char *path, status (*load)(void *handle, const char *image));
status module_unload(const void *handle);
status module_function(void **handle, const void *module_handle, const char *name);
/* `extra` is the list of keys and values that gives packed parameters, up to the key `end`. */
status function_launch(const void *handle, struct canele_emulator_launch shape, size_t shared, void **extra,
                       const void *end, struct stream *stream);

/* ---- nic.c ---- */

/* The kernel queued as `serial` uses `size` bytes at `at`. Aborts if a NIC overtook it there, and narrows its
 * window so that it cannot reach other such bytes unchecked. */
void nic_check_kernel(uint64_t serial, const char *name, address at, size_t size, struct window *window);
/* That kernel has ended. Aborts if it changed bytes that a NIC had read too early. */
void nic_end_kernel(const char *name);
/* Lands the writes that lag. */
void nic_flush(void);
