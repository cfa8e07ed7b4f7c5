/* Every collective, on any number of ranks: in each form, small and large, with gaps, and in place. */
#include <complex.h>
#include <stddef.h>

#include "mpi_forms.h"

/* The root changes with the size and the form. */
#define ROOT ((size_ + 1) % ranks)

static void broadcast(void) {
    MPI_Datatype spaced = spaced_int();
    EACH_SIZE(n) {
        int *data = INTS(2 * n, value(rank, i));
        COLLECTIVE(Bcast, bcast, data, n, rank == ROOT ? MPI_INT : spaced, ROOT, WORLD);
        HOLDS(data, 2 * n, rank == ROOT || i % 2 ? value(rank, i) : value(ROOT, i / 2));
    }
    MPI_Type_free(&spaced);
}

static void gather_and_scatter(void) {
    MPI_Datatype spaced = spaced_int();
    EACH_SIZE(n) {
        int *all = INTS(2 * n * ranks, -1), *mine = INTS(n, -1);
        /* The arguments that only the root uses are nonsense elsewhere. */
        int *at_root = rank == ROOT ? all : NULL, count = rank == ROOT ? n : -1;
        MPI_Datatype type = rank == ROOT ? spaced : MPI_DATATYPE_NULL;
        COLLECTIVE(Gather, gather, INTS(n, value(rank, i)), n, MPI_INT, at_root, count, type, ROOT, WORLD);
        HOLDS(all, 2 * n * ranks, rank != ROOT || i % 2 ? -1 : value(i / 2 / n, i / 2 % n));
        COLLECTIVE(Scatter, scatter, at_root, count, type, mine, n, MPI_INT, ROOT, WORLD);
        HOLDS(mine, n, value(rank, i));

        all = INTS(n * ranks, i / n == rank ? value(rank, i % n) : -1), mine = INTS(n, -1);
        COLLECTIVE(Gather, gather, rank == ROOT ? MPI_IN_PLACE : all + rank * n, n, MPI_INT, all,
                   n, MPI_INT, ROOT, WORLD);
        COLLECTIVE(Scatter, scatter, all, n, MPI_INT, rank == ROOT ? MPI_IN_PLACE : mine, n, MPI_INT, ROOT, WORLD);
        if (rank == ROOT) HOLDS(all, n * ranks, value(i / n, i % n));
        else HOLDS(mine, n, value(rank, i));
    }
    MPI_Type_free(&spaced);
}

static void all_gather(void) {
    MPI_Datatype spaced = spaced_int();
    EACH_SIZE(n) {
        int *all = INTS(n * ranks, -1);
        COLLECTIVE(Allgather, allgather, INTS(2 * n, value(rank, i)), n, spaced, all, n, MPI_INT, WORLD);
        HOLDS(all, n * ranks, value(i / n, i % n * 2));
        all = INTS(2 * n * ranks, rank);
        COLLECTIVE(Allgather, allgather, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, n, spaced, WORLD);
        HOLDS(all, 2 * n * ranks, i % 2 ? rank : i / 2 / n);
    }
    MPI_Type_free(&spaced);
}

static void all_to_all(void) {
    MPI_Datatype spaced = spaced_int();
    EACH_SIZE(n) {
        int *in = INTS(2 * n * ranks, -1);
        COLLECTIVE(Alltoall, alltoall, INTS(n * ranks, value(rank, i)), n, MPI_INT, in, n, spaced, WORLD);
        HOLDS(in, 2 * n * ranks, i % 2 ? -1 : value(i / 2 / n, rank * n + i / 2 % n));
        COLLECTIVE(Alltoall, alltoall, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, n, spaced, WORLD);
        HOLDS(in, 2 * n * ranks, i % 2 ? -1 : value(rank, i / 2));
    }
    MPI_Type_free(&spaced);
}

