/* A box of ints on each rank's device exchanges its faces, edges and corners with 26 neighbours, in a periodic grid
 * of any number of ranks. With ALL_TO_ONE in the environment, the next rank is every neighbour. */
#include "gpu_check.h"

enum { NEIGHBOURS = 26, MOST_LAUNCHES = 4 };

/* The ints along each axis, with `ghost` more at both ends. */
struct box {
    int inner[3], ghost;
};

enum order { RECEIVES_FIRST, SENDS_FIRST, BARRIER_BEFORE_THE_WAIT, ORDERS };

static int side(struct box box, int axis) { return box.inner[axis] + 2 * box.ghost; }

static int cells(struct box box) { return side(box, 0) * side(box, 1) * side(box, 2); }

/* -1, 0 or 1. Neighbour `n` is opposite to neighbour 25 - `n`. */
static int heading(int neighbour, int axis) {
    int code = neighbour + (neighbour >= NEIGHBOURS / 2);
    return (axis == 0 ? code / 9 : axis == 1 ? code / 3 : code) % 3 - 1;
}

/* The cells that go to a neighbour, or its ghosts. */
struct part {
    int starts[3], sizes[3], count;
};

static struct part part_of(struct box box, int neighbour, bool is_ghost) {
    struct part part = {.count = 1};
    for (int axis = 0; axis < 3; axis++) {
        int way = heading(neighbour, axis);
        part.count *= part.sizes[axis] = way ? box.ghost : box.inner[axis];
        part.starts[axis] = (way > 0 ? box.inner[axis] : box.ghost) + (is_ghost ? way * box.ghost : 0);
    }
    return part;
}

static int cell_of(struct box box, struct part part, int n) {
    int x = n / part.sizes[2] / part.sizes[1], y = n / part.sizes[2] % part.sizes[1], z = n % part.sizes[2];
    return ((part.starts[0] + x) * side(box, 1) + part.starts[1] + y) * side(box, 2) + part.starts[2] + z;
}

/* A list has some pairs of cells the other way round, so that it is on no grid. */
static MPI_Datatype type_of_part(struct box box, struct part part, bool is_listed) {
    MPI_Datatype type;
    if (is_listed) {
        int *places = malloc(part.count * sizeof(int));
        for (int n = 0; n < part.count; n++)
            places[n] = cell_of(box, part, (n | 1) < part.count ? n ^ (__builtin_popcount(n / 2) & 1) : n);
        MPI_Type_create_indexed_block(part.count, 1, places, MPI_INT, &type);
        free(places);
    } else {
        int sides[] = {side(box, 0), side(box, 1), side(box, 2)};
        MPI_Type_create_subarray(3, sides, part.sizes, part.starts, MPI_ORDER_C, MPI_INT, &type);
    }
    return committed(type);
}

static int rank_of(int neighbour) {
    if (getenv("ALL_TO_ONE")) return neighbour < NEIGHBOURS / 2 ? previous : next;
    int sizes[3] = {0}, found = 0;
    MPI_Dims_create(ranks, 3, sizes);
    int place[] = {rank / sizes[2] / sizes[1], rank / sizes[2] % sizes[1], rank % sizes[2]};
    for (int axis = 0; axis < 3; axis++)
        found = found * sizes[axis] + (place[axis] + heading(neighbour, axis) + sizes[axis]) % sizes[axis];
    return found;
}

static void exchange(struct box box, bool is_listed) {
    MPI_Datatype out[NEIGHBOURS], in[NEIGHBOURS];
    MPI_Request requests[2 * NEIGHBOURS];
    int peers[NEIGHBOURS], *expected = malloc(cells(box) * sizeof(int));
    use_device(0);
    int *field = allocate(DEVICE, cells(box));
    for (int n = 0; n < NEIGHBOURS; n++) {
        out[n] = type_of_part(box, part_of(box, n, false), is_listed);
        in[n] = type_of_part(box, part_of(box, n, true), is_listed);
        peers[n] = rank_of(n);
    }
    for (enum order order = 0; order < ORDERS; order++) {
        FILL(field, cells(box), expected[i] = content(order * ranks + rank, i));
        MPI_Barrier(WORLD);
        if (is_emulated()) canele_emulator_reset_counters();
        for (int k = 0; k < 2 * NEIGHBOURS; k++) {
            int n = k % NEIGHBOURS;
            if ((k < NEIGHBOURS) == (order == SENDS_FIRST)) MPI_Isend(field, 1, out[n], peers[n], n, WORLD, &requests[k]);
            else MPI_Irecv(field, 1, in[n], peers[n], NEIGHBOURS - 1 - n, WORLD, &requests[k]);
        }
        if (order == BARRIER_BEFORE_THE_WAIT) MPI_Barrier(WORLD);
        MPI_Waitall(2 * NEIGHBOURS, requests, MPI_STATUSES_IGNORE);
        if (is_emulated() && getenv("VERBOSE")) printf("rank %d: %ld launches\n", rank, (long)counter("launches"));
        else AT_MOST("launches", MOST_LAUNCHES);

        for (int n = 0; n < NEIGHBOURS; n++) {
            struct part ghosts = part_of(box, n, true), source = part_of(box, NEIGHBOURS - 1 - n, false);
            for (int i = 0; i < ghosts.count; i++)
                expected[cell_of(box, ghosts, i)] = content(order * ranks + peers[n], cell_of(box, source, i));
        }
        HOLDS(field, cells(box), expected[i]);
    }
    free(expected);
}

