/* What must happen while a rank makes no call. Such a rank waits for a file that its peer makes in the directory
 * SIGNS once it has seen the operation end, so with no background progress a case never ends. */
#include <dirent.h>
#include <fenv.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mpi_check.h"

enum { MIB_OF_INTS = 1 << 18 };

static const char *sign(int by) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%d", getenv("SIGNS"), by);
    return path;
}

static void give_sign(void) { CHECK(fclose(fopen(sign(rank), "w")) == 0); }

static void await_sign(int by) {
    while (unlink(sign(by))) usleep(1000);
}

/* The line of the progress thread's status that begins with `field`, or else an empty one. */
static const char *thread_status(const char *field) {
    static char line[512];
    DIR *threads = opendir("/proc/self/task");
    int found = 0;
    for (struct dirent *entry; !found && (entry = readdir(threads));) {
        snprintf(line, sizeof line, "/proc/self/task/%s/status", entry->d_name);
        FILE *status = fopen(line, "r");
        if (!status) continue;
        if (fgets(line, sizeof line, status) && strstr(line, "canele-progress"))
            while (!found && fgets(line, sizeof line, status)) found = !strncmp(line, field, strlen(field));
        fclose(status);
    }
    closedir(threads);
    return found ? line + strlen(field) + 2 : "";
}

static long sleeps(void) { return atol(thread_status("voluntary_ctxt_switches")); }

/* Returns once the thread has slept for 20 ms on end. One that spins or naps never does. */
static void let_it_sleep(void) {
    long before;
    while (before = sleeps(), usleep(20000), sleeps() != before || *thread_status("State") != 'S') continue;
}

static void transfer(int absent, int count, MPI_Datatype type, int step) {
    int *data = INTS(count * step, rank ? -1 : i);
    MPI_Request request;
    if (rank == 0) MPI_Issend(data, count, type, 1, 0, WORLD, &request);
    if (rank == 1) MPI_Irecv(data, count, type, 0, 0, WORLD, &request);
    if (rank == absent) await_sign(next);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank != absent) give_sign();
    HOLDS(data, count * step, rank && i % step ? -1 : i);
    MPI_Barrier(WORLD);
}

static void a_receiver_of_64_mib(void) { transfer(1, 64 * MIB_OF_INTS, MPI_INT, 1); }

static void either_end_of_any_layout(void) {
    for (int absent = 0; absent < 2; absent++) {
        transfer(absent, 2 * MIB_OF_INTS, MPI_INT, 1);
        transfer(absent, MIB_OF_INTS / 2, spaced_int(), 2);
    }
}

/* A network holds it back for the next call, to share a packet. */
static void a_small_send(void) {
    int *data = INTS(1, rank);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) MPI_Isend(data, 1, MPI_INT, 1, 0, WORLD, &request), await_sign(1);
    if (rank == 1) MPI_Recv(data, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE), give_sign();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    HOLDS(data, 1, 0);
}

static void a_collective(void) {
    int *data = INTS(MIB_OF_INTS, i + rank);
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, data, MIB_OF_INTS, MPI_INT, MPI_MAX, WORLD, &request);
    if (rank == 1) await_sign(0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 0) give_sign();
    HOLDS(data, MIB_OF_INTS, i + ranks - 1);
}

static void add_on_a_large_stack(void *from, void *into, int *count, MPI_Datatype *type) {
    volatile char locals[3 << 20];
    for (size_t at = sizeof locals; at > 0; at -= 4096) locals[at - 1] = 0;
    CHECK(*count == 1 && *type == MPI_DOUBLE);
    *(double *)into += *(double *)from + locals[4095];
}

static void allow_writes(int signal, siginfo_t *fault, void *context) {
    (void)signal, (void)context;
    mprotect((void *)((uintptr_t)fault->si_addr & -(uintptr_t)getpagesize()), 1, PROT_READ | PROT_WRITE);
}

/* The thread has the program's rounding, stack and handler of faults. Rank 0 starts last, so rank 1's thread adds. */
static void the_program_s_surroundings(void) {
    double *sum = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), term = rank ? 1 : 1e-30;
    MPI_Op add;
    MPI_Request request;
    CHECK(sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = allow_writes, .sa_flags = SA_SIGINFO}, NULL) == 0);
    MPI_Op_create(add_on_a_large_stack, 1, &add);
    fesetround(FE_UPWARD);
    if (rank == 0) await_sign(1);
    MPI_Iallreduce(&term, sum, 1, MPI_DOUBLE, add, WORLD, &request);
    if (rank == 1) {
        mprotect(sum, 1, PROT_READ);
        give_sign();
        while (*(volatile double *)sum <= 1) usleep(1000);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    fesetround(FE_TONEAREST);
    CHECK(*sum > 1);
    MPI_Op_free(&add);
}

static void a_window_s_target(void) {
    int *exposed = INTS(MIB_OF_INTS, i), *addend = INTS(MIB_OF_INTS, 2), *fetched = INTS(MIB_OF_INTS, -1);
    MPI_Win window;
    MPI_Win_create(exposed, MIB_OF_INTS * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &window);
    if (rank == 1) give_sign(), await_sign(0);
    if (rank == 0) {
        await_sign(1);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        MPI_Accumulate(addend, MIB_OF_INTS, MPI_INT, 1, 0, MIB_OF_INTS, MPI_INT, MPI_SUM, window);
        MPI_Win_flush(1, window);
        MPI_Get(fetched, MIB_OF_INTS, MPI_INT, 1, 0, MIB_OF_INTS, MPI_INT, window);
        MPI_Win_unlock(1, window);
        give_sign();
        HOLDS(fetched, MIB_OF_INTS, i + 2);
    }
    MPI_Win_free(&window);
}

/* With a receive pending, as a task runtime always has. */
static void the_idle_thread_sleeps(void) {
    int *data = INTS(2, rank);
    MPI_Request request;
    CHECK(*thread_status("State"));
    MPI_Irecv(data, 1, MPI_INT, previous, 0, WORLD, &request);
    let_it_sleep();
    MPI_Barrier(WORLD);
    MPI_Send(data + 1, 1, MPI_INT, next, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    let_it_sleep();
}

static void its_place(void) {
    const char *list = thread_status("Cpus_allowed_list");
    printf("rank %d: [%.*s]\n", rank, (int)strcspn(list, "\n"), list);
}

MAIN(CASE(a_receiver_of_64_mib), CASE(either_end_of_any_layout), CASE(a_small_send), CASE(a_collective),
     CASE(the_program_s_surroundings), CASE(a_window_s_target), CASE(the_idle_thread_sleeps), CASE(its_place))
