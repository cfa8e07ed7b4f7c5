/* Operations by which a stream and the host signal each other: callbacks, words in memory, parked kernels.
 * After any of them the host may lawfully have changed what later copies read. */
#include <string.h>

#include "device.h"

struct callback {
    struct operation operation;
    struct host_function function;
};

static status run_callback(struct operation *operation) {
    struct host_function function = ((struct callback *)operation)->function;
    status sticky = operation->stream->context->sticky;
    watch_excuse_all();
    in_stream = true;
    unlock();
    if (function.with_result) function.with_result(function.stream, sticky, function.data);
    else if (sticky == OK) function.plain(function.data);
    lock();
    in_stream = false;
    watch_excuse_all();
    return OK;
}

void queue_callback(struct stream *stream, struct host_function function) {
    struct callback *callback = make(sizeof *callback);
    callback->operation = (struct operation){.run = run_callback, .tells_host = true, .survives_errors = true};
    callback->function = function;
    stream_submit(stream, &callback->operation);
}

struct word {
    struct operation operation;
    volatile void *place;
    address at; /* 0 if `place` is the program's own */
    size_t size;
    enum comparison how;
    uint64_t value, mask;
};

static bool is_gone(const struct word *word) {
    if (!word->at) return false;
    const struct allocation *allocation = memory_find(word->at);
    return !allocation || allocation->id > word->operation.newest_allocation;
}

static bool holds(struct operation *operation) {
    const struct word *word = (struct word *)operation;
    if (is_gone(word)) return true;
    uint64_t seen = word->size == 4 ? __atomic_load_n((volatile uint32_t *)word->place, __ATOMIC_ACQUIRE)
                                    : __atomic_load_n((volatile uint64_t *)word->place, __ATOMIC_ACQUIRE);
    uint64_t top_bit = (uint64_t)1 << (8 * word->size - 1), all_bits = (2 * top_bit - 1) & word->mask;
    seen &= word->mask;
    switch (word->how) {
    case AT_LEAST: return !((seen - word->value) & top_bit);
    case NOT_BELOW: return seen >= word->value;
    case EQUAL: return seen == word->value;
    case ANY_BIT: return seen & word->value;
    case NOT_ALL_BITS: return ((seen | word->value) & all_bits) != all_bits;
    }
    return false;
}

static status pass_word(struct operation *operation) {
    const struct word *word = (struct word *)operation;
    watch_excuse_all();
    return word->at ? memory_check_in_use(memory_find(word->at), word->at, operation->newest_allocation) : OK;
}

static status write_word(struct operation *operation) {
    const struct word *word = (struct word *)operation;
    TRY(pass_word(operation));
    if (word->size == 4) __atomic_store_n((volatile uint32_t *)word->place, (uint32_t)word->value, __ATOMIC_RELEASE);
    else __atomic_store_n((volatile uint64_t *)word->place, word->value, __ATOMIC_RELEASE);
    return OK;
}

static status submit(struct stream *stream, struct word word) {
    if (!word.place) {
        struct allocation *allocation = memory_find(word.at);
        REQUIRE(allocation && allocation->kind != REGISTERED && word.at % word.size == 0);
        REQUIRE(memory_extent(allocation, word.at, word.size) == word.size);
        word.place = memory_bytes(allocation, word.at, word.size, false);
    }
    stream_submit(stream, memcpy(make(sizeof word), &word, sizeof word));
    return OK;
}

status queue_wait_for_word(struct stream *stream, address at, size_t size, enum comparison how, uint64_t value, uint64_t mask) {
    return submit(stream, (struct word){{.ready = holds, .run = pass_word}, NULL, at, size, how, value, mask});
}

status queue_write_word(struct stream *stream, address at, size_t size, uint64_t value) {
    return submit(stream, (struct word){{.run = write_word, .tells_host = true}, NULL, at, size, EQUAL, value, 0});
}

void queue_parked_kernel(struct stream *stream, const volatile uint32_t *release) {
    struct operation parked = {.ready = holds, .run = pass_word, .parks = true};
    submit(stream, (struct word){parked, (volatile void *)release, 0, sizeof *release, ANY_BIT, UINT32_MAX, UINT32_MAX});
}
