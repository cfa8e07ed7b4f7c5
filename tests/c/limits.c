/* What works at each limit of docs/limits.md, and what is said one past it. */
#include <limits.h>
#include <sys/resource.h>

#include "mpi_check.h"

enum { DEEPEST = 1 << 20, MOST_COMMUNICATORS = 1 << 20, MOST_REQUESTS = 1 << 24 };

#define REFUSED(class, words, call) refused(class, words, call, #call, __LINE__)
static void refused(int class, const char *words, int code, const char *call, int line) {
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    check(class_of(code) == class && strstr(text, words), code ? text : call, __FILE__, line);
}

static void let_errors_return(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

/* Prints the most bytes that have been resident, for each of so many objects. */
static void print_cost(long objects) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    if (rank == 0) printf("%ld\n", usage.ru_maxrss * 1024 / objects);
}

static void tags(void) {
    int *bound, found, got;
    MPI_Status status;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &found);
    CHECK(found && *bound == INT_MAX);
    /* No bit is lost, so the two are told apart. */
    MPI_Send(&(int){1}, 1, MPI_INT, next, INT_MAX >> 1, WORLD);
    MPI_Send(&(int){2}, 1, MPI_INT, next, INT_MAX, WORLD);
    MPI_Recv(&got, 1, MPI_INT, previous, INT_MAX, WORLD, &status);
    CHECK(got == 2 && status.MPI_TAG == INT_MAX);
    MPI_Recv(&got, 1, MPI_INT, previous, MPI_ANY_TAG, WORLD, &status);
    CHECK(got == 1 && status.MPI_TAG == INT_MAX >> 1);
    let_errors_return();
    REFUSED(MPI_ERR_TAG, "0 or more", MPI_Send(&got, 1, MPI_INT, next, INT_MIN, WORLD));
    REFUSED(MPI_ERR_TAG, "0 or more", MPI_Recv(&got, 1, MPI_INT, previous, INT_MIN, WORLD, &status));
}

/* Where the `n`th int of a nest lies: on no grid, and below 3n + 2. */
static int place(int n) { return 3 * n + (__builtin_popcount(n) & 1); }

static int held_at(int index) { return place(index / 3) == index ? index / 3 : -1; }

/* Each level is a struct of the level below and one more int. */
static MPI_Datatype nest(int depth) {
    MPI_Datatype type = MPI_INT;
    for (int level = 1; level <= depth; level++) {
        MPI_Datatype inner = type;
        MPI_Aint places[] = {0, place(level) * sizeof(int)};
        MPI_Type_create_struct(2, (int[]){1, 1}, places, (MPI_Datatype[]){inner, MPI_INT}, &type);
        if (level > 1) MPI_Type_free(&inner);
    }
    return committed(type);
}

static int depth_of(MPI_Datatype type) {
    for (int depth = 0;; depth++) {
        MPI_Datatype members[2];
        MPI_Type_get_contents(type, 3, 2, 2, (int[3]){0}, (MPI_Aint[2]){0}, members);
        if (depth > 0) MPI_Type_free(&type);
        if ((type = members[0]) == MPI_INT) return depth + 1;
    }
}

static void use_in_memory(MPI_Datatype type, int count) {
    int *sparse = INTS(3 * count, held_at(i)), *dense = INTS(count, -1), *back = INTS(3 * count, -1), elements;
    MPI_Status status;
    MPI_Sendrecv(sparse, 1, type, next, 0, dense, count, MPI_INT, previous, 0, WORLD, &status);
    HOLDS(dense, count, i);
    MPI_Sendrecv(dense, count - 1, MPI_INT, next, 0, back, 1, type, previous, 0, WORLD, &status);
    HOLDS(back, 3 * count, i / 3 < count - 1 ? held_at(i) : -1);
    MPI_Get_elements(&status, type, &elements);
    CHECK(elements == count - 1);

    MPI_Aint position = 0;
    MPI_Pack_external("external32", sparse, 1, type, dense, count * sizeof(int), &position);
    HOLDS(dense, count, (int)__builtin_bswap32(i));
}