/* Parts differ in length, and lie in reverse order in slots of n + 1. */
static void uneven_parts(void) {
    int counts[MOST_RANKS], starts[MOST_RANKS];
    EACH_SIZE(n) {
        int slot = n + 1, total = slot * ranks;
        for (int r = 0; r < ranks; r++) counts[r] = n * r / ranks, starts[r] = (ranks - 1 - r) * slot;
#define OWNER (ranks - 1 - i / slot)
#define FILLED (i % slot < counts[OWNER])
        int *mine = INTS(n, value(rank, i)), *all = INTS(total, -1), *back = INTS(n, -1), length = counts[rank];
        COLLECTIVE(Gatherv, gatherv, mine, length, MPI_INT, all, rank == ROOT ? counts : NULL,
                   starts, MPI_INT, ROOT, WORLD);
        HOLDS(all, total, rank == ROOT && FILLED ? value(OWNER, i % slot) : -1);
        COLLECTIVE(Scatterv, scatterv, all, counts, rank == ROOT ? starts : NULL, MPI_INT, back,
                   length, MPI_INT, ROOT, WORLD);
        HOLDS(back, n, i < length ? value(rank, i) : -1);
        COLLECTIVE(Allgatherv, allgatherv, mine, length, MPI_INT, all, counts, starts, MPI_INT, WORLD);
        HOLDS(all, total, FILLED ? value(OWNER, i % slot) : -1);
        all = INTS(total, rank);
        COLLECTIVE(Allgatherv, allgatherv, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, counts, starts, MPI_INT, WORLD);
        HOLDS(all, total, FILLED ? OWNER : rank);

        for (int r = 0; r < ranks; r++) counts[r] = n * ((r + rank) % 3) / 2;
        all = INTS(total, -1);
        COLLECTIVE(Alltoallv, alltoallv, INTS(total, value(rank, i)), counts, starts, MPI_INT, all,
                   counts, starts, MPI_INT, WORLD);
        HOLDS(all, total, FILLED ? value(OWNER, starts[rank] + i % slot) : -1);
        COLLECTIVE(Alltoallv, alltoallv, MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, all, counts,
                   starts, MPI_INT, WORLD);
        HOLDS(all, total, FILLED ? value(rank, i) : -1);
    }
}

/* A part has gaps if it is for an odd rank, and has no type if it is empty. */
static void parts_of_their_own_types(void) {
    MPI_Datatype spaced = spaced_int(), types[MOST_RANKS], ints[MOST_RANKS];
    int counts[MOST_RANKS], offsets[MOST_RANKS];
    EACH_SIZE(n) {
        for (int r = 0; r < ranks; r++) {
            counts[r] = (r + rank) % 3 == 1 ? 0 : n, offsets[r] = r * 2 * n * sizeof(int);
            ints[r] = counts[r] ? MPI_INT : MPI_DATATYPE_NULL, types[r] = r % 2 ? spaced : ints[r];
        }
#define PEER (i / (2 * n))
#define WITHIN (i % (2 * n))
        int *out = INTS(2 * n * ranks, value(rank, i)), *in = INTS(2 * n * ranks, -1), step = 1 + rank % 2;
        COLLECTIVE(Alltoallw, alltoallw, out, counts, offsets, types, in, counts, offsets, ints, WORLD);
        HOLDS(in, 2 * n * ranks, WITHIN < counts[PEER] ? value(PEER, rank * 2 * n + WITHIN * step) : -1);
        COLLECTIVE(Alltoallw, alltoallw, MPI_IN_PLACE, NULL, NULL, NULL, in, counts, offsets, ints, WORLD);
        HOLDS(in, 2 * n * ranks, WITHIN < counts[PEER] ? value(rank, i + WITHIN * (PEER % 2)) : -1);
    }
    MPI_Type_free(&spaced);
}

