/* One-sided communication, on every kind of window. On any number of ranks up to 16. */
#include <stdint.h>
#include <unistd.h>

#include "mpi_windows.h"

/* Around each change of route: in the note, eager, and by rendezvous. */
static const int SIZES[] = {1, 512, 513, 5000, 70000};

enum sync { FENCE, GROUPS, EXCLUSIVE, LOCK_ALL, UNCHECKED, SYNCS };

/* Opens an epoch in which each rank accesses the next. */
static void begin(enum sync sync, MPI_Win win) {
    MPI_Group origin = group_of(previous), target = group_of(next);
    if (sync >= EXCLUSIVE) MPI_Barrier(WORLD);
    if (sync == FENCE) MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    if (sync == GROUPS) MPI_Win_post(origin, 0, win), MPI_Win_start(target, 0, win);
    if (sync == EXCLUSIVE) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
    if (sync == LOCK_ALL) MPI_Win_lock_all(0, win);
    if (sync == UNCHECKED) MPI_Win_lock(MPI_LOCK_SHARED, next, MPI_MODE_NOCHECK, win);
    MPI_Group_free(&origin), MPI_Group_free(&target);
}

static void end(enum sync sync, MPI_Win win) {
    if (sync == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    if (sync == GROUPS) MPI_Win_complete(win), MPI_Win_wait(win);
    if (sync == EXCLUSIVE || sync == UNCHECKED) MPI_Win_unlock(next, win);
    if (sync == LOCK_ALL) MPI_Win_unlock_all(win);
    if (sync >= EXCLUSIVE) MPI_Barrier(WORLD), MPI_Win_sync(win);
}

static void each_access_under_each_synchronisation(void) {
    for (enum sync sync = 0; sync < SYNCS; sync++) {
        for (int s = 0; s < LENGTH(SIZES); s++) {
            /* The largest is slow, and takes the same path as the one before but for its route. */
            if (s == LENGTH(SIZES) - 1 && sync != GROUPS) continue;
            const int n = SIZES[s];
            EACH_WINDOW(w, 4 * n + 1, i + rank) {
                int *out = INTS(n, 7 * i + rank), *got = INTS(n + 1, -1), *old = INTS(n + 1, -1);
                begin(sync, w.win);
                MPI_Put(out, n, MPI_INT, next, at(&w, next, 0), n, MPI_INT, w.win);
                MPI_Get(got, n + 1, MPI_INT, next, at(&w, next, n), n, MPI_INT, w.win);
                MPI_Accumulate(out, n, MPI_INT, next, at(&w, next, 2 * n), n, MPI_INT, MPI_SUM, w.win);
                MPI_Get_accumulate(out, n, MPI_INT, old, n, MPI_INT, next, at(&w, next, 3 * n), n, MPI_INT,
                                   MPI_REPLACE, w.win);
                end(sync, w.win);
                HOLDS(got, n + 1, i < n ? n + i + next : -1);
                HOLDS(old, n + 1, i < n ? 3 * n + i + next : -1);
                HOLDS(w.base, 4 * n + 1,
                      (i / n == 0 || i / n == 3 ? 0 : i + rank) + (i / n == 1 || i / n == 4 ? 0 : 7 * (i % n) + previous));
            }
            free_buffers();
        }
    }
}

/* Every other int, from the last to the first. */
static MPI_Datatype backwards(int count) {
    MPI_Datatype type;
    MPI_Type_vector(count, 1, -2, MPI_INT, &type);
    return committed(type);
}

static void derived_types_at_both_ends(void) {
    MPI_Datatype spaced = spaced_int();
    for (int n = 3; n < 10000; n *= 50) {
        EACH_WINDOW(w, 2 * n, -i) {
            int *out = INTS(2 * n, i + rank), *got = INTS(2 * n, 1), *old = INTS(2 * n, 1);
            MPI_Datatype type = backwards(n);
            MPI_Aint last = at(&w, next, 2 * n - 1);
            MPI_Win_fence(0, w.win);
            MPI_Put(out, n, spaced, next, last, 1, type, w.win);
            MPI_Win_fence(0, w.win);
            MPI_Get_accumulate(out, n, spaced, old + 2 * n - 1, 1, type, next, last, 1, type, MPI_SUM, w.win);
            MPI_Win_fence(0, w.win);
            MPI_Get(got, n, spaced, next, last, 1, type, w.win);
            MPI_Type_free(&type);
            MPI_Win_fence(0, w.win);
            HOLDS(old, 2 * n, i % 2 ? 2 * n - 1 - i + rank : 1);
            HOLDS(got, 2 * n, i % 2 ? 1 : 2 * (i + rank));
            HOLDS(w.base, 2 * n, i % 2 ? 2 * (2 * n - 1 - i + previous) : -i);
        }
    }
    MPI_Type_free(&spaced);
}

/* A target remembers fewer layouts than these, and the last is too long for one packet. */
static void many_types_take_turns(void) {
    enum { TYPES = 40, BLOCKS = 30000 };
    static int places[BLOCKS];
    MPI_Datatype types[TYPES], scattered;
    for (int t = 0; t < TYPES; t++) MPI_Type_vector(2, 1, TYPES + t, MPI_INT, &types[t]), MPI_Type_commit(&types[t]);
    for (int b = 0; b < BLOCKS; b++) places[b] = 3 * TYPES + (int)((long)b * 7919 % BLOCKS);
    MPI_Type_create_indexed_block(BLOCKS, 1, places, MPI_INT, &scattered);
    MPI_Type_commit(&scattered);
    EACH_WINDOW(w, 3 * TYPES + BLOCKS, 0) {
        int *ones = INTS(2, 1), *out = INTS(BLOCKS, places[i]);
        MPI_Win_fence(0, w.win);
        for (int step = 0; step < 4 * TYPES; step++) {
            int t = step / 2 % TYPES;
            MPI_Accumulate(ones, 2, MPI_INT, next, at(&w, next, t), 1, types[t], MPI_SUM, w.win);
        }
        MPI_Put(out, BLOCKS, MPI_INT, next, at(&w, next, 0), 1, scattered, w.win);
        MPI_Win_fence(0, w.win);
        HOLDS(w.base, 3 * TYPES + BLOCKS, i >= 3 * TYPES ? i : i < TYPES || i % 2 == 0 ? 4 : 0);
    }
    for (int t = 0; t < TYPES; t++) MPI_Type_free(&types[t]);
    MPI_Type_free(&scattered);
}

static void a_short_origin_changes_the_start_of_its_target(void) {
    MPI_Datatype spaced = spaced_int();
    EACH_WINDOW(w, 12, 10) {
        int *out = INTS(2, 5), *old = INTS(3, 0);
        MPI_Win_fence(0, w.win);
        MPI_Put(out, 2, MPI_INT, next, at(&w, next, 0), 3, spaced, w.win);
        MPI_Get_accumulate(out, 2, MPI_INT, old, 3, MPI_INT, next, at(&w, next, 6), 3, spaced, MPI_PROD, w.win);
        MPI_Put(NULL, 0, MPI_INT, next, at(&w, next, 12), 0, MPI_INT, w.win);
        MPI_Accumulate(NULL, 0, MPI_BYTE, next, at(&w, next, 0), 0, MPI_BYTE, MPI_SUM, w.win);
        MPI_Get(old, 3, MPI_INT, MPI_PROC_NULL, 0, 3, MPI_INT, w.win);
        MPI_Win_fence(0, w.win);
        HOLDS(old, 3, 10);
        HOLDS(w.base, 12, i == 0 || i == 2 ? 5 : i == 6 || i == 8 ? 50 : 10);
    }
    MPI_Type_free(&spaced);
}

static void pairs_keep_their_padding(void) {
    struct pair { double value; int index, padding; };
    EACH_WINDOW(w, 8, 0) {
        struct pair start[2] = {{-1, -1, 77}, {99, 5, 77}}, own[2] = {{rank / 2, rank, 0}, {rank, rank, 0}};
        copy(w.base, start, sizeof start);
        MPI_Win_fence(0, w.win);
        MPI_Accumulate(buffer_of(own, sizeof own), 2, MPI_DOUBLE_INT, 0, at(&w, 0, 0), 2, MPI_DOUBLE_INT, MPI_MAXLOC, w.win);
        MPI_Win_fence(0, w.win);
        copy(own, w.base, sizeof own);
        if (rank == 0) start[0].value = (ranks - 1) / 2, start[0].index = (ranks - 1) / 2 * 2;
        CHECK(!memcmp(own, start, sizeof own));
    }
}

/* Each ticket is drawn once, whether by one call or by a loop of swaps, and long accumulates lose nothing. */
static void atomics_of_all_ranks_do_not_mix(void) {
    enum { ROUNDS = 30, LONG = 700 };
    EACH_WINDOW(w, 2 + LONG, 0) {
        int *ones = INTS(LONG, 1), *cell = INTS(2, 0), drawn[2 * 16 * ROUNDS] = {0};
        MPI_Win_lock_all(0, w.win);
        for (int round = 0; round < ROUNDS; round++) {
            MPI_Accumulate(ones, LONG, MPI_INT, 0, at(&w, 0, 2), LONG, MPI_INT, MPI_SUM, w.win);
            MPI_Fetch_and_op(ones, cell, MPI_INT, 0, at(&w, 0, 0), MPI_SUM, w.win);
            MPI_Win_flush_local(0, w.win);
            drawn[int_at(cell)]++;
            for (int guess = -1, found = 0; guess != found; found = int_at(cell)) {
                guess = found;
                copy(cell, (int[]){guess, guess + 1}, 2 * sizeof(int));
                MPI_Compare_and_swap(cell + 1, cell, cell, MPI_INT, 0, at(&w, 0, 1), w.win);
                MPI_Win_flush(0, w.win);
            }
            drawn[ranks * ROUNDS + int_at(cell)]++;
        }
        MPI_Win_unlock_all(w.win);
        MPI_Allreduce(MPI_IN_PLACE, drawn, LENGTH(drawn), MPI_INT, MPI_SUM, WORLD);
        for (int i = 0; i < 2 * ranks * ROUNDS; i++) CHECK(drawn[i] == 1);
        HOLDS(w.base, 2 + LONG, rank == 0 ? ranks * ROUNDS : 0);
    }
}

/* Sums of one predefined type take a shortcut on a shared window. Those of a derived type, and long ones, do not. */
static void short_and_other_accumulates_exclude_each_other(void) {
    enum { ROUNDS = 300, LONG = 2049 };
    MPI_Datatype spaced = spaced_int();
    EACH_WINDOW(w, LONG, 0) {
        int *ones = INTS(LONG, 1), *old = INTS(LONG, 0);
        MPI_Aint start = at(&w, 0, 0);
        MPI_Win_lock_all(0, w.win);
        for (int round = rank; round < rank + ROUNDS; round++) {
            int n = LONG - round % 2;
            if (round % 3 == 0) MPI_Get_accumulate(ones, n, MPI_INT, old, n, MPI_INT, 0, start, n, MPI_INT, MPI_SUM, w.win);
            if (round % 3 == 1) MPI_Accumulate(ones, 1, MPI_INT, 0, start, 1, spaced, MPI_SUM, w.win);
            if (round % 3 == 2) MPI_Fetch_and_op(ones, old, MPI_INT, 0, start, MPI_SUM, w.win);
            MPI_Win_flush_local(0, w.win);
            if (round % 3 == 0) CHECK(int_at(old + 1) == int_at(old + LONG - 2));
        }
        MPI_Win_unlock_all(w.win);
        MPI_Barrier(WORLD);
        if (rank == 0) HOLDS(w.base, LONG, ranks * ROUNDS / (i == 0 ? 1 : i < LONG - 1 ? 3 : 6));
    }
    MPI_Type_free(&spaced);
}

/* Each call touches just its element, at each width, and may fetch into one of its operands. */
static void single_elements_of_each_width(void) {
    const MPI_Datatype types[] = {MPI_UINT8_T, MPI_INT16_T, MPI_INT32_T, MPI_UINT64_T, MPI_INTEGER16};
    EACH_WINDOW(w, 5 * 5, 0x01010101) {
        MPI_Win_lock_all(0, w.win);
        for (int t = 0; t < LENGTH(types); t++) {
            int *a = INTS(5, 0x02020202), *b = INTS(5, 0x03030303), *old = INTS(5, 0);
            unsigned char found[4][5 * sizeof(int)];
            MPI_Aint cell = at(&w, next, 5 * t);
#define DONE(call) call, MPI_Win_flush(next, w.win)
            DONE(MPI_Fetch_and_op(a, a, types[t], next, cell, MPI_SUM, w.win));       /* It holds 3, and a is 1. */
            DONE(MPI_Compare_and_swap(b, a, old, types[t], next, cell, w.win));       /* No swap, and old is 3. */
            DONE(MPI_Compare_and_swap(a, b, a, types[t], next, cell, w.win));         /* It holds 1, and a is 3. */
            DONE(MPI_Fetch_and_op(NULL, b, types[t], next, cell, MPI_NO_OP, w.win));  /* b is 1. */
            DONE(MPI_Compare_and_swap(old, b, b, types[t], next, cell, w.win));       /* It holds 3. */
            DONE(MPI_Accumulate(a, 1, types[t], next, cell, 1, types[t], MPI_SUM, w.win));
            DONE(MPI_Get(found[3], 5, MPI_INT, next, cell, 5, MPI_INT, w.win));
            copy(found[0], a, sizeof *found), copy(found[1], b, sizeof *found), copy(found[2], old, sizeof *found);
            for (size_t i = 0; i < sizeof *found; i++)
                for (int which = 0; which < LENGTH(found); which++)
                    CHECK(found[which][i] == (i < 1u << t ? "\3\1\3\6" : "\2\3\0\1")[which]);
        }
        MPI_Win_unlock_all(w.win);
    }
}

/* A short accumulate must not overtake a long one. */
static void accumulates_keep_their_order(void) {
    enum { N = 20000 };
    EACH_WINDOW(w, N, 1) {
        int *tens = INTS(N, 10), *three = INTS(1, 3), *seen = INTS(3, 0);
        MPI_Aint start = at(&w, next, 0);
        MPI_Win_lock(MPI_LOCK_SHARED, next, 0, w.win);
        MPI_Accumulate(tens, N, MPI_INT, next, start, N, MPI_INT, MPI_SUM, w.win);
        MPI_Fetch_and_op(three, seen, MPI_INT, next, start, MPI_PROD, w.win);
        MPI_Fetch_and_op(NULL, seen + 1, MPI_INT, next, start, MPI_NO_OP, w.win);
        MPI_Accumulate(tens, N, MPI_INT, next, start, N, MPI_INT, MPI_REPLACE, w.win);
        MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, seen + 2, 1, MPI_INT, next, start, 1, MPI_INT, MPI_NO_OP, w.win);
        MPI_Win_unlock(next, w.win);
        HOLDS(seen, 3, ((int[]){11, 33, 10})[i]);
    }
}

