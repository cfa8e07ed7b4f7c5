/* Collectives between two groups and among neighbours, and those that stay pending. On any number of ranks. */
#include "mpi_forms.h"

/* The first third of the ranks face the rest. */
static int border, is_low, me, locals, remotes, first_local, first_remote;

static MPI_Comm two_groups(void) {
    MPI_Comm group, both;
    border = (ranks + 2) / 3, is_low = rank < border;
    first_local = is_low ? 0 : border, first_remote = border - first_local, me = rank - first_local;
    locals = is_low ? border : ranks - border, remotes = ranks - locals;
    MPI_Comm_split(WORLD, is_low, rank, &group);
    MPI_Intercomm_create(group, 0, WORLD, first_remote, 0, &both);
    MPI_Comm_free(&group);
    return both;
}

/* The sum of `value` over the other group. */
static int remote_sum(int i) {
    int sum = 0;
    for (int r = 0; r < remotes; r++) sum += value(first_remote + r, i);
    return sum;
}

static void rooted_between_groups(void) {
    if (ranks < 2) return;
    MPI_Comm both = two_groups();
    EACH_SIZE(n) {
        int source = (size_ + 1) % ranks, is_root = rank == source, is_remote = (source < border) != is_low;
        int root = is_root ? MPI_ROOT : is_remote ? source - first_remote : MPI_PROC_NULL;
        int *data = INTS(n, value(rank, i)), *all = INTS(n * remotes, -1), *back = INTS(n, -1);
        /* A buffer that does not matter at a rank is null there. */
        int *own = is_remote ? data : NULL, *at_root = is_root ? all : NULL;
        COLLECTIVE(Reduce, reduce, own, at_root, n, MPI_INT, MPI_SUM, root, both);
        HOLDS(all, n, is_root ? remote_sum(i) : -1);
        COLLECTIVE(Gather, gather, own, n, MPI_INT, at_root, n, MPI_INT, root, both);
        HOLDS(all, n * remotes, is_root ? value(first_remote + i / n, i % n) : -1);
        COLLECTIVE(Scatter, scatter, at_root, n, MPI_INT, is_remote ? back : NULL, n, MPI_INT, root, both);
        HOLDS(back, n, is_remote ? value(rank, i) : -1);
        COLLECTIVE(Bcast, bcast, is_root ? data : own, n, MPI_INT, root, both);
        HOLDS(data, n, value(is_remote ? source : rank, i));
    }
    MPI_Comm_free(&both);
}

static void unrooted_between_groups(void) {
    if (ranks < 2) return;
    MPI_Comm both = two_groups();
    MPI_Datatype spaced = spaced_int();
    EACH_SIZE(n) {
        int *data = INTS(n * remotes, value(rank, i)), *all = INTS(n * remotes, -1), share = n / 8 * remotes;
        COLLECTIVE(Barrier, barrier, both);
        COLLECTIVE(Allgather, allgather, data, n, MPI_INT, all, n, MPI_INT, both);
        HOLDS(all, n * remotes, value(first_remote + i / n, i % n));
        COLLECTIVE(Alltoall, alltoall, data, n, MPI_INT, all, n, MPI_INT, both);
        HOLDS(all, n * remotes, value(first_remote + i / n, me * n + i % n));
        COLLECTIVE(Allreduce, allreduce, data, all, n / 2, spaced, MPI_SUM, both);
        HOLDS(all, n / 2 * 2, i % 2 ? value(first_remote, me * n + i) : remote_sum(i));
        data = INTS(share * locals, value(rank, i));
        COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, data, all, share, MPI_INT, MPI_SUM, both);
        HOLDS(all, share, remote_sum(me * share + i));
    }
    int *data = INTS(ranks, 0);
    MPI_Comm_set_errhandler(both, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_COMM, MPI_Scan(data, data + 1, 1, MPI_INT, MPI_SUM, both));
    FAILS(MPI_ERR_BUFFER, MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, both));
    FAILS(MPI_ERR_BUFFER, MPI_Alltoall(MPI_IN_PLACE, 1, MPI_INT, data, 1, MPI_INT, both));
    FAILS(MPI_ERR_ROOT, MPI_Bcast(data, 1, MPI_INT, remotes, both));
    MPI_Type_free(&spaced);
    MPI_Comm_free(&both);
}

