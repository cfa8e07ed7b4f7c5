/* Starting and ending. The argument chooses what happens; the test looks at how the job ends. */
#include <signal.h>
#include <stdint.h>

#include "mpi_check.h"

static int barriers;

/* A profiler's wrapper. The library's own barriers must not pass through it. */
int MPI_Barrier(MPI_Comm comm) {
    barriers++;
    return PMPI_Barrier(comm);
}

static void check_phase(int started, int ended) {
    int flags[2], version, subversion, length;
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Initialized(&flags[0]);
    MPI_Finalized(&flags[1]);
    MPI_Get_version(&version, &subversion);
    MPI_Get_library_version(library, &length);
    CHECK(flags[0] == started && flags[1] == ended && version == MPI_VERSION && subversion == MPI_SUBVERSION);
    CHECK(!strncmp(library, "Canele", 6) && length == (int)strlen(library));
    for (int signal = 1; signal < 32; signal++) {
        struct sigaction action;
        sigaction(signal, NULL, &action);
        CHECK(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
    }
}

static void inquire(void) {
    char name[MPI_MAX_PROCESSOR_NAME], *memory;
    int length, level, *value, found;
    double began = MPI_Wtime();
    MPI_Query_thread(&level);
    MPI_Get_processor_name(name, &length);
    CHECK(level == MPI_THREAD_SINGLE && length > 0 && length == (int)strlen(name));
    MPI_Comm_get_attr(WORLD, MPI_IO, &value, &found);
    CHECK(found && *value == MPI_ANY_SOURCE);
    MPI_Alloc_mem(1 << 20, MPI_INFO_NULL, &memory);
    CHECK((uintptr_t)memory % 16 == 0);
    memset(memory, rank + 1, 1 << 20);
    MPI_Bcast(memory, 1 << 20, MPI_CHAR, 0, WORLD);
    CHECK(memory[12345] == 1);
    MPI_Free_mem(memory);
    MPI_Barrier(WORLD);
    CHECK(MPI_Wtime() > began && MPI_Wtick() > 0 && MPI_Wtick() < 0.01);
}

static void report_gpus(void) {
    int cuda, hip;
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &cuda);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &hip);
    CHECK(cuda == MPIX_Query_cuda_support() && hip == MPIX_Query_hip_support());
    printf("cuda %d, rocm %d, ze %d\n", cuda, MPIX_Query_rocm_support(), MPIX_Query_ze_support());
}

/* Rank 0 ends with two large sends under way, for which nothing of its own waits. */
static void leave_sends_behind(void) {
    enum { N = 1 << 18 };
    static int data[N], room[N + MPI_BSEND_OVERHEAD];
    MPI_Request request;
    if (rank == 0) {
        data[N - 1] = 42;
        MPI_Buffer_attach(room, sizeof room);
        MPI_Bsend(data, N, MPI_INT, 1, 0, WORLD);
        MPI_Isend(data, N, MPI_INT, 1, 0, WORLD, &request);
        MPI_Request_free(&request);
    }
    for (int i = 0; i < 2 && rank == 1; i++) {
        for (double began = MPI_Wtime(); MPI_Wtime() < began + 0.05;) data[N - 1] = 0;
        MPI_Recv(data, N, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(data[N - 1] == 42);
    }
}

#define ASKED(word) (argc > 1 && !strcmp(argv[1], word))

int main(int argc, char **argv) {
    check_phase(0, 0);
    if (ASKED("early")) MPI_Comm_rank(WORLD, &rank);
    if (ASKED("gpus")) report_gpus();
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    check_phase(1, 0);
    if (ASKED("twice")) MPI_Init(&argc, &argv);
    if (ASKED("abort") && rank == 1) MPI_Abort(WORLD, 7);
    if (ASKED("fatal") && rank == 1) MPI_Send(NULL, 0, MPI_INT, 5, 0, WORLD);
    if (ASKED("gpus")) report_gpus();
    inquire();
    if (ASKED("unfinished")) leave_sends_behind();
    MPI_Finalize();
    check_phase(1, 1);
    if (ASKED("late")) MPI_Barrier(WORLD);
    CHECK(barriers == 1);
    return 0;
}