/* Over a network, the target is sent a description of the type. */
static void use_in_a_window(MPI_Datatype type, int count) {
    int *memory = INTS(3 * count, -1);
    MPI_Win window;
    MPI_Win_create(memory, 3 * count * sizeof(int), 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(INTS(count, i + 1), count, MPI_INT, next, 0, 1, type, MPI_SUM, window);
    MPI_Win_fence(0, window);
    HOLDS(memory, 3 * count, held_at(i));
    MPI_Win_free(&window);
}

static void use_in_a_file(MPI_Datatype type, int count) {
    int *read = INTS(3 * count, -1);
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK(MPI_File_open(WORLD, getenv("FILE"), mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file, rank * 3 * count * sizeof(int), MPI_INT, type, "native", MPI_INFO_NULL);
    MPI_File_write_all(file, INTS(count, i), count, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, read, 1, type, MPI_STATUS_IGNORE);
    HOLDS(read, 3 * count, held_at(i));
    MPI_File_close(&file);
}

/* As deep as DEPTH in the environment, or else as the limit. */
static void datatypes(void) {
    int depth = getenv("DEPTH") ? atoi(getenv("DEPTH")) : DEEPEST;
    MPI_Datatype type = nest(depth), deeper;
    print_cost(depth);
    CHECK(depth_of(type) == depth);
    use_in_memory(type, depth + 1);
    use_in_a_window(type, depth + 1);
    use_in_a_file(type, depth + 1);
    let_errors_return();
    if (depth == DEEPEST) REFUSED(MPI_ERR_TYPE, "1048576 deep", MPI_Type_contiguous(1, type, &deeper));
    MPI_Type_free(&type);
}

static void communicators(void) {
    static MPI_Comm comms[MOST_COMMUNICATORS];
    MPI_Comm more;
    MPI_Request request;
    int got;
    for (int i = 0; i < LENGTH(comms); i++) MPI_Comm_dup(WORLD, &comms[i]);
    print_cost(LENGTH(comms));
    let_errors_return();
    REFUSED(MPI_ERR_NO_MEM, "1048576 MPI_Comm", MPI_Comm_dup(WORLD, &more));
    REFUSED(MPI_ERR_NO_MEM, "1048576 MPI_Comm", MPI_Comm_idup(WORLD, &more, &request));
    REFUSED(MPI_ERR_NO_MEM, "1048576 MPI_Comm", MPI_Comm_split(WORLD, 0, 0, &more));
    MPI_Comm_free(&comms[0]);
    FAILS(MPI_SUCCESS, MPI_Comm_dup(WORLD, &comms[0]));
    for (int i = 0; i < LENGTH(comms); i += 1023) MPI_Send(&i, 1, MPI_INT, next, 0, comms[i]);
    for (int i = (LENGTH(comms) - 1) / 1023 * 1023; i >= 0; i -= 1023) {
        MPI_Recv(&got, 1, MPI_INT, previous, 0, comms[i], MPI_STATUS_IGNORE);
        CHECK(got == i);
    }
    for (int i = 0; i < LENGTH(comms); i++) MPI_Comm_free(&comms[i]);
}

/* For one rank. A sixteenth are real receives, and the others only take a handle, to spare memory. */
static void requests(void) {
    enum { REAL = MOST_REQUESTS / 16 };
    static MPI_Request all[MOST_REQUESTS];
    static int values[REAL];
    MPI_Request more;
    int got = -1, found;
    for (int i = 0; i < REAL; i++) MPI_Irecv(&values[i], 1, MPI_INT, 0, i, WORLD, &all[i]);
    print_cost(REAL);
    for (int i = REAL; i < LENGTH(all); i++) MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &all[i]);

    /* A call that is refused neither takes a message nor sends one. */
    let_errors_return();
    MPI_Send(&(int){7}, 1, MPI_INT, 0, REAL, WORLD);
    MPI_Probe(0, REAL, WORLD, MPI_STATUS_IGNORE);
    REFUSED(MPI_ERR_NO_MEM, "16777216 MPI_Request", MPI_Irecv(&got, 1, MPI_INT, 0, REAL, WORLD, &more));
    REFUSED(MPI_ERR_NO_MEM, "16777216 MPI_Request", MPI_Issend(&got, 1, MPI_INT, 0, REAL, WORLD, &more));
    REFUSED(MPI_ERR_NO_MEM, "16777216 MPI_Request",
            MPI_Isendrecv(&found, 1, MPI_INT, 0, REAL, &got, 1, MPI_INT, 0, REAL, WORLD, &more));
    REFUSED(MPI_ERR_NO_MEM, "16777216 MPI_Request", MPI_Send_init(&got, 1, MPI_INT, 0, REAL, WORLD, &more));
    REFUSED(MPI_ERR_NO_MEM, "16777216 MPI_Request", MPI_Iallreduce(&rank, &got, 1, MPI_INT, MPI_SUM, WORLD, &more));
    REFUSED(MPI_ERR_NO_MEM, "16777216 MPI_Request",
            MPI_Isendrecv_replace(&got, 1, MPI_INT, 0, REAL, 0, REAL, WORLD, &more));
    MPI_Iprobe(0, REAL, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(found && got == -1);
    MPI_Recv(&got, 1, MPI_INT, 0, REAL, WORLD, MPI_STATUS_IGNORE);
    MPI_Iprobe(0, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found && got == 7);

    for (int i = REAL - 1; i >= 0; i--) MPI_Send(&i, 1, MPI_INT, 0, i, WORLD);
    FAILS(MPI_SUCCESS, MPI_Waitall(LENGTH(all), all, MPI_STATUSES_IGNORE));
    for (int i = 0; i < REAL; i++) CHECK(values[i] == i);
    FAILS(MPI_SUCCESS, MPI_Ibarrier(WORLD, &more));
    MPI_Wait(&more, MPI_STATUS_IGNORE);
}

MAIN(CASE(tags), CASE(datatypes), CASE(communicators), CASE(requests))