/* A ring, a ring of one, and a line of one. With up to two ranks, a ring's two neighbours are the same. */
static void neighbours_on_a_grid(void) {
    MPI_Comm grid;
    MPI_Datatype types[6];
    MPI_Aint offsets[6];
    int counts[6], starts[6], from[6] = {previous, next, rank, rank};
    MPI_Cart_create(WORLD, 3, (int[]){ranks, 1, 1}, (int[]){1, 1, 0}, 0, &grid);
    EACH_SIZE(n) {
        int *out = INTS(6 * n, value(rank, i)), *in = INTS(6 * n, -1);
        COLLECTIVE(Neighbor_allgather, neighbor_allgather, out, n, MPI_INT, in, n, MPI_INT, grid);
        HOLDS(in, 6 * n, i < 4 * n ? value(from[i / n], i % n) : -1);
        COLLECTIVE(Neighbor_alltoall, neighbor_alltoall, out, n, MPI_INT, in, n, MPI_INT, grid);
        HOLDS(in, 6 * n, i < 4 * n ? value(from[i / n], (i / n ^ 1) * n + i % n) : -1);

        /* The parts lie in reverse order. */
        for (int e = 0; e < 6; e++)
            counts[e] = n, starts[e] = (5 - e) * n, offsets[e] = starts[e] * 4L, types[e] = MPI_INT;
        in = INTS(6 * n, -1);
        COLLECTIVE(Neighbor_allgatherv, neighbor_allgatherv, out, n, MPI_INT, in, counts, starts, MPI_INT, grid);
        HOLDS(in, 6 * n, i < 2 * n ? -1 : value(from[5 - i / n], i % n));
        COLLECTIVE(Neighbor_alltoallv, neighbor_alltoallv, out, counts, starts, MPI_INT, in,
                   counts, starts, MPI_INT, grid);
        HOLDS(in, 6 * n, i < 2 * n ? -1 : value(from[5 - i / n], (i / n ^ 1) * n + i % n));
        in = INTS(6 * n, -1);
        COLLECTIVE(Neighbor_alltoallw, neighbor_alltoallw, out, counts, offsets, types, in, counts,
                   offsets, types, grid);
        HOLDS(in, 6 * n, i < 2 * n ? -1 : value(from[5 - i / n], (i / n ^ 1) * n + i % n));
    }
    MPI_Comm_free(&grid);
}

/* Each rank has two edges to the next, but the last has none. */
static void neighbours_in_a_graph(void) {
    MPI_Comm graph;
    int ins = rank > 0 ? 2 : 0, outs = next > 0 ? 2 : 0, *out = INTS(2, value(rank, i)), *in = INTS(2, -1);
    int sources[] = {previous, previous}, destinations[] = {next, next};
    MPI_Dist_graph_create_adjacent(WORLD, ins, sources, MPI_UNWEIGHTED, outs, destinations, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, 0, &graph);
    MPI_Neighbor_alltoall(outs ? out : NULL, 1, MPI_INT, ins ? in : NULL, 1, MPI_INT, graph);
    HOLDS(in, 2, ins ? value(previous, i) : -1);
    MPI_Comm_free(&graph);
}

static void many_pending_among_blocking_ones(void) {
    enum { CALLS = 40, N = 5000 };
    MPI_Request requests[CALLS];
    int *data[CALLS], *sum = INTS(1, -1), *one = INTS(1, 1);
    for (int c = 0; c < CALLS; c++) {
        data[c] = INTS(N, rank + c);
        if (c % 2) MPI_Ibcast(data[c], N, MPI_INT, c % ranks, WORLD, &requests[c]);
        else MPI_Iallreduce(MPI_IN_PLACE, data[c], N, MPI_INT, MPI_MAX, WORLD, &requests[c]);
        if (c % 7 == 0) MPI_Allreduce(one, sum, 1, MPI_INT, MPI_SUM, WORLD);
    }
    for (int c = 0; c < CALLS; c++) MPI_Wait(&requests[rank % 2 ? c : CALLS - 1 - c], MPI_STATUS_IGNORE);
    for (int c = 0; c < CALLS; c++) HOLDS(data[c], N, c + (c % 2 ? c % ranks : ranks - 1));
    HOLDS(sum, 1, ranks);
}

/* Rank 0 is in a receive while the others need its part in the reduction, before one of them sends. */
static void a_collective_advances_in_other_calls(void) {
    MPI_Request request;
    int *data = INTS(50000, 1);
    MPI_Iallreduce(MPI_IN_PLACE, data, 50000, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank == 0 && ranks > 1) MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    HOLDS(data, 50000, ranks);
}

