/* Copies and memsets of up to three dimensions: their checks, and when each kind of call returns. */
#include <inttypes.h>
#include <string.h>

#include "device.h"

/* A copy from pageable memory goes through a buffer of the driver's, whose last load can land late. */
enum { STAGING = 64 << 10 };

struct end {
    struct side side;
    size_t span; /* from the first byte to the last */
    bool pageable, on_device;
};

struct transfer {
    struct operation operation;
    struct end to, from;
    struct shape shape;
    uint32_t value; /* a memset's, with its size in `unit`; a copy has a `unit` of 0 */
    size_t unit;
    struct watch watch;
    char staged[];
};

static bool is_empty(struct shape shape) { return !shape.width || !shape.height || !shape.depth; }

static bool is_one_row(struct shape shape) { return shape.height == 1 && shape.depth == 1; }

static size_t volume(struct shape shape) { return shape.width * shape.height * shape.depth; }

static bool find_span(struct side side, struct shape shape, size_t *span) {
    size_t layers;
    return !__builtin_mul_overflow(shape.height - 1, side.pitch, span) &&
           !__builtin_add_overflow(*span, shape.width, span) &&
           (shape.height == 1 || shape.width <= side.pitch) && (shape.depth == 1 || *span <= side.slice) &&
           !__builtin_mul_overflow(shape.depth - 1, side.slice, &layers) &&
           !__builtin_add_overflow(*span, layers, span) && side.at + *span > side.at;
}

static status check_end(const char *role, struct side side, struct shape shape, struct end *end) {
    const struct allocation *allocation = memory_find(side.at);
    *end = (struct end){
        .side = side,
        .pageable = !allocation,
        .on_device = on_device(allocation),
    };
    REQUIRE(side.at && find_span(side, shape, &end->span));
    if (side.declared == ON_HOST && in_arena(side.at)) {
        fatal_breach(RULE_HOST_TOUCH, "the %s, %#" PRIx64 ", is given as a host pointer but is a device address; "
                     "check the copy's direction", role, side.at);
    }
    if (!allocation) {
        if (side.declared != ON_DEVICE && !in_arena(side.at)) return OK;
        return breach(RULE_COPY_BOUNDS, BAD_VALUE, "the %s, %#" PRIx64 ", is in no allocation: %s", role, side.at,
                      in_arena(side.at) ? "it was freed, or is past the end of one" : "it is pageable host memory");
    }
    size_t extent = memory_extent(allocation, side.at, end->span);
    if (extent == end->span) return OK;
    return breach(RULE_COPY_BOUNDS, BAD_VALUE,
                  "the %s takes %zu bytes from offset %" PRIu64 " of the allocation of %zu at %#" PRIx64 ", where %zu are %s",
                  role, end->span, side.at - allocation->start, allocation->size, allocation->start, extent,
                  allocation->kind == MAPPED ? "mapped with access set" : "left");
}

/* Checks, when the transfer runs, that an end is still there. */
static status recheck_end(const struct transfer *transfer, const struct end *end) {
    if (end->pageable) return OK;
    const struct allocation *allocation = memory_find(end->side.at);
    uint64_t newest = transfer->operation.newest_allocation;
    TRY(memory_check_in_use(allocation, end->side.at, newest));
    size_t extent = memory_extent(allocation, end->side.at, end->span);
    return extent == end->span ? OK : memory_check_in_use(NULL, end->side.at + extent, newest);
}

static status check_destination(struct side side, struct shape shape, const struct stream *stream, struct end *end) {
    TRY(check_end("destination", side, shape, end));
    for (address at = side.at; !end->pageable && at < side.at + end->span;) {
        const struct allocation *allocation = memory_find(at);
        if (allocation->read_only >> stream->context->device & 1)
            return breach(RULE_COPY_BOUNDS, BAD_VALUE, "the destination, %#" PRIx64 ", is mapped read-only", at);
        at = allocation->start + allocation->size;
    }
    return OK;
}

static char *bytes_of(const struct end *end, bool overwritten) {
    if (end->pageable) return (char *)end->side.at;
    return memory_bytes(memory_find(end->side.at), end->side.at, end->span, overwritten);
}

static void fill_row(char *row, size_t width, uint32_t value, size_t unit) {
    if (unit == 1) memset(row, (int)value, width);
    for (size_t i = 0; unit == 2 && i < width / 2; i++) ((uint16_t *)row)[i] = (uint16_t)value;
    for (size_t i = 0; unit == 4 && i < width / 4; i++) ((uint32_t *)row)[i] = value;
}

static status run_transfer(struct operation *operation) {
    struct transfer *transfer = (struct transfer *)operation;
    struct shape shape = transfer->shape;
    struct side to = transfer->to.side, from = transfer->from.side;
    TRY(recheck_end(transfer, &transfer->to));
    TRY(recheck_end(transfer, &transfer->from));
    watch_check(&transfer->watch);
    const char *source = bytes_of(&transfer->from, false);
    char *target = bytes_of(&transfer->to, transfer->to.span == volume(shape));
    for (size_t z = 0; z < shape.depth; z++) {
        for (size_t y = 0; y < shape.height; y++) {
            char *row = target + z * to.slice + y * to.pitch;
            if (transfer->unit) fill_row(row, shape.width, transfer->value, transfer->unit);
            else memmove(row, source + z * from.slice + y * from.pitch, shape.width);
        }
    }
    if (!transfer->to.on_device) watch_excuse(target, transfer->to.span);
    return OK;
}

