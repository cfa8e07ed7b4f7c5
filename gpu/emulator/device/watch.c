/* Catches a staging slot that the host reuses while a copy is queued on it. */
#include <string.h>

#include "device.h"

/* A fingerprint reads this many evenly spaced samples, the first and last bytes among them. */
enum { SAMPLES = 256, SAMPLE = 16 };

static struct watch *watches;

static uint64_t fingerprint(const struct watch *watch) {
    struct shape shape = watch->shape;
    size_t total = shape.width * shape.height * shape.depth;
    bool whole = total <= SAMPLES * SAMPLE;
    uint64_t hash = 0;
    for (size_t sample = 0; sample < (whole ? 1 : SAMPLES); sample++) {
        size_t at = whole ? 0 : (total - SAMPLE) * sample / (SAMPLES - 1), end = whole ? total : at + SAMPLE;
        while (at < end) {
            size_t row = at / shape.width, column = at % shape.width, size = MIN(end - at, shape.width - column);
            const char *bytes = watch->bytes + row / shape.height * watch->slice + row % shape.height * watch->pitch + column;
            for (size_t done = 0; done < size; done += sizeof hash) {
                uint64_t word = 0;
                memcpy(&word, bytes + done, MIN(sizeof word, size - done));
                hash = (hash ^ word) * 0x9e3779b97f4a7c15;
                hash ^= hash >> 32;
            }
            at += size;
        }
    }
    return hash;
}

void watch_start(struct watch *watch) {
    watch->fingerprint = fingerprint(watch);
    watch->next = watches;
    if (watches) watches->link = &watch->next;
    watch->link = &watches;
    watches = watch;
}

void watch_stop(struct watch *watch) {
    if (!watch->link) return;
    *watch->link = watch->next;
    if (watch->next) watch->next->link = watch->link;
    watch->link = NULL;
}

void watch_check(const struct watch *watch) {
    if (!watch->link || fingerprint(watch) == watch->fingerprint) return;
    fatal_breach(RULE_SLOT_REUSED,
                 "the host changed the %zu bytes at %p while this copy was queued; wait for its event before "
                 "reusing them", watch->span, (const void *)watch->bytes);
}

void watch_excuse(const char *bytes, size_t size) {
    for (struct watch *watch = watches; watch; watch = watch->next)
        if (watch->bytes < bytes + size && bytes < watch->bytes + watch->span) watch_stop(watch);
}

void watch_excuse_all(void) {
    while (watches) watch_stop(watches);
}
