/* Traffic for the tests of routes and of hostile machines. The first argument names a case, and the
 * others are its numbers. Receivers check what they get. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mpi_check.h"

static long numbers[4];

static uint64_t word(size_t index, int round) {
    return (index + 1) * 0x9e3779b97f4a7c15u + (uint64_t)round;
}

/* Zeros, in large pages where the kernel has them, since most of the time goes in touching them first. */
static void *pages(size_t bytes) {
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    madvise(start, bytes, MADV_HUGEPAGE);
    return start;
}

/* One message from rank 0 to the last: `count` blocks of `length` bytes, with gaps of one byte. */
static void exchange(size_t count, size_t length) {
    static int round;
    MPI_Datatype type;
    MPI_Type_vector(count, length, length + 1, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    size_t span = count * (length + 1);
    unsigned char *from = malloc(span), *to = calloc(span, 1);
    round++;
    for (size_t i = 0; i < span; i++) from[i] = (word(i, 0) >> 56) + round;
    int sink = rank == 0 ? ranks - 1 : MPI_PROC_NULL, source = rank == ranks - 1 ? 0 : MPI_PROC_NULL;
    MPI_Sendrecv(from, 1, type, sink, 0, to, 1, type, source, 0, WORLD, MPI_STATUS_IGNORE);
    for (size_t gap = length; gap < span; gap += length + 1) from[gap] = 0;
    CHECK(source == MPI_PROC_NULL || !memcmp(from, to, span));
    MPI_Type_free(&type);
    free(from), free(to);
}

/* COUNT LENGTH, three times. */
static void blocks(void) {
    for (int i = 0; i < 3; i++) exchange(numbers[0], numbers[1]);
}

/* Says which process each rank is, and then never ends. */
static void endless(void) {
    exchange(1, 4 << 20);
    printf("%d %d\n", rank, getpid());
    for (char *buffer = pages(4 << 20);;) MPI_Bcast(buffer, 4 << 20, MPI_BYTE, 0, WORLD);
}

/* Just over 2 GiB as words, and then as one element whose last word lies first at the receiver. */
static void huge(void) {
    const int count = (1 << 28) + 1001;
    uint64_t *words = pages((count + 1ul) * sizeof *words);
    MPI_Datatype whole, turned;
    MPI_Type_contiguous(count, MPI_UINT64_T, &whole);
    MPI_Type_indexed(2, (int[]){count - 1, 1}, (int[]){1, 0}, MPI_UINT64_T, &turned);
    MPI_Datatype element = committed(rank == 0 ? whole : turned);
    for (int round = 0; round < 2; round++) {
        MPI_Datatype type = round ? element : MPI_UINT64_T;
        if (rank == 0) {
            for (int i = 0; i < count; i++) words[i] = word(i, round);
            MPI_Send(words, round ? 1 : count, type, 1, 0, WORLD);
            continue;
        }
        MPI_Status status;
        MPI_Recv(words, round ? 1 : count, type, 0, 0, WORLD, &status);
        uint64_t wrong = words[round ? 0 : count - 1] ^ word(count - 1, round);
        for (int i = 0; i < count - 1; i++) wrong |= words[i + round] ^ word(i, round);
        CHECK(!wrong && words[count] == 0 && count_of(&status, MPI_UINT64_T) == count);
    }
}

/* A gather whose parts are each under 2 GiB, and together over 4. */
static void gather(void) {
    const size_t count = (1126 << 20) / sizeof(uint64_t);
    uint64_t *words = pages((rank == 0 ? ranks : 1) * count * sizeof *words);
    words[0] = words[count - 1] = word(rank, 0);
    MPI_Gather(rank ? words : MPI_IN_PLACE, count, MPI_UINT64_T, words, count, MPI_UINT64_T, 0, WORLD);
    for (int i = 0; rank == 0 && i < ranks; i++)
        CHECK(words[i * count] == word(i, 0) && words[(i + 1) * count - 1] == word(i, 0));
}

/* Prints the most KiB that this rank has had resident. */
static void resident(void) {
    FILE *status = fopen("/proc/self/status", "r");
    long peak = 0;
    for (char line[256]; fgets(line, sizeof line, status);) sscanf(line, "VmHWM: %ld", &peak);
    CHECK(peak > 0);
    printf("%ld\n", peak);
    fclose(status);
}

/* 2 GB in blocking sends of 2 KiB, to a rank that at first only probes another tag. */
static void flood(void) {
    uint64_t words[256];
    for (double began = MPI_Wtime(); rank == 1 && MPI_Wtime() - began < 5;) {
        int found;
        MPI_Iprobe(0, 1, WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(!found);
    }
    for (int round = 0; round < 1 << 20; round++) {
        if (rank == 0) {
            for (int i = 0; i < LENGTH(words); i++) words[i] = word(i, round);
            MPI_Send(words, sizeof words, MPI_BYTE, 1, 0, WORLD);
            continue;
        }
        MPI_Recv(words, sizeof words, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        uint64_t wrong = 0;
        for (int i = 0; i < LENGTH(words); i++) wrong |= words[i] ^ word(i, round);
        CHECK(!wrong);
    }
    resident();
}

/* Rank 0 only sends, and too slowly to fill a ring. Rank 1 receives each pair in the other order, so it relies on
 * the first being eager, as many programs do. They carry three times the credit of a rank. */
static void trickle(void) {
    static char bytes[16 << 10];
    for (int round = 0; round < 1536; round++) {
        if (rank == 0) {
            MPI_Send(bytes, sizeof bytes, MPI_BYTE, 1, 1, WORLD);
            MPI_Send(NULL, 0, MPI_BYTE, 1, 2, WORLD);
            usleep(200);
        } else {
            MPI_Recv(NULL, 0, MPI_BYTE, 0, 2, WORLD, MPI_STATUS_IGNORE);
            MPI_Recv(bytes, sizeof bytes, MPI_BYTE, 0, 1, WORLD, MPI_STATUS_IGNORE);
        }
    }
}

/* COUNT */
static void allreduces(void) {
    for (int round = 0; round < numbers[0]; round++) {
        int sum = rank + round;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(sum == ranks * (ranks - 1) / 2 + ranks * round);
    }
}

/* 1 MiB between every two ranks, which is far more than a small /dev/shm holds. */
static void all_pairs(void) {
    const int count = (1 << 20) / sizeof(int);
    int *from = INTS(ranks * count, i * ranks + rank), *to = INTS(ranks * count, -1);
    MPI_Alltoall(from, count, MPI_INT, to, count, MPI_INT, WORLD);
    HOLDS(to, ranks * count, (rank * count + i % count) * ranks + i / count);
}

/* A shared window of 256 MiB, every byte of which one rank stores and another loads. */
static void shared_window(void) {
    MPI_Aint bytes = (256 << 20) / ranks;
    uint64_t *own, *theirs, wrong = 0;
    MPI_Win window;
    MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &own, &window);
    MPI_Win_shared_query(window, (rank + 1) % ranks, &bytes, &(int){0}, &theirs);
    MPI_Win_fence(0, window);
    for (size_t i = 0; i < bytes / sizeof *own; i++) own[i] = word(i, rank);
    MPI_Win_fence(0, window);
    for (size_t i = 0; i < bytes / sizeof *own; i++) wrong |= theirs[i] ^ word(i, (rank + 1) % ranks);
    CHECK(!wrong && bytes == (256 << 20) / ranks);
    MPI_Win_free(&window);
}

/* More are made and freed than 16 bits count. Then many are under way at once, and each keeps its own messages. */
static void duplicates(void) {
    enum { AT_ONCE = 48 };
    MPI_Comm comms[AT_ONCE];
    MPI_Request requests[AT_ONCE];
    int numbers[AT_ONCE], got;
    for (int i = 0; i < 70000; i++) MPI_Comm_dup(WORLD, comms), MPI_Comm_free(comms);
    for (int i = 0; i < AT_ONCE; i++) MPI_Comm_idup(WORLD, &comms[i], &requests[i]), numbers[i] = i;
    MPI_Waitall(AT_ONCE, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < AT_ONCE; i++) MPI_Isend(&numbers[i], 1, MPI_INT, (rank + 1) % ranks, 0, comms[i], &requests[i]);
    for (int i = AT_ONCE - 1; i >= 0; i--) {
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], MPI_STATUS_IGNORE);
        CHECK(got == i);
    }
    MPI_Waitall(AT_ONCE, requests, MPI_STATUSES_IGNORE);
}

