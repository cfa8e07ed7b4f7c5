/* What the tests of MPI share. Built with EMULATED_GPU, their buffers are in device memory, which
 * faults when the host touches it. */
#pragma once
#include <mpi.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __HIP_PLATFORM_AMD__
#include "../../gpu/emulator/tests/c/cuda_on_hip.h"
#elif defined EMULATED_GPU
#include <cuda_runtime.h>
#endif

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

/* It spans two jobs if SPAWN is set. */
static MPI_Comm WORLD = MPI_COMM_WORLD;
static int rank, ranks, next, previous;

#define CHECK(holds) check(holds, #holds, __FILE__, __LINE__)
static inline void check(int holds, const char *what, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: rank %d: failed: %s\n", file, line, rank, what);
    MPI_Abort(WORLD, 99);
}

static inline int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

#define FAILS(class, call) CHECK(class_of(call) == (class))

static inline int count_of(const MPI_Status *status, MPI_Datatype type) {
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

static inline MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

/* One int, then a gap of one. */
static inline MPI_Datatype spaced_int(void) {
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &type);
    return committed(type);
}

/* ---- Buffers. They last until the case ends, and only `copy` touches them. ---- */

static void *buffers[4096];
static int buffer_count;

static inline void copy(void *to, const void *from, size_t bytes) {
#ifdef EMULATED_GPU
    CHECK(cudaMemcpy(to, from, bytes, cudaMemcpyDefault) == cudaSuccess);
    CHECK(cudaDeviceSynchronize() == cudaSuccess);
#else
    memcpy(to, from, bytes);
#endif
}

static inline void *buffer_of(const void *contents, size_t bytes) {
    CHECK(buffer_count < LENGTH(buffers));
    void **buffer = &buffers[buffer_count++];
#ifdef EMULATED_GPU
    CHECK(cudaMalloc(buffer, bytes ? bytes : 1) == cudaSuccess);
#else
    *buffer = malloc(bytes ? bytes : 1);
#endif
    copy(*buffer, contents, bytes);
    return *buffer;
}

static inline void free_buffers(void) {
    while (buffer_count > 0) {
#ifdef EMULATED_GPU
        CHECK(cudaFree(buffers[--buffer_count]) == cudaSuccess);
#else
        free(buffers[--buffer_count]);
#endif
    }
}

/* A buffer of `count` ints, the one at index `i` being `value`. */
#define INTS(count, value)                                      \
    ({                                                          \
        int count_ = (count), *host_ = calloc(count_ + 1, 4);   \
        for (int i = 0; i < count_; i++) host_[i] = (value);    \
        int *buffer_ = buffer_of(host_, count_ * sizeof(int));  \
        free(host_);                                            \
        buffer_;                                                \
    })

/* Checks that the int at each index `i` of a buffer is `value`. */
#define HOLDS(buffer, count, value)                                    \
    do {                                                               \
        int count_ = (count), *host_ = calloc(count_ + 1, 4);          \
        copy(host_, buffer, count_ * sizeof(int));                     \
        for (int i = 0; i < count_; i++) CHECK(host_[i] == (value));   \
        free(host_);                                                   \
    } while (0)

/* ---- Cases ---- */

struct test_case {
    const char *name;
    void (*run)(void);
};
#define CASE(name) {#name, name}

/* Has so many more processes run this program, and makes them part of WORLD. SPAWN_WITH has lines for their
 * environment. */
static inline void span_jobs(char **argv, int more) {
    MPI_Comm parent, other;
    MPI_Comm_get_parent(&parent);
    other = parent;
    MPI_Info info;
    MPI_Info_create(&info);
    if (getenv("SPAWN_WITH")) MPI_Info_set(info, "env", getenv("SPAWN_WITH"));
    if (parent == MPI_COMM_NULL) MPI_Comm_spawn(argv[0], argv + 1, more, info, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    MPI_Intercomm_merge(other, parent != MPI_COMM_NULL, &WORLD);
}

/* Runs the cases that the arguments name, or all. THREADS in the environment asks for MPI_THREAD_MULTIPLE,
 * DEVICE_FIRST for a context on device 0 before MPI_Init, and SPAWN for that many processes of a second job. */
static inline int run_cases(int argc, char **argv, const struct test_case *cases, int count) {
    int provided, run = 0;
#ifdef EMULATED_GPU
    if (getenv("DEVICE_FIRST") && (cudaSetDevice(0) || cudaFree(NULL))) abort();
#endif
    MPI_Init_thread(&argc, &argv, getenv("THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    if (getenv("SPAWN")) span_jobs(argv, atoi(getenv("SPAWN")));
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    for (int i = 0; i < count; i++) {
        int wanted = argc == 1;
        for (int a = 1; a < argc; a++) wanted |= !strcmp(argv[a], cases[i].name);
        if (!wanted) continue;
        if (rank == 0) printf("%s\n", cases[i].name), fflush(stdout);
        cases[i].run();
        free_buffers();
        MPI_Barrier(WORLD);
        run++;
    }
    CHECK(run == (argc == 1 ? count : argc - 1));
    return MPI_Finalize();
}

#define MAIN(...)                                              \
    int main(int argc, char **argv) {                          \
        static const struct test_case cases[] = {__VA_ARGS__}; \
        return run_cases(argc, argv, cases, LENGTH(cases));    \
    }
