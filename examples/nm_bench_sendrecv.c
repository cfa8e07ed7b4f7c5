/* The latency and bandwidth of native messages between ranks 0 and 1, by ping-pong.
 *
 *     cc -O2 examples/nm_bench_sendrecv.c -o nm_bench_sendrecv $(pkg-config --cflags --libs nmad)
 *     padico-launch -n 2 ./nm_bench_sendrecv [LONGEST_BYTES [ROUNDS]]
 */
#include <nm_launcher_interface.h>
#include <nm_sendrecv_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { TAG = 1, FEWEST_ROUNDS = 5 };
/* Long messages get only as many rounds as move this much. */
static const size_t BYTES_FOR_A_SIZE = (size_t)1 << 30;

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec * 1e-3;
}

static int ascending(const void *one, const void *other) {
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

static void must(int holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "nm_bench_sendrecv: %s\n", otherwise);
    nm_launcher_abort();
}

int main(int argc, char **argv) {
    int rank, size;
    nm_session_t session;
    nm_gate_t peer;
    nm_launcher_init(&argc, argv);
    nm_launcher_get_rank(&rank);
    nm_launcher_get_size(&size);
    long longest = argc > 1 ? atol(argv[1]) : 16 << 20, most_rounds = argc > 2 ? atol(argv[2]) : 10000;
    must(size >= 2, "it takes two processes; start it with -n 2");
    must(longest > 0 && most_rounds > 0, "its arguments are the longest message and the rounds, both above 0");
    nm_session_open(&session, "nm_bench_sendrecv");
    nm_launcher_get_gate(rank == 0, &peer);

    char *buffer = calloc(longest, 1);
    double *times = calloc(most_rounds, sizeof *times);
    must(buffer && times, "there is not enough memory");
    if (rank == 0) printf("# %10s %14s %14s %12s\n", "bytes", "least (us)", "median (us)", "MB/s");
    for (long len = 0; len <= longest && rank < 2; len = len ? 2 * len : 1) {
        long rounds = BYTES_FOR_A_SIZE / (len + 1) + FEWEST_ROUNDS;
        if (rounds > most_rounds) rounds = most_rounds;
        for (long round = 0; round < rounds; round++) {
            double start = microseconds();
            for (int sender = 0; sender < 2; sender++) {
                int code = rank == sender ? nm_sr_send(session, peer, TAG, buffer, len)
                                          : nm_sr_recv(session, peer, TAG, buffer, len);
                must(code == NM_ESUCCESS, "a message has failed");
            }
            times[round] = (microseconds() - start) / 2;
        }
        qsort(times, rounds, sizeof *times, ascending);
        double median = times[rounds / 2];
        if (rank == 0) printf("%12ld %14.3f %14.3f %12.1f\n", len, times[0], median, len / median);
    }

    free(buffer);
    free(times);
    nm_session_close(session);
    return nm_launcher_exit();
}
