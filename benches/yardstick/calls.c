/* Counts what one message of each sparse shape costs a CUDA-aware MPI, on the emulated GPU.
 *
 *   mpiexec -n 2 calls [PREFIX...]
 *
 * Rank 0 sends from device memory, and rank 1 receives there. Each line has a shape, the bytes of its
 * message, and then for both ranks together: the driver calls, those of them that ask whether work has
 * ended, and the bytes that copies and kernels moved. The message is the second of its shape, so that
 * nothing counts which is done only once. Wrong data aborts the job. */
#include <canele_emulator.h>
#include <cuda.h>

#include "cases.h"

#define CU(call) succeed(call, #call)

static void succeed(CUresult code, const char *call) {
  if (code == CUDA_SUCCESS) return;
  fprintf(stderr, "calls: %s gave %d on rank %d\n", call, code, rank);
  MPI_Abort(WORLD, 1);
}

static long sum(const char *const *counters) {
  long total = 0;
  for (; *counters; counters++) {
    if (canele_emulator_counter(*counters) < 0) succeed(CUDA_ERROR_NOT_FOUND, *counters);
    total += canele_emulator_counter(*counters);
  }
  return total;
}

#define SUM(...) sum((const char *[]){__VA_ARGS__, NULL})

static void begin_sparse(size_t span) { selected = calloc(span, 1); }

/* Sends the message that `round` stands for, and gives this rank's three counts. */
static void transfer(CUdeviceptr device, size_t span, int elements, int round, long counts[3]) {
  unsigned char *host = malloc(span);
  for (size_t i = 0; i < span; i++) host[i] = rank == 0 ? pattern(round, i) : 0;
  CU(cuMemcpyHtoD(device, host, span));
  CU(cuCtxSynchronize());

  MPI_Barrier(WORLD);
  canele_emulator_reset_counters();
  if (rank == 0) MPI_Send((void *)device, elements, type, 1, 0, WORLD);
  else MPI_Recv((void *)device, elements, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
  counts[0] = SUM("calls");
  counts[1] = SUM("cuEventQuery", "cuStreamQuery");
  counts[2] = SUM("staged.to_host", "staged.to_device", "bytes.device_to_device", "bytes.host_to_host",
                  "kernel_bytes.device_to_device");

  CU(cuMemcpyDtoH(host, device, span));
  for (size_t i = 0; i < span; i++) require(host[i] == (rank == 0 || selected[i] ? pattern(round, i) : 0));
  free(host);
}

static void finish_sparse(size_t span, int elements) {
  CUdeviceptr device;
  long own[3], both[3];
  int size;
  MPI_Type_commit(&type);
  MPI_Type_size(type, &size);
  CU(cuMemAlloc(&device, span));
  for (int round = 0; round < 2; round++) transfer(device, span, elements, round, own);
  MPI_Reduce(own, both, 3, MPI_LONG, MPI_SUM, 0, WORLD);
  if (rank == 0) printf("%s %d %ld %ld %ld\n", name, size * elements, both[0], both[1], both[2]);
  MPI_Type_free(&type);
  free(selected);
}

int main(int argc, char **argv) {
  CUcontext context;
  /* Open MPI looks for a context as it starts. */
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) return 1;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  prefixes = argv + 1, prefix_count = argc - 1;
  seed = getenv("YARDSTICK_SEED") ? atoi(getenv("YARDSTICK_SEED")) : 0;
  sparse_cases();
  return MPI_Finalize();
}
