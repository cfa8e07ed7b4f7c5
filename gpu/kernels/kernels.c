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

/* Where packed bytes lie: on a grid, slowest dimension first, and within each of its cells as a table says.
 * With no dimension and no table, they are one run. */
struct form {
    struct dimension a, b, c, d;
    word table;
};

HELPER word address_in_form(struct form shape, word origin, word byte)
{
    struct place place = {origin, byte};
    place = enter_dimension(enter_dimension(place, shape.a), shape.b);
    place = enter_dimension(enter_dimension(place, shape.c), shape.d);
    return shape.table != 0 ? address_in_table(shape.table, place) : place.origin + place.byte;
}

/* A range of a buffer's packed bytes. */
struct range {
    word first;  /* the address of the buffer's first packed byte */
    word offset; /* where the range begins among them */
    word far;    /* where it begins on the far side, which is packed unless it is another process's buffer */
    word width;  /* 1, 2, 4, 8 or 16: divides every address, stride and length */
};

/* Packs if `to_host` is set, else unpacks. */
HELPER void move_word(word width, word to_host, word address, word far)
{
    word to = to_host ? far : address;
    word from = to_host ? address : far;
    if (width == 16)
        MOVE(double_word, to, from);
    else if (width == 8)
        MOVE(word, to, from);
    else if (width == 4)
        MOVE(unsigned int, to, from);
    else if (width == 2)
        MOVE(unsigned short, to, from);
    else
        MOVE(unsigned char, to, from);
}

/* One range. A launch is quicker with so short a parameter. */
struct move_args {
    word to_host, turns;
    word lowest, limit; /* bytes at other addresses are left to the CPU or to another device */
    struct range range;
    struct form shape, far_shape;
};

KERNEL(canele_move, struct move_args)
{
    for (word turn = THREAD_INDEX; turn < args.turns; turn += THREAD_COUNT) {
        word at = turn * args.range.width;
        word address = address_in_form(args.shape, args.range.first, args.range.offset + at);
        if (address >= args.lowest && address < args.limit)
            move_word(args.range.width, args.to_host, address, address_in_form(args.far_shape, args.range.far, at));
    }
}

/* A range that takes the turns from the end of the part before it. Its shapes are indices. */
struct part {
    struct range range;
    word end, shape, far_shape;
};

/* The ranges of several messages, which often have equal shapes. */
struct move_many_args {
    word to_host, turns;
    struct part parts[32];
    struct form shapes[28];
};

KERNEL(canele_move_many, struct move_many_args)
{
    word index = 0, begin = 0;
    for (word turn = THREAD_INDEX; turn < args.turns; turn += THREAD_COUNT) {
        while (turn >= args.parts[index].end)
            begin = args.parts[index++].end;
        struct part part = args.parts[index];
        word at = (turn - begin) * part.range.width;
        word address = address_in_form(args.shapes[part.shape], part.range.first, part.range.offset + at);
        word far = address_in_form(args.shapes[part.far_shape], part.range.far, at);
        move_word(part.range.width, args.to_host, address, far);
    }
}
