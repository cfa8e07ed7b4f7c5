/* Groups, communicators and Cartesian topologies, on 6 ranks or more. */
#include "mpi_check.h"

#define I(...) ((int[]){__VA_ARGS__})

static int rank_in(MPI_Comm comm) {
    int result;
    MPI_Comm_rank(comm, &result);
    return result;
}

static int size_of(MPI_Comm comm) {
    int result;
    MPI_Comm_size(comm, &result);
    return result;
}

static int compared(MPI_Comm first, MPI_Comm second) {
    int result;
    MPI_Comm_compare(first, second, &result);
    return result;
}

/* Checks a group against its members' ranks in the world, and frees it. */
#define MEMBERS(group, ...) members(group, I(__VA_ARGS__), LENGTH(I(__VA_ARGS__)))
static void members(MPI_Group group, const int *expected, int count) {
    MPI_Group world;
    int size, own, found = MPI_UNDEFINED;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_size(group, &size);
    CHECK(size == count);
    for (int i = 0, translated; i < count; i++) {
        MPI_Group_translate_ranks(group, 1, &i, world, &translated);
        CHECK(translated == expected[i]);
        if (translated == rank) found = i;
    }
    MPI_Group_rank(group, &own);
    CHECK(own == found);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
}

static void groups(void) {
    MPI_Group world, first, second, result;
    int comparison;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 3, I(4, 0, 2), &first);
    MPI_Group_range_incl(world, 2, (int[][3]){{5, 2, -3}, {0, 1, 1}}, &second);
    MPI_Group_union(first, second, &result);
    MEMBERS(result, 4, 0, 2, 5, 1);
    MPI_Group_intersection(second, first, &result);
    MEMBERS(result, 2, 0);
    MPI_Group_difference(second, first, &result);
    MEMBERS(result, 5, 1);
    MPI_Group_excl(second, 2, I(2, 0), &result);
    MEMBERS(result, 2, 1);
    MPI_Group_range_excl(first, 1, (int[][3]){{0, 2, 2}}, &result);
    MEMBERS(result, 0);
    MPI_Group_difference(first, world, &result);
    MPI_Group_compare(result, MPI_GROUP_EMPTY, &comparison);
    CHECK(comparison == MPI_IDENT);
    MPI_Group_intersection(world, first, &result);
    MPI_Group_compare(result, first, &comparison);
    CHECK(comparison == MPI_SIMILAR);
    MEMBERS(result, 0, 2, 4);
    MEMBERS(second, 5, 2, 0, 1);

    MPI_Comm comm;
    MPI_Comm_create(WORLD, first, &comm);
    CHECK((comm != MPI_COMM_NULL) == (rank < 5 && rank % 2 == 0));
    if (comm != MPI_COMM_NULL) {
        MPI_Comm_group(comm, &result);
        MEMBERS(result, 4, 0, 2);
        MPI_Comm_free(&comm);
    }
    MPI_Group_free(&first);
    MPI_Group_free(&world);
}

static void duplicates_keep_their_messages_apart(void) {
    MPI_Comm comms[4] = {WORLD};
    MPI_Request requests[4];
    char name[MPI_MAX_OBJECT_NAME];
    int got, length, inter;
    for (int i = 1; i < 4; i++) MPI_Comm_dup(comms[i - 1], &comms[i]);
    for (int i = 0; i < 4; i++) MPI_Isend(INTS(1, 0), i % 2, MPI_INT, next, i, comms[i], &requests[i]);
    for (int i = 3; i >= 0; i--) {
        MPI_Status status;
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], &status);
        CHECK(status.MPI_TAG == i);
    }
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    CHECK(compared(WORLD, WORLD) == MPI_IDENT && compared(WORLD, comms[2]) == MPI_CONGRUENT);
    CHECK(compared(WORLD, MPI_COMM_SELF) == MPI_UNEQUAL);
    MPI_Comm_test_inter(comms[1], &inter);
    MPI_Comm_get_name(WORLD, name, &length);
    CHECK(!inter && !strcmp(name, "MPI_COMM_WORLD"));
    MPI_Comm_get_name(MPI_COMM_NULL, name, &length);
    CHECK(!strcmp(name, "MPI_COMM_NULL"));
    MPI_Comm_set_name(comms[1], "solver");
    MPI_Comm_get_name(comms[1], name, &length);
    CHECK(!strcmp(name, "solver") && length == 6);
    for (int i = 1; i < 4; i++) MPI_Comm_free(&comms[i]);
    CHECK(comms[1] == MPI_COMM_NULL);
}

