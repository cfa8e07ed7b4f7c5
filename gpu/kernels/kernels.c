/* The pack and unpack kernels. One source for the GPU (see ci/ptx) and for the emulator, which defines
 * the five macros below in its own way. Hence: no headers, no shared memory, no barriers, one parameter
 * made of 64-bit fields, and every access through AT.
 *
 * A thread takes one word of the packed bytes and works out where that word lies in the buffer, so a
 * kernel starts at any offset and neighbouring threads touch neighbouring packed words.
 *
 * Offsets may be negative; unsigned sums wrap to the right address. src/kernels.rs fills the structs. */

#ifndef KERNEL
#define KERNEL(name, args_type) extern "C" __global__ void name(args_type args)
#define HELPER static __device__ __forceinline__
#define THREAD_INDEX ((unsigned long long)blockIdx.x * blockDim.x + threadIdx.x)
#define THREAD_COUNT ((unsigned long long)gridDim.x * blockDim.x)
#define AT(type, address) (*(type *)(address))
#endif
#ifndef MOVE /* The emulator counts these bytes. */
#define MOVE(type, to, from) AT(type, to) = AT(type, from)
#endif

typedef unsigned long long word;
typedef struct __attribute__((aligned(16))) {
    word low, high;
} double_word;

/* A range of packed bytes to move. */
struct range {
    word first;         /* the address of the buffer's first packed byte */
    word packed;        /* where the range lies in pinned memory */
    word offset, len;   /* the range, among the buffer's packed bytes */
    word width;         /* 1, 2, 4, 8 or 16: divides every address, stride and length */
    word to_host;       /* pack if set, else unpack */
    word lowest, limit; /* bytes at other addresses are left to the CPU or to another device */
};

/* Moves the word at `at` in the range, which lies at `address` in the buffer. */
HELPER void move_word(struct range range, word at, word address)
{
    if (address < range.lowest || address >= range.limit)
        return;
    word to = range.to_host ? range.packed + at : address;
    word from = range.to_host ? address : range.packed + at;
    if (range.width == 16)
        MOVE(double_word, to, from);
    else if (range.width == 8)
        MOVE(word, to, from);
    else if (range.width == 4)
        MOVE(unsigned int, to, from);
    else if (range.width == 2)
        MOVE(unsigned short, to, from);
    else
        MOVE(unsigned char, to, from);
}

/* The packed byte `byte` of whatever begins at `origin`. */
struct place {
    word origin, byte;
};

/* Steps of `step` packed bytes that lie `stride` bytes apart. A step of 0 marks an unused dimension. */
struct dimension {
    word step, stride;
};

HELPER struct place enter_dimension(struct place place, struct dimension dimension)
{
    if (dimension.step != 0) {
        word index = place.byte / dimension.step;
        place.origin += index * dimension.stride;
        place.byte -= index * dimension.step;
    }
    return place;
}

/* Equal runs on a grid, slowest dimension first. It reads no table. */
struct strided_args {
    struct range range;
    struct dimension a, b, c, d;
};

KERNEL(canele_strided, struct strided_args)
{
    for (word at = THREAD_INDEX * args.range.width; at < args.range.len; at += THREAD_COUNT * args.range.width) {
        struct place place = {args.range.first, args.range.offset + at};
        place = enter_dimension(enter_dimension(place, args.a), args.b);
        place = enter_dimension(enter_dimension(place, args.c), args.d);
        move_word(args.range, at, place.origin + place.byte);
    }
}

/* A table is words that hold the nodes of a layout, its root first:
 *
 *     GRID    step  stride  child
 *     BLOCKS  n     starts[n]  offsets[n]
 *     RECORD  n     starts[n]  offsets[n]  children[n]
 *
 * A child is the index of a node's first word, or 0 for a plain run. */
enum { GRID, BLOCKS, RECORD };

HELPER word table_word(word table, word index)
{
    return AT(word, table + 8 * index);
}

/* The last of the `count` rising words from `starts` on that is at most `byte`. The first is 0. */
HELPER word find_part(word table, word starts, word count, word byte)
{
    word part = 0;
    while (count > 1) {
        word half = count / 2;
        if (table_word(table, starts + part + half) <= byte)
            part += half;
        count -= half;
    }
    return part;
}

HELPER word address_in_table(word table, struct place place)
{
    word node = 0;
    do {
        word kind = table_word(table, node);
        if (kind == GRID) {
            struct dimension dimension = {table_word(table, node + 1), table_word(table, node + 2)};
            place = enter_dimension(place, dimension);
            node = table_word(table, node + 3);
        } else {
            word count = table_word(table, node + 1);
            word part = node + 2 + find_part(table, node + 2, count, place.byte);
            place.byte -= table_word(table, part);
            place.origin += table_word(table, part + count);
            node = kind == RECORD ? table_word(table, part + 2 * count) : 0;
        }
    } while (node != 0);
    return place.origin + place.byte;
}

/* Any layout, repeated. */
struct nested_args {
    struct range range;
    struct dimension elements;
    word table;
};

KERNEL(canele_nested, struct nested_args)
{
    for (word at = THREAD_INDEX * args.range.width; at < args.range.len; at += THREAD_COUNT * args.range.width) {
        struct place place = {args.range.first, args.range.offset + at};
        move_word(args.range, at, address_in_table(args.table, enter_dimension(place, args.elements)));
    }
}