/* Bursts of messages round a ring, or one way along it, with few enough sizes that each comes often. A
 * message is contiguous, in blocks of 8 KiB or in single words, differently at each end. */
static void storm(void) {
    enum { BURST = 6, ROOM = 1 << 17 };
    const int counts[] = {2, 1 << 10, 3 << 10, 1 << 13, 1 << 16}, runs[] = {ROOM, ROOM, 1 << 10, 1};
    uint64_t(*from)[ROOM] = pages(2 * BURST * sizeof *from), (*to)[ROOM] = from + BURST;
    for (int round = 0; round < (getenv("TEST_BRIEF") ? 30 : 1200); round++) {
        uint64_t dice = word(round, 0) * (word(round, 0) >> 32) >> 20;
        int count = counts[dice % 5], burst = dice & 32 ? BURST : 1, one_way = dice >> 8 & 1;
        int run[2] = {runs[dice >> 10 & 3], runs[dice >> 12 & 3]};
        int sink = one_way && rank == ranks - 1 ? MPI_PROC_NULL : (rank + 1) % ranks;
        int source = one_way && rank == 0 ? MPI_PROC_NULL : (rank + ranks - 1) % ranks;
        MPI_Datatype types[2];
        for (int end = 0; end < 2; end++) {
            if (run[end] > count) run[end] = count;
            MPI_Type_vector(count / run[end], run[end], 2 * run[end], MPI_UINT64_T, &types[end]);
            MPI_Type_commit(&types[end]);
        }
        MPI_Request requests[BURST][2];
        for (int m = 0; m < burst; m++) {
            for (int i = 0; i < count; i++)
                from[m][2 * i - i % run[0]] = word(i, (round * BURST + m) * ranks + rank);
            MPI_Isend(from[m], 1, types[0], sink, 0, WORLD, &requests[m][0]);
            MPI_Irecv(to[m], 1, types[1], source, 0, WORLD, &requests[m][1]);
        }
        MPI_Waitall(2 * burst, *requests, MPI_STATUSES_IGNORE);
        for (int m = 0; m < burst && source != MPI_PROC_NULL; m++)
            for (int i = 0; i < count; i++)
                CHECK(to[m][2 * i - i % run[1]] == word(i, (round * BURST + m) * ranks + source));
        MPI_Type_free(&types[0]), MPI_Type_free(&types[1]);
    }
}

