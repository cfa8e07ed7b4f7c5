/* Windows in shared memory, and what a window costs. On 2 to 16 ranks of one node. */
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "mpi_windows.h"

static int *part_of(MPI_Win win, int member, MPI_Aint *size) {
    int unit, *base;
    MPI_Win_shared_query(win, member, size, &unit, &base);
    CHECK(unit == sizeof(int));
    return base;
}

/* ---- The three rules. Rank 0 acts and hands over to rank 1, which acts in its turn. ---- */

enum sync { POST_START, COMPLETE_WAIT, FENCE, SYNC_MESSAGE, SYNC_FLAG, UNLOCK_LOCK, SYNCS };
enum rule { WRITE_READ, READ_WRITE, WRITE_WRITE };

struct cells {
    int data;
    _Alignas(64) atomic_int round;
};

/* Whatever must come before rank 0 acts. It leaves rank 1 free to run ahead, but for the synchronisation tested. */
static void prepare(enum sync sync, MPI_Group peer, MPI_Win win) {
    if (sync == COMPLETE_WAIT) rank == 0 ? MPI_Win_start(peer, 0, win) : MPI_Win_post(peer, 0, win);
    if (sync == SYNC_MESSAGE || sync == SYNC_FLAG) MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    if (sync == UNLOCK_LOCK && rank == 0) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Barrier(WORLD);
}

static void hand_over(enum sync sync, MPI_Group peer, MPI_Win win, struct cells *cells, int round) {
    if (sync == POST_START) MPI_Win_post(peer, 0, win);
    if (sync == COMPLETE_WAIT) MPI_Win_complete(win);
    if (sync == FENCE) MPI_Win_fence(0, win);
    if (sync == SYNC_MESSAGE) MPI_Win_sync(win), MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    if (sync == SYNC_FLAG) MPI_Win_sync(win), atomic_store_explicit(&cells->round, round, memory_order_relaxed);
    if (sync == UNLOCK_LOCK) MPI_Win_unlock(0, win);
}

static void take_over(enum sync sync, MPI_Group peer, MPI_Win win, struct cells *cells, int round) {
    if (sync == POST_START) MPI_Win_start(peer, 0, win);
    if (sync == COMPLETE_WAIT) MPI_Win_wait(win);
    if (sync == FENCE) MPI_Win_fence(0, win);
    if (sync == SYNC_MESSAGE) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    while (sync == SYNC_FLAG && atomic_load_explicit(&cells->round, memory_order_relaxed) != round) sched_yield();
    if (sync == SYNC_MESSAGE || sync == SYNC_FLAG) MPI_Win_sync(win);
    if (sync == UNLOCK_LOCK) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
}

