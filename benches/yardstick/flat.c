/* Measures costs that must not grow with the size of the problem, and checks what arrives.
 *
 *   mpiexec -n 2 flat receives N...     nanoseconds per message, with N receives pending
 *   mpiexec -n 2 flat wildcards N...    the same, but half of the receives have a wildcard
 *   mpiexec -n 1 flat commit N...       nanoseconds per block, to make and commit an irregular type of N blocks
 *   mpiexec -n N flat memory            KiB per rank (PSS), after an exchange with a neighbour and an allreduce
 *   mpiexec -n N flat start             nothing: the caller times the whole job
 *
 * Prints "N figure" for each N. Wrong data aborts the job. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

/* Each figure covers at least this many, so that small and large are timed for as long. */
enum { MESSAGES = 200000 };
/* Displacements are ints, and a block with its gap takes up to 15 bytes. */
enum { LARGEST = 100000000 };

static int rank, ranks;

static void require(int holds, const char *complaint) {
  if (holds) return;
  fprintf(stderr, "flat: rank %d: %s\n", rank, complaint);
  MPI_Abort(WORLD, 1);
}

static void *allocate(size_t count, size_t each) {
  void *memory = calloc(count, each);
  require(memory != NULL, "out of memory; ask for a smaller size");
  return memory;
}

static uint32_t mix(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x7feb352dU;
  x = (x ^ (x >> 15)) * 0x846ca68bU;
  return x ^ (x >> 16);
}

/* ---- Pending receives ---- */

/* Of eight receives, two take any source, one any tag, and one anything. */
static int any_source(int i, int wildcards) { return wildcards && (i % 4 == 1 || i % 8 == 7); }
static int any_tag(int i, int wildcards) { return wildcards && i % 4 == 3; }

/* Message i has the tag and the value i, and must reach receive i. Those for any tag go first and in order,
 * since they would take any other. The rest go backwards, which is the worst order for a list. */
static void send_all(int n, int wildcards) {
  MPI_Barrier(WORLD);
  for (int i = 0; i < n; i++)
    if (any_tag(i, wildcards)) MPI_Send(&i, 1, MPI_INT, 0, i, WORLD);
  for (int i = n - 1; i >= 0; i--)
    if (!any_tag(i, wildcards)) MPI_Send(&i, 1, MPI_INT, 0, i, WORLD);
}

/* Returns the seconds from the first posting to the last arrival. */
static double receive_all(int n, int wildcards, int *values, MPI_Request *requests) {
  memset(values, -1, n * sizeof *values);
  double start = MPI_Wtime();
  for (int i = 0; i < n; i++) {
    int source = any_source(i, wildcards) ? MPI_ANY_SOURCE : 1, tag = any_tag(i, wildcards) ? MPI_ANY_TAG : i;
    MPI_Irecv(&values[i], 1, MPI_INT, source, tag, WORLD, &requests[i]);
  }
  MPI_Barrier(WORLD);
  MPI_Waitall(n, requests, MPI_STATUSES_IGNORE);
  double seconds = MPI_Wtime() - start;
  for (int i = 0; i < n; i++) require(values[i] == i, "a message reached the wrong receive");
  return seconds;
}

static double per_message(int n, int wildcards) {
  require(ranks == 2, "pending receives take two ranks; use -n 2");
  int *values = allocate(n, sizeof *values), passes = (MESSAGES + n - 1) / n;
  MPI_Request *requests = allocate(n, sizeof *requests);
  double seconds = 0;
  for (int pass = 0; pass <= passes; pass++) {
    if (rank == 0) seconds += receive_all(n, wildcards, values, requests);
    else send_all(n, wildcards);
    if (pass == 0) seconds = 0; /* It only warms up. */
  }
  free(values), free(requests);
  return 1e9 * seconds / passes / n;
}

static double receives(int n) { return per_message(n, 0); }
static double wildcards(int n) { return per_message(n, 1); }

/* ---- Committing a type ---- */

static void require_packs(MPI_Datatype type, int n, const int *lengths, const int *starts) {
  int span = starts[n - 1] + lengths[n - 1], packed_bytes = 0, at = 0;
  unsigned char *source = allocate(span, 1), *packed = allocate(span, 1);
  for (int i = 0; i < span; i++) source[i] = 1 + mix(i) % 255;
  MPI_Pack(source, 1, type, packed, span, &packed_bytes, WORLD);
  for (int i = 0; i < n; at += lengths[i++])
    require(!memcmp(packed + at, source + starts[i], lengths[i]), "the type packed the wrong bytes");
  require(at == packed_bytes, "the type packed too many bytes");
  free(source), free(packed);
}

/* Blocks of one to three bytes, with uneven gaps. */
static double commit(int n) {
  int *lengths = allocate(n, sizeof(int)), *starts = allocate(n, sizeof(int));
  for (int i = 0, at = 0; i < n; i++) {
    lengths[i] = 1 + mix(i) % 3, starts[i] = at;
    at += lengths[i] + 1 + mix(~i) % 12;
  }
  MPI_Datatype type;
  double start = MPI_Wtime();
  MPI_Type_indexed(n, lengths, starts, MPI_BYTE, &type);
  MPI_Type_commit(&type);
  double seconds = MPI_Wtime() - start;
  require_packs(type, n, lengths, starts);
  MPI_Type_free(&type);
  free(lengths), free(starts);
  return 1e9 * seconds / n;
}

/* ---- Many ranks ---- */

static long proportional_kib(void) {
  FILE *file = fopen("/proc/self/smaps_rollup", "r");
  char line[256];
  long kib = 0;
  while (file && !kib && fgets(line, sizeof line, file)) sscanf(line, "Pss: %ld", &kib);
  require(kib > 0, "/proc/self/smaps_rollup gives no Pss; use Linux 4.14 or later, with /proc mounted");
  fclose(file);
  return kib;
}

static void memory(void) {
  int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks, received = -1, sum = -1;
  MPI_Sendrecv(&rank, 1, MPI_INT, next, 0, &received, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
  require(received == previous && sum == ranks * (ranks - 1) / 2, "wrong data arrived");
  /* No rank leaves before all have read, which would raise the others' share of common pages. */
  long mine = proportional_kib(), total;
  MPI_Allreduce(&mine, &total, 1, MPI_LONG, MPI_SUM, WORLD);
  if (rank == 0) printf("%d %.1f\n", ranks, (double)total / ranks);
}

static void at_each_size(double (*cost)(int), char **sizes) {
  require(*sizes != NULL, "no size is given; add one or more, as in `flat commit 1000`");
  for (; *sizes; sizes++) {
    char *end;
    long n = strtol(*sizes, &end, 10);
    require(!*end && n >= 1 && n <= LARGEST, "a size is not a number from 1 to 100000000");
    double figure = cost(n);
    if (rank == 0) printf("%ld %.3f\n", n, figure);
  }
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  const char *mode = argc > 1 ? argv[1] : "";
  if (!strcmp(mode, "receives")) at_each_size(receives, argv + 2);
  else if (!strcmp(mode, "wildcards")) at_each_size(wildcards, argv + 2);
  else if (!strcmp(mode, "commit")) at_each_size(commit, argv + 2);
  else if (!strcmp(mode, "memory")) memory();
  else require(!strcmp(mode, "start"), "the first argument must be receives, wildcards, commit, memory or start");
  MPI_Finalize();
  return 0;
}