/* Rank 1 asks for two messages, and is already receiving when they come. Its blocking receive must not take
 * a message that an older receive matches, that has another tag, or that does not fit, as if it were its own. */
static void lockstep(void) {
    enum { OLDER_RECEIVE, OTHER_TAG, SHORT_BUFFER, WAYS };
    static uint64_t words[2][4096];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < 3000; round++) {
        int way = round % WAYS, count = (int[]){2, 6, 7, 500, 4096}[round % 5], kept = count;
        for (int m = 0; m < 2; m++)
            for (int i = 0; i < count; i++) words[m][i] = rank ? 0 : word(i, 2 * round + m);
        if (rank == 0) {
            MPI_Request first;
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Isend(words[0], count, MPI_UINT64_T, 1, way == OTHER_TAG, WORLD, &first);
            MPI_Send(words[1], count, MPI_UINT64_T, 1, 0, WORLD);
            MPI_Wait(&first, MPI_STATUS_IGNORE);
            continue;
        }
        MPI_Request older = MPI_REQUEST_NULL;
        if (way == OLDER_RECEIVE) MPI_Irecv(words[0], count, MPI_UINT64_T, MPI_ANY_SOURCE, 0, WORLD, &older);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD);
        if (way == SHORT_BUFFER)
            FAILS(MPI_ERR_TRUNCATE, MPI_Recv(words[0], --kept, MPI_UINT64_T, 0, 0, WORLD, MPI_STATUS_IGNORE));
        MPI_Recv(words[1], count, MPI_UINT64_T, 0, 0, WORLD, MPI_STATUS_IGNORE);
        if (way == OTHER_TAG) MPI_Recv(words[0], count, MPI_UINT64_T, 0, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&older, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++)
            CHECK(words[0][i] == (i < kept ? word(i, 2 * round) : 0) && words[1][i] == word(i, 2 * round + 1));
    }
}

/* Makes this process's cross-memory attach fail, as a container may. */
static void deny(int error) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(rules), rules}) == 0);
}

/* RANKS: after a first message, the ranks whose bits are set lose cross-memory attach. */
static void revoked(void) {
    exchange(1, 16 << 20);
    if (numbers[0] >> rank & 1) deny(EPERM);
    exchange(2048, 8 << 10);
    exchange(1, 16 << 20);
}

static void desert(void) {
    exit(3);
}

/* DENY in the environment, EPERM or ENOSYS, denies cross-memory attach from the start. */
int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(blocks), CASE(endless),    CASE(huge),      CASE(gather),  CASE(resident),
        CASE(flood),  CASE(allreduces), CASE(all_pairs), CASE(revoked), CASE(desert),
        CASE(storm),  CASE(lockstep),   CASE(trickle),   CASE(duplicates), CASE(shared_window),
    };
    const struct test_case *chosen = cases;
    while (strcmp(chosen->name, argv[1])) CHECK(++chosen < cases + LENGTH(cases));
    for (int i = 2; i < argc && i - 2 < LENGTH(numbers); i++) numbers[i - 2] = atol(argv[i]);
    if (getenv("DENY")) deny(strcmp(getenv("DENY"), "EPERM") ? ENOSYS : EPERM);

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    chosen->run();
    return MPI_Finalize();
}