static void tidy(enum sync sync, MPI_Win win) {
    if (sync == POST_START) rank == 0 ? MPI_Win_wait(win) : MPI_Win_complete(win);
    if (sync == SYNC_MESSAGE || sync == SYNC_FLAG) MPI_Win_unlock_all(win);
    if (sync == UNLOCK_LOCK && rank == 1) MPI_Win_unlock(0, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
}

static void holds_under_each_synchronisation(enum rule rule) {
    enum { ROUNDS = 100 };
    MPI_Comm pair;
    MPI_Comm_split(WORLD, rank < 2, 0, &pair);
    MPI_Win win;
    MPI_Aint size;
    MPI_Group peer = group_of(!rank);
    struct cells *cells;
    MPI_Win_allocate_shared(rank ? 0 : sizeof *cells, sizeof(int), MPI_INFO_NULL, pair, &cells, &win);
    if (rank < 2) cells = (struct cells *)part_of(win, 0, &size);
    for (int round = 1; round <= SYNCS * ROUNDS; round++) {
        enum sync sync = (round - 1) / ROUNDS;
        if (rank >= 2) {
            MPI_Barrier(WORLD);
            continue;
        }
        prepare(sync, peer, win);
        if (rank == 0) {
            /* Now and then so late that rank 1 would surely act first, if nothing held it back. */
            if (round % 25 == 0) usleep(2000);
            if (rule == READ_WRITE) CHECK(cells->data == round - 1);
            else cells->data = rule == WRITE_READ ? round : -round;
            hand_over(sync, peer, win, cells, round);
        } else {
            take_over(sync, peer, win, cells, round);
            if (rule == WRITE_READ) CHECK(cells->data == round);
            else cells->data = round;
        }
        tidy(sync, win);
        CHECK(cells->data == round);
    }
    MPI_Group_free(&peer), MPI_Win_free(&win), MPI_Comm_free(&pair);
}

static void the_write_read_rule(void) { holds_under_each_synchronisation(WRITE_READ); }
static void the_read_write_rule(void) { holds_under_each_synchronisation(READ_WRITE); }
static void the_write_write_rule(void) { holds_under_each_synchronisation(WRITE_WRITE); }

/* Two ranks each store, call MPI_Win_sync, and load what the other stores. Both cannot miss the other's store.
 * Of all reorderings, x86 makes only this one; it shows only while the two run at once. */
static void a_load_does_not_pass_a_store_across_sync(void) {
    enum { ROUNDS = 5000, LINE = 32 };
    static int seen[ROUNDS + 1], theirs[ROUNDS + 1];
    struct window w = window_of(SHARED, INTS(LINE, 0), LINE);
    volatile int *own = w.base, *other = part_of(w.win, !rank, &(MPI_Aint){0});
    MPI_Win_lock_all(MPI_MODE_NOCHECK, w.win);
    MPI_Barrier(WORLD);
    if (rank < 2) {
        for (int round = 1; round <= ROUNDS; round++) *own = round, MPI_Win_sync(w.win), seen[round] = *other;
        MPI_Sendrecv(seen, ROUNDS + 1, MPI_INT, !rank, 0, theirs, ROUNDS + 1, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        for (int round = 1; round <= ROUNDS; round++) CHECK(seen[round] == ROUNDS || theirs[seen[round] + 1] >= round);
    }
    MPI_Win_unlock_all(w.win);
    MPI_Win_free(&w.win);
}

/* ---- Where the parts lie ---- */

static void parts_follow_one_another_unless_gaps_are_allowed(void) {
    for (int has_gaps = 0; has_gaps < 2; has_gaps++) {
        MPI_Info info;
        MPI_Win win;
        MPI_Aint size, unit;
        int *own, *first;
        MPI_Info_create(&info);
        MPI_Info_set(info, "alloc_shared_noncontig", has_gaps ? "true" : "false");
        MPI_Win_allocate_shared_c(rank * sizeof(int), sizeof(int), info, WORLD, &own, &win);
        for (int i = 0; i < rank; i++) own[i] = rank;
        MPI_Win_fence(0, win);
        MPI_Win_shared_query_c(win, MPI_PROC_NULL, &size, &unit, &first);
        CHECK(size == sizeof(int) && unit == sizeof(int) && first == part_of(win, 1, &size));
        for (int member = 0; member < ranks; member++) {
            int *part = part_of(win, member, &size);
            CHECK(size == member * (MPI_Aint)sizeof(int) && (member != rank || part == own));
            CHECK(has_gaps ? (uintptr_t)part % 4096 == 0 : part == first + member * (member - 1) / 2);
            HOLDS(part, member, member);
        }
        MPI_Info_free(&info), MPI_Win_free(&win);
    }
}

static void other_windows_show_what_can_be_addressed(void) {
    MPI_Win win;
    MPI_Aint size;
    int *own, given = 0, is_shared = !getenv("NMAD_DRIVER");
    MPI_Win_allocate_c(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &own, &win);
    *own = rank;
    MPI_Win_fence(0, win);
    int *theirs = part_of(win, next, &size);
    CHECK(is_shared ? size == sizeof(int) && *theirs == next : size == 0);
    MPI_Win_free(&win);
    MPI_Win_create(&given, sizeof given, sizeof given, MPI_INFO_NULL, WORLD, &win);
    CHECK(part_of(win, rank, &size) == &given && size == sizeof given);
    CHECK(!part_of(win, next, &size) && size == 0);
    CHECK(part_of(win, MPI_PROC_NULL, &size) == (rank == 0 ? &given : NULL));
    MPI_Win_free(&win);
}

static void a_target_need_not_call_mpi(void) {
    struct window w = window_of(SHARED, INTS(1, 0), 1);
    int one = 1, old;
    if (rank > 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
        MPI_Fetch_and_op(&one, &old, MPI_INT, 0, 0, MPI_SUM, w.win);
        MPI_Win_unlock(0, w.win);
        CHECK(old < ranks - 1);
    }
    while (atomic_load((atomic_int *)part_of(w.win, 0, &(MPI_Aint){0})) != ranks - 1) usleep(100);
    MPI_Win_free(&w.win);
}

/* Rank 1 raises the flag only once rank 0, which spins on the shared window, has served its access to another. */
static void spinning_on_a_shared_window_makes_progress(void) {
    enum { FLUSH, FLUSH_LOCAL, SYNC, REQUEST, UNLOCK, WAYS };
    struct window shared = window_of(SHARED, INTS(1, 0), 1), other = window_of(CREATED, INTS(1, 0), 1);
    atomic_int *flag = (atomic_int *)part_of(shared.win, 0, &(MPI_Aint){0});
    for (int way = 0, seen; way < WAYS; way++) {
        MPI_Request request;
        MPI_Barrier(WORLD);
        if (rank == 1) {
            usleep(5000);
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, other.win), MPI_Win_unlock(0, other.win);
            ++*flag;
        }
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, shared.win);
        while (rank == 0 && *flag == way) {
            if (way == FLUSH) MPI_Win_flush(0, shared.win);
            if (way == FLUSH_LOCAL) MPI_Win_flush_local_all(shared.win);
            if (way == SYNC) MPI_Win_sync(shared.win);
            if (way == REQUEST) MPI_Rget(&seen, 1, MPI_INT, 0, 0, 1, MPI_INT, shared.win, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
            if (way == UNLOCK) MPI_Win_unlock(0, shared.win), MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, shared.win);
        }
        MPI_Win_unlock(0, shared.win);
    }
    MPI_Win_free(&other.win), MPI_Win_free(&shared.win);
}