static void in_both_layouts(struct box box) {
    exchange(box, false);
    exchange(box, true);
}

static void eager_faces(void) { in_both_layouts((struct box){{9, 10, 11}, 1}); }

/* Two faces have 19 KiB, and four have 1 KiB. */
static void unlike_faces(void) { in_both_layouts((struct box){{4, 70, 70}, 1}); }

/* Each has 18 KiB. */
static void long_faces(void) { in_both_layouts((struct box){{48, 48, 48}, 2}); }

/* Each has 256 KiB, and each edge 16 KiB. */
static void huge_faces(void) { exchange((struct box){{128, 128, 128}, 4}, false); }

/* What it launches may be put off, but only until the next progress; and not at all if the call waits. */
static void a_send_is_launched_by_the_next_call(void) {
    use_device(0);
    struct end out = end_of(DEVICE, VECTOR, 100), in[3];
    MPI_Request requests[5];
    int flag;
    load(out, rank);
    for (int n = 0; n < 3; n++) {
        wipe(in[n] = end_of(DEVICE, VECTOR, 100));
        MPI_Irecv(in[n].start, 1, in[n].type, previous, n, WORLD, &requests[n]);
    }
    if (is_emulated()) canele_emulator_reset_counters();
    for (int n = 1; n < 3; n++) MPI_Isend(out.start, 1, out.type, next, n, WORLD, &requests[2 + n]);
    AT_MOST("launches", 0);
    MPI_Iprobe(MPI_ANY_SOURCE, 9, WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(!is_emulated() || counter("launches.canele_move_many") >= 1);
    send(out);
    MPI_Waitall(5, requests, MPI_STATUSES_IGNORE);
    for (int n = 0; n < 3; n++) verify(in[n], previous);
}

/* Rank 0 waits for all its messages at once, though rank 1 sends or receives each only after the one before. */
static void the_rest_may_depend_on_what_lingers(void) {
    enum { MESSAGES = 16, COUNT = 8 * KIB };
    struct end ends[MESSAGES];
    MPI_Request requests[MESSAGES];
    use_device(0);
    for (int n = 0; n < MESSAGES && rank < 2; n++) {
        struct end end = ends[n] = end_of(DEVICE, n % 3 ? VECTOR : LISTED, COUNT);
        bool sends = rank == n % 2;
        if (sends) load(end, n);
        else wipe(end);
        if (rank == 1) (sends ? send : receive)(end);
        else if (sends) MPI_Isend(end.start, 1, end.type, 1, 0, WORLD, &requests[n]);
        else MPI_Irecv(end.start, 1, end.type, 1, 0, WORLD, &requests[n]);
    }
    if (rank == 0) MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    for (int n = 0; n < MESSAGES && rank < 2; n++) verify(ends[n], n);
}

/* For two ranks, whose kernels do not load or launch. Every third message has gaps. */
static void runs_need_no_kernel_among_messages_that_do(void) {
    enum { MESSAGES = 9, COUNT = 100 };
    struct end in[MESSAGES], out = {malloc(COUNT * sizeof(int)), COUNT, DENSE, type_of(DENSE, COUNT)};
    MPI_Request requests[MESSAGES];
    MPI_Status statuses[MESSAGES];
    use_device(0);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int n = 0; n < COUNT; n++) out.start[n] = content(1, n);
    for (int n = 0; n < MESSAGES; n++) wipe(in[n] = end_of(DEVICE, n % 3 ? DENSE : VECTOR, COUNT));
    for (int n = 0; n < MESSAGES && rank == 0; n++) send(out);
    MPI_Barrier(WORLD);
    if (rank == 0) return;
    for (int n = 0; n < MESSAGES; n++) MPI_Irecv(in[n].start, 1, in[n].type, 0, 0, WORLD, &requests[n]);
    CHECK(MPI_Waitall(MESSAGES, requests, statuses) == MPI_ERR_IN_STATUS);
    for (int n = 0; n < MESSAGES; n++) {
        CHECK((statuses[n].MPI_ERROR == MPI_SUCCESS) == (in[n].shape == DENSE));
        if (in[n].shape == DENSE) verify(in[n], 1);
    }
}

MAIN(CASE(eager_faces), CASE(unlike_faces), CASE(long_faces), CASE(huge_faces),
     CASE(a_send_is_launched_by_the_next_call), CASE(the_rest_may_depend_on_what_lingers),
     CASE(runs_need_no_kernel_among_messages_that_do))
