/* Measures background progress between two ranks, and checks what arrives.
 *
 *   PIOM_ENABLE_PROGRESSION=1 NMAD_DRIVER=tcp mpiexec -n 2 overlap [MIB]
 *
 * A receiver posts its receive, is away for twice the time that the transfer takes alone, and then waits. The overlap
 * is the part of the transfer that this has hidden. Being away is first sleeping, which stands for a program whose
 * GPU works or that has a core to spare, and then computing. Times are medians, in milliseconds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { ROUNDS = 11, IDLE_SECONDS = 3 };
enum absence { NONE, SLEEPING, COMPUTING };

static int rank, bytes;
static char *data;

static double seconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

static double now(void) { return seconds(CLOCK_MONOTONIC); }

static int ascending(const void *one, const void *other) {
  return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

/* Returns the receiver's time in MPI, and counts in `ended` the rounds in which the sender was done before the
 * receiver came back. */
static double transfer(enum absence absence, double away, int *ended) {
  double times[ROUNDS];
  *ended = 0;
  for (int round = 0; round < ROUNDS; round++) {
    MPI_Request request;
    memset(data, rank == 0 ? round + 1 : 0, bytes);
    MPI_Barrier(WORLD);
    double start = now(), left = start, back = start;
    if (rank == 0) MPI_Ssend(data, bytes, MPI_CHAR, 1, 0, WORLD);
    if (rank == 1) {
      MPI_Irecv(data, bytes, MPI_CHAR, 0, 0, WORLD, &request);
      left = now();
      if (absence == SLEEPING) usleep(away * 1e6);
      while (absence == COMPUTING && now() < left + away) continue;
      back = now();
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    double own[2] = {rank == 0 ? now() - start : back - start, now() - start - (back - left)}, both[2][2];
    MPI_Allgather(own, 2, MPI_DOUBLE, both, 2, MPI_DOUBLE, WORLD);
    *ended += both[0][0] < both[1][0];
    times[round] = both[1][1];
    if (data[0] != round + 1 || memcmp(data, data + 1, bytes - 1)) {
      fprintf(stderr, "overlap: wrong data\n");
      MPI_Abort(WORLD, 1);
    }
  }
  qsort(times, ROUNDS, sizeof *times, ascending);
  return times[ROUNDS / 2];
}

/* The part of a core that the library's threads use while this one sleeps, with a receive pending. */
static double idle_share(void) {
  MPI_Request request;
  MPI_Irecv(data, 1, MPI_CHAR, 1 - rank, 1, WORLD, &request);
  double before = seconds(CLOCK_PROCESS_CPUTIME_ID) - seconds(CLOCK_THREAD_CPUTIME_ID);
  sleep(IDLE_SECONDS);
  double share = (seconds(CLOCK_PROCESS_CPUTIME_ID) - seconds(CLOCK_THREAD_CPUTIME_ID) - before) / IDLE_SECONDS;
  MPI_Barrier(WORLD);
  MPI_Send(data + 1, 1, MPI_CHAR, 1 - rank, 1, WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Allreduce(MPI_IN_PLACE, &share, 1, MPI_DOUBLE, MPI_MAX, WORLD);
  return share;
}

/* Half a round trip of 8 bytes, which shows what the thread costs a program that waits. */
static double latency(void) {
  enum { TRIPS = 20000 };
  double start = now();
  for (int step = 0; step < 2 * TRIPS; step++) {
    if (step % 2 == rank) MPI_Send(data, 8, MPI_CHAR, 1 - rank, 2, WORLD);
    if (step % 2 != rank) MPI_Recv(data, 8, MPI_CHAR, 1 - rank, 2, WORLD, MPI_STATUS_IGNORE);
  }
  return (now() - start) / (2 * TRIPS);
}

int main(int argc, char **argv) {
  int ranks, ended, mib = argc > 1 ? atoi(argv[1]) : 64;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  if (ranks != 2 || mib < 1 || mib > 2047 || !(data = malloc(bytes = mib << 20))) {
    fprintf(stderr, "usage: mpiexec -n 2 overlap [MIB], with 1 to 2047 MiB that fit in memory\n");
    MPI_Abort(WORLD, 2);
  }
  double alone = transfer(NONE, 0, &ended);
  if (rank == 0) printf("%d MiB alone: %.2f ms\n", mib, alone * 1e3);
  for (enum absence absence = SLEEPING; absence <= COMPUTING; absence++) {
    double rest = transfer(absence, 2 * alone, &ended);
    if (rank == 0)
      printf("%s: %.2f ms in MPI, overlap %.0f%%, ended with no call in %d of %d rounds\n",
             absence == SLEEPING ? "sleeping" : "computing", rest * 1e3, 100 * (1 - rest / alone), ended, ROUNDS);
  }
  double share = idle_share(), trip = latency();
  if (rank == 0) printf("idle: %.3f%% of a core\nlatency: %.2f us\n", 100 * share, trip * 1e6);
  return MPI_Finalize();
}