static void an_exclusive_lock_excludes(void) {
    enum { ROUNDS = 20 };
    EACH_WINDOW(w, 2, 0) {
        int *pair = INTS(2, 0);
        for (int round = 0; round < ROUNDS; round++) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
            MPI_Get(pair, 1, MPI_INT, 0, at(&w, 0, 0), 1, MPI_INT, w.win);
            MPI_Win_flush(0, w.win);
            copy(pair, &(int){int_at(pair) + 1}, sizeof(int));
            MPI_Put(pair, 1, MPI_INT, 0, at(&w, 0, 0), 1, MPI_INT, w.win);
            MPI_Win_flush_all(w.win);
            MPI_Put(pair, 1, MPI_INT, 0, at(&w, 0, 1), 1, MPI_INT, w.win);
            MPI_Win_unlock(0, w.win);

            round % 2 ? MPI_Win_lock_all(0, w.win) : MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win);
            MPI_Get(pair, 2, MPI_INT, 0, at(&w, 0, 0), 2, MPI_INT, w.win);
            round % 2 ? MPI_Win_unlock_all(w.win) : MPI_Win_unlock(0, w.win);
            CHECK(int_at(pair) == int_at(pair + 1));
        }
        MPI_Barrier(WORLD);
        HOLDS(w.base, 2, rank == 0 ? ranks * ROUNDS : 0);
    }
}

