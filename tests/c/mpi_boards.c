/* Barriers, allreduces and alltoalls of a communicator that has made enough of them to have a board. */
#include <pthread.h>
#include <unistd.h>

#include "mpi_check.h"

static int has_board(MPI_Comm comm) {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    unsigned long long rounds;
    int index, count;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &count);
    CHECK(MPI_T_pvar_get_index("nm_core.board_rounds", MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    MPI_T_pvar_start(session, handle);
    MPI_Barrier(comm);
    MPI_T_pvar_read(session, handle, &rounds);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return rounds > 0;
}

/* A busy communicator, whose ranks are in the reverse order. */
static MPI_Comm busy(void) {
    MPI_Comm comm;
    MPI_Comm_split(WORLD, 0, -rank, &comm);
    for (int call = 0; call < 20; call++) MPI_Barrier(comm);
    return comm;
}

static MPI_Comm with_board(void) {
    MPI_Comm comm = busy();
    CHECK(has_board(comm));
    return comm;
}

/* The bits of a float whose size varies so much that the order of a sum shows. */
static int noisy(int i) { return (int)((i + 1) * 2654435761u * (2 * rank + 1) >> 4 & 0x87ffffff) | 0x38000000; }

/* Neither commutative nor associative, whatever is claimed. Its operands must be as aligned as their size allows. */
static void mix(void *from, void *into, int *count, MPI_Datatype *type) {
    int size;
    MPI_Type_size(*type, &size);
    CHECK((size_t)from % (size & -size) == 0);
    for (int i = 0; i < size / 4 * *count; i++) ((unsigned *)into)[i] = ((unsigned *)from)[i] * 31 + ((unsigned *)into)[i] * 7 + 1;
}

/* An element of `type` takes up so many `ints`. */
static void compare(MPI_Comm comm, int count, MPI_Datatype type, int ints, MPI_Op op) {
    int n = count * ints, *input = INTS(n, noisy(i)), *expected = malloc(n * sizeof(int));
    for (int in_place = 0; in_place < 2; in_place++) {
        int *by_messages = INTS(n, noisy(i)), *output = INTS(n, noisy(i));
        MPI_Request request;
        MPI_Iallreduce(in_place ? MPI_IN_PLACE : input, by_messages, count, type, op, comm, &request);
        MPI_Allreduce(in_place ? MPI_IN_PLACE : input, output, count, type, op, comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        copy(expected, by_messages, n * sizeof(int));
        HOLDS(output, n, expected[i]);
    }
    HOLDS(input, n, noisy(i));
    free(expected), free_buffers();
}

static void the_bits_are_those_of_messages(void) {
    static const int counts[] = {1, 12, 85, 256, 257, 700, 4096, 4097, 65536, 65537, 200003};
    MPI_Comm comm = with_board();
    MPI_Datatype triple, spaced;
    MPI_Op op, claimed;
    MPI_Type_contiguous(3, MPI_INT, &triple), MPI_Type_commit(&triple);
    MPI_Type_create_resized(MPI_FLOAT, 0, 2 * sizeof(float), &spaced), MPI_Type_commit(&spaced);
    MPI_Op_create(mix, 0, &op), MPI_Op_create(mix, 1, &claimed);
    for (int c = 0; c < LENGTH(counts); c++) {
        compare(comm, counts[c], MPI_FLOAT, 1, MPI_SUM);
        compare(comm, counts[c], triple, 3, c % 2 ? op : claimed);
        compare(comm, counts[c], rank % 2 ? spaced : MPI_FLOAT, 1 + rank % 2, MPI_SUM);
    }
    MPI_Comm_free(&comm);
}

static void wide_elements_stay_aligned(void) {
    static _Alignas(64) int data[2 * 16];
    MPI_Comm comm = with_board();
    MPI_Datatype wide;
    MPI_Op op;
    MPI_Op_create(mix, 0, &op);
    for (int ints = 8; ints <= 16; ints *= 2) {
        MPI_Type_contiguous(ints, MPI_INT, &wide), MPI_Type_commit(&wide);
        for (int count = 1; count <= 2; count++) MPI_Allreduce(MPI_IN_PLACE, data, count, wide, op, comm);
    }
    MPI_Comm_free(&comm);
}

static void every_part_reaches_its_place(void) {
    static const int counts[] = {0, 1, 32, 33, 128, 129, 256, 257, 8193, 40000, 65536, 65537};
    MPI_Comm comm = with_board();
    MPI_Datatype spaced = spaced_int();
    int me = ranks - 1 - rank;
    for (int c = 0; c < 2 * LENGTH(counts); c++) {
        int n = counts[c / 2], out = 1 + (c + rank) % 2, in = 1 + (c / 2 + rank) % 2;
        int *outgoing = INTS(out * n * ranks, (i / out * 16 + me) ^ c), *incoming = INTS(in * n * ranks, -1);
        MPI_Alltoall(outgoing, n, out == 2 ? spaced : MPI_INT, incoming, n, in == 2 ? spaced : MPI_INT, comm);
        HOLDS(incoming, in * n * ranks, i % in ? -1 : ((me * n + i / in % n) * 16 + i / in / n) ^ c);
        free_buffers();
        if (c % 5 == 0) compare(comm, 30000, MPI_FLOAT, 1, MPI_SUM);
    }
    MPI_Comm_free(&comm);
}

static void calls_in_quick_succession_do_not_mix(void) {
    MPI_Comm comms[] = {with_board(), with_board()};
    for (int call = 0; call < 3000; call++) {
        int sum = call * (rank + 1);
        if (call % 7 == 0) MPI_Barrier(comms[0]);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comms[call % 3 == 0]);
        CHECK(sum == call * ranks * (ranks + 1) / 2);
    }
    MPI_Comm_free(&comms[0]), MPI_Comm_free(&comms[1]);
}

static void counts_that_differ_fail_everywhere_and_spoil_nothing(void) {
    MPI_Comm comm = with_board();
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    /* Many ranks reduce little data by messages. */
    int n = ranks > 8 ? 5000 : 2, *sums = INTS(2, i);
    int code = MPI_Allreduce(MPI_IN_PLACE, INTS(n + 1, i), n + (rank == 1), MPI_INT, MPI_SUM, comm);
    FAILS(rank == 1 ? MPI_ERR_ARG : MPI_ERR_TRUNCATE, code);
    FAILS(MPI_SUCCESS, MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_INT, MPI_SUM, comm));
    HOLDS(sums, 2, i * ranks);
    MPI_Comm_free(&comm);
}