/* ---- Costs ---- */

static int entries(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static int shared_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4096];
    int count = 0;
    while (fgets(line, sizeof line, maps)) count += strstr(line, "/memfd:canele") != NULL;
    fclose(maps);
    return count;
}

static void shared_memory_has_no_name_and_goes_with_its_window(void) {
    struct window w = window_of(SHARED, INTS(1, 0), 1);
    MPI_Win_free(&w.win);
    int descriptors = entries("/proc/self/fd"), mappings = shared_mappings();
    w = window_of(SHARED, INTS(1, 0), 1);
    CHECK(entries("/proc/self/fd") == descriptors && shared_mappings() == mappings + 1);
    MPI_Win_free(&w.win);
    CHECK(shared_mappings() == mappings);
}

static void an_idle_window_lets_its_rank_sleep(void) {
    struct window w = window_of(CREATED, INTS(1, 0), 1);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, w.win);
    MPI_Win_unlock(next, w.win);
    MPI_Barrier(WORLD);
    clock_t before = clock();
    if (rank == 0) usleep(400000);
    MPI_Barrier(WORLD);
    CHECK(clock() - before < CLOCKS_PER_SEC / 5);
    MPI_Win_free(&w.win);
}

static long peak_mib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss >> 10;
}

static void a_target_takes_long_accumulates_in_turn(void) {
    enum { MIB = 40, BYTES = MIB << 20 };
    char *data = malloc(BYTES);
    MPI_Win win;
    memset(data, rank > 0, BYTES);
    MPI_Win_create(data, BYTES, 1, MPI_INFO_NULL, WORLD, &win);
    long before = peak_mib();
    MPI_Win_fence(0, win);
    if (rank > 0) MPI_Accumulate(data, BYTES, MPI_BYTE, 0, 0, BYTES, MPI_BYTE, MPI_REPLACE, win);
    else usleep(50000);
    MPI_Win_fence(0, win);
    CHECK(data[0] == 1 && data[BYTES - 1] == 1 && peak_mib() - before < 2 * MIB);
    MPI_Win_free(&win);
    free(data);
}

