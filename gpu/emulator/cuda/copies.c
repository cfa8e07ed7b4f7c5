/* Copies and memsets. A synchronous call is the asynchronous one on the default stream, in another manner. */
#include "face.h"

static struct side anywhere(CUdeviceptr at) { return (struct side){.at = at, .declared = ANYWHERE}; }

static struct side device(CUdeviceptr at) { return (struct side){.at = at, .declared = ON_DEVICE}; }

static struct side host(const void *at) { return (struct side){.at = (address)at, .declared = ON_HOST}; }

static status copy_on(CUstream handle, enum manner manner, struct side to, struct side from, struct shape shape) {
    struct stream *stream;
    TRY(stream_get(handle, &stream));
    return copy(to, from, shape, stream, manner);
}

/* Defines both forms of a call, given what they do with `stream` and `manner`. */
#define BOTH_MANNERS(synchronous, asynchronous, action, ...) \
    CUresult synchronous(__VA_ARGS__) { \
        ENTER(NEED_CONTEXT_FOR_WORK); \
        const CUstream stream = NULL; \
        const enum manner manner = SYNCHRONOUS; \
        return action; \
    } \
    CUresult asynchronous(__VA_ARGS__, CUstream stream) { \
        ENTER(NEED_CONTEXT_FOR_WORK); \
        const enum manner manner = ASYNCHRONOUS; \
        return action; \
    }

/* ---- One dimension ---- */

#define ROW(to, from) copy_on(stream, manner, to, from, (struct shape){size, 1, 1})

BOTH_MANNERS(cuMemcpy, cuMemcpyAsync, ROW(anywhere(to), anywhere(from)), CUdeviceptr to, CUdeviceptr from, size_t size)
BOTH_MANNERS(cuMemcpyHtoD, cuMemcpyHtoDAsync, ROW(device(to), host(from)), CUdeviceptr to, const void *from, size_t size)
BOTH_MANNERS(cuMemcpyDtoH, cuMemcpyDtoHAsync, ROW(host(to), device(from)), void *to, CUdeviceptr from, size_t size)
BOTH_MANNERS(cuMemcpyDtoD, cuMemcpyDtoDAsync, ROW(device(to), device(from)), CUdeviceptr to, CUdeviceptr from, size_t size)

static bool is_alive(CUcontext handle) {
    struct context *context;
    return context_get(handle, &context) == OK;
}

BOTH_MANNERS(cuMemcpyPeer, cuMemcpyPeerAsync,
             is_alive(to_context) && is_alive(from_context) ? ROW(device(to), device(from)) : NO_CONTEXT,
             CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t size)

/* ---- Two and three dimensions ---- */

/* One end of a copy, as the program describes it. */
struct box {
    CUmemorytype type;
    const void *on_host;
    CUdeviceptr on_device;
    size_t pitch, height, x, y, z;
};

static status side_of(struct box box, struct shape shape, struct side *side) {
    switch (box.type) {
    case CU_MEMORYTYPE_HOST: *side = host(box.on_host); break;
    case CU_MEMORYTYPE_DEVICE: *side = device(box.on_device); break;
    case CU_MEMORYTYPE_UNIFIED: *side = anywhere(box.on_device); break;
    default: return BAD_VALUE;
    }
    REQUIRE(box.pitch <= LARGEST_PITCH && (shape.height <= 1 || (box.x <= box.pitch && shape.width <= box.pitch - box.x)));
    REQUIRE(shape.depth <= 1 || (box.y <= box.height && shape.height <= box.height - box.y));
    side->pitch = box.pitch;
    side->slice = box.pitch * box.height;
    side->at += box.z * side->slice + box.y * side->pitch + box.x;
    return OK;
}

static status copy_box(CUstream stream, enum manner manner, struct box to, struct box from, struct shape shape) {
    struct side to_side, from_side;
    TRY(side_of(to, shape, &to_side));
    TRY(side_of(from, shape, &from_side));
    return copy_on(stream, manner, to_side, from_side, shape);
}

#define END(end, height, z) \
    (struct box){how->end##MemoryType, how->end##Host, how->end##Device, how->end##Pitch, height, how->end##XInBytes, how->end##Y, z}
#define BOX(to, from, depth) \
    (how ? copy_box(stream, manner, to, from, (struct shape){how->WidthInBytes, how->Height, depth}) : BAD_VALUE)
#define FLAT BOX(END(dst, 0, 0), END(src, 0, 0), 1)
#define SOLID BOX(END(dst, how->dstHeight, how->dstZ), END(src, how->srcHeight, how->srcZ), how->Depth)

BOTH_MANNERS(cuMemcpy2D, cuMemcpy2DAsync, FLAT, const CUDA_MEMCPY2D *how)
BOTH_MANNERS(cuMemcpy3D, cuMemcpy3DAsync, SOLID, const CUDA_MEMCPY3D *how)
BOTH_MANNERS(cuMemcpy3DPeer, cuMemcpy3DPeerAsync, SOLID, const CUDA_MEMCPY3D_PEER *how)

CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D *how) {
    ENTER(NEED_CONTEXT_FOR_WORK);
    const CUstream stream = NULL;
    const enum manner manner = SYNCHRONOUS;
    return FLAT;
}

/* ---- Memsets ---- */

static status fill_on(CUstream handle, enum manner manner, CUdeviceptr at, size_t pitch, uint32_t value, size_t unit,
                      size_t count, size_t rows) {
    struct stream *stream;
    TRY(stream_get(handle, &stream));
    REQUIRE(count <= SIZE_MAX / unit);
    struct side side = {.at = at, .declared = ON_DEVICE, .pitch = pitch};
    return fill(side, value, unit, (struct shape){count * unit, rows, 1}, stream, manner);
}

#define MEMSETS(bits, type) \
    BOTH_MANNERS(cuMemsetD##bits, cuMemsetD##bits##Async, fill_on(stream, manner, at, 0, value, sizeof value, count, 1), \
                 CUdeviceptr at, type value, size_t count) \
    BOTH_MANNERS(cuMemsetD2D##bits, cuMemsetD2D##bits##Async, \
                 fill_on(stream, manner, at, pitch, value, sizeof value, count, rows), \
                 CUdeviceptr at, size_t pitch, type value, size_t count, size_t rows)

MEMSETS(8, unsigned char)
MEMSETS(16, unsigned short)
MEMSETS(32, unsigned)
