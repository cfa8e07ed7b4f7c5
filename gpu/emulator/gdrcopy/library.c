/* libgdrapi.so.2, GDRCopy, over the emulated GPU. The CPU reaches device memory as a NIC does, in no stream's order.
 *
 * A mapping's addresses fault, so that only the two copy calls can use it. It belongs to the allocation that it is
 * first used on, and the GPU reports any use after that has been freed. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "../network/network.h"

const char speaker[] = "gdrcopy";

enum { PAGE = 64 << 10 };
enum { NOTHING, OPEN, PIN, MAP, COPY };

typedef struct {
    unsigned long h;
} gdr_mh_t;

struct pin {
    struct pin *next;
    struct session *session;
    unsigned long handle;
    uint64_t start, allocation;
    size_t size, mapped;
    char *mapping;
};

struct session {
    bool is_open;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct pin *pins;
static unsigned long last_handle;
static uint64_t pinned_pages;

static bool refuses(int step) {
    return choice_variable("CANELE_EMULATOR_GDRCOPY_REFUSES",
                           (const char *[]){"nothing", "open", "pin", "map", "copy", NULL}) == step;
}

static uint64_t pages_of(const struct pin *pin) { return (pin->start % PAGE + pin->size + PAGE - 1) / PAGE; }

static void check_session(const char *call, const struct session *session) {
    if (!session || !session->is_open) breach("1", call, "the session is not open");
}

/* Takes the lock. */
static struct pin **find(const char *call, gdr_mh_t handle) {
    pthread_mutex_lock(&mutex);
    struct pin **link = &pins;
    while (*link && (*link)->handle != handle.h) link = &(*link)->next;
    if (!*link) breach("1", call, "the handle %lu is not pinned", handle.h);
    return link;
}

static int unlocking(int result) {
    pthread_mutex_unlock(&mutex);
    return result;
}

EXPORT struct session *gdr_open(void) {
    if (refuses(OPEN)) return NULL;
    struct session *session = make(sizeof *session);
    session->is_open = true;
    return session;
}

/* The session is not freed, so that a later use is found. */
EXPORT int gdr_close(struct session *session) {
    check_session(__func__, session);
    pthread_mutex_lock(&mutex);
    for (const struct pin *pin = pins; pin; pin = pin->next)
        if (pin->session == session) breach("4", __func__, "the handle %lu is still pinned", pin->handle);
    session->is_open = false;
    return unlocking(0);
}

EXPORT int gdr_pin_buffer(struct session *session, unsigned long start, size_t size, uint64_t token, uint32_t space,
                          gdr_mh_t *handle) {
    check_session(__func__, session);
    if (!size || !handle || token || space || refuses(PIN)) return EINVAL;
    struct pin new = {.session = session, .start = start, .size = size};
    uint64_t most = number_variable("CANELE_EMULATOR_GDRCOPY_PAGES", 128, 1, UINT32_MAX);
    pthread_mutex_lock(&mutex);
    if ((pinned_pages += pages_of(&new)) > most)
        breach("5", __func__, "more than %lu pages are pinned; unpin those that are no longer used", (unsigned long)most);
    new.next = pins, new.handle = handle->h = ++last_handle;
    *(pins = make(sizeof new)) = new;
    return unlocking(0);
}

EXPORT int gdr_unpin_buffer(struct session *session, gdr_mh_t handle) {
    check_session(__func__, session);
    struct pin **link = find(__func__, handle), *pin = *link;
    if (pin->mapping) breach("4", __func__, "it is still mapped; call gdr_unmap first");
    pinned_pages -= pages_of(pin);
    *link = pin->next;
    free(pin);
    return unlocking(0);
}

EXPORT int gdr_map(struct session *session, gdr_mh_t handle, void **mapping, size_t size) {
    check_session(__func__, session);
    struct pin *pin = *find(__func__, handle);
    if (pin->start % PAGE) breach("2", __func__, "%#lx was pinned, which is not the start of a page of 64 KiB", (unsigned long)pin->start);
    if (size > pages_of(pin) * PAGE) breach("2", __func__, "%zu bytes are more than were pinned", size);
    if (pin->mapping) return unlocking(EAGAIN);
    void *addresses = refuses(MAP) ? MAP_FAILED : mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (addresses == MAP_FAILED) return unlocking(ENOMEM);
    *mapping = pin->mapping = addresses, pin->mapped = size;
    return unlocking(0);
}

EXPORT int gdr_unmap(struct session *session, gdr_mh_t handle, void *mapping, size_t size) {
    check_session(__func__, session);
    struct pin *pin = *find(__func__, handle);
    if (!pin->mapping || mapping != pin->mapping || size != pin->mapped)
        breach("2", __func__, "that is not what gdr_map gave for this handle");
    munmap(mapping, size);
    pin->mapping = NULL;
    return unlocking(0);
}

/* The device address of some bytes of a mapping. */
static const void *reach(const char *call, struct pin *pin, const char *at, size_t size) {
    size_t offset = (uintptr_t)at - (uintptr_t)pin->mapping;
    if (!pin->mapping || offset > pin->mapped || size > pin->mapped - offset)
        breach("2", call, "%zu bytes at %p are not in the mapping of this handle", size, (const void *)at);
    const void *address = (const void *)(pin->start + offset);
    struct canele_emulator_memory memory = gpu_find(address, size);
    if (memory.kind != CANELE_EMULATOR_DEVICE) breach("3", call, "%p is not plain device memory", address);
    if (pin->allocation && pin->allocation != memory.allocation)
        breach("3", call, "%p is not in the allocation that was pinned; pin anew after a free", address);
    pin->allocation = memory.allocation;
    return address;
}

EXPORT int gdr_copy_to_mapping(gdr_mh_t handle, void *to, const void *from, size_t size) {
    struct pin *pin = *find(__func__, handle);
    if (refuses(COPY)) return unlocking(EINVAL);
    const void *address = size ? reach(__func__, pin, to, size) : NULL;
    if (size) gpu_write(pin->allocation, address, from, size);
    return unlocking(0);
}

EXPORT int gdr_copy_from_mapping(gdr_mh_t handle, void *to, const void *from, size_t size) {
    struct pin *pin = *find(__func__, handle);
    if (refuses(COPY)) return unlocking(EINVAL);
    const void *address = size ? reach(__func__, pin, from, size) : NULL;
    if (size) gpu_read(pin->allocation, address, to, size);
    return unlocking(0);
}