static void shares_of_sums(void) {
    int counts[MOST_RANKS], offset = ranks * (ranks - 1) / 2;
    EACH_SIZE(n) {
        int *mine = INTS(n * ranks, i + rank), *share = INTS(n + 1, -1), start = 0;
        COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, mine, share, n, MPI_INT, MPI_SUM, WORLD);
        HOLDS(share, n + 1, i < n ? (rank * n + i) * ranks + offset : -1);
        for (int r = 0; r < ranks; r++) counts[r] = n * ((r + 2) % 3) / 2, start += r < rank ? counts[r] : 0;
        COLLECTIVE(Reduce_scatter, reduce_scatter, mine, counts[rank] ? share : NULL, counts, MPI_INT, MPI_MIN, WORLD);
        HOLDS(share, counts[rank], start + i);
        COLLECTIVE(Reduce_scatter, reduce_scatter, MPI_IN_PLACE, mine, counts, MPI_INT, MPI_SUM, WORLD);
        HOLDS(mine, counts[rank], (start + i) * ranks + offset);
    }
}

static void prefix_sums(void) {
    int offset = rank * (rank - 1) / 2;
    EACH_SIZE(n) {
        int *mine = INTS(n, i + rank), *sum = INTS(n + 1, -1);
        COLLECTIVE(Exscan, exscan, mine, rank ? sum : NULL, n, MPI_INT, MPI_SUM, WORLD);
        HOLDS(sum, n + 1, rank && i < n ? i * rank + offset : -1);
        COLLECTIVE(Scan, scan, mine, sum, n, MPI_INT, MPI_SUM, WORLD);
        HOLDS(sum, n + 1, i < n ? i * (rank + 1) + offset + rank : -1);
        COLLECTIVE(Exscan, exscan, MPI_IN_PLACE, mine, n, MPI_INT, MPI_SUM, WORLD);
        HOLDS(mine, n, rank ? i * rank + offset : i);
    }
}

static void sums(void) {
    int offset = ranks * (ranks - 1) / 2;
    EACH_SIZE(n) {
        int *mine = INTS(n, i + rank), *sum = INTS(n + 1, -1);
        COLLECTIVE(Reduce, reduce, mine, rank == ROOT ? sum : NULL, n, MPI_INT, MPI_SUM, ROOT, WORLD);
        HOLDS(sum, n + 1, rank == ROOT && i < n ? i * ranks + offset : -1);
        COLLECTIVE(Allreduce, allreduce, mine, sum, n, MPI_INT, MPI_MAX, WORLD);
        HOLDS(sum, n + 1, i < n ? i + ranks - 1 : -1);
        MPI_Reduce_local(mine, sum, n, MPI_INT, MPI_SUM);
        HOLDS(sum, n + 1, i < n ? 2 * i + rank + ranks - 1 : -1);
        COLLECTIVE(Reduce, reduce, rank == ROOT ? MPI_IN_PLACE : mine, mine, n, MPI_INT, MPI_MIN, ROOT, WORLD);
        HOLDS(mine, n, rank == ROOT ? i : i + rank);
        COLLECTIVE(Allreduce, allreduce, MPI_IN_PLACE, mine, n, MPI_INT, MPI_SUM, WORLD);
        HOLDS(mine, n, i * ranks + offset - ROOT);
    }
}

/* Reduces `element`, which depends on the rank `r`, and compares with C's own arithmetic on a and b. */
#define REDUCES(type, datatype, op, element, combined)                              \
    do {                                                                            \
        int r = rank;                                                               \
        type mine = element, a, b, result, *in = buffer_of(&mine, sizeof mine);     \
        MPI_Allreduce(MPI_IN_PLACE, in, 1, datatype, op, WORLD);                    \
        copy(&result, in, sizeof result);                                           \
        for (r = 0, a = element, r = 1; r < ranks; r++) b = element, a = combined;  \
        CHECK(result == a);                                                         \
    } while (0)

#define ORDERED(type, datatype)                                   \
    REDUCES(type, datatype, MPI_SUM, (type)(r - 1), a + b);       \
    REDUCES(type, datatype, MPI_PROD, (type)(r % 3 + 1), a * b);  \
    REDUCES(type, datatype, MPI_MAX, (type)(r - 1), a > b ? a : b); \
    REDUCES(type, datatype, MPI_MIN, (type)(r - 1), a < b ? a : b)

