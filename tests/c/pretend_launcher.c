/* pretend_launcher SIZE VERSION: joins a job of SIZE ranks as its last, each on a node of its own, and prints the
 * bytes that it then has resident for each. The launcher is a thread, no other rank exists, and rank 0 is said to
 * run that VERSION. */
#include <pthread.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "mpi_check.h"

static int ends[2];
static char **arguments;

static void *serve(void *unused) {
    FILE *requests = fdopen(ends[1], "r");
    for (char line[2048]; fgets(line, sizeof line, requests);) {
#define ANSWER(asked, ...) else if (strstr(line, asked)) dprintf(ends[1], __VA_ARGS__)
        if (strstr(line, "cmd=init")) dprintf(ends[1], "cmd=response_to_init\n");
        ANSWER("cmd=get_my_kvsname", "cmd=my_kvsname kvsname=pretend\n");
        ANSWER("cmd=put", "cmd=put_result\n");
        ANSWER("cmd=barrier_in", "cmd=barrier_out\n");
        ANSWER("key=PMI_process_mapping", "cmd=get_result value=(vector,(0,%s,1))\n", arguments[1]);
        ANSWER("key=terms", "cmd=get_result value=.%s/shm/off/off/30\n", arguments[2]);
        ANSWER("key=outcome", "cmd=get_result value=.same\n");
        ANSWER("key=neighbours", "cmd=get_result value=.many\n");
        else dprintf(ends[1], "cmd=unknown\n");
    }
    return unused;
}

static void set(const char *name, long number) {
    char text[24];
    snprintf(text, sizeof text, "%ld", number);
    setenv(name, text, 1);
}

int main(int argc, char **argv) {
    pthread_t launcher;
    struct rusage usage;
    long size = atol(argv[1]);
    arguments = argv;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || pthread_create(&launcher, NULL, serve, NULL)) return 2;
    set("PMI_FD", ends[0]), set("PMI_RANK", size - 1), set("PMI_SIZE", size);
    MPI_Init(&argc, &argv);

    MPI_Group all, odd;
    int last, got;
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    MPI_Sendrecv(&rank, 1, MPI_INT, rank, 0, &got, 1, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
    getrusage(RUSAGE_SELF, &usage);
    MPI_Comm_group(WORLD, &all);
    MPI_Group_range_excl(all, 1, (int[][3]){{0, ranks - 2, 2}}, &odd);
    MPI_Group_rank(odd, &last);
    CHECK(ranks == size && got == size - 1 && last == size / 2 - 1);
    printf("%ld\n", usage.ru_maxrss * 1024 / size);
    return 0;
}
