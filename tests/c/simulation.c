/* Programs for a simulated platform. The first argument names one, and rank 0 prints its times in seconds. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "mpi_check.h"

static double began;

static void print_time(double divisor) {
    if (rank == 0) printf("%.9f\n", (MPI_Wtime() - began) / divisor);
}

static char *pattern(int bytes) {
    char *buffer = malloc(bytes + 1);
    for (int i = 0; i < bytes; i++) buffer[i] = rank == 0 ? (char)(i % 251) : 0;
    return buffer;
}

static void check_pattern(const char *buffer, int bytes) {
    for (int i = 0; i < bytes; i++) CHECK(buffer[i] == (char)(i % 251));
}

/* Half of a round trip between the first two ranks, for each size. */
static void ping_pong(char **sizes) {
    for (; *sizes && rank < 2; sizes++) {
        int bytes = atoi(*sizes);
        char *buffer = pattern(bytes);
        began = MPI_Wtime();
        if (rank == 0) MPI_Send(buffer, bytes, MPI_BYTE, 1, 0, WORLD);
        MPI_Recv(buffer, bytes, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(buffer, bytes, MPI_BYTE, 0, 0, WORLD);
        print_time(2);
        check_pattern(buffer, bytes);
    }
}

/* Every other rank sends to rank 0 at once. */
static void funnel(int bytes) {
    MPI_Request *requests = calloc(ranks, sizeof *requests);
    if (rank > 0) MPI_Send(pattern(bytes), bytes, MPI_BYTE, 0, 0, WORLD);
    for (int peer = 1; rank == 0 && peer < ranks; peer++)
        MPI_Irecv(pattern(bytes), bytes, MPI_BYTE, peer, 0, WORLD, &requests[peer - 1]);
    if (rank == 0) MPI_Waitall(ranks - 1, requests, MPI_STATUSES_IGNORE);
    print_time(1);
}

/* The time at which the last rank has the bytes. */
static void broadcast(int bytes) {
    char *buffer = pattern(bytes);
    MPI_Bcast(buffer, bytes, MPI_BYTE, 0, WORLD);
    double took = MPI_Wtime() - began, longest;
    check_pattern(buffer, bytes);
    MPI_Reduce(&took, &longest, 1, MPI_DOUBLE, MPI_MAX, 0, WORLD);
    if (rank == 0) printf("%.9f\n", longest);
}

/* Rank 1 sends at 1 ms, 2 ms and 3 ms by its clock, and rank 0 waits in three ways. */
static void polls(void) {
    int word = 0, flag = 0;
    for (int round = 1; rank == 1 && round <= 3; round++) {
        while (MPI_Wtime() < round * 1e-3) {}
        MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD);
    }
    if (rank != 0) return;
    MPI_Request request;
    MPI_Irecv(&word, 1, MPI_INT, 1, 0, WORLD, &request);
    while (!flag) MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    print_time(1);
    for (flag = 0; !flag;) MPI_Iprobe(1, 0, WORLD, &flag, MPI_STATUS_IGNORE);
    print_time(1);
    MPI_Recv(&word, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    while (MPI_Wtime() < 4e-3) {}
    MPI_Iprobe(1, 0, WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(flag);
    print_time(1);
    MPI_Recv(&word, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
}

/* Uses 20 ms of the real processor. */
static void compute(void) {
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 50;) {}
    print_time(1);
}

/* 5000 polls, each after a little work. They take no longer than the processor did. */
static void work_and_poll(void) {
    clock_t first = clock();
    for (int round = 0, found; round < 5000; round++) {
        for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 50000;) {}
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
    CHECK(MPI_Wtime() > 0.09 && MPI_Wtime() < 0.001 + (double)(clock() - first) / CLOCKS_PER_SEC);
}

/* Rank 1 sleeps for a minute in four ways, and rank 0 times that by three clocks. */
static void clocks(void) {
    struct timespec until;
    struct timeval first, last;
    clock_gettime(CLOCK_MONOTONIC, &until);
    gettimeofday(&first, NULL);
    struct timespec start = until;
    if (rank == 1) {
        until.tv_sec += 50;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
        sleep(9), usleep(750000), nanosleep(&(struct timespec){.tv_nsec = 250000000}, NULL);
    }
    MPI_Barrier(WORLD);
    print_time(1);
    clock_gettime(CLOCK_MONOTONIC, &until);
    gettimeofday(&last, NULL);
    if (rank > 0) return;
    printf("%.9f\n", until.tv_sec - start.tv_sec + (until.tv_nsec - start.tv_nsec) * 1e-9);
    printf("%.6f\n", last.tv_sec - first.tv_sec + (last.tv_usec - first.tv_usec) * 1e-6);
}

/* The program sleeps for 1 ms, and then a library for 2 ms. */
static void nap_in(const char *library) {
    usleep(1000);
    void (*nap)(void) = (void (*)(void))dlsym(dlopen(library, RTLD_NOW), "nap");
    nap();
    print_time(1);
}

/* What would go through shared memory on a real machine: barriers that earn a board, and a window. */
static void shortcuts(void) {
    for (int round = 0; round < 100; round++) MPI_Barrier(WORLD);
    print_time(100);
    int *base, word;
    MPI_Win window;
    MPI_Win_allocate(sizeof *base, 1, MPI_INFO_NULL, WORLD, &base, &window);
    *base = 7 + rank;
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    began = MPI_Wtime();
    MPI_Get(&word, 1, MPI_INT, next, 0, 1, MPI_INT, window);
    MPI_Win_flush(next, window);
    print_time(1);
    CHECK(word == 7 + next);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

/* Rank 0 prints the order in which the ranks' unequal messages come. */
static void race(void) {
    int bytes = 1000 * (1 + rank * 7 % 5), most = 100000;
    char *buffer = pattern(most);
    for (int round = 0; round < 3; round++) {
        if (rank > 0) MPI_Send(buffer, bytes, MPI_BYTE, 0, round, WORLD);
        for (int peer = 1; rank == 0 && peer < ranks; peer++) {
            MPI_Status status;
            MPI_Recv(buffer, most, MPI_BYTE, MPI_ANY_SOURCE, round, WORLD, &status);
            printf("%d at %.9f\n", status.MPI_SOURCE, MPI_Wtime());
        }
        MPI_Allreduce(MPI_IN_PLACE, buffer, most, MPI_BYTE, MPI_BXOR, WORLD);
    }
}

static void hosts(void) {
    static int calls;
    char name[MPI_MAX_PROCESSOR_NAME];
    int length;
    calls++;
    MPI_Barrier(WORLD);
    MPI_Get_processor_name(name, &length);
    printf("%d on %s has %d\n", rank, name, calls);
}

static void deadlock(int is_polled) {
    int word = 0, flag = 0;
    if (rank == 0) MPI_Ssend(&word, 1, MPI_INT, 1, 5, WORLD);
    if (rank == 1 && !is_polled) MPI_Recv(&word, 1, MPI_INT, 0, 6, WORLD, MPI_STATUS_IGNORE);
    while (rank == 1 && !flag) MPI_Iprobe(0, 6, WORLD, &flag, MPI_STATUS_IGNORE);
    if (rank == 2) MPI_Barrier(WORLD);
}

static void *send_late(void *word) {
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    MPI_Send(word, 1, MPI_INT, next, 0, WORLD);
    return NULL;
}

/* Every rank waits while its other thread has yet to send. */
static void threads(void) {
    pthread_t thread;
    int word;
    pthread_create(&thread, NULL, send_late, &rank);
    MPI_Recv(&word, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(word == previous);
    pthread_join(thread, NULL);
}

static void end(const char *how) {
    MPI_Comm children;
    MPI_Barrier(WORLD);
    if (rank != 1) return;
    if (!strcmp(how, "abort")) MPI_Abort(WORLD, 7);
    if (!strcmp(how, "crash")) raise(SIGKILL);
    if (!strcmp(how, "exit")) exit(3);
    if (!strcmp(how, "spawn"))
        MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &children, MPI_ERRCODES_IGNORE);
}

int main(int argc, char **argv) {
#define IS(name) !strcmp(argv[1], name)
    int provided;
    MPI_Init_thread(&argc, &argv, IS("threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    began = MPI_Wtime();
    if (IS("ping_pong")) ping_pong(argv + 2);
    else if (IS("funnel")) funnel(atoi(argv[2]));
    else if (IS("broadcast")) broadcast(atoi(argv[2]));
    else if (IS("polls")) polls();
    else if (IS("compute")) compute();
    else if (IS("work_and_poll")) work_and_poll();
    else if (IS("clocks")) clocks();
    else if (IS("nap_in")) nap_in(argv[2]);
    else if (IS("shortcuts")) shortcuts();
    else if (IS("race")) race();
    else if (IS("hosts")) hosts();
    else if (IS("deadlock")) deadlock(argc > 2);
    else if (IS("threads")) threads();
    else if (IS("end")) end(argv[2]);
    else CHECK(!"the program exists");
    MPI_Finalize();
    return IS("end") && rank == 1 ? 5 : 0;
}
