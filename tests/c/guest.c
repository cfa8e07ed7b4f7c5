/* The library is a guest in this process: it leaves its signals alone, gives its children no descriptor, and lets
 * it fork at any time. With SPAWN in the environment, so many processes of a second job take part. With
 * SESSIONS, a session and the native interface are open too. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mpi_check.h"

/* The library of the standard ABI lacks them. */
__attribute__((weak)) int nm_launcher_init(int *argc, char **argv), nm_launcher_exit(void);

enum { DESCRIPTORS = 1024, THREADS = 2, LONG = 1 << 17, ROUNDS = 4, CHILD_STATUS = 42 };

/* ---- How things were before any library was loaded ---- */

static struct sigaction actions[NSIG];
static sigset_t mask;
static char signal_stack[1 << 16], was_inherited[DESCRIPTORS];

static void own_handler(int number) { _exit(128 + number); }

static void before_loading(void) {
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    signal(SIGSEGV, own_handler);
    signal(SIGHUP, own_handler);
    for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &actions[number]);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    for (int fd = 0; fd < DESCRIPTORS; fd++) was_inherited[fd] = fcntl(fd, F_GETFD) == 0;
}
__attribute__((used, section(".preinit_array"))) static void (*const first)(void) = before_loading;

static int complaints;
#define COMPLAIN(format, ...) (complaints++, fprintf(stderr, "rank %d: " format "\n", rank, __VA_ARGS__))

static void check_handlers(void) {
    stack_t stack;
    sigset_t blocked;
    sigaltstack(NULL, &stack);
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    CHECK(stack.ss_sp == signal_stack);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now = {0};
        sigaction(number, NULL, &now);
#ifdef EMULATED_GPU /* By this one it tells of a touch of device memory. */
        if (number == SIGSEGV) continue;
#endif
        if (now.sa_handler != actions[number].sa_handler || sigismember(&blocked, number) != sigismember(&mask, number))
            COMPLAIN("signal %d has changed", number);
    }
}

/* No thread of the program's own may be running, but the first. */
static void check_threads(void) {
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *thread; (thread = readdir(threads));) {
        char path[300], line[256], name[64] = "";
        unsigned long long blocked = -1;
        int is_alive = 1;
        snprintf(path, sizeof path, "/proc/self/task/%s/status", thread->d_name);
        FILE *status = atoi(thread->d_name) > 0 && atoi(thread->d_name) != getpid() ? fopen(path, "re") : NULL;
        if (!status) continue;
        while (fgets(line, sizeof line, status)) {
            sscanf(line, "Name: %63s", name), sscanf(line, "SigBlk: %llx", &blocked);
            is_alive &= strcmp(line, "Threads:\t0\n") != 0;
        }
        fclose(status);
        if (is_alive && !(blocked >> (SIGTERM - 1) & blocked >> (SIGUSR1 - 1) & 1))
            COMPLAIN("the thread %s takes the program's signals", name);
    }
    closedir(threads);
}

static void check_descriptors(void) {
    if (getenv("PMI_FD")) was_inherited[atoi(getenv("PMI_FD")) % DESCRIPTORS] = 0;
    for (int fd = 0; fd < DESCRIPTORS; fd++) {
        char path[32], target[256] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (!was_inherited[fd] && fcntl(fd, F_GETFD) == 0 && readlink(path, target, sizeof target - 1) > 0)
            COMPLAIN("a child would inherit descriptor %d, %s", fd, target);
    }
}

static void check_all(void) {
    check_handlers();
    check_threads();
    check_descriptors();
}

/* ---- Forks ---- */

struct lane {
    pthread_t thread;
    MPI_Comm comm;
    int *out, *in;
};

static atomic_int has_forked;

static MPI_Session session = MPI_SESSION_NULL;

static void finalize(void) {
    int has_ended;
    if (session != MPI_SESSION_NULL && (MPI_Session_finalize(&session) || nm_launcher_exit())) _exit(1);
    MPI_Finalized(&has_ended);
    if (!has_ended && MPI_Finalize() != MPI_SUCCESS) _exit(1);
}

