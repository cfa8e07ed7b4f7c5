/* The kernel of the predefined reductions, in the same subset of C as kernels.c. It gives the bits that
 * core/src/collective/operator/kernels.rs does.
 *
 * A driver compiles it whenever a context is first seen, so one kernel serves every operation and type. All
 * threads take the same branches, and wait for memory rather than for arithmetic. src/arithmetic.rs fills
 * the structs. */

#ifndef KERNEL
#define KERNEL(name, args_type) extern "C" __global__ void name(args_type args)
#define HELPER static __device__ __forceinline__
#define THREAD_INDEX ((unsigned long long)blockIdx.x * blockDim.x + threadIdx.x)
#define THREAD_COUNT ((unsigned long long)gridDim.x * blockDim.x)
#define AT(type, address) (*(type *)(address))
#define ROLLED _Pragma("unroll 1")
#else
#define ROLLED
#endif

typedef unsigned long long word;

/* In the order of Rust's `Operation`. */
enum {
    MAXIMUM, MINIMUM, SUM, PRODUCT, LOGICAL_AND, LOGICAL_OR, LOGICAL_XOR, BIT_AND, BIT_OR, BIT_XOR,
    MAXIMUM_LOCATION, MINIMUM_LOCATION
};

/* A kind of number. Its bits are the low ones of a word, whose others are 0. */
struct format {
    word size;     /* in bytes: 1, 2, 4 or 8; or 0 for none */
    word sign;     /* its sign bit, or 0 if it has none */
    word infinity; /* the bits of that, or 0 for an integer */
};

/* One number; or the low and high words of an integer, a complex number, or a value and its index. */
struct element {
    word first, second;
};

struct reduce_args {
    word from, into; /* into = from + into, for whatever + is */
    word len;        /* in bytes */
    word width;      /* 1, 2, 4 or 8: divides both addresses and both sizes */
    word operation;
    struct format first, second;
};

/* ---- Memory ---- */

HELPER word load_number(word address, word size, word width)
{
    word bits = 0;
    ROLLED
    for (word at = address; at < address + size; at += width) {
        word part = width == 8   ? AT(word, at)
                    : width == 4 ? AT(unsigned int, at)
                    : width == 2 ? AT(unsigned short, at)
                                 : AT(unsigned char, at);
        bits |= part << 8 * (at - address);
    }
    return bits;
}

HELPER void store_number(word address, word size, word width, word bits)
{
    ROLLED
    for (word at = address; at < address + size; at += width) {
        word part = bits >> 8 * (at - address);
        if (width == 8)
            AT(word, at) = part;
        else if (width == 4)
            AT(unsigned int, at) = (unsigned int)part;
        else if (width == 2)
            AT(unsigned short, at) = (unsigned short)part;
        else
            AT(unsigned char, at) = (unsigned char)part;
    }
}

HELPER struct element load_element(struct reduce_args args, word address)
{
    struct element element = {load_number(address, args.first.size, args.width),
                              load_number(address + args.first.size, args.second.size, args.width)};
    return element;
}

/* ---- Order ---- */

HELPER int is_nan(struct format format, word bits)
{
    return format.infinity != 0 && (bits & ~format.sign) > format.infinity;
}

/* The one NaN that a reduction gives: positive and quiet, with no payload. */
HELPER word plain_nan(struct format format)
{
    return format.infinity | format.infinity >> 1;
}

/* A word that rises with the number. -0 is just below 0. */
HELPER word height(struct format format, word bits)
{
    return format.infinity != 0 && (bits & format.sign) != 0 ? ~bits & (format.sign - 1) : bits ^ format.sign;
}

HELPER word extreme(struct format format, int is_maximum, word a, word b)
{
    if (is_nan(format, a) || is_nan(format, b))
        return plain_nan(format);
    return (height(format, a) > height(format, b)) == is_maximum ? a : b;
}

/* Whether a number counts as `best`, the extreme of it and another. */
HELPER int attains(struct format format, word bits, word best)
{
    int are_zeros = format.infinity != 0 && ((bits | best) & ~format.sign) == 0;
    return bits == best || are_zeros || is_nan(format, bits);
}

HELPER struct element located_extreme(struct reduce_args args, struct element a, struct element b)
{
    word best = extreme(args.first, args.operation == MAXIMUM_LOCATION, a.first, b.first);
    struct element result = {best, !attains(args.first, a.first, best)   ? b.second
                                   : !attains(args.first, b.first, best) ? a.second
                                                                         : extreme(args.second, 0, a.second, b.second)};
    return result;
}

/* ---- Floating point ----
 * All formats are computed as doubles. A double has more than twice the digits of the narrower ones, so to
 * round a sum or a product to a double and then to the format is the same as to round it once. */

union double_bits {
    double value;
    word bits;
};

union float_bits {
    float value;
    unsigned int bits;
};

HELPER double as_double(word bits)
{
    union double_bits pun;
    pun.bits = bits;
    return pun.value;
}

HELPER word as_word(double value)
{
    union double_bits pun;
    pun.value = value;
    return pun.bits;
}

#define DOUBLE_SIGN (1ull << 63)
#define DOUBLE_INFINITY (0x7ffull << 52)
#define TWO_TO_THE(power) as_double((word)(1023 + (power)) << 52)