#define INTEGER(type, datatype)                           \
    ORDERED(type, datatype);                              \
    REDUCES(type, datatype, MPI_LAND, r + 1, a && b);     \
    REDUCES(type, datatype, MPI_LOR, r * 2, a || b);      \
    REDUCES(type, datatype, MPI_LXOR, r + 1, !a != !b);   \
    REDUCES(type, datatype, MPI_BAND, r + 6, a & b);      \
    REDUCES(type, datatype, MPI_BOR, r + 6, a | b);       \
    REDUCES(type, datatype, MPI_BXOR, r + 6, a ^ b)

static void each_operator_on_each_type(void) {
    INTEGER(signed char, MPI_SIGNED_CHAR);
    INTEGER(unsigned char, MPI_UNSIGNED_CHAR);
    INTEGER(short, MPI_SHORT);
    INTEGER(unsigned short, MPI_UINT16_T);
    INTEGER(int, MPI_INT);
    INTEGER(unsigned, MPI_UNSIGNED);
    INTEGER(long long, MPI_LONG_LONG);
    INTEGER(unsigned long, MPI_UNSIGNED_LONG);
    ORDERED(float, MPI_FLOAT);
    ORDERED(double, MPI_DOUBLE);
    ORDERED(long double, MPI_LONG_DOUBLE);
    REDUCES(float complex, MPI_C_FLOAT_COMPLEX, MPI_PROD, 1 + r % 2 * I, a * b);
    REDUCES(double complex, MPI_C_DOUBLE_COMPLEX, MPI_SUM, 1 + r * I, a + b);
    REDUCES(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, MPI_PROD, 1 + r % 2 * I, a * b);
    REDUCES(_Bool, MPI_C_BOOL, MPI_LXOR, r != 1, a != b);
    REDUCES(unsigned char, MPI_BYTE, MPI_BXOR, r + 6, a ^ b);
}

/* Ranks 0 and 1 tie for the lowest value. */
#define LOCATES(type, datatype)                                                         \
    do {                                                                                \
        struct { type value; int index; } pairs[2] = {{rank / 2, rank}, {-rank, rank}}; \
        void *in = buffer_of(pairs, sizeof pairs), *out = buffer_of(pairs, sizeof pairs); \
        MPI_Allreduce(in, out, 2, datatype, MPI_MINLOC, WORLD);                         \
        copy(pairs, out, sizeof pairs);                                                 \
        CHECK(pairs[0].value == 0 && pairs[0].index == 0);                              \
        CHECK(pairs[1].value == 1 - ranks && pairs[1].index == ranks - 1);              \
        MPI_Allreduce(in, out, 2, datatype, MPI_MAXLOC, WORLD);                         \
        copy(pairs, out, sizeof pairs);                                                 \
        CHECK(pairs[0].index == (ranks - 1) / 2 * 2 && pairs[1].index == 0);            \
    } while (0)

static void locations(void) {
    LOCATES(short, MPI_SHORT_INT);
    LOCATES(int, MPI_2INT);
    LOCATES(long, MPI_LONG_INT);
    LOCATES(float, MPI_FLOAT_INT);
    LOCATES(double, MPI_DOUBLE_INT);
    LOCATES(long double, MPI_LONG_DOUBLE_INT);
}

/* The map x -> scale * x + shift. The datatype leaves out the gaps. */
struct map {
    unsigned gap, scale, other_gap, shift;
};
static MPI_Datatype map_type;

static void compose(void *invec, void *inoutvec, int *length, MPI_Datatype *type) {
    struct map *outer = invec, *inner = inoutvec;
    CHECK(*type == map_type);
    for (int i = 0; i < *length; i++) {
        inner[i].shift = outer[i].scale * inner[i].shift + outer[i].shift;
        inner[i].scale *= outer[i].scale;
    }
}

