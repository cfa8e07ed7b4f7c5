/* The hot paths that ci/counts measures: counts MODE PATH... on two ranks, of which rank 0 runs under callgrind.
 *
 * The ranks take turns by counters in shared memory and not by messages, so what rank 0 receives is in its ring already. */
#include <dlfcn.h>
#include <mpi.h>
#include <mpi-ext.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#define WORLD MPI_COMM_WORLD

/* A batch is long enough to hold what is done once in many calls, and short enough for a ring. */
enum { WARM_UP = 20, ROUNDS = 12, BATCH = 64, POSTED = 10000, BLOCKS = 128 };

static int rank, is_warm;
static const char *path;
static atomic_int *turns;
static MPI_Win win;
static long one = 1, words[BATCH];
static MPI_Request requests[POSTED + BATCH];

/* ---- Measuring ---- */

static void report(int calls) {
    char label[64];
    CALLGRIND_TOGGLE_COLLECT;
    snprintf(label, sizeof label, "%s %d", path, calls);
    CALLGRIND_TOGGLE_COLLECT;
    if (is_warm) CALLGRIND_DUMP_STATS_AT(label);
}

/* Runs the statements, which stand for so many calls. */
#define COUNT(calls, ...)     \
    do {                      \
        CALLGRIND_ZERO_STATS; \
        __VA_ARGS__;          \
        report(calls);        \
    } while (0)

#define EACH(i) for (int i = 0; i < BATCH; i++)
#define COUNT_BATCH(...) COUNT(BATCH, EACH(i) { __VA_ARGS__; })

/* A barrier that makes no progress. */
static void meet(void) {
    for (int turn = ++turns[rank]; turns[!rank] < turn;) usleep(50);
}

/* Rank 0 goes on only once rank 1 has had time to enter its next call. */
static void arrive_last(void) {
    meet();
    if (rank == 0) usleep(1000);
}

/* ---- Messages ---- */

static void send_batch(int first_tag, int step) {
    EACH(i) MPI_Send(&one, 1, MPI_LONG, !rank, first_tag + i * step, WORLD);
}