static void add_spaced(void *invec, void *inoutvec, MPI_Count *length, MPI_Datatype *type) {
    MPI_Aint lower, extent;
    MPI_Type_get_extent(*type, &lower, &extent);
    for (MPI_Count i = 0; i < *length; i++) ((int *)inoutvec)[i * extent / 4] += ((int *)invec)[i * extent / 4];
}

static void persistent_ones_outlive_their_arguments_and_start_in_any_order(void) {
    enum { N = 6000 };
    MPI_Comm comm;
    MPI_Op op;
    MPI_Request requests[3];
    MPI_Datatype spaced = spaced_int();
    int *mine = INTS(2 * N, 0), *sum = INTS(2 * N, -1), *prefix = INTS(2 * N, -1), *late = INTS(2 * N, rank);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Op_create_c(add_spaced, 1, &op);
    MPI_Allreduce_init(mine, sum, N, spaced, op, comm, MPI_INFO_NULL, &requests[0]);
    MPI_Scan_init(mine, prefix, N, spaced, op, comm, MPI_INFO_NULL, &requests[1]);
    MPI_Iallreduce(MPI_IN_PLACE, late, N, spaced, op, comm, &requests[2]);
    MPI_Comm_free(&comm), MPI_Op_free(&op), MPI_Type_free(&spaced);
    for (int round = 1; round <= 3; round++) {
        copy(mine, INTS(2 * N, round * i), 2 * N * sizeof(int));
        MPI_Start(&requests[(rank + round) % 2]);
        MPI_Start(&requests[(rank + round + 1) % 2]);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        HOLDS(sum, 2 * N, i % 2 ? -1 : round * i * ranks);
        HOLDS(prefix, 2 * N, i % 2 ? -1 : round * i * (rank + 1));
    }
    HOLDS(late, 2 * N, i % 2 ? rank : ranks * (ranks - 1) / 2);
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

static void mistakes(void) {
    MPI_Comm comm;
    MPI_Request request;
    MPI_Datatype types[MOST_RANKS];
    int *out = INTS(2 * ranks, 1), *in = INTS(ranks, -1), counts[MOST_RANKS], starts[MOST_RANKS] = {0};
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int r = 0; r < ranks; r++) counts[r] = 1, types[r] = MPI_DATATYPE_NULL;
    FAILS(MPI_ERR_TYPE, MPI_Alltoallw(out, counts, starts, types, in, counts, starts, types, comm));
    counts[ranks - 1] = -1;
    FAILS(MPI_ERR_COUNT, MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, comm));
    FAILS(MPI_ERR_COUNT, MPI_Reduce_scatter_block_c(out, in, 1LL << 62, MPI_INT, MPI_SUM, comm));
    FAILS(MPI_ERR_TOPOLOGY, MPI_Neighbor_allgather(out, 1, MPI_INT, in, 1, MPI_INT, comm));
    FAILS(MPI_ERR_INFO, MPI_Barrier_init(comm, (MPI_Info)WORLD, &request));
    FAILS(MPI_ERR_ROOT, MPI_Ibcast(in, 1, MPI_INT, MPI_ROOT, comm, &request));
    CHECK(request == MPI_REQUEST_NULL);
    /* What goes wrong later is the request's error. */
    FAILS(MPI_SUCCESS, MPI_Iallgather(out, 2, MPI_INT, in, 1, MPI_INT, comm, &request));
    FAILS(MPI_ERR_TRUNCATE, MPI_Wait(&request, MPI_STATUS_IGNORE));
    FAILS(MPI_SUCCESS, MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, comm));
    HOLDS(in, 1, ranks);
    MPI_Comm_free(&comm);
}

/* The standard asks for one order, but mpi4py's tests rely on these two never matching each other. */
static void a_blocking_one_may_overtake_a_pending_one(void) {
    int *sum = INTS(1, 1);
    MPI_Request request;
    if (rank > 0) MPI_Barrier(WORLD);
    MPI_Iallreduce(MPI_IN_PLACE, sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank == 0) MPI_Barrier(WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    HOLDS(sum, 1, ranks);
}

MAIN(CASE(a_blocking_one_may_overtake_a_pending_one),
     CASE(rooted_between_groups), CASE(unrooted_between_groups), CASE(neighbours_on_a_grid),
     CASE(neighbours_in_a_graph), CASE(many_pending_among_blocking_ones), CASE(a_collective_advances_in_other_calls),
     CASE(persistent_ones_outlive_their_arguments_and_start_in_any_order), CASE(mistakes))