/* Rank 0 keeps its shared lock until rank 2 has had one too, while rank 1 waits for an exclusive one. */
static void a_waiting_writer_does_not_part_two_readers(void) {
    EACH_WINDOW(w, 1, 0) {
        if (rank == 0) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win);
        MPI_Barrier(WORLD);
        if (rank == 0 && ranks > 2) MPI_Recv(NULL, 0, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win), MPI_Put(INTS(1, 1), 1, MPI_INT, 0, at(&w, 0, 0), 1, MPI_INT, w.win);
        if (rank == 2) usleep(20000), MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win), MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
        HOLDS(w.base, 1, 0);
        if (rank < 3) MPI_Win_unlock(0, w.win);
        MPI_Barrier(WORLD);
        HOLDS(w.base, 1, rank == 0 && ranks > 1);
    }
}

static void requests_complete_one_access_each(void) {
    for (int n = 1; n < 30000; n *= 150) {
        EACH_WINDOW(w, 4 * n, i) {
            int *out = INTS(n, rank), *got = INTS(n, -1), *old = INTS(n, -1), is_done;
            MPI_Request requests[4];
            MPI_Win_lock_all(0, w.win);
            MPI_Rput(out, n, MPI_INT, next, at(&w, next, 0), n, MPI_INT, w.win, &requests[0]);
            MPI_Rget(got, n, MPI_INT, next, at(&w, next, n), n, MPI_INT, w.win, &requests[1]);
            MPI_Raccumulate(out, n, MPI_INT, next, at(&w, next, 2 * n), n, MPI_INT, MPI_SUM, w.win, &requests[2]);
            MPI_Rget_accumulate(out, n, MPI_INT, old, n, MPI_INT, next, at(&w, next, 3 * n), n, MPI_INT, MPI_SUM, w.win,
                                &requests[3]);
            MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
            HOLDS(got, n, n + i);
            MPI_Win_flush_local_all(w.win);
            HOLDS(old, n, 3 * n + i);
            copy(out, got, n * sizeof(int));
            MPI_Testall(4, requests, &is_done, MPI_STATUSES_IGNORE);
            CHECK(is_done);
            MPI_Win_unlock_all(w.win);
            MPI_Barrier(WORLD);
            HOLDS(w.base, 4 * n, i < n ? previous : i < 2 * n ? i : i + previous);
        }
    }
}