static void discard_transfer(struct operation *operation) { watch_stop(&((struct transfer *)operation)->watch); }

static bool has_any_of(const struct end *end, struct shape shape, address at, size_t size) {
    if (!end->on_device || at >= end->side.at + end->span || end->side.at >= at + size) return false;
    for (size_t z = 0; z < shape.depth; z++) {
        for (size_t y = 0; y < shape.height; y++) {
            address row = end->side.at + z * end->side.slice + y * end->side.pitch;
            if (at < row + shape.width && row < at + size) return true;
        }
    }
    return false;
}

static bool transfer_writes(const struct operation *operation, address at, size_t size, bool or_reads) {
    const struct transfer *transfer = (const struct transfer *)operation;
    return has_any_of(&transfer->to, transfer->shape, at, size) ||
           (or_reads && has_any_of(&transfer->from, transfer->shape, at, size));
}

static struct transfer *prepare(struct end to, struct end from, struct shape shape, enum manner manner, size_t staged) {
    struct transfer *transfer = make(sizeof *transfer + staged);
    transfer->operation = (struct operation){
        .run = run_transfer, .discard = discard_transfer, .writes = transfer_writes, .in_flight = manner == ASYNCHRONOUS};
    transfer->to = to;
    transfer->from = from;
    transfer->shape = shape;
    return transfer;
}

static status finish(struct stream *stream, struct mark mark) {
    struct context *context = stream->context;
    wait_for(mark);
    return context->sticky;
}

/* Queues a transfer whose call may return before it ends, and waits if the program has ruled that out. */
static status submit(struct transfer *transfer, struct stream *stream, enum manner manner) {
    address ends[] = {transfer->to.side.at, transfer->from.side.at};
    const struct allocation *to = memory_find(ends[0]), *from = memory_find(ends[1]);
    bool returns_early = !host_can_touch(to) && !stream->context->sync_memops && vendor.returns_early(to, from, transfer->unit);
    struct mark mark = stream_submit(stream, &transfer->operation);
    if (manner == ASYNCHRONOUS) return OK;
    if (!returns_early) return finish(stream, mark);
    stream->context->synchronous_work = mark;
    for (size_t i = 0; i < LENGTH(ends); i++) {
        struct allocation *allocation = memory_find(ends[i]);
        if (allocation) allocation->synchronous_work = mark;
    }
    return OK;
}

/* The program may change pageable memory once the call returns, so all of it is read by then. */
static status copy_from_pageable(struct end to, struct end from, size_t size, struct stream *stream, enum manner manner) {
    size_t late = MIN(size, (size_t)STAGING), early = size - late;
    if (early) {
        to.span = from.span = early;
        struct transfer *head = prepare(to, from, (struct shape){early, 1, 1}, manner, 0);
        TRY(finish(stream, stream_submit(stream, &head->operation)));
    } else if (manner == SYNCHRONOUS) {
        TRY(finish(stream, stream_horizon(stream)));
    }
    to.side.at += early;
    to.span = from.span = late;
    struct transfer *tail = prepare(to, from, (struct shape){late, 1, 1}, manner, late);
    tail->from.side.at = (address)memcpy(tail->staged, (const char *)from.side.at + early, late);
    return submit(tail, stream, manner);
}

status copy(struct side to_side, struct side from_side, struct shape shape, struct stream *stream, enum manner manner) {
    if (is_empty(shape)) return OK;
    struct end to, from;
    TRY(check_destination(to_side, shape, stream, &to));
    TRY(check_end("source", from_side, shape, &from));
    counters.copies++;
    counters.pageable_copies += manner == ASYNCHRONOUS && (to.pageable || from.pageable);
    counters.bytes[from.on_device][to.on_device] += (int64_t)volume(shape);

    if (from.pageable && to.on_device && is_one_row(shape)) return copy_from_pageable(to, from, shape.width, stream, manner);
    struct transfer *transfer = prepare(to, from, shape, manner, 0);
    if (from.pageable || to.pageable || (!from.on_device && !to.on_device))
        return finish(stream, stream_submit(stream, &transfer->operation));
    if (manner == ASYNCHRONOUS && from.on_device != to.on_device) {
        const struct end *pinned = from.on_device ? &to : &from;
        transfer->watch = (struct watch){
            .bytes = bytes_of(pinned, false),
            .pitch = pinned->side.pitch,
            .slice = pinned->side.slice,
            .span = pinned->span,
            .shape = shape,
        };
        watch_start(&transfer->watch);
    }
    return submit(transfer, stream, manner);
}

status fill(struct side side, uint32_t value, size_t unit, struct shape shape, struct stream *stream, enum manner manner) {
    if (is_empty(shape)) return OK;
    struct end to;
    TRY(check_destination(side, shape, stream, &to));
    if (side.at % unit || (shape.height > 1 && side.pitch % unit)) {
        return breach(RULE_ALIGNMENT, BAD_VALUE, "the address %#" PRIx64 " and the pitch %zu must be multiples of %zu",
                      side.at, side.pitch, unit);
    }
    counters.bytes_set += (int64_t)volume(shape);
    struct transfer *transfer = prepare(to, (struct end){.pageable = true}, shape, manner, 0);
    transfer->value = value;
    transfer->unit = unit;
    return submit(transfer, stream, manner);
}