/* ---- Threads, with THREADS in the environment ---- */

enum { THREADS = 3, TICKETS = 60, BLOCK = 5000 };
static struct window common;
static atomic_int drawn[16 * THREADS * TICKETS];

static void *draw_and_store(void *number) {
    int one = 1, ticket, *block = calloc(2 * BLOCK, sizeof(int));
    MPI_Aint own = at(&common, next, 1 + BLOCK * (intptr_t)number);
    for (int round = 1; round <= TICKETS; round++) {
        MPI_Request request;
        ticket = -1, block[BLOCK - 1] = round;
        MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, at(&common, 0, 0), MPI_SUM, common.win);
        MPI_Put(block, BLOCK, MPI_INT, next, own, BLOCK, MPI_INT, common.win);
        MPI_Win_flush_all(common.win);
        CHECK(ticket >= 0);
        drawn[ticket]++;
        MPI_Rget(block + BLOCK, BLOCK, MPI_INT, next, own, BLOCK, MPI_INT, common.win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(block[2 * BLOCK - 1] == round);
    }
    free(block);
    return NULL;
}

static void threads_share_one_epoch(void) {
    int level;
    MPI_Query_thread(&level);
    int threads = level == MPI_THREAD_MULTIPLE ? THREADS : 1;
    EACH_WINDOW(w, 1 + THREADS * BLOCK, 0) {
        pthread_t others[THREADS];
        common = w;
        memset(drawn, 0, sizeof drawn);
        MPI_Win_lock_all(0, w.win);
        for (intptr_t t = 1; t < threads; t++) CHECK(!pthread_create(&others[t], NULL, draw_and_store, (void *)t));
        draw_and_store(0);
        for (int t = 1; t < threads; t++) pthread_join(others[t], NULL);
        MPI_Win_unlock_all(w.win);
        MPI_Allreduce(MPI_IN_PLACE, drawn, LENGTH(drawn), MPI_INT, MPI_SUM, WORLD);
        for (int i = 0; i < ranks * threads * TICKETS; i++) CHECK(drawn[i] == 1);
    }
}

static void *lock_rank_1(void *win) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, *(MPI_Win *)win);
    MPI_Win_unlock(1, *(MPI_Win *)win);
    return NULL;
}

/* Rank 1 keeps its lock until rank 0 has flushed. */
static void a_flush_does_not_wait_for_the_lock_of_another_thread(void) {
    if (!getenv("THREADS")) {
        if (rank == 0) puts("skipped: it needs THREADS");
        return;
    }
    struct window w = window_of(CREATED, INTS(1, 0), 1);
    pthread_t other;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, w.win);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        CHECK(!pthread_create(&other, NULL, lock_rank_1, &w.win));
        usleep(50000);
        CHECK(!MPI_Win_flush_all(w.win));
    }
    MPI_Barrier(WORLD);
    MPI_Win_unlock(rank, w.win);
    if (rank == 0) pthread_join(other, NULL);
    MPI_Win_free(&w.win);
}

MAIN(CASE(the_write_read_rule), CASE(the_read_write_rule), CASE(the_write_write_rule),
     CASE(a_load_does_not_pass_a_store_across_sync),
     CASE(parts_follow_one_another_unless_gaps_are_allowed), CASE(other_windows_show_what_can_be_addressed),
     CASE(spinning_on_a_shared_window_makes_progress),
     CASE(a_target_need_not_call_mpi), CASE(shared_memory_has_no_name_and_goes_with_its_window),
     CASE(an_idle_window_lets_its_rank_sleep), CASE(a_target_takes_long_accumulates_in_turn),
     CASE(threads_share_one_epoch), CASE(a_flush_does_not_wait_for_the_lock_of_another_thread))