static void large_count_forms(void) {
    int *base = INTS(8, 1), *out = INTS(1, 5), *got = INTS(4, 0);
    MPI_Request requests[4];
    MPI_Win win;
    MPI_Win_create_c(base, 8 * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
    MPI_Put_c(out, 1, MPI_INT, next, 0, 1, MPI_INT, win);
    MPI_Rput_c(out, 1, MPI_INT, next, 1, 1, MPI_INT, win, &requests[0]);
    MPI_Get_c(got, 1, MPI_INT, next, 2, 1, MPI_INT, win);
    MPI_Rget_c(got + 1, 1, MPI_INT, next, 3, 1, MPI_INT, win, &requests[1]);
    MPI_Accumulate_c(out, 1, MPI_INT, next, 4, 1, MPI_INT, MPI_SUM, win);
    MPI_Raccumulate_c(out, 1, MPI_INT, next, 5, 1, MPI_INT, MPI_SUM, win, &requests[2]);
    MPI_Get_accumulate_c(out, 1, MPI_INT, got + 2, 1, MPI_INT, next, 6, 1, MPI_INT, MPI_SUM, win);
    MPI_Rget_accumulate_c(out, 1, MPI_INT, got + 3, 1, MPI_INT, next, 7, 1, MPI_INT, MPI_SUM, win, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    MPI_Win_unlock(next, win);
    MPI_Win_free(&win);
    HOLDS(got, 4, 1);
    HOLDS(base, 8, i < 2 ? 5 : i < 4 ? 1 : 6);
}

/* The token goes round while each rank waits in a different way, none of which blocks. */
static void spinning_serves_the_others(void) {
    EACH_WINDOW(w, 5, 0) {
        int *one = INTS(1, 1), *seen = INTS(1, 0), is_done = 0;
        MPI_Request request;
        for (int way = 0; way < 4; way++) {
            MPI_Aint own = at(&w, rank, way);
            MPI_Win_lock_all(0, w.win);
            for (int turn = 0; turn < 2; turn++) {
                if (turn == (rank > 0)) {
                    MPI_Accumulate(one, 1, MPI_INT, next, at(&w, next, way), 1, MPI_INT, MPI_REPLACE, w.win);
                    MPI_Win_flush(next, w.win);
                    continue;
                }
                do {
                    if (way == 0) MPI_Win_sync(w.win), copy(seen, w.base, sizeof(int));
                    if (way == 1) MPI_Fetch_and_op(NULL, seen, MPI_INT, rank, own, MPI_NO_OP, w.win), MPI_Win_flush(rank, w.win);
                    if (way == 2) MPI_Rget(seen, 1, MPI_INT, rank, own, 1, MPI_INT, w.win, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
                    if (way == 3) MPI_Win_unlock_all(w.win), MPI_Win_lock_all(0, w.win), copy(seen, w.base + 3, sizeof(int));
                } while (!int_at(seen));
            }
            MPI_Win_unlock_all(w.win);
        }
        MPI_Barrier(WORLD);
        begin(GROUPS, w.win);
        MPI_Put(one, 1, MPI_INT, next, at(&w, next, 4), 1, MPI_INT, w.win);
        MPI_Win_complete(w.win);
        while (!is_done) MPI_Win_test(w.win, &is_done);
        HOLDS(w.base, 5, 1);
    }
}

/* More than an origin keeps under way. The buffers are on the host, since a device would only add time. */
static void an_epoch_may_be_long(void) {
    enum { N = 2500 };
    static int cells[N + 1], got[N];
    for (int i = 0; i < N; i++) cells[i] = i;
    struct window w = window_of(CREATED, cells, N + 1);
    MPI_Win_fence(0, w.win);
    if (rank == 1) usleep(100000);
    for (int i = 0; i < N; i++) {
        MPI_Get(got + i, 1, MPI_INT, next, i, 1, MPI_INT, w.win);
        MPI_Accumulate(cells + i, 1, MPI_INT, next, N, 1, MPI_INT, MPI_SUM, w.win);
    }
    MPI_Win_fence(0, w.win);
    for (int i = 0; i < N; i++) CHECK(got[i] == i);
    CHECK(cells[N] == N * (N - 1) / 2);
    MPI_Win_free(&w.win);
}

static void a_dynamic_window_grows_and_shrinks(void) {
    int *first = INTS(2, 0), *second = INTS(2, 0), *out = INTS(4, i + 1);
    MPI_Aint own[2], theirs[2];
    MPI_Datatype both;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK(!MPI_Win_attach(win, first, 8) && !MPI_Win_attach(win, second, 8) && !MPI_Win_attach(win, NULL, 0));
    FAILS(MPI_ERR_RMA_ATTACH, MPI_Win_attach(win, first + 1, 4));
    FAILS(MPI_ERR_SIZE, MPI_Win_attach(win, out, -1));
    FAILS(MPI_ERR_BASE, MPI_Win_detach(win, first + 1));
    FAILS(MPI_ERR_RMA_FLAVOR, MPI_Win_shared_query(win, 0, own, &(int){0}, &(void *){0}));
    MPI_Get_address(first, &own[0]), MPI_Get_address(second, &own[1]);
    MPI_Sendrecv(own, 2, MPI_AINT, previous, 0, theirs, 2, MPI_AINT, next, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_create_hindexed_block(2, 2, theirs, MPI_INT, &both);
    MPI_Type_commit(&both);
    MPI_Win_fence(0, win);
    CHECK(!MPI_Put(out, 4, MPI_INT, next, 0, 1, both, win) && !MPI_Win_fence(0, win));
    CHECK(!MPI_Win_detach(win, second) && !MPI_Win_detach(win, NULL) && !MPI_Win_fence(0, win));
    int code = MPI_Put(INTS(4, 0), 4, MPI_INT, next, 0, 1, both, win);
    FAILS(MPI_ERR_RMA_RANGE, code | MPI_Win_fence(0, win));
    HOLDS(first, 2, i + 1);
    HOLDS(second, 2, i + 3);
    CHECK(!MPI_Win_free(&win));
    MPI_Type_free(&both);
}

/* The call fails; or, where only the target can tell, the one that completes it. */
#define STRAYS(call)                                   \
    do {                                               \
        int early = call, late = MPI_Win_flush(next, w.win); \
        CHECK(!early != !late);                        \
        FAILS(MPI_ERR_RMA_RANGE, early | late);        \
    } while (0)

static void an_access_outside_the_window_changes_nothing(void) {
    enum { N = 9000 };
    MPI_Datatype reversed = backwards(2);
    EACH_WINDOW(w, N, 3) {
        int *out = INTS(N, 8), *got = INTS(N, -1);
        MPI_Request request;
        MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
        MPI_Win_lock_all(0, w.win);
        for (int n = 1; n <= N; n += N - 1) {
            MPI_Aint late_start = at(&w, next, N - n + 1);
            STRAYS(MPI_Put(out, n, MPI_INT, next, late_start, n, MPI_INT, w.win));
            STRAYS(MPI_Get(got, n, MPI_INT, next, late_start, n, MPI_INT, w.win));
            STRAYS(MPI_Accumulate(out, n, MPI_INT, next, late_start, n, MPI_INT, MPI_SUM, w.win));
            STRAYS(MPI_Get_accumulate(out, n, MPI_INT, got, n, MPI_INT, next, late_start, n, MPI_INT, MPI_SUM, w.win));
        }
        STRAYS(MPI_Put(out, 2, MPI_INT, next, at(&w, next, 1), 1, reversed, w.win));
        STRAYS(MPI_Put(out, 1, MPI_INT, next, INT64_MAX, 1, MPI_INT, w.win));
        STRAYS(MPI_Put(out, 1, MPI_INT, next, INT64_C(1) << 62, 1, MPI_INT, w.win));
        int code = MPI_Rget(got, 1, MPI_INT, next, at(&w, next, N), 1, MPI_INT, w.win, &request);
        FAILS(MPI_ERR_RMA_RANGE, code | MPI_Wait(&request, MPI_STATUS_IGNORE));
        FAILS(w.kind == DYNAMIC ? MPI_ERR_RMA_RANGE : MPI_ERR_DISP,
              MPI_Get(got, 1, MPI_INT, rank, -1, 1, MPI_INT, w.win));
        HOLDS(got, N, -1);
        CHECK(!MPI_Accumulate(INTS(N, 1), N, MPI_INT, next, at(&w, next, 0), N, MPI_INT, MPI_SUM, w.win));
        CHECK(!MPI_Win_unlock_all(w.win));
        MPI_Barrier(WORLD);
        HOLDS(w.base, N, 4);
    }
    MPI_Type_free(&reversed);
}

static void refuses_calls_out_of_their_epoch(enum kind kind) {
    struct window w = window_of(kind, INTS(1, 0), 1);
    MPI_Win win = w.win;
    int *one = INTS(1, 1), flag;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
#define UNTIMELY(call) FAILS(MPI_ERR_RMA_SYNC, call)
#define PUT(target) MPI_Put(one, 1, MPI_INT, target, 0, 1, MPI_INT, win)
    UNTIMELY(PUT(next));
    UNTIMELY(MPI_Win_unlock(next, win));
    UNTIMELY(MPI_Win_unlock_all(win));
    UNTIMELY(MPI_Win_flush(next, win));
    UNTIMELY(MPI_Win_flush_local_all(win));
    UNTIMELY(MPI_Win_complete(win));
    UNTIMELY(MPI_Win_wait(win));
    UNTIMELY(MPI_Win_test(win, &flag));

    CHECK(!MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win));
    UNTIMELY(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win));
    UNTIMELY(MPI_Win_lock_all(0, win));
    UNTIMELY(MPI_Win_start(MPI_GROUP_EMPTY, 0, win));
    UNTIMELY(MPI_Win_fence(0, win));
    UNTIMELY(MPI_Win_free(&win));
    if (ranks > 1) UNTIMELY(PUT(rank));
    CHECK(!MPI_Win_unlock(next, win) && !MPI_Win_lock_all(0, win));
    UNTIMELY(MPI_Win_unlock(next, win));
    UNTIMELY(MPI_Win_post(MPI_GROUP_EMPTY, 0, win));
    CHECK(!MPI_Win_unlock_all(win) && !MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win));
    UNTIMELY(MPI_Win_post(MPI_GROUP_EMPTY, 0, win));
    CHECK(!MPI_Win_unlock(rank, win) && !MPI_Win_start(MPI_GROUP_EMPTY, 0, win) && !MPI_Win_post(MPI_GROUP_EMPTY, 0, win));
    UNTIMELY(PUT(next));
    UNTIMELY(MPI_Win_post(MPI_GROUP_EMPTY, 0, win));
    CHECK(!MPI_Win_complete(win));
    UNTIMELY(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win));
    UNTIMELY(MPI_Win_lock_all(0, win));
    UNTIMELY(MPI_Win_free(&win));
    CHECK(!MPI_Win_wait(win));
    HOLDS(w.base, 1, 0);

    CHECK(!MPI_Win_fence(0, win) && !PUT(next));
    UNTIMELY(MPI_Win_lock_all(0, win));
    UNTIMELY(MPI_Win_free(&win));
    CHECK(!MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    UNTIMELY(PUT(next));
    HOLDS(w.base, 1, 1);
    CHECK(!MPI_Win_free(&win) && win == MPI_WIN_NULL);
}

static void calls_out_of_their_epoch_are_refused(void) {
    refuses_calls_out_of_their_epoch(CREATED), refuses_calls_out_of_their_epoch(ALLOCATED);
}

static void never_called(void *from, void *into, int *count, MPI_Datatype *type) {
    CHECK(!from && !into && !count && !type);
}

static void refuses_bad_arguments(enum kind kind) {
    struct window w = window_of(kind, INTS(4, 0), 4);
    MPI_Win win = w.win, other;
    MPI_Datatype two, spaced = spaced_int();
    MPI_Op op;
    int *data = INTS(8, 1), *base;
    MPI_Type_contiguous(2, MPI_INT, &two);
    MPI_Op_create(never_called, 1, &op);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_SIZE, MPI_Win_create(data, -1, 1, MPI_INFO_NULL, WORLD, &other));
    FAILS(MPI_ERR_BASE, MPI_Win_create(NULL, 4, 1, MPI_INFO_NULL, WORLD, &other));
    FAILS(MPI_ERR_DISP, MPI_Win_allocate(4, 0, MPI_INFO_NULL, WORLD, &base, &other));
    FAILS(MPI_ERR_NO_MEM, MPI_Win_allocate(rank ? 4 : INT64_MAX, 1, MPI_INFO_NULL, WORLD, &base, &other));
    if (on_one_node()) FAILS(MPI_ERR_NO_MEM, MPI_Win_allocate_shared(INT64_MAX, 1, MPI_INFO_NULL, WORLD, &base, &other));
    else FAILS(MPI_ERR_RMA_SHARED, MPI_Win_allocate_shared(4, 1, MPI_INFO_NULL, WORLD, &base, &other));
    CHECK(other == MPI_WIN_NULL);
    FAILS(MPI_ERR_WIN, MPI_Win_fence(0, other));
    FAILS(MPI_ERR_RMA_FLAVOR, MPI_Win_attach(win, data, 4));
    FAILS(MPI_ERR_ASSERT, MPI_Win_fence(MPI_MODE_NOCHECK, win));
    FAILS(MPI_ERR_LOCKTYPE, MPI_Win_lock(0, 0, 0, win));
    FAILS(MPI_ERR_RANK, MPI_Win_lock(MPI_LOCK_SHARED, ranks, 0, win));

    MPI_Win_fence(0, win);
    FAILS(MPI_ERR_RANK, MPI_Put(data, 1, MPI_INT, ranks, 0, 1, MPI_INT, win));
    FAILS(MPI_ERR_BUFFER, MPI_Put(NULL, 1, MPI_INT, next, 0, 1, MPI_INT, win));
    FAILS(MPI_ERR_COUNT, MPI_Put(data, 1, MPI_INT, next, 0, -1, MPI_INT, win));
    FAILS(MPI_ERR_COUNT, MPI_Put_c(data, 1, MPI_INT, next, 0, INT64_MAX, MPI_INT, win));
    FAILS(MPI_ERR_TYPE, MPI_Put(data, 2, MPI_INT, next, 0, 1, two, win));
    FAILS(MPI_ERR_TRUNCATE, MPI_Put(data, 2, MPI_INT, next, 0, 1, MPI_INT, win));
    FAILS(MPI_ERR_TRUNCATE, MPI_Get(data, 1, MPI_INT, next, 0, 2, MPI_INT, win));
    FAILS(MPI_ERR_OP, MPI_Accumulate(data, 1, MPI_INT, next, 0, 1, MPI_INT, op, win));
    FAILS(MPI_ERR_OP, MPI_Accumulate(data, 1, MPI_INT, next, 0, 1, MPI_INT, MPI_NO_OP, win));
    FAILS(MPI_ERR_OP, MPI_Accumulate(data, 1, MPI_FLOAT, next, 0, 1, MPI_FLOAT, MPI_BOR, win));
    FAILS(MPI_ERR_TYPE, MPI_Accumulate(data, 1, MPI_FLOAT, next, 0, 1, MPI_INT, MPI_SUM, win));
    FAILS(MPI_ERR_TYPE, MPI_Accumulate(data, 1, MPI_FLOAT, next, 0, 1, MPI_INT, MPI_REPLACE, win));
    FAILS(MPI_ERR_TYPE, MPI_Get_accumulate(data, 1, MPI_INT, data + 2, 1, MPI_FLOAT, next, 0, 1, MPI_INT, MPI_SUM, win));
    FAILS(MPI_ERR_TYPE, MPI_Get_accumulate(NULL, 0, MPI_INT, data + 2, 1, MPI_FLOAT, next, 0, 1, MPI_INT, MPI_NO_OP, win));
    CHECK(!MPI_Accumulate(INTS(1, 0), sizeof(int), MPI_BYTE, next, 3, 1, MPI_INT, MPI_REPLACE, win));
    FAILS(MPI_ERR_TYPE, MPI_Compare_and_swap(data, data + 1, data + 2, MPI_FLOAT, next, 0, win));
    MPI_Type_commit(&two);
    FAILS(MPI_ERR_TYPE, MPI_Fetch_and_op(data, data + 2, two, next, 0, MPI_SUM, win));
#ifdef EMULATED_GPU
    /* These run off the end of the device's allocation. */
    FAILS(MPI_ERR_BUFFER, MPI_Get(data + 7, 2, MPI_INT, next, 0, 2, MPI_INT, win));
    FAILS(MPI_ERR_BUFFER, MPI_Get_accumulate(data + 7, 2, MPI_INT, data, 2, MPI_INT, next, 0, 2, MPI_INT, MPI_SUM, win));
#endif
    CHECK(!MPI_Get(data, 2, spaced, next, 0, 1, two, win) && !MPI_Win_fence(0, win));
    HOLDS(data + 2, 6, i > 0);
    HOLDS(w.base, 4, 0);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Type_free(&two), MPI_Type_free(&spaced), MPI_Op_free(&op), MPI_Win_free(&win);
}