static int map_word(int first, int last, int i) {
    struct map all = {0, 1, 0, 0};
    for (int r = last; r >= first; r--) compose(&(struct map){0, r + 2, 0, i / 4 + r}, &all, &(int){1}, &map_type);
    return i % 4 == 1 ? (int)all.scale : i % 4 == 3 ? (int)all.shift : -1;
}

static void own_operator_that_does_not_commute(void) {
    MPI_Datatype fields;
    MPI_Op op;
    int commutes;
    MPI_Type_create_indexed_block(2, 1, (int[]){1, 3}, MPI_UNSIGNED, &fields);
    MPI_Type_create_resized(fields, 0, sizeof(struct map), &map_type);
    MPI_Type_commit(&map_type);
    MPI_Op_create(compose, 0, &op);
    MPI_Op_commutative(op, &commutes);
    CHECK(!commutes);
    EACH_SIZE(n) {
        int *mine = INTS(4 * n, map_word(rank, rank, i)), *result = INTS(4 * n, -1);
        COLLECTIVE(Reduce, reduce, mine, result, n, map_type, op, ROOT, WORLD);
        HOLDS(result, 4 * n, rank == ROOT ? map_word(0, ranks - 1, i) : -1);
        COLLECTIVE(Allreduce, allreduce, MPI_IN_PLACE, mine, n, map_type, op, WORLD);
        HOLDS(mine, 4 * n, map_word(0, ranks - 1, i));
        result = INTS(4 * n, map_word(ranks, ranks, i));
        MPI_Reduce_local(mine, result, n, map_type, op);
        HOLDS(result, 4 * n, map_word(0, ranks, i));

        int share = n / ranks;
        mine = INTS(4 * n, map_word(rank, rank, i));
        COLLECTIVE(Scan, scan, mine, result, n, map_type, op, WORLD);
        HOLDS(result, 4 * n, map_word(0, rank, i));
        COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, MPI_IN_PLACE, mine, share, map_type, op, WORLD);
        HOLDS(mine, 4 * share, map_word(0, ranks - 1, 4 * share * rank + i));
    }
    MPI_Op_free(&op);
    CHECK(op == MPI_OP_NULL);
    MPI_Type_free(&fields);
    MPI_Type_free(&map_type);
}

static void add(void *invec, void *inoutvec, int *length, MPI_Datatype *type) {
    int size;
    MPI_Type_size(*type, &size);
    for (int i = 0; i < *length * size / 4; i++) ((int *)inoutvec)[i] += ((int *)invec)[i];
}

static void own_operator_that_calls_mpi(void) {
    MPI_Op op;
    MPI_Op_create(add, 1, &op);
    EACH_SIZE(n) {
        int *sum = INTS(n, -1);
        COLLECTIVE(Allreduce, allreduce, INTS(n, i), sum, n, MPI_INT, op, WORLD);
        HOLDS(sum, n, i * ranks);
    }
    MPI_Op_free(&op);
}

static void large_count_forms(void) {
    MPI_Count counts[MOST_RANKS];
    MPI_Aint starts[MOST_RANKS];
    int *all = INTS(ranks, -1);
    for (int r = 0; r < ranks; r++) counts[r] = 1, starts[r] = -r;
    MPI_Allgatherv_c(INTS(1, rank), 1, MPI_INT, all + ranks - 1, counts, starts, MPI_INT, WORLD);
    MPI_Allreduce_c(MPI_IN_PLACE, all, ranks, MPI_INT, MPI_SUM, WORLD);
    HOLDS(all, ranks, (ranks - 1 - i) * ranks);
}

MAIN(CASE(broadcast), CASE(gather_and_scatter), CASE(all_gather), CASE(all_to_all), CASE(uneven_parts),
     CASE(parts_of_their_own_types), CASE(sums), CASE(shares_of_sums), CASE(prefix_sums),
     CASE(each_operator_on_each_type), CASE(locations), CASE(own_operator_that_does_not_commute),
     CASE(own_operator_that_calls_mpi), CASE(large_count_forms))