/* A half's bits, shifted to line up with a double's, are its value but for the bias; even if it is subnormal. */
enum { HALF_SHIFT = 52 - 10, HALF_REBIAS = 1023 - 15, HALF_SIGN = 0x8000, HALF_INFINITY = 0x7c00 };

HELPER double widen_half(word bits)
{
    word magnitude = bits & (HALF_SIGN - 1), shifted = (bits & HALF_SIGN) << 48 | magnitude << HALF_SHIFT;
    return as_double(magnitude >= HALF_INFINITY ? shifted | DOUBLE_INFINITY : shifted) * TWO_TO_THE(HALF_REBIAS);
}

/* Adding a number whose last digit is worth the half's has the hardware round to nearest even. */
HELPER word narrow_to_half(double value)
{
    word sign = (as_word(value) & DOUBLE_SIGN) >> 48;
    double magnitude = as_double(as_word(value) & ~DOUBLE_SIGN);
    if (magnitude >= TWO_TO_THE(16))
        return sign | HALF_INFINITY;
    double scale = magnitude < TWO_TO_THE(-14) ? TWO_TO_THE(-14) : as_double(as_word(value) & DOUBLE_INFINITY);
    double ballast = scale * TWO_TO_THE(HALF_SHIFT);
    return sign | as_word((magnitude + ballast - ballast) * TWO_TO_THE(-HALF_REBIAS)) >> HALF_SHIFT;
}

HELPER double widen(struct format format, word bits)
{
    union float_bits single;
    single.bits = (unsigned int)bits;
    return format.size == 8 ? as_double(bits) : format.size == 4 ? (double)single.value : widen_half(bits);
}

HELPER word narrow(struct format format, double value)
{
    union float_bits single;
    if (value != value)
        return plain_nan(format);
    if (format.size != 4)
        return format.size == 8 ? as_word(value) : narrow_to_half(value);
    single.value = (float)value;
    return single.bits;
}

/* `a * b + c * d`, with each of the three rounded. */
HELPER word sum_of_products(struct format format, double a, double b, double c, double d)
{
    return narrow(format, widen(format, narrow(format, a * b)) + widen(format, narrow(format, c * d)));
}

/* A complex sum comes as a real one of twice as many elements. */
HELPER struct element real_arithmetic(struct reduce_args args, struct element a, struct element b)
{
    double x = widen(args.first, a.first), u = widen(args.first, b.first);
    struct element result = {0, 0};
    if (args.second.size == 0) {
        result.first = narrow(args.first, args.operation == SUM ? x + u : x * u);
    } else {
        double y = widen(args.first, a.second), v = widen(args.first, b.second);
        result.first = sum_of_products(args.first, x, u, -y, v);
        result.second = sum_of_products(args.first, x, v, y, u);
    }
    return result;
}

/* ---- Integers ----
 * All are computed in 128 bits, of which the store keeps those that the type has. */

HELPER word high_product(word a, word b)
{
    word low = 0xffffffffull;
    word middle = (a >> 32) * (b & low) + ((a & low) * (b & low) >> 32);
    return (a >> 32) * (b >> 32) + (middle >> 32) + (((a & low) * (b >> 32) + (middle & low)) >> 32);
}

HELPER struct element integer_arithmetic(word operation, struct element a, struct element b)
{
    int is_a = (a.first | a.second) != 0, is_b = (b.first | b.second) != 0;
    struct element result = {0, 0};
    if (operation == SUM) {
        result.first = a.first + b.first;
        result.second = a.second + b.second + (result.first < a.first);
    } else if (operation == PRODUCT) {
        result.first = a.first * b.first;
        result.second = high_product(a.first, b.first) + a.first * b.second + a.second * b.first;
    } else if (operation <= LOGICAL_XOR) {
        result.first = operation == LOGICAL_AND ? is_a & is_b : operation == LOGICAL_OR ? is_a | is_b : is_a ^ is_b;
    } else { /* Bits come one word at a time. */
        result.first = operation == BIT_AND  ? a.first & b.first
                       : operation == BIT_OR ? a.first | b.first
                                             : a.first ^ b.first;
    }
    return result;
}

HELPER struct element combine(struct reduce_args args, struct element a, struct element b)
{
    if (args.operation >= MAXIMUM_LOCATION)
        return located_extreme(args, a, b);
    if (args.operation >= SUM)
        return args.first.infinity != 0 ? real_arithmetic(args, a, b) : integer_arithmetic(args.operation, a, b);
    int is_maximum = args.operation == MAXIMUM;
    if (a.second != b.second)
        return extreme(args.second, is_maximum, a.second, b.second) == a.second ? a : b;
    a.first = extreme(args.first, is_maximum, a.first, b.first);
    return a;
}

KERNEL(canele_reduce, struct reduce_args)
{
    word size = args.first.size + args.second.size;
    for (word at = THREAD_INDEX * size; at < args.len; at += THREAD_COUNT * size) {
        struct element result = combine(args, load_element(args, args.from + at), load_element(args, args.into + at));
        store_number(args.into + at, args.first.size, args.width, result.first);
        store_number(args.into + at + args.first.size, args.second.size, args.width, result.second);
    }
}