static void a_part_with_too_little_room_is_cut_at_its_receiver(void) {
    MPI_Comm comm = with_board();
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    int room = rank == 1 ? 2 : 4, me = ranks - 1 - rank, *incoming = INTS(4 * ranks, -1);
    int code = MPI_Alltoall(INTS(4 * ranks, 100 * me + i % 4), 4, MPI_INT, incoming, room, MPI_INT, comm);
    FAILS(rank == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS, code);
    HOLDS(incoming, 4 * ranks, i < room * ranks ? 100 * (i / room) + i % room : -1);
    MPI_Comm_free(&comm);
}

static void only_few_ranks_that_share_memory_have_one(void) {
    MPI_Comm node;
    int size;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &size);
    for (int call = 0; call < 20; call++) MPI_Barrier(node);
    CHECK(has_board(node) == (size <= 32 && !getenv("BY_NETWORK")));
    MPI_Comm_free(&node);
}

/* Rank 0 comes only once the others, who are waiting for it by then, have taken its long messages. */
static void messages_move_during_the_wait(void) {
    enum { COUNT = 100000 };
    MPI_Comm comm = with_board();
    MPI_Request request = MPI_REQUEST_NULL;
    int *data = INTS(COUNT, rank ? -1 : i);
    if (rank == 0) usleep(100000);
    for (int to = 1; rank == 0 && to < ranks; to++) MPI_Ssend(data, COUNT, MPI_INT, to, 0, WORLD);
    if (rank > 0) MPI_Irecv(data, COUNT, MPI_INT, 0, 0, WORLD, &request);
    MPI_Barrier(comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    HOLDS(data, COUNT, i);
    MPI_Comm_free(&comm);
}

/* The standard does not promise it, but a barrier of messages has this effect, and programs count on it. */
static void one_test_finds_what_was_sent_before_a_barrier(void) {
    enum { BURST = 100 };
    MPI_Comm comm = with_board();
    MPI_Group all, first, rest;
    MPI_Win win;
    int flag, word;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &(int){0}, &first), MPI_Group_excl(all, 1, &(int){0}, &rest);
    for (int round = 0; round < 100; round++) {
        MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, WORLD, &win);
        if (rank == 0) MPI_Win_start(rest, 0, win);
        else MPI_Win_post(first, 0, win);
        MPI_Barrier(comm);
        for (int tag = 0; rank == 0 && round % 2 && tag < BURST; tag++) MPI_Send(NULL, 0, MPI_INT, 1, tag, WORLD);
        if (rank == 0) MPI_Win_complete(win);
        MPI_Barrier(comm);
        if (rank > 0) MPI_Win_test(win, &flag), CHECK(flag);
        for (int tag = 0; rank == 1 && round % 2 && tag < BURST; tag++)
            MPI_Recv(NULL, 0, MPI_INT, 0, tag, WORLD, MPI_STATUS_IGNORE);
        MPI_Win_free(&win);
    }
    MPI_Comm_free(&comm);
}

static void boards_are_few_and_go_with_their_communicators(void) {
    MPI_Comm comms[40];
    for (int c = 0; c < LENGTH(comms); c++) comms[c] = busy();
    CHECK(has_board(comms[0]) && !has_board(comms[LENGTH(comms) - 1]));
    for (int c = 0; c < LENGTH(comms); c++) MPI_Comm_free(&comms[c]);
    comms[0] = with_board();
    MPI_Comm_free(&comms[0]);
}

static void *add_up(void *comm) {
    for (int call = 0; call < 500; call++) {
        int sum = call;
        if (call % 7 == 0) MPI_Barrier(*(MPI_Comm *)comm);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, *(MPI_Comm *)comm);
        CHECK(sum == call * ranks);
    }
    return NULL;
}

static void threads_open_theirs_at_once(void) {
    MPI_Comm comms[3];
    pthread_t threads[LENGTH(comms)];
    for (int t = 0; t < LENGTH(comms); t++) MPI_Comm_dup(WORLD, &comms[t]);
    for (int t = 0; t < LENGTH(comms); t++) pthread_create(&threads[t], NULL, add_up, &comms[t]);
    for (int t = 0; t < LENGTH(comms); t++) pthread_join(threads[t], NULL);
    for (int t = 0; t < LENGTH(comms); t++) CHECK(has_board(comms[t])), MPI_Comm_free(&comms[t]);
}

MAIN(CASE(the_bits_are_those_of_messages), CASE(wide_elements_stay_aligned), CASE(every_part_reaches_its_place),
     CASE(calls_in_quick_succession_do_not_mix), CASE(a_part_with_too_little_room_is_cut_at_its_receiver),
     CASE(only_few_ranks_that_share_memory_have_one), CASE(one_test_finds_what_was_sent_before_a_barrier),
     CASE(counts_that_differ_fail_everywhere_and_spoil_nothing), CASE(messages_move_during_the_wait),
     CASE(boards_are_few_and_go_with_their_communicators), CASE(threads_open_theirs_at_once))
