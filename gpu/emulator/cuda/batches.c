/* Calls that queue many copies, or many operations on words. The emulator's cuda.h does not declare them. */
#include "face.h"

struct copy_attributes {
    enum { IN_STREAM_ORDER = 1, DURING_THE_CALL, AT_ANY_TIME } source_is_read;
    CUmemLocation hints[2];
    unsigned flags;
};

/* Each of `attributes` applies from the copy whose number is in `firsts` to the next one's. */
static status copy_all(const CUdeviceptr *to, const CUdeviceptr *from, const size_t *sizes, size_t count,
                       const struct copy_attributes *attributes, const size_t *firsts, size_t groups,
                       size_t *failed, CUstream handle) {
    *failed = SIZE_MAX;
    struct stream *stream;
    TRY(stream_get(handle, &stream));
    REQUIRE(to && from && sizes && attributes && firsts && groups && stream != stream->context->legacy);
    for (size_t i = 0; i < groups; i++) {
        REQUIRE(firsts[i] < count && (i ? firsts[i] > firsts[i - 1] : firsts[i] == 0));
        REQUIRE(attributes[i].source_is_read >= IN_STREAM_ORDER && attributes[i].source_is_read <= AT_ANY_TIME);
    }
    for (size_t i = 0, group = 0; i < count; i++) {
        if (group + 1 < groups && firsts[group + 1] == i) group++;
        *failed = i;
        struct shape row = {sizes[i], 1, 1};
        TRY(copy((struct side){.at = to[i]}, (struct side){.at = from[i]}, row, stream, ASYNCHRONOUS));
        if (attributes[group].source_is_read == DURING_THE_CALL) wait_for(stream_end(stream));
    }
    *failed = SIZE_MAX;
    return OK;
}

EXPORT CUresult cuMemcpyBatchAsync(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
                                   struct copy_attributes *attributes, size_t *firsts, size_t groups,
                                   size_t *failed, CUstream stream) {
    ENTER(NEED_CONTEXT_FOR_WORK);
    return copy_all(to, from, sizes, count, attributes, firsts, groups, failed ? failed : &(size_t){0}, stream);
}

EXPORT CUresult cuMemcpyBatchAsync_v2(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
                                      struct copy_attributes *attributes, size_t *firsts, size_t groups,
                                      CUstream stream) {
    ENTER(NEED_CONTEXT_FOR_WORK);
    return copy_all(to, from, sizes, count, attributes, firsts, groups, &(size_t){0}, stream);
}

struct word_operation {
    enum { WAIT_32 = 1, WRITE_32, FLUSH, WAIT_64, WRITE_64, BARRIER } kind;
    CUdeviceptr at;
    union {
        uint32_t narrow;
        uint64_t wide;
    };
    unsigned flags;
    uint64_t reserved[2];
};

static status queue_one(struct stream *stream, const struct word_operation *one) {
    switch (one->kind) {
    case WAIT_32: return wait_for_value(stream, one->at, 4, one->narrow, one->flags);
    case WAIT_64: return wait_for_value(stream, one->at, 8, one->wide, one->flags);
    case WRITE_32: return queue_write_word(stream, one->at, 4, one->narrow);
    case WRITE_64: return queue_write_word(stream, one->at, 8, one->wide);
    case BARRIER: return OK; /* every operation is one */
    case FLUSH: return NOT_SUPPORTED;
    }
    return BAD_VALUE;
}

EXPORT CUresult cuStreamBatchMemOp_v2(CUstream handle, unsigned count, struct word_operation *all, unsigned flags) {
    ENTER(NEED_DRIVER);
    struct stream *stream;
    TRY(stream_get(handle, &stream));
    REQUIRE(all && count < 256 && flags == 0);
    for (unsigned i = 0; i < count; i++) TRY(queue_one(stream, &all[i]));
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuStreamBatchMemOp_v2, cuStreamBatchMemOp);