static void bad_arguments_are_refused(void) { refuses_bad_arguments(CREATED), refuses_bad_arguments(ALLOCATED); }

static int hint_is(MPI_Win win, const char *key, const char *expected) {
    MPI_Info info;
    char value[64];
    int found;
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, key, sizeof value - 1, value, &found);
    MPI_Info_free(&info);
    return expected ? found && !strcmp(value, expected) : !found;
}

/* Each rank asks for another alignment. Of parts that follow one another, only the first with bytes can have it. */
static void allocated_parts_are_aligned_as_asked(void) {
    enum { APART, WITH_GAPS, IN_ONE_RUN, WAYS };
    const int alignment = 1 << (23 - rank % 3), first = ranks > 1, count = rank < first ? 0 : 1500;
    char asked[16];
    sprintf(asked, "%d", alignment);
    for (int way = APART, ways = on_one_node() ? WAYS : WITH_GAPS; way < ways; way++) {
        MPI_Info info;
        MPI_Win win;
        int *base, *out = INTS(1500, i + next);
        MPI_Info_create(&info);
        MPI_Info_set(info, "mpi_minimum_memory_alignment", asked);
        MPI_Info_set(info, "alloc_shared_noncontig", way == WITH_GAPS ? "true" : "false");
        (way == APART ? MPI_Win_allocate : MPI_Win_allocate_shared)(count * sizeof(int), sizeof(int), info, WORLD, &base, &win);
        if (way != IN_ONE_RUN || rank == first) CHECK((uintptr_t)base % alignment == 0);
        if (way != IN_ONE_RUN) CHECK(hint_is(win, "mpi_minimum_memory_alignment", asked));
        MPI_Win_fence(0, win);
        if (next >= first) MPI_Put(out, 1500, MPI_INT, next, 0, 1500, MPI_INT, win);
        MPI_Win_fence(0, win);
        if (count) HOLDS(base, count, i + rank);
        MPI_Info_free(&info), MPI_Win_free(&win);
    }
}

