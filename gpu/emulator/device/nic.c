/* Device memory as a NIC reaches it: by allocation, and in no stream's order.
 *
 * A queued copy's bytes are known, so a NIC that overtakes one is reported at once. A queued kernel's are not: the
 * NIC's visit is remembered until every kernel that it overtook has run, and those are checked as they run. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"

static struct visit {
    struct visit *next;
    uint64_t allocation, last_kernel; /* the serial of the last kernel that was queued at the time */
    address at;
    size_t size;
    bool wrote;
    char *before; /* for a read: what the bytes held when the running kernel first used one */
} *visits;

/* With CANELE_EMULATOR_NIC_LAGS, a write lands only at a flush, or once a kernel has run without it. */
static struct lagging {
    struct lagging *next;
    struct visit visit;
    char bytes[];
} *lagging, **after_lagging = &lagging;

static struct allocation *find_whole(address at, size_t size) {
    struct allocation *allocation = memory_find(at);
    if (!on_device(allocation)) {
        if (!in_arena(at)) return NULL;
        fatal_breach(RULE_NIC, "a NIC was given %#" PRIx64 ", which is in no device allocation: it was freed, or is "
                     "past the end of one", at);
    }
    if (size <= allocation->size - (at - allocation->start)) return allocation;
    fatal_breach(RULE_NIC, "a NIC was given %zu bytes from offset %" PRIu64 " of the allocation of %zu at %#" PRIx64,
                 size, at - allocation->start, allocation->size, allocation->start);
}

struct canele_emulator_memory canele_emulator_nic_find(uint64_t at, size_t size) {
    struct canele_emulator_memory found = {CANELE_EMULATOR_HOST, 0, 0};
    lock_for(__func__);
    const struct allocation *allocation = size ? find_whole(at, size) : NULL;
    if (allocation) {
        found.kind = allocation->kind == MANAGED ? CANELE_EMULATOR_MANAGED : CANELE_EMULATOR_DEVICE;
        found.device = allocation->device;
        found.allocation = allocation->id;
    }
    unlock();
    return found;
}

static void forget_visits_before(uint64_t first_kernel) {
    for (struct visit **link = &visits, *visit; (visit = *link);) {
        if (visit->last_kernel >= first_kernel) {
            link = &visit->next;
        } else {
            *link = visit->next;
            free(visit);
        }
    }
}

static void check_queued_work(struct visit visit) {
    uint64_t first_kernel = UINT64_MAX;
    for (const struct stream *stream = streams; stream; stream = stream->next) {
        for (const struct operation *queued = stream->head; queued; queued = queued->next) {
            if (queued->writes && queued->writes(queued, visit.at, visit.size, visit.wrote)) {
                fatal_breach(RULE_NIC, "a NIC %s %zu bytes at %#" PRIx64 " before the %s on them has ended; wait for it "
                             "first", visit.wrote ? "writes" : "reads", visit.size, visit.at, queued->call);
            }
            if (!queued->is_kernel) continue;
            first_kernel = MIN(first_kernel, queued->serial);
            if (queued->serial > visit.last_kernel) visit.last_kernel = queued->serial;
        }
    }
    forget_visits_before(first_kernel);
    if (!visit.last_kernel) return;
    visit.next = visits;
    visits = memcpy(make(sizeof visit), &visit, sizeof visit);
}

static struct allocation *reach(uint64_t id, address at, size_t size, bool writes) {
    const struct allocation *present = memory_find(at);
    if (!present || present->id != id || present->retired_by) {
        fatal_breach(RULE_NIC, "the memory at %#" PRIx64 " was freed while a NIC could reach it; end its transfers "
                     "first, and register anew what is allocated there later", at);
    }
    struct allocation *allocation = find_whole(at, size);
    if (!allocation || allocation->kind == MANAGED)
        fatal_breach(RULE_NIC, "%#" PRIx64 " is not plain device memory, so a NIC cannot reach it; stage it", at);
    check_queued_work((struct visit){.allocation = id, .at = at, .size = size, .wrote = writes});
    return allocation;
}

void canele_emulator_nic_read(uint64_t id, uint64_t at, void *to, size_t size) {
    if (!size) return;
    lock_for(__func__);
    struct allocation *allocation = reach(id, at, size, false);
    if (to) {
        memcpy(to, memory_bytes(allocation, at, size, false), size);
        counters.nic_bytes[false] += (int64_t)size;
    }
    unlock();
}

/* Where the bytes of a write wait. */
static char *hold_back(struct visit visit) {
    struct lagging *write = *after_lagging = make(sizeof *write + visit.size);
    *write = (struct lagging){.visit = visit};
    after_lagging = &write->next;
    return write->bytes;
}

void canele_emulator_nic_write(uint64_t id, uint64_t at, const void *from, size_t size) {
    if (!size) return;
    lock_for(__func__);
    struct allocation *allocation = reach(id, at, size, true);
    if (from) {
        struct visit visit = {.allocation = id, .at = at, .size = size};
        memcpy(settings.nic_lags ? hold_back(visit) : memory_bytes(allocation, at, size, true), from, size);
        counters.nic_bytes[true] += (int64_t)size;
    }
    unlock();
}

/* Null if the allocation is gone. */
static char *bytes_of(const struct visit *visit) {
    struct allocation *allocation = memory_find(visit->at);
    if (!allocation || allocation->id != visit->allocation) return NULL;
    return memory_bytes(allocation, visit->at, visit->size, false);
}

void nic_flush(void) {
    for (struct lagging *write; (write = lagging); free(write)) {
        char *place = bytes_of(&write->visit);
        if (place) memcpy(place, write->bytes, write->visit.size);
        lagging = write->next;
    }
    after_lagging = &lagging;
}

static _Noreturn void report(const struct visit *visit, const char *kernel) {
    fatal_breach(RULE_NIC, "a NIC could %s %zu bytes at %#" PRIx64 " while `%s`, which %s them, was queued; wait for "
                 "the kernel first", visit->wrote ? "write" : "read", visit->size, visit->at, kernel,
                 visit->wrote ? "uses" : "changes");
}

void nic_check_kernel(uint64_t serial, const char *name, address at, size_t size, struct window *window) {
    for (struct visit *visit = visits; visit; visit = visit->next) {
        address end = visit->at + visit->size;
        if (visit->last_kernel < serial || visit->before || !bytes_of(visit)) continue;
        if (visit->at >= at + size) {
            window->size = MIN(window->size, visit->at - window->start);
        } else if (end <= at) {
            size_t cut = end > window->start ? end - window->start : 0;
            window->start += cut;
            window->bytes += cut;
            window->size -= cut;
        } else if (visit->wrote) {
            report(visit, name);
        } else {
            /* Both may read them. */
            visit->before = memcpy(make(visit->size), bytes_of(visit), visit->size);
        }
    }
}

void nic_end_kernel(const char *name) {
    for (struct visit *visit = visits; visit; visit = visit->next) {
        if (!visit->before) continue;
        if (memcmp(visit->before, bytes_of(visit), visit->size)) report(visit, name);
        free(visit->before);
        visit->before = NULL;
    }
    nic_flush();
}
