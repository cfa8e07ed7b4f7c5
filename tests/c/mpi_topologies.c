/* Graphs, distributed graphs and the hardware, on 5 ranks. */
#define _GNU_SOURCE
#include <sched.h>

#include "mpi_check.h"

#define I(...) ((int[]){__VA_ARGS__})
#define BEGINS(array, ...) CHECK(!memcmp(array, I(__VA_ARGS__), sizeof I(__VA_ARGS__)))

static int kind_of(MPI_Comm comm) {
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

static void graph(void) {
    int index[] = {2, 2, 5, 6}, edges[] = {2, 3, 0, 2, 2, 1}, got[2][7] = {{0}}, nodes, count;
    MPI_Comm comm, copy;
    MPI_Graph_create(WORLD, 0, NULL, NULL, 0, &comm);
    MPI_Graph_map(WORLD, 4, index, edges, &count);
    CHECK(comm == MPI_COMM_NULL && count == (rank < 4 ? rank : MPI_UNDEFINED));
    MPI_Graph_create(WORLD, 4, index, edges, 1, &comm);
    if (rank == 4) return CHECK(comm == MPI_COMM_NULL);
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_free(&comm);
    MPI_Graphdims_get(copy, &nodes, &count);
    CHECK(kind_of(copy) == MPI_GRAPH && nodes == 4 && count == 6);
    MPI_Graph_get(copy, 7, 5, got[0], got[1]);
    BEGINS(got[0], 2, 2, 5, 6, 0);
    BEGINS(got[1], 2, 3, 0, 2, 2, 0);
    MPI_Graph_neighbors_count(copy, rank, &count);
    MPI_Graph_neighbors(copy, 2, 3, got[0]);
    CHECK(count == I(2, 0, 3, 1)[rank]);
    BEGINS(got[0], 0, 2, 2, 6);
    MPI_Comm_free(&copy);
}

static void adjacent_edges_keep_their_order(void) {
    int in, out, weighted, sources[2], destinations[2] = {-1, -1}, weights[2][2] = {{0}};
    MPI_Comm comm;
    MPI_Dist_graph_create_adjacent(WORLD, 2, I(next, previous), I(3, 4), 2, I(next, previous), I(4, 3), MPI_INFO_NULL,
                                   0, &comm);
    MPI_Dist_graph_neighbors_count(comm, &in, &out, &weighted);
    MPI_Dist_graph_neighbors(comm, 2, sources, weights[0], 1, destinations, weights[1]);
    CHECK(kind_of(comm) == MPI_DIST_GRAPH && in == 2 && out == 2 && weighted);
    BEGINS(sources, next, previous);
    BEGINS(destinations, next, -1);
    BEGINS(weights, 3, 4, 4, 0);
    MPI_Dist_graph_neighbors(comm, 2, sources, MPI_UNWEIGHTED, 2, destinations, MPI_UNWEIGHTED);
    MPI_Comm_free(&comm);

    for (int unweighted = 0; unweighted < 2; unweighted++) {
        int *none = unweighted ? MPI_UNWEIGHTED : MPI_WEIGHTS_EMPTY;
        MPI_Dist_graph_create_adjacent(WORLD, 0, NULL, none, 0, NULL, none, MPI_INFO_NULL, 0, &comm);
        MPI_Dist_graph_neighbors_count(comm, &in, &out, &weighted);
        CHECK(in == 0 && out == 0 && weighted == !unweighted);
        MPI_Comm_free(&comm);
    }
}

/* Rank 3 gives many edges from everybody to the next rank, and rank 1 one more from rank 4 to rank 0. */
static void anybody_may_give_any_edge(void) {
    enum { N = 300 };
    static int heads[5 * N], given[5 * N], sources[N + 1], destinations[N + 1], weights[2][N + 1];
    int in, out, weighted;
    MPI_Comm comm;
    for (int i = 0; i < 5 * N; i++) heads[i] = (i / N + 1) % 5, given[i] = i;
    if (rank == 3)
        MPI_Dist_graph_create(WORLD, 5, I(0, 1, 2, 3, 4), I(N, N, N, N, N), heads, given, MPI_INFO_NULL, 0, &comm);
    else
        MPI_Dist_graph_create(WORLD, rank == 1, I(4), I(1), I(0), rank == 1 ? I(9999) : MPI_WEIGHTS_EMPTY,
                              MPI_INFO_NULL, 0, &comm);
    MPI_Dist_graph_neighbors_count(comm, &in, &out, &weighted);
    CHECK(in == N + (rank == 0) && out == N + (rank == 4) && weighted);
    MPI_Dist_graph_neighbors(comm, in, sources, weights[0], out, destinations, weights[1]);
    for (int i = N - in; i < N; i++)
        CHECK(sources[i + in - N] == previous && weights[0][i + in - N] == (i < 0 ? 9999 : previous * N + i));
    for (int i = N - out; i < N; i++)
        CHECK(destinations[i + out - N] == next && weights[1][i + out - N] == (i < 0 ? 9999 : rank * N + i));
    MPI_Comm_free(&comm);
}

/* The size of this rank's part, or 0. */
static int part_size(int kind, const char *key, const char *value) {
    MPI_Info info;
    MPI_Comm comm;
    int size = 0;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    MPI_Comm_split_type(WORLD, kind, 0, info, &comm);
    if (comm != MPI_COMM_NULL) MPI_Comm_size(comm, &size), MPI_Comm_free(&comm);
    MPI_Info_free(&info);
    return size;
}

/* NODE in the environment says that ranks 0 to 2 are on one node, and the rest on another. */
static void splitting_follows_the_nodes(void) {
    const char *type = "mpi_hw_resource_type";
    int node = !getenv("NODE") ? 5 : rank < 3 ? 3 : 2;
    CHECK(part_size(MPI_COMM_TYPE_SHARED, "any", "hint") == node);
    CHECK(part_size(MPI_COMM_TYPE_HW_GUIDED, type, "mpi_shared_memory") == node);
    CHECK(part_size(MPI_COMM_TYPE_RESOURCE_GUIDED, type, "hwloc://Machine") == node);
    CHECK(part_size(rank ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, "any", "hint") == (rank ? node - (rank < 3 || node == 5) : 0));
    CHECK(part_size(MPI_COMM_TYPE_HW_GUIDED, type, "teapot") == 0);
    CHECK(part_size(MPI_COMM_TYPE_HW_GUIDED, "any", "hint") == 0);
    CHECK(part_size(MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://WORLD") == 5);
    CHECK(part_size(MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://SELF") == 1);
    if (node < 5) CHECK(part_size(MPI_COMM_TYPE_HW_UNGUIDED, "any", "hint") == node);
}

static void splitting_follows_the_binding(void) {
    cpu_set_t before, one;
    int cpu = sched_getcpu(), cpus[5], fellows = 0, found, length = 8;
    char value[8];
    MPI_Info info;
    sched_getaffinity(0, sizeof before, &before);
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    CHECK(!sched_setaffinity(0, sizeof one, &one));
    MPI_Allgather(&cpu, 1, MPI_INT, cpus, 1, MPI_INT, WORLD);
    for (int i = 0; i < 5; i++) fellows += cpus[i] == cpu;
    CHECK(part_size(MPI_COMM_TYPE_HW_GUIDED, "mpi_hw_resource_type", "hwloc://PU") == fellows);
    int unguided = part_size(MPI_COMM_TYPE_HW_UNGUIDED, "any", "hint");
    CHECK(fellows == 5 ? unguided == 0 : fellows <= unguided && unguided < 5);
    MPI_Get_hw_resource_info(&info);
    MPI_Info_get_string(info, "hwloc://PU", &length, value, &found);
    CHECK(found && !strcmp(value, "true"));
    MPI_Info_free(&info);
    sched_setaffinity(0, sizeof before, &before);
}

static void mistakes(void) {
    MPI_Comm comm;
    MPI_Info none = MPI_INFO_NULL;
    int count;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_ARG, MPI_Graph_create(WORLD, 6, I(0, 0, 0, 0, 0, 0), NULL, 0, &comm));
    FAILS(MPI_ERR_ARG, MPI_Graph_create(WORLD, 2, I(2, 1), I(0, 0), 0, &comm));
    FAILS(MPI_ERR_RANK, MPI_Graph_create(WORLD, 2, I(1, 2), I(1, 2), 0, &comm));
    FAILS(MPI_ERR_TOPOLOGY, MPI_Graph_neighbors_count(WORLD, 0, &count));
    FAILS(MPI_ERR_TOPOLOGY, MPI_Dist_graph_neighbors_count(WORLD, &count, &count, &count));
    FAILS(MPI_ERR_RANK, MPI_Dist_graph_create(WORLD, 1, I(0), I(1), I(5), MPI_UNWEIGHTED, none, 0, &comm));
    FAILS(MPI_ERR_ARG, MPI_Dist_graph_create(WORLD, 1, I(0), I(-1), I(0), MPI_UNWEIGHTED, none, 0, &comm));
    FAILS(MPI_ERR_ARG, MPI_Dist_graph_create(WORLD, 1, I(0), I(1), I(0), MPI_WEIGHTS_EMPTY, none, 0, &comm));
    FAILS(MPI_ERR_ARG, MPI_Dist_graph_create_adjacent(WORLD, 1, I(0), I(-1), 0, NULL, NULL, none, 0, &comm));
    FAILS(MPI_ERR_ARG, MPI_Comm_split_type(WORLD, 99, 0, none, &comm));
}

MAIN(CASE(graph), CASE(adjacent_edges_keep_their_order), CASE(anybody_may_give_any_edge),
     CASE(splitting_follows_the_nodes), CASE(splitting_follows_the_binding), CASE(mistakes))