static void split_orders_by_key(void) {
    MPI_Comm half, node;
    int sum, got;
    MPI_Comm_split(WORLD, rank < 6 ? rank % 2 : MPI_UNDEFINED, -rank, &half);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &node);
    CHECK(compared(WORLD, node) == MPI_SIMILAR && rank_in(node) == ranks - 1 - rank);
    MPI_Comm_free(&node);
    if (rank >= 6) return CHECK(half == MPI_COMM_NULL);
    int me = rank_in(half);
    CHECK(size_of(half) == 3 && me == 2 - rank / 2);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, half);
    CHECK(sum == 6 + rank % 2 * 3);

    /* The source is a rank of the communicator, even once that is freed. */
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, half, &request);
    MPI_Send(&rank, 1, MPI_INT, (me + 1) % 3, 0, half);
    MPI_Comm_free(&half);
    MPI_Wait(&request, &status);
    CHECK(status.MPI_SOURCE == (me + 2) % 3 && got == (rank + 2) % 6);
}

static void more_communicators_than_sixteen_bits_count(void) {
    static MPI_Comm comms[70000];
    if (rank > 0) return;
    for (int i = 0; i < LENGTH(comms); i++) MPI_Comm_dup(MPI_COMM_SELF, &comms[i]);
    CHECK(compared(comms[0], comms[1 << 16]) == MPI_CONGRUENT);
    for (int i = 0; i < LENGTH(comms); i++) MPI_Comm_free(&comms[i]);
}

static void cartesian_grid(void) {
    int dims[2] = {0, 0}, periods[2], coords[2], kind, count, other, source, dest;
    MPI_Comm grid, copy, row;
    MPI_Dims_create(6, 2, dims);
    CHECK(dims[0] == 3 && dims[1] == 2);
    MPI_Topo_test(WORLD, &kind);
    MPI_Cart_map(WORLD, 2, dims, I(1, 0), &other);
    CHECK(kind == MPI_UNDEFINED && other == (rank < 6 ? rank : MPI_UNDEFINED));
    MPI_Cart_create(WORLD, 2, dims, I(1, 0), 0, &grid);
    if (rank >= 6) return CHECK(grid == MPI_COMM_NULL);

    MPI_Comm_dup(grid, &copy);
    MPI_Topo_test(copy, &kind);
    MPI_Cartdim_get(copy, &count);
    MPI_Cart_get(copy, 2, dims, periods, coords);
    CHECK(kind == MPI_CART && count == 2 && dims[0] == 3 && periods[0] && !periods[1]);
    CHECK(coords[0] == rank / 2 && coords[1] == rank % 2);
    MPI_Cart_rank(grid, I(-1, 1), &other);
    MPI_Cart_coords(grid, 3, 2, coords);
    CHECK(other == 5 && coords[0] == 1 && coords[1] == 1);
    MPI_Cart_shift(grid, 0, 1, &source, &dest);
    CHECK(source == (rank + 4) % 6 && dest == (rank + 2) % 6);
    MPI_Cart_shift(grid, 1, 1, &source, &dest);
    CHECK(source == (rank % 2 ? rank - 1 : MPI_PROC_NULL) && dest == (rank % 2 ? MPI_PROC_NULL : rank + 1));

    MPI_Cart_sub(grid, I(1, 0), &row);
    MPI_Cart_get(row, 1, dims, periods, coords);
    CHECK(size_of(row) == 3 && rank_in(row) == rank / 2 && dims[0] == 3 && periods[0]);
    MPI_Comm_free(&row);

    /* With no dimension kept, every process is a grid by itself. */
    MPI_Cart_sub(grid, I(0, 0), &row);
    MPI_Topo_test(row, &kind);
    MPI_Cartdim_get(row, &count);
    CHECK(size_of(row) == 1 && kind == MPI_CART && count == 0);
    MPI_Comm_free(&row);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&grid);
}

MAIN(CASE(groups), CASE(duplicates_keep_their_messages_apart), CASE(split_orders_by_key),
     CASE(more_communicators_than_sixteen_bits_count), CASE(cartesian_grid))