static void a_window_describes_itself(void) {
    const int flavors[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_SHARED};
    EACH_WINDOW(w, rank + 1, 0) {
        int *base, *unit, *flavor, *model, found[5], length, order, is_dynamic = w.kind == DYNAMIC;
        MPI_Aint *size;
        MPI_Win_get_attr(w.win, MPI_WIN_BASE, &base, &found[0]);
        MPI_Win_get_attr(w.win, MPI_WIN_SIZE, &size, &found[1]);
        MPI_Win_get_attr(w.win, MPI_WIN_DISP_UNIT, &unit, &found[2]);
        MPI_Win_get_attr(w.win, MPI_WIN_CREATE_FLAVOR, &flavor, &found[3]);
        MPI_Win_get_attr(w.win, MPI_WIN_MODEL, &model, &found[4]);
        for (int i = 0; i < LENGTH(found); i++) CHECK(found[i]);
        CHECK(base == (is_dynamic ? MPI_BOTTOM : w.base) && *size == (is_dynamic ? 0 : 4 * (rank + 1)));
        CHECK(*unit == (is_dynamic ? 1 : 4) && *flavor == flavors[w.kind] && *model == MPI_WIN_UNIFIED);

        char name[MPI_MAX_OBJECT_NAME];
        MPI_Win_get_name(MPI_WIN_NULL, name, &length);
        CHECK(!strcmp(name, "MPI_WIN_NULL"));
        MPI_Win_get_name(w.win, name, &length);
        CHECK(length == 0);
        MPI_Win_set_name(w.win, "bay");
        MPI_Win_get_name(w.win, name, &length);
        CHECK(length == 3 && !strcmp(name, "bay"));

        MPI_Group group, all;
        MPI_Win_get_group(w.win, &group), MPI_Comm_group(WORLD, &all);
        MPI_Group_compare(group, all, &order);
        CHECK(order == MPI_IDENT);
        MPI_Group_free(&group), MPI_Group_free(&all);

        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "accumulate_ordering", "rar,waw");
        MPI_Info_set(info, "no_locks", "perhaps");
        MPI_Info_set(info, "colour", "green");
        MPI_Win_set_info(w.win, info);
        MPI_Info_free(&info);
        CHECK(hint_is(w.win, "accumulate_ordering", "rar,waw") && hint_is(w.win, "no_locks", "false"));
        CHECK(hint_is(w.win, "colour", NULL));
    }
}

MAIN(CASE(each_access_under_each_synchronisation), CASE(derived_types_at_both_ends), CASE(many_types_take_turns),
     CASE(a_short_origin_changes_the_start_of_its_target), CASE(pairs_keep_their_padding),
     CASE(short_and_other_accumulates_exclude_each_other), CASE(single_elements_of_each_width),
     CASE(atomics_of_all_ranks_do_not_mix), CASE(accumulates_keep_their_order), CASE(an_exclusive_lock_excludes),
     CASE(a_waiting_writer_does_not_part_two_readers), CASE(allocated_parts_are_aligned_as_asked),
     CASE(requests_complete_one_access_each), CASE(large_count_forms), CASE(spinning_serves_the_others),
     CASE(an_epoch_may_be_long), CASE(a_dynamic_window_grows_and_shrinks),
     CASE(an_access_outside_the_window_changes_nothing), CASE(calls_out_of_their_epoch_are_refused),
     CASE(bad_arguments_are_refused), CASE(a_window_describes_itself))