static void receive_batch(void) {
    EACH(i) MPI_Recv(&words[i], 1, MPI_LONG, !rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void send(void) {
    if (rank == 0) COUNT(BATCH, send_batch(0, 0));
    meet();
    if (rank == 1) receive_batch();
}

static void recv(void) {
    if (rank == 1) send_batch(0, 0);
    meet();
    if (rank == 0) COUNT(BATCH, receive_batch());
}

static void start_and_wait(void) {
    EACH(i) MPI_Irecv(&words[i], 1, MPI_LONG, 1, 0, WORLD, &requests[i]);
    EACH(i) MPI_Isend(&one, 1, MPI_LONG, 1, 0, WORLD, &requests[BATCH + i]);
    MPI_Waitall(2 * BATCH, requests, MPI_STATUSES_IGNORE);
}

static void exchange(void) {
    if (rank == 1) send_batch(0, 0);
    meet();
    if (rank == 0) COUNT(BATCH, start_and_wait());
    meet();
    if (rank == 1) receive_batch();
}

static void post_and_wait(void) {
    EACH(i) MPI_Irecv(&words[i], 1, MPI_LONG, 1, BATCH - i, WORLD, &requests[i]);
    MPI_Waitall(BATCH, requests, MPI_STATUSES_IGNORE);
}

/* Each message finds its receive behind many that stay, half of them with a wildcard. */
static void match(void) {
    if (rank == 1) send_batch(1, 1);
    meet();
    if (rank == 0) COUNT(BATCH, post_and_wait());
}

static void post_many(void) {
    for (int i = 0; rank == 0 && i < POSTED; i++)
        MPI_Irecv(NULL, 0, MPI_LONG, i % 2 ? 1 : MPI_ANY_SOURCE, 2 * BATCH + i, WORLD, &requests[BATCH + i]);
}

static void end_many(void) {
    if (rank == 0) MPI_Waitall(POSTED, requests + BATCH, MPI_STATUSES_IGNORE);
    for (int i = 0; rank == 1 && i < POSTED; i++) MPI_Send(NULL, 0, MPI_LONG, 0, 2 * BATCH + i, WORLD);
}

static void pack(void) {
    static double matrix[BLOCKS][3], column[BLOCKS];
    static MPI_Datatype vector = MPI_DATATYPE_NULL;
    if (vector == MPI_DATATYPE_NULL) MPI_Type_vector(BLOCKS, 1, 3, MPI_DOUBLE, &vector), MPI_Type_commit(&vector);
    COUNT_BATCH(MPI_Pack(matrix, 1, vector, column, sizeof column, &(int){0}, WORLD));
}

/* ---- Collectives ---- */

static void barrier(void) {
    arrive_last();
    COUNT(1, MPI_Barrier(WORLD));
}

static void allreduce(void) {
    arrive_last();
    COUNT(1, MPI_Allreduce(&one, words, 1, MPI_LONG, MPI_SUM, WORLD));
}

/* ---- One-sided calls, each from rank 0 to rank 1 ---- */

#define ONE_SIDED(name, ...)               \
    static void name(void) {               \
        if (rank == 1) return;             \
        MPI_Win_lock_all(0, win);          \
        COUNT_BATCH(__VA_ARGS__);          \
        MPI_Win_unlock_all(win);           \
    }

ONE_SIDED(put, MPI_Put(&one, 1, MPI_LONG, 1, 0, 1, MPI_LONG, win))
ONE_SIDED(get, MPI_Get(words, 1, MPI_LONG, 1, 0, 1, MPI_LONG, win))
ONE_SIDED(accumulate, MPI_Accumulate(&one, 1, MPI_LONG, 1, 0, 1, MPI_LONG, MPI_SUM, win))
ONE_SIDED(get_accumulate, MPI_Get_accumulate(&one, 1, MPI_LONG, words, 1, MPI_LONG, 1, 0, 1, MPI_LONG, MPI_MAX, win))
ONE_SIDED(fetch_and_op, MPI_Fetch_and_op(&one, words, MPI_LONG, 1, 0, MPI_SUM, win))
ONE_SIDED(compare_and_swap, MPI_Compare_and_swap(&one, words, words + 1, MPI_LONG, 1, 0, win))
ONE_SIDED(flush, MPI_Win_flush(1, win))
ONE_SIDED(flush_local, MPI_Win_flush_local(1, win))
ONE_SIDED(win_sync, MPI_Win_sync(win))

static void lock_unlock(void) {
    if (rank == 0) COUNT_BATCH(MPI_Win_lock(i % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 1, 0, win), MPI_Win_unlock(1, win));
}

/* ---- The run ---- */

#define PATH(function, ...) {.name = #function, .round = function, __VA_ARGS__}
static const struct path {
    const char *name;
    void (*round)(void), (*begin)(void), (*end)(void);
} PATHS[] = {
    PATH(send), PATH(recv), PATH(exchange), PATH(match, .begin = post_many, .end = end_many), PATH(pack),
    PATH(barrier), PATH(allreduce),
    PATH(put), PATH(get), PATH(accumulate), PATH(get_accumulate), PATH(fetch_and_op), PATH(compare_and_swap),
    PATH(flush), PATH(flush_local), PATH(win_sync), PATH(lock_unlock),
};

static void measure(const struct path *wanted) {
    path = wanted->name;
    if (wanted->begin) wanted->begin();
    for (int round = -WARM_UP; round < ROUNDS; round++) {
        is_warm = round >= 0;
        meet();
        wanted->round();
    }
    meet();
    if (wanted->end) wanted->end();
}

/* A driver that has not started answers by a shorter way. */
static void start_driver(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*init)(unsigned) = driver ? dlsym(driver, "cuInit") : NULL;
    if (!init || init(0) || !MPIX_Query_cuda_support()) fputs("there is no CUDA driver\n", stderr), exit(1);
}

int main(int argc, char **argv) {
    MPI_Win of_turns;
    long *part;
    if (argc < 2) return 2;
    if (!strcmp(argv[1], "gpu")) start_driver();
    MPI_Init_thread(NULL, NULL, strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(WORLD, &rank);
    MPI_Win_allocate(sizeof *part, sizeof *part, MPI_INFO_NULL, WORLD, &part, &win);
    MPI_Win_allocate_shared(sizeof *turns, sizeof *turns, MPI_INFO_NULL, WORLD, &turns, &of_turns);
    *turns = 0;
    turns -= rank;
    MPI_Barrier(WORLD);
    for (int a = 2; a < argc; a++)
        for (size_t i = 0; i < sizeof PATHS / sizeof *PATHS; i++)
            if (!strcmp(argv[a], PATHS[i].name)) measure(&PATHS[i]);
    MPI_Win_free(&of_turns), MPI_Win_free(&win);
    return MPI_Finalize();
}