/* Messages of every size, until all ranks have made their forks. */
static void *talk(void *argument) {
    struct lane *lane = argument;
    for (int is_over = 0; !is_over;) {
        for (int count = 2; count <= LONG; count *= 16)
            MPI_Sendrecv(lane->out, count, MPI_INT, next, 0, lane->in, count, MPI_INT, previous, 0, lane->comm,
                         MPI_STATUS_IGNORE);
        HOLDS(lane->in, LONG, i + previous);
        MPI_Allreduce(&(int){has_forked}, &is_over, 1, MPI_INT, MPI_LAND, lane->comm);
    }
    return NULL;
}

static void await(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    if (!WIFEXITED(status) || WEXITSTATUS(status) != CHILD_STATUS) COMPLAIN("a child ended with %#x", status);
}

static void fork_in_every_way(void) {
    char line[8];
    pid_t child = fork();
    if (child == 0) execlp("sh", "sh", "-c", "exit 42", NULL), _exit(1);
    await(child);
    /* As a language's runtime does, a handler of the program's finalizes. */
    if ((child = fork()) == 0) exit(CHILD_STATUS);
    await(child);
    CHECK(WEXITSTATUS(system("exit 42")) == CHILD_STATUS);
    FILE *output = popen("echo word", "r");
    CHECK(fgets(line, sizeof line, output) && !strcmp(line, "word\n") && pclose(output) == 0);
}

static void fork_amid_traffic(void) {
    struct lane lanes[THREADS];
    for (struct lane *lane = lanes; lane < lanes + THREADS; lane++) {
        *lane = (struct lane){.out = INTS(LONG, i + rank), .in = INTS(LONG, -1)};
        MPI_Comm_dup(WORLD, &lane->comm);
        CHECK(pthread_create(&lane->thread, NULL, talk, lane) == 0);
    }
    for (int round = 0; round < ROUNDS; round++) {
        int *out = INTS(LONG, i ^ round), *in = INTS(LONG, -1);
        MPI_Request requests[2];
        MPI_Irecv(in, LONG, MPI_INT, previous, 0, WORLD, &requests[0]);
        MPI_Isend(out, LONG, MPI_INT, next, 0, WORLD, &requests[1]);
        fork_in_every_way();
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        HOLDS(in, LONG, i ^ round);
    }
    has_forked = 1;
    for (struct lane *lane = lanes; lane < lanes + THREADS; lane++) pthread_join(lane->thread, NULL);
}

/* A worker, as of a pool, that has a copy of every descriptor until `release` is closed. */
static pid_t fork_a_worker(int *release) {
    int ends[2];
    CHECK(pipe2(ends, O_CLOEXEC) == 0);
    pid_t child = fork();
    if (child == 0) {
        close(ends[1]);
        exit(read(ends[0], &(char){0}, 1) == 0 ? CHILD_STATUS : 1);
    }
    *release = ends[1];
    return child;
}

int main(int argc, char **argv) {
    int provided, release;
    check_handlers();
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    if (getenv("SESSIONS"))
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session), nm_launcher_init(&argc, argv);
    atexit(finalize);
    /* A child that exits before any peer has been met must take away nothing that they will need. */
    fork_in_every_way();
    if (getenv("SPAWN")) span_jobs(argv, atoi(getenv("SPAWN")));
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;

    /* A board and a window have shared files of their own. */
    MPI_Win window;
    MPI_Win_allocate(1 << 20, 1, MPI_INFO_NULL, WORLD, &(void *){NULL}, &window);
    for (int i = 0; i < 20; i++) MPI_Barrier(WORLD);
    check_all();
    fork_amid_traffic();
    check_all();

    pid_t worker = fork_a_worker(&release);
    MPI_Win_free(&window);
    finalize();
    check_all();
    fork_in_every_way();
    close(release);
    await(worker);
    return complaints > 0;
}
