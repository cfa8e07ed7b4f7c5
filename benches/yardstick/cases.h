/* What yardstick.c and calls.c share: how a case is chosen and checked, and the sparse shapes. */
#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static int rank, prefix_count;
static char **prefixes;
static unsigned seed;

/* The running case. */
static const char *name;
static MPI_Datatype type;

static uint32_t mix(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x7feb352dU;
  x = (x ^ (x >> 15)) * 0x846ca68bU;
  return x ^ (x >> 16);
}

static int vary(int n) { return seed ? n + (int)(mix(seed * 7919u + n) % (n / 4 + 1)) : n; }

static int wanted(const char *candidate) {
  name = candidate;
  for (int i = 0; i < prefix_count; i++)
    if (!strncmp(candidate, prefixes[i], strlen(prefixes[i]))) return 1;
  return prefix_count == 0;
}

static void require(int holds) {
  if (holds) return;
  fprintf(stderr, "yardstick: %s delivered wrong data on rank %d\n", name, rank);
  MPI_Abort(WORLD, 1);
}

static unsigned char pattern(int owner, size_t at) { return 1 + mix(at * 31 + owner) % 255; }

/* ---- Sparse shapes ---- */

/* The program defines these. The first gives `selected` so many zeros; the second sends `elements` of `type`. */
static void begin_sparse(size_t span);
static void finish_sparse(size_t span, int elements);

/* `selected` marks the bytes that the type covers; it is computed without MPI. */
static unsigned char *selected;

static void select_bytes(size_t at, size_t bytes) { memset(selected + at, 1, bytes); }

static void vector_case(const char *case_name, int blocks, int block_bytes, int stride) {
  if (!wanted(case_name)) return;
  blocks = vary(blocks);
  size_t span = (size_t)blocks * stride;
  begin_sparse(span);
  for (size_t i = 0; i < (size_t)blocks; i++) select_bytes(i * stride, block_bytes);
  MPI_Type_vector(blocks, block_bytes / 4, stride / 4, MPI_FLOAT, &type);
  finish_sparse(span, 1);
}

/* A face, two cells deep, of a cube of doubles with two ghost layers; axis 2 is the fastest. */
static void face_case(const char *case_name, int axis) {
  if (!wanted(case_name)) return;
  int inner = vary(96), n = inner + 4;
  int sizes[3] = {n, n, n}, part[3] = {inner, inner, inner}, starts[3] = {2, 2, 2};
  part[axis] = 2;
  size_t span = (size_t)n * n * n * 8;
  begin_sparse(span);
  for (size_t z = 0; z < (size_t)part[0]; z++)
    for (size_t y = 0; y < (size_t)part[1]; y++)
      select_bytes((((z + 2) * n + y + 2) * n + 2) * 8, part[2] * 8);
  MPI_Type_create_subarray(3, sizes, part, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
  finish_sparse(span, 1);
}

static void particles_case(const char *case_name) {
  if (!wanted(case_name)) return;
  struct particle { double position[3], force[3]; int id; float scratch; char kind; };
  int n = vary(16384), lengths[3] = {3, 1, 1}, sizes[3] = {24, 4, 1};
  MPI_Aint offsets[3] = {0, offsetof(struct particle, id), offsetof(struct particle, kind)};
  MPI_Datatype fields[3] = {MPI_DOUBLE, MPI_INT, MPI_CHAR}, unpadded;
  size_t span = n * sizeof(struct particle);
  begin_sparse(span);
  for (size_t i = 0; i < (size_t)n; i++)
    for (int f = 0; f < 3; f++) select_bytes(i * sizeof(struct particle) + offsets[f], sizes[f]);
  MPI_Type_create_struct(3, lengths, offsets, fields, &unpadded);
  MPI_Type_create_resized(unpadded, 0, sizeof(struct particle), &type);
  MPI_Type_free(&unpadded);
  finish_sparse(span, n);
}

/* Irregular mesh nodes: one to three floats each, with uneven gaps. */
static void mesh_case(const char *case_name) {
  if (!wanted(case_name)) return;
  int n = vary(16384), *lengths = malloc(n * sizeof(int)), *starts = malloc(n * sizeof(int)), at = 0;
  begin_sparse((size_t)n * 64);
  for (int i = 0; i < n; i++) {
    lengths[i] = 1 + mix(i + seed) % 3, starts[i] = at;
    select_bytes((size_t)at * 4, lengths[i] * 4);
    at += lengths[i] + 1 + mix(~i + seed) % 12;
  }
  MPI_Type_indexed(n, lengths, starts, MPI_FLOAT, &type);
  free(lengths), free(starts);
  finish_sparse((size_t)n * 64, 1);
}

/* A square matrix of complex doubles, column by column, as an FFT transposes it. */
static void transpose_case(const char *case_name) {
  if (!wanted(case_name)) return;
  int n = vary(256);
  size_t span = (size_t)n * n * 16;
  MPI_Datatype column;
  begin_sparse(span);
  select_bytes(0, span);
  MPI_Type_vector(n, 2, 2 * n, MPI_DOUBLE, &column);
  MPI_Type_create_resized(column, 0, 16, &type);
  MPI_Type_free(&column);
  finish_sparse(span, n);
}

static void sparse_cases(void) {
  vector_case("sparse.column", 128, 8, 1040);
  vector_case("sparse.every-other", 262144, 4, 8);
  vector_case("sparse.blocks-200B", 4096, 200, 520);
  vector_case("sparse.blocks-16KiB", 128, 16 << 10, 20 << 10);
  face_case("sparse.face-x", 2);
  face_case("sparse.face-y", 1);
  particles_case("sparse.particles");
  mesh_case("sparse.mesh");
  transpose_case("sparse.transpose");
}
