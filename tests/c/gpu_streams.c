/* Communication in the order of a stream. Kernels and messages alternate, and the program waits only at the end. */
#include <dirent.h>
#include <pthread.h>
#include <unistd.h>

#include "gpu_check.h"

#ifdef ON_HIP
#define STREAM_TYPE "hipStream_t"
#else
#define STREAM_TYPE "cudaStream_t"
#endif

enum { SMALL = 3, LARGE = 40000 };

/* ---- A kernel whose result depends on all that came before: to[i] = 5 * to[i] + from[i] + 1 ---- */

static void mix_on_host(int *to, const int *from, int count) {
    for (int i = 0; i < count; i++) to[i] = (int)(5u * to[i] + from[i] + 1);
}

static void mix_twin(const struct canele_emulator_launch *launch) {
    uint64_t *const *parameters = (uint64_t *const *)launch->parameters, bytes = *parameters[2] * sizeof(int);
    int *to = canele_emulator_translate(*parameters[0], bytes, sizeof(int));
    int *from = canele_emulator_translate(*parameters[1], bytes, sizeof(int));
    if (to && from) mix_on_host(to, from, *parameters[2]);
}

static const char mix_ptx[] =
    ".version 7.8\n.target sm_60\n.address_size 64\n"
    ".visible .entry mix(.param .u64 to, .param .u64 from, .param .u64 count) {\n"
    "    .reg .pred %past; .reg .b32 %block, %thread, %a, %b; .reg .b64 %i, %count, %to, %from;\n"
    "    ld.param.u64 %to, [to];\n"
    "    ld.param.u64 %from, [from];\n"
    "    ld.param.u64 %count, [count];\n"
    "    mov.u32 %block, %ctaid.x;\n"
    "    mov.u32 %thread, %tid.x;\n"
    "    mad.lo.u32 %thread, %block, 256, %thread;\n"
    "    cvt.u64.u32 %i, %thread;\n"
    "    setp.ge.u64 %past, %i, %count;\n"
    "    @%past ret;\n"
    "    mad.lo.u64 %to, %i, 4, %to;\n"
    "    mad.lo.u64 %from, %i, 4, %from;\n"
    "    ld.u32 %a, [%to];\n"
    "    ld.u32 %b, [%from];\n"
    "    mad.lo.u32 %a, %a, 5, %b;\n"
    "    add.u32 %a, %a, 1;\n"
    "    st.u32 [%to], %a;\n"
    "    ret;\n"
    "}\n";

static CUfunction mix_kernel;

/* ---- A stream with its communicator ---- */

struct lane {
    CUstream stream;
    MPIX_Stream handle;
    MPI_Comm comm;
};

static int create(const char *type, const void *value, int size, MPIX_Stream *handle) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", type);
    if (value) MPIX_Info_set_hex(info, "value", value, size);
    int code = MPIX_Stream_create(info, handle);
    MPI_Info_free(&info);
    return code;
}

static void start_device(void) {
    use_device(0);
    if (mix_kernel) return;
    CUmodule module;
    if (is_emulated()) CU(canele_emulator_register_kernel("mix", mix_twin, (size_t[]){8, 8, 8}, 3));
    CU(cuModuleLoadData(&module, mix_ptx));
    CU(cuModuleGetFunction(&mix_kernel, module, "mix"));
}

static struct lane lane_of(CUstream stream) {
    struct lane lane = {.stream = stream};
    CHECK(create(STREAM_TYPE, &stream, sizeof stream, &lane.handle) == MPI_SUCCESS);
    MPIX_Stream_comm_create(WORLD, lane.handle, &lane.comm);
    return lane;
}

static struct lane open_lane(void) {
    CUstream stream;
    start_device();
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return lane_of(stream);
}

/* Gives what MPIX_Stream_free does. */
static int close_lane(struct lane lane) {
    CU(cuStreamSynchronize(lane.stream));
    if (lane.stream) CU(cuStreamDestroy(lane.stream));
    if (lane.comm != MPI_COMM_NULL) MPI_Comm_free(&lane.comm);
    int code = MPIX_Stream_free(&lane.handle);
    CHECK(lane.handle == MPIX_STREAM_NULL);
    return code;
}

static void mix(struct lane lane, int *to, int *from, uint64_t count) {
    void *parameters[] = {&to, &from, &count};
    CU(cuLaunchKernel(mix_kernel, (count + 255) / 256, 1, 1, 256, 1, 1, 0, lane.stream, parameters, NULL));
}

static volatile uint32_t *pinned_zero(void) {
    uint32_t *word = (uint32_t *)allocate(PINNED, 1);
    *word = 0;
    return word;
}

static bool says(int code, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    return strstr(text, words);
}

/* ---- A ring: in each round a kernel mixes what has come into what goes out, which the next rank then gets ---- */

struct ring {
    struct lane lane;
    struct end out, in;
    int rounds;
};

static struct ring ring_of(struct lane lane, enum kind kind, enum shape shape, int count) {
    struct ring ring = {lane, end_of(kind, shape, count), end_of(kind, shape, count), 0};
    CU(cuCtxSynchronize());
    load(ring.out, rank);
    wipe(ring.in);
    return ring;
}

static void start_round(struct ring *ring, MPI_Request requests[2]) {
    struct end out = ring->out, in = ring->in;
    mix(ring->lane, out.start, in.start, room(out.shape, out.count));
    MPIX_Irecv_enqueue(in.start, 1, in.type, previous, ring->rounds, ring->lane.comm, &requests[0]);
    MPIX_Isend_enqueue_c(out.start, 1, out.type, next, ring->rounds++, ring->lane.comm, &requests[1]);
}

static void nonblocking_round(struct ring *ring) {
    MPI_Request requests[2];
    start_round(ring, requests);
    if (ring->rounds % 2) MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE);
    else for (int i = 0; i < 2; i++) MPIX_Wait_enqueue(&requests[i], MPI_STATUS_IGNORE);
    CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
}

static void blocking_round(struct ring *ring) {
    struct end out = ring->out, in = ring->in;
    mix(ring->lane, out.start, in.start, room(out.shape, out.count));
    if (rank == 0) MPIX_Send_enqueue(out.start, 1, out.type, next, 0, ring->lane.comm);
    MPIX_Recv_enqueue(in.start, 1, in.type, previous, 0, ring->lane.comm, MPI_STATUS_IGNORE);
    if (rank != 0) MPIX_Send_enqueue(out.start, 1, out.type, next, 0, ring->lane.comm);
    ring->rounds++;
}

/* Plays every rank's rounds on the host, and compares. */
static void verify_ring(struct ring ring) {
    enum shape shape = ring.out.shape;
    int count = ring.out.count, size = room(shape, count);
    int(*out)[size] = malloc(ranks * sizeof *out), (*in)[size] = malloc(ranks * sizeof *in);
    for (int r = 0; r < ranks; r++)
        for (int i = 0; i < size; i++) out[r][i] = content(r, which(shape, count, i)), in[r][i] = -1;
    for (int round = 0; round < ring.rounds; round++) {
        for (int r = 0; r < ranks; r++) mix_on_host(out[r], in[r], size);
        for (int r = 0; r < ranks; r++)
            for (int n = 0; n < count; n++) in[(r + 1) % ranks][place(shape, n)] = out[r][place(shape, n)];
    }
    CU(cuStreamSynchronize(ring.lane.stream));
    HOLDS(ring.out.start, size, out[rank][i]);
    HOLDS(ring.in.start, size, in[rank][i]);
    free(out), free(in);
}

static void play(struct ring ring, void (*round)(struct ring *), int rounds) {
    while (ring.rounds < rounds) round(&ring);
    verify_ring(ring);
}

static void every_kind(void (*round)(struct ring *)) {
    struct lane lane = open_lane();
    play(ring_of(lane, DEVICE, DENSE, SMALL), round, 40);
    for (enum shape shape = DENSE; shape < SHAPES; shape++) play(ring_of(lane, DEVICE, shape, LARGE), round, 3);
    for (enum kind kind = PINNED; kind <= POOL; kind++) play(ring_of(lane, kind, VECTOR, LARGE), round, 2);
    CHECK(close_lane(lane) == MPI_SUCCESS);
}

static void blocking_rounds(void) { every_kind(blocking_round); }

static void nonblocking_rounds(void) { every_kind(nonblocking_round); }

static void the_legacy_stream(void) {
    start_device();
    struct lane lane = lane_of(NULL);
    struct ring ring = ring_of(lane, DEVICE, VECTOR, LARGE);
    while (ring.rounds < 3) nonblocking_round(&ring);
    CU(cuCtxSynchronize());
    verify_ring(ring);
    close_lane(lane);
}

/* More than a driver's queue holds, so a real one makes the calls wait. */
static void a_thousand_rounds(void) {
    struct lane lane = open_lane();
    play(ring_of(lane, DEVICE, DENSE, SMALL), nonblocking_round, 1000);
    close_lane(lane);
}

/* Neighbours fill and wait for their streams in opposite orders. */
static void two_streams(void) {
    struct ring rings[2];
    for (int i = 0; i < 2; i++) rings[i] = ring_of(open_lane(), DEVICE, i, i ? LARGE : SMALL);
    for (int i = 0; i < 2; i++)
        for (int round = 0; round < 4; round++) nonblocking_round(&rings[(rank + i) % 2]);
    for (int i = 0; i < 2; i++) CU(cuStreamSynchronize(rings[(rank + i) % 2].lane.stream));
    for (int i = 0; i < 2; i++) verify_ring(rings[i]), close_lane(rings[i].lane);
}

static void *play_alone(void *ring) {
    use_device(0);
    for (int round = 0; round < 10; round++) nonblocking_round(ring);
    CU(cuStreamSynchronize(((struct ring *)ring)->lane.stream));
    return NULL;
}

static void a_thread_for_each_stream(void) {
    struct ring rings[3];
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) rings[i] = ring_of(open_lane(), DEVICE, i, i ? LARGE : SMALL);
    for (int i = 0; i < 3; i++) CHECK(!pthread_create(&threads[i], NULL, play_alone, &rings[i]));
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 3; i++) verify_ring(rings[i]), close_lane(rings[i].lane);
}

/* The window and the communicator are older than the progress thread, so their locks began by being skipped. */
static void other_calls_go_on_meanwhile(void) {
    int total = 0, one = 1, sum;
    MPI_Win window;
    MPI_Win_create(&total, sizeof total, sizeof total, MPI_INFO_NULL, WORLD, &window);
    struct ring ring = ring_of(open_lane(), DEVICE, DENSE, SMALL);
    for (int round = 0; round < 50; round++) {
        nonblocking_round(&ring);
        MPI_Request request;
        MPI_Iallreduce(&round, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
        MPI_Accumulate(&one, 1, MPI_INT, next, 0, 1, MPI_INT, MPI_SUM, window);
        MPI_Win_unlock(next, window);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(sum == round * ranks);
    }
    MPI_Win_free(&window);
    CHECK(total == 50);
    verify_ring(ring);
    close_lane(ring.lane);
}

/* ---- Allreduce ---- */

static void add(void *from, void *into, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((unsigned *)into)[i] += ((unsigned *)from)[i];
}

static void reduce_in_rounds(struct lane lane, int count, MPI_Op op) {
    int *own = allocate(DEVICE, count), *sum = allocate(DEVICE, count);
    int(*owns)[count] = malloc(ranks * sizeof *owns), *sums = calloc(count, sizeof *sums);
    for (int r = 0; r < ranks; r++)
        for (int i = 0; i < count; i++) owns[r][i] = content(r, i);
    FILL(own, count, owns[rank][i]);
    FILL(sum, count, 0);
    for (int round = 0; round < 3; round++) {
        mix(lane, own, sum, count);
        MPIX_Allreduce_enqueue(own, sum, count, MPI_UNSIGNED, op, lane.comm);
        MPIX_Allreduce_enqueue_c(MPI_IN_PLACE, sum, count, MPI_UNSIGNED, op, lane.comm);
        for (int r = 0; r < ranks; r++) mix_on_host(owns[r], sums, count);
        memset(sums, 0, count * sizeof *sums);
        for (int r = 0; r < ranks * ranks; r++) add(owns[r % ranks], sums, &count, NULL);
    }
    CU(cuStreamSynchronize(lane.stream));
    HOLDS(sum, count, sums[i]);
    free(owns), free(sums);
}

static void allreduce(void) {
    struct lane lane = open_lane();
    MPI_Op own;
    MPI_Op_create(add, 1, &own);
    reduce_in_rounds(lane, SMALL, MPI_SUM);
    reduce_in_rounds(lane, LARGE, MPI_SUM);
    reduce_in_rounds(lane, LARGE, own);
    CHECK(close_lane(lane) == MPI_SUCCESS);
}

/* ---- Order and time ---- */

static void nothing_starts_before_the_stream_gets_there(void) {
    struct ring ring = ring_of(open_lane(), DEVICE, DENSE, SMALL);
    volatile uint32_t *release = pinned_zero();
    MPI_Request requests[2];
    int has_come, has_ended;
    CU(park(ring.lane.stream, release));
    start_round(&ring, requests);
    usleep(50000);
    MPI_Barrier(WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, ring.lane.comm, &has_come, MPI_STATUS_IGNORE);
    MPI_Test(&requests[1], &has_ended, MPI_STATUS_IGNORE);
    CHECK(!has_come && !has_ended);
    MPI_Barrier(WORLD);
    *release = 1;
    MPI_Status statuses[2];
    MPI_Waitall(2, requests, statuses);
    CHECK(statuses[0].MPI_SOURCE == previous && count_of(&statuses[0], MPI_INT) == SMALL);
    verify_ring(ring);
    close_lane(ring.lane);
}

/* The message is sent, by a plain call, only after the program has freed all that its receive names. */
static void the_stream_waits_and_the_program_does_not(void) {
    struct lane lane = open_lane();
    struct end out = end_of(DEVICE, VECTOR, LARGE), in = end_of(DEVICE, LISTED, LARGE);
    load(out, rank);
    wipe(in);
    MPI_Comm copy;
    MPI_Status status;
    MPI_Request request;
    MPIX_Stream handle;
    MPI_Comm_dup(lane.comm, &copy);
    MPIX_Comm_get_stream(copy, 0, &handle);
    CHECK(handle == lane.handle);
    MPI_Send_init(out.start, 1, out.type, next, 7, copy, &request);
    MPIX_Recv_enqueue_c(in.start, 1, in.type, MPI_ANY_SOURCE, MPI_ANY_TAG, copy, &status);
    MPI_Type_free(&in.type), MPI_Comm_free(&copy), MPI_Comm_free(&lane.comm), MPIX_Stream_free(&lane.handle);
    for (int polls = 0; polls < 20; polls++) CHECK(cuStreamQuery(lane.stream) == CUDA_ERROR_NOT_READY), usleep(1000);
    MPI_Barrier(WORLD);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CU(cuStreamSynchronize(lane.stream));
    CHECK(status.MPI_SOURCE == previous && status.MPI_TAG == 7 && status.MPI_ERROR == MPI_SUCCESS);
    CHECK(count_of(&status, MPI_INT) == LARGE);
    verify(in, previous);
    MPI_Request_free(&request);
}

static void messages_keep_their_order(void) {
    enum { COUNT = 30 };
    struct lane lane = open_lane();
    int *out = INTS(COUNT, i), *in = INTS(COUNT, -1);
    MPI_Request requests[2 * COUNT + 2] = {[2 * COUNT] = MPI_REQUEST_NULL};
    MPI_Status statuses[2 * COUNT + 2];
    for (int i = 0; i < COUNT; i++) MPIX_Isend_enqueue(out + i, 1, MPI_INT, next, i, lane.comm, &requests[COUNT + i]);
    for (int i = 0; i < COUNT; i++)
        MPIX_Irecv_enqueue_c(in + i, 1, MPI_INT, previous, MPI_ANY_TAG, lane.comm, &requests[i]);
    MPIX_Irecv_enqueue(in, 1, MPI_INT, MPI_PROC_NULL, 0, lane.comm, &requests[2 * COUNT + 1]);
    MPIX_Send_enqueue_c(out, 1, MPI_INT, MPI_PROC_NULL, 0, lane.comm);
    MPIX_Waitall_enqueue(LENGTH(requests), requests, statuses);
    close_lane(lane);
    HOLDS(in, COUNT, i);
    for (int i = 0; i < COUNT; i++) CHECK(statuses[i].MPI_TAG == i && statuses[i].MPI_SOURCE == previous);
    CHECK(statuses[2 * COUNT].MPI_SOURCE == MPI_ANY_SOURCE && statuses[2 * COUNT + 1].MPI_SOURCE == MPI_PROC_NULL);
}

/* With CANELE_GPU_IPC_CACHE=1, each new buffer would close a mapping, and pool memory would set the context's flags.
 * Either would wait for the stream, which waits for the message. */
static void nothing_waits_for_the_whole_device(void) {
    struct lane lane = open_lane();
    struct ring rings[4];
    for (int i = 0; i < LENGTH(rings); i++) rings[i] = ring_of(lane, i < 3 ? DEVICE : POOL, i, LARGE);
    volatile uint32_t *release = pinned_zero();
    CU(park(lane.stream, release));
    if (is_emulated()) canele_emulator_reset_counters();
    for (int i = 0; i < LENGTH(rings); i++) nonblocking_round(&rings[i]);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, allocate(DEVICE, LARGE), LARGE, MPI_INT, MPI_MAX, lane.comm);
    *release = 1;
    CU(cuStreamSynchronize(lane.stream));
    AT_MOST("cuIpcCloseMemHandle", 0);
    AT_MOST("cuMemFree", 0);
    AT_MOST("modules", 0);
    for (int i = 0; i < LENGTH(rings); i++) verify_ring(rings[i]);
    close_lane(lane);
}

/* Only on the emulator. The two allocations are the program's. */
static void a_collective_allocates_nothing_in_its_turn(void) {
    struct lane lane = open_lane();
    canele_emulator_reset_counters();
    reduce_in_rounds(lane, LARGE, MPI_SUM);
    AT_MOST("cuMemAlloc", 2);
    AT_MOST("cuStreamCreate", 0);
    close_lane(lane);
}

/* Only on the emulator. The host's operand needs more than the first scratch. */
static void scratch_grows_only_between_turns(void) {
    enum { COUNT = 17 * MIB / sizeof(int) };
    struct lane lane = open_lane();
    int *from = calloc(COUNT, sizeof(int)), *into = allocate(DEVICE, COUNT), word;
    CU(cuMemsetD8((CUdeviceptr)into, 0, COUNT * sizeof(int)));
    from[0] = 7;
    canele_emulator_reset_counters();
    MPIX_Recv_enqueue(&word, 1, MPI_INT, rank, 0, lane.comm, MPI_STATUS_IGNORE);
    MPI_Reduce_local(from, into, COUNT / 2, MPI_UINT64_T, MPI_BXOR);
    AT_MOST("cuMemAlloc", 0);
    MPI_Send(&rank, 1, MPI_INT, rank, 0, lane.comm);
    for (int tries = 0; counter("cuMemAlloc") == 0; usleep(1000)) {
        CHECK(tries++ < 1000);
        CU(cuStreamSynchronize(lane.stream));
        MPIX_Send_enqueue(&word, 1, MPI_INT, MPI_PROC_NULL, 0, lane.comm);
    }
    close_lane(lane);
    HOLDS(into, 2, i ? 0 : 7);
    free(from);
}

/* Only on the emulator, with GDRCopy. A kernel that is already queued need not see what the CPU writes. */
static void the_cpu_writes_for_no_waiting_stream(void) {
    struct lane lane = open_lane();
    int *word = allocate(DEVICE, 1);
    canele_emulator_reset_counters();
    for (int tries = 0; counter("nic.to_device") == 0; tries++) {
        CHECK(tries < 1000);
        if (rank == 0) MPI_Send(&tries, 1, MPI_INT, 1, 0, WORLD);
        else MPI_Recv(word, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(&tries, 1, MPI_INT, 0, 0, WORLD);
        else MPI_Recv(word, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    }
    canele_emulator_reset_counters();
    MPIX_Send_enqueue(&rank, 1, MPI_INT, next, 0, lane.comm);
    MPIX_Recv_enqueue(word, 1, MPI_INT, previous, 0, lane.comm, MPI_STATUS_IGNORE);
    close_lane(lane);
    AT_MOST("nic.to_device", 0);
    HOLDS(word, 1, previous);
}

/* Only on the emulator, with CANELE_GPU_IPC_CACHE_MIB=1. The sender makes a buffer for each step, and perhaps frees it. */
static void lend_new_buffers(bool frees) {
    enum { STEPS = 12 };
    struct lane lane = open_lane();
    struct end in = end_of(DEVICE, DENSE, MIB / sizeof(int) - 1), out = in;
    wipe(in);
    canele_emulator_reset_counters();
    for (int step = 0; step < STEPS; step++) {
        MPI_Request request;
        out.start = allocate(DEVICE, MIB / sizeof(int));
        load(out, step + rank);
        CU(cuCtxSynchronize());
        MPIX_Isend_enqueue(out.start, 1, out.type, next, 0, lane.comm, &request);
        MPIX_Recv_enqueue(in.start, 1, in.type, previous, 0, lane.comm, MPI_STATUS_IGNORE);
        MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE);
        CU(cuStreamSynchronize(lane.stream));
        verify(in, step + previous);
        if (frees) CU(cuMemFree((CUdeviceptr)out.start));
        CHECK(counter("cuIpcOpenMemHandle") - counter("cuIpcCloseMemHandle") <= (frees ? 1 : 2));
    }
    CHECK(counter("cuIpcOpenMemHandle") > 2);
    close_lane(lane);
}

static void stale_mappings_are_closed_between_turns(void) { lend_new_buffers(true); }

static void mappings_keep_to_their_bound(void) { lend_new_buffers(false); }

/* Without cuCtxSetFlags, each new buffer would wait for its memset, which is behind the receive. */
static void new_buffers_wait_for_no_copy(void) {
    start_device();
    struct lane lane = lane_of(NULL);
    int *sum = allocate(DEVICE, LARGE), *out = allocate(DEVICE, LARGE), *in = allocate(DEVICE, LARGE), word;
    MPI_Request request;
    MPIX_Recv_enqueue(&word, 1, MPI_INT, previous, 0, lane.comm, MPI_STATUS_IGNORE);
    CU(cuMemsetD8((CUdeviceptr)sum, 1, LARGE * sizeof(int)));
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, sum, LARGE, MPI_INT, MPI_SUM, lane.comm);
    CU(cuMemsetD8((CUdeviceptr)out, 2, LARGE * sizeof(int)));
    MPIX_Isend_enqueue(out, LARGE, MPI_INT, next, 1, lane.comm, &request);
    CU(cuMemsetD8((CUdeviceptr)in, 3, LARGE * sizeof(int)));
    MPIX_Recv_enqueue(in, LARGE, MPI_INT, previous, 1, lane.comm, MPI_STATUS_IGNORE);
    MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE);
    MPI_Send(&rank, 1, MPI_INT, next, 0, lane.comm);
    close_lane(lane);
    HOLDS(sum, LARGE, ranks * 0x01010101);
    HOLDS(in, LARGE, 0x02020202);
}

/* Asks a real driver whether `call`, made while a stream waits for a message, returns and lets the message's copies
 * go on. If not, the alarm ends the job, and the output tells which. Unless `is_warm`, a mapping is opened meanwhile. */
static void probe(void (*call)(void), bool is_warm) {
    struct ring ring = ring_of(open_lane(), DEVICE, DENSE, MIB);
    struct end out = ring.out, in = ring.in;
    if (is_warm) shift(out, in), wipe(in);
    CU(cuCtxSynchronize());
    MPI_Barrier(WORLD);
    alarm(is_emulated() ? 0 : 5);
    MPIX_Recv_enqueue(in.start, 1, in.type, previous, 0, ring.lane.comm, MPI_STATUS_IGNORE);
    usleep(50000);
    if (call) call();
    puts("the call has returned"), fflush(stdout);
    MPI_Barrier(WORLD);
    MPI_Send(out.start, 1, out.type, next, 0, ring.lane.comm);
    CU(cuStreamSynchronize(ring.lane.stream));
    puts("the copies have gone on"), fflush(stdout);
    alarm(0);
    verify(in, previous);
    close_lane(ring.lane);
}

static void allocate_64_mib(void) { allocate(DEVICE, 16 * MIB); }

static void register_4_mib(void) {
    CU(cuMemHostRegister(aligned_alloc(64 * KIB, 4 * MIB), 4 * MIB, CU_MEMHOSTREGISTER_PORTABLE));
}

static void create_a_stream(void) { CU(cuStreamCreate(&(CUstream){0}, CU_STREAM_NON_BLOCKING)); }

static void no_call_behind_a_waiting_stream(void) { probe(NULL, true); }

static void a_mapping_opens_behind_a_waiting_stream(void) { probe(NULL, false); }

static void memory_is_allocated_behind_a_waiting_stream(void) { probe(allocate_64_mib, true); }

static void memory_is_pinned_behind_a_waiting_stream(void) { probe(register_4_mib, true); }

static void a_stream_is_created_behind_a_waiting_stream(void) { probe(create_a_stream, true); }

/* What the manual tells programs not to do. On a real driver, this hangs if the advice is needed. */
static void a_module_loads_behind_a_waiting_stream(void) {
    struct ring ring = ring_of(open_lane(), DEVICE, DENSE, SMALL);
    CUmodule module;
    if (rank != 0) usleep(300000);
    nonblocking_round(&ring);
    if (rank == 0) CU(cuModuleLoadData(&module, mix_ptx));
    verify_ring(ring);
    close_lane(ring.lane);
}

/* The program is on another device, and then waits with no call of MPI. */
static void contexts_are_left_alone(void) {
    struct ring ring = ring_of(open_lane(), DEVICE, VECTOR, LARGE);
    CUcontext other = use_device(1);
    MPI_Request requests[2];
    if (is_emulated()) canele_emulator_reset_counters();
    MPIX_Irecv_enqueue(ring.in.start, 1, ring.in.type, previous, 0, ring.lane.comm, &requests[0]);
    MPIX_Isend_enqueue(ring.out.start, 1, ring.out.type, next, 0, ring.lane.comm, &requests[1]);
    MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE);
    CHECK(current_context() == other);
    CU(cuStreamSynchronize(ring.lane.stream));
    CHECK(current_context() == other);
#ifndef ON_HIP
    /* The progress thread leaves the stream's context as it goes to sleep. */
    for (int tries = 0; is_emulated() && counter("cuCtxPopCurrent") != counter("cuCtxPushCurrent"); usleep(1000))
        CHECK(tries++ < 5000);
    if (is_emulated()) CHECK(counter("cuCtxPushCurrent") > 0);
    AT_MOST("cuCtxSetCurrent", 0);
#endif
    AT_MOST("contexts", 0);
    use_device(0);
    verify(ring.in, previous);
    close_lane(ring.lane);
}

/* A new thread of a HIP program begins on device 0, which must not be woken for that. */
static void only_the_stream_s_device_is_used(void) {
    CUstream stream;
    use_device(1);
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    struct lane lane = lane_of(stream);
    int *data = allocate(DEVICE, LARGE);
    FILL(data, LARGE, i + rank);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, data, LARGE, MPI_INT, MPI_MIN, lane.comm);
    close_lane(lane);
    HOLDS(data, LARGE, i);
    AT_MOST("contexts.0", 0);
}

static CUcontext context_of_operator;

static void add_and_look(void *from, void *into, int *count, MPI_Datatype *type) {
    add(from, into, count, type);
    context_of_operator = current_context();
}

/* What the operator finds current is what a network's library does. The program makes no call that would run it. */
static void the_thread_works_in_the_stream_s_context(void) {
    MPI_Op op;
    MPI_Op_create(add_and_look, 1, &op);
    for (int device = 1; device >= 0; device--) {
        CUcontext context = use_device(device);
        CUstream stream;
        CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
        struct lane lane = lane_of(stream);
        volatile uint32_t *release = pinned_zero();
        unsigned sum = 1;
        CU(park(stream, release));
        MPIX_Allreduce_enqueue(MPI_IN_PLACE, &sum, 1, MPI_UNSIGNED, op, lane.comm);
        *release = 1;
        close_lane(lane);
        CHECK(sum == (unsigned)ranks && context_of_operator == context);
    }
}

/* ---- The thread ---- */

/* How often the progress thread has left a processor, or -1 if there is none. */
static long switches(void) {
    long total = -1, count;
    char text[300];
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *thread; (thread = readdir(threads));) {
        snprintf(text, sizeof text, "/proc/self/task/%s/status", thread->d_name);
        FILE *status = fopen(text, "r");
        if (!status) continue;
        if (fgets(text, sizeof text, status) && strstr(text, "canele-progress"))
            for (total = 0; fgets(text, sizeof text, status);)
                if (strstr(text, "ctxt_switches") && sscanf(text, "%*s %ld", &count) == 1) total += count;
        fclose(status);
    }
    closedir(threads);
    return total;
}

static void check_that_it_has_ended(void) {
    for (int tries = 0; switches() != -1; tries++, usleep(1000))
        if (tries == 1000) abort();
    if (is_emulated() && canele_emulator_counter("live.registrations")) abort();
}

/* The program ends with rounds still queued. */
static void the_thread_comes_sleeps_and_goes(void) {
    CHECK(switches() == -1);
    struct ring ring = ring_of(open_lane(), DEVICE, DENSE, SMALL);
    play(ring, nonblocking_round, 2);
    long before;
    for (int tries = 0; before = switches(), usleep(120000), switches() != before; tries++) CHECK(tries < 20);
    CHECK(before > 0);
    for (int round = 0; round < 3; round++) nonblocking_round(&ring);
    atexit(check_that_it_has_ended);
}

static MPI_Session session;
static int last_sum = 1;

static void *release_late(void *release) {
    usleep(300000);
    *(volatile uint32_t *)release = 1;
    return NULL;
}

static void check_the_last_sum(void) {
    if (last_sum != ranks) abort();
    MPI_Session_finalize(&session);
}

/* The session keeps the process in its job, so MPI_Finalize only comes to rest. */
static void finalize_waits_though_a_session_is_open(void) {
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    struct lane lane = open_lane();
    volatile uint32_t *release = pinned_zero();
    CU(park(lane.stream, release));
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, &last_sum, 1, MPI_INT, MPI_SUM, lane.comm);
    CHECK(!pthread_create(&(pthread_t){0}, NULL, release_late, (void *)release));
    atexit(check_the_last_sum);
}

/* ---- Errors ---- */

static int heard, heard_code;
static MPI_Comm heard_comm;

static void hear(MPI_Comm *comm, int *code, ...) { heard++, heard_code = *code, heard_comm = *comm; }

static struct lane open_listening_lane(void) {
    struct lane lane = open_lane();
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(hear, &handler);
    MPI_Comm_set_errhandler(lane.comm, handler);
    MPI_Errhandler_free(&handler);
    heard = 0;
    return lane;
}

static void send_two_ints(struct lane lane, const int *out) {
    MPI_Request request;
    MPIX_Isend_enqueue(out, 2, MPI_INT, next, 5, lane.comm, &request);
    MPI_Request_free(&request);
}

static void an_error_reaches_the_handler_and_the_status(void) {
    struct lane lane = open_listening_lane();
    int *out = INTS(2, 10 + i), *in = INTS(4, -1);
    MPI_Status status, statuses[2];
    MPI_Request requests[2];
    for (int i = 0; i < 5; i++) send_two_ints(lane, out);

    MPIX_Recv_enqueue(in, 1, MPI_INT, previous, 5, lane.comm, &status);
    CU(cuStreamSynchronize(lane.stream));
    CHECK(heard == 1 && heard_comm == lane.comm && says(heard_code, "MPIX_Recv_enqueue"));
    CHECK(status.MPI_ERROR == heard_code && class_of(heard_code) == MPI_ERR_TRUNCATE && status.MPI_TAG == 5);
    HOLDS(in, 4, i ? -1 : 10);

    MPIX_Irecv_enqueue(in, 2, MPI_INT, previous, 5, lane.comm, &requests[0]);
    MPIX_Irecv_enqueue(in + 2, 1, MPI_INT, previous, 5, lane.comm, &requests[1]);
    MPIX_Waitall_enqueue(2, requests, statuses);
    CU(cuStreamSynchronize(lane.stream));
    CHECK(heard == 2 && heard_code == MPI_ERR_IN_STATUS && statuses[0].MPI_ERROR == MPI_SUCCESS);
    FAILS(MPI_ERR_TRUNCATE, statuses[1].MPI_ERROR);

    MPIX_Irecv_enqueue(in, 1, MPI_INT, previous, 5, lane.comm, &requests[0]);
    FAILS(MPI_ERR_TRUNCATE, MPI_Wait(&requests[0], MPI_STATUS_IGNORE));

    /* This one has no status, and its communicator has gone. */
    MPIX_Irecv_enqueue(in, 1, MPI_INT, previous, 5, lane.comm, &requests[0]);
    MPI_Comm_free(&lane.comm);
    MPIX_Wait_enqueue(&requests[0], MPI_STATUS_IGNORE);
    int code = close_lane(lane);
    CHECK(heard == 4 && class_of(code) == MPI_ERR_TRUNCATE && says(code, "an earlier MPIX_Wait_enqueue"));
}

static void an_error_is_fatal_by_default(void) {
    struct lane lane = open_lane();
    int *out = INTS(2, i), *in = INTS(1, 0);
    send_two_ints(lane, out);
    MPIX_Recv_enqueue(in, 1, MPI_INT, previous, 5, lane.comm, MPI_STATUS_IGNORE);
    CU(cuStreamSynchronize(lane.stream));
    puts("the stream went on"), fflush(stdout);
}

static void bad_arguments(void) {
    struct lane lane = open_lane(), other = open_lane();
    MPI_Comm comms[] = {WORLD, MPI_COMM_SELF, lane.comm, other.comm}, plain;
    for (int i = 0; i < LENGTH(comms); i++) MPI_Comm_set_errhandler(comms[i], MPI_ERRORS_RETURN);
    int *data = INTS(4, 0), flag;
    MPIX_Stream handle;
    MPI_Request requests[2];

    MPI_Info info;
    char text[8];
    MPI_Info_create(&info);
    FAILS(MPI_ERR_ARG, MPIX_Info_set_hex(info, "key", "", -1));
    FAILS(MPI_ERR_ARG, MPIX_Info_set_hex(info, "key", NULL, 1));
    MPIX_Info_set_hex(info, "key", "\x01\xab", 3);
    MPI_Info_get_string(info, "key", &(int){sizeof text}, text, &flag);
    CHECK(flag && !strcmp(text, "01AB00"));

    FAILS(MPI_ERR_INFO_VALUE, create("queue", &lane.stream, sizeof lane.stream, &handle));
    FAILS(MPI_ERR_INFO_VALUE, create(STREAM_TYPE, NULL, 0, &handle));
    FAILS(MPI_ERR_INFO_VALUE, create(STREAM_TYPE, &lane.stream, 4, &handle));
    CHECK(says(create(STREAM_TYPE, &(CUstream){CU_STREAM_PER_THREAD}, sizeof(CUstream), &handle), "per-thread"));
    const char *foreign = STREAM_TYPE[0] == 'c' ? "hipStream_t" : "cudaStream_t";
    FAILS(MPI_ERR_OTHER, create(foreign, &lane.stream, sizeof lane.stream, &handle));
    CHECK(handle == MPIX_STREAM_NULL);
    FAILS(MPIX_ERR_STREAM, MPIX_Stream_free(&handle));

    /* A stream with no type is no GPU's. */
    CHECK(MPIX_Stream_create(MPI_INFO_NULL, &handle) == MPI_SUCCESS);
    CHECK(MPIX_Stream_comm_create(WORLD, handle, &plain) == MPI_SUCCESS);
    FAILS(MPI_ERR_COMM, MPIX_Send_enqueue(data, 1, MPI_INT, next, 0, plain));
    MPIX_Stream stale = handle;
    MPIX_Stream_free(&handle);
    FAILS(MPIX_ERR_STREAM, MPIX_Stream_comm_create(WORLD, stale, &plain));
    CHECK(MPIX_Stream_comm_create(lane.comm, MPIX_STREAM_NULL, &plain) == MPI_SUCCESS);
    CHECK(MPIX_Comm_get_stream(plain, 0, &stale) == MPI_SUCCESS && stale == MPIX_STREAM_NULL);
    CHECK(says(MPIX_Allreduce_enqueue(data, data + 1, 1, MPI_INT, MPI_SUM, WORLD), "MPIX_Stream_comm_create"));

    FAILS(MPI_ERR_RANK, MPIX_Send_enqueue(data, 1, MPI_INT, ranks, 0, lane.comm));
    FAILS(MPI_ERR_TAG, MPIX_Isend_enqueue(data, 1, MPI_INT, next, -5, lane.comm, &requests[0]));
    FAILS(MPI_ERR_COUNT, MPIX_Irecv_enqueue(data, -1, MPI_INT, next, 0, lane.comm, &requests[0]));
    FAILS(MPI_ERR_BUFFER, MPIX_Recv_enqueue(data, 5, MPI_INT, next, 0, lane.comm, MPI_STATUS_IGNORE));
    FAILS(MPI_ERR_ARG, MPIX_Recv_enqueue(data, 1, MPI_INT, next, 0, lane.comm, NULL));
    FAILS(MPI_ERR_OP, MPIX_Allreduce_enqueue(data, data + 2, 1, MPI_FLOAT, MPI_BAND, lane.comm));

    MPI_Irecv(data, 1, MPI_INT, MPI_PROC_NULL, 0, lane.comm, &requests[0]);
    FAILS(MPI_ERR_REQUEST, MPIX_Wait_enqueue(&requests[0], MPI_STATUS_IGNORE));
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPIX_Isend_enqueue(data, 1, MPI_INT, MPI_PROC_NULL, 0, lane.comm, &requests[0]);
    MPIX_Isend_enqueue(data, 1, MPI_INT, MPI_PROC_NULL, 0, other.comm, &requests[1]);
    CHECK(says(MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE), "several streams"));
    CHECK(says(MPIX_Waitall_enqueue(2, (MPI_Request[]){requests[0], requests[0]}, MPI_STATUSES_IGNORE), "twice"));
    for (int i = 0; i < 2; i++) CHECK(MPIX_Wait_enqueue(&requests[i], MPI_STATUS_IGNORE) == MPI_SUCCESS);
    CHECK(MPIX_Waitall_enqueue(0, NULL, MPI_STATUSES_IGNORE) == MPI_SUCCESS);

    play(ring_of(lane, DEVICE, DENSE, SMALL), nonblocking_round, 2);
    CHECK(close_lane(lane) == MPI_SUCCESS && close_lane(other) == MPI_SUCCESS);
    for (int i = 0; i < 2; i++) MPI_Comm_set_errhandler(comms[i], MPI_ERRORS_ARE_FATAL);
}

/* ---- Only on the emulator ---- */

static void a_stream_under_capture_is_refused(void) {
    struct lane lane = open_listening_lane();
    int *data = INTS(1, 0);
    MPI_Request request, refused;
    MPIX_Isend_enqueue(data, 1, MPI_INT, MPI_PROC_NULL, 0, lane.comm, &request);
    CU(canele_emulator_feign_capture(lane.stream, true));
    canele_emulator_reset_counters();
    CHECK(says(MPIX_Irecv_enqueue(data, 1, MPI_INT, previous, 0, lane.comm, &refused), "captured into a graph"));
    CHECK(says(MPIX_Allreduce_enqueue(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, lane.comm), "captured into a graph"));
    CHECK(says(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE), "captured into a graph"));
    CHECK(heard == 3 && refused == MPI_REQUEST_NULL && request != MPI_REQUEST_NULL);
    AT_MOST("cuStreamWriteValue64", 0);
    CU(canele_emulator_feign_capture(lane.stream, false));
    MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE);
    play(ring_of(lane, DEVICE, DENSE, SMALL), nonblocking_round, 2);
    CHECK(close_lane(lane) == MPI_SUCCESS && heard == 3);
}

static void a_refusal_leaves_the_stream_free(void) {
    struct lane lane = open_listening_lane();
    const char *calls[] = {"cuStreamIsCapturing", "cuStreamWriteValue64", "cuStreamWaitValue64"};
    int *data = INTS(1, 0);
    for (int i = 0; i < LENGTH(calls); i++) {
        CU(canele_emulator_fail(calls[i], CUDA_ERROR_NOT_SUPPORTED));
        int code = MPIX_Recv_enqueue(data, 1, MPI_INT, previous, 0, lane.comm, MPI_STATUS_IGNORE);
        CHECK(says(code, calls[i] + strlen("cu")) && says(code, "(801)"));
        CU(canele_emulator_fail(calls[i], 0));
    }
    play(ring_of(lane, DEVICE, DENSE, SMALL), nonblocking_round, 2);
    CHECK(close_lane(lane) == MPI_SUCCESS);
}

/* With CANELE_EMULATOR_ON_BREACH=error. The stream never reaches the receive. */
static void a_kernel_faults_before_the_message(void) {
    struct lane lane = open_listening_lane();
    volatile uint32_t *release = pinned_zero();
    int *data = allocate(DEVICE, 1);
    MPI_Request request;
    CU(park(lane.stream, release));
    mix(lane, data, data, LARGE);
    MPIX_Irecv_enqueue(data, 1, MPI_INT, previous, 0, lane.comm, &request);
    *release = 1;
    CHECK(cuStreamSynchronize(lane.stream) == CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK(says(MPI_Wait(&request, MPI_STATUS_IGNORE), "(700)"));
}

MAIN(CASE(the_thread_comes_sleeps_and_goes), CASE(other_calls_go_on_meanwhile), CASE(blocking_rounds),
     CASE(nonblocking_rounds), CASE(the_legacy_stream), CASE(a_thousand_rounds), CASE(two_streams),
     CASE(a_thread_for_each_stream), CASE(allreduce), CASE(nothing_starts_before_the_stream_gets_there),
     CASE(the_stream_waits_and_the_program_does_not), CASE(messages_keep_their_order),
     CASE(nothing_waits_for_the_whole_device), CASE(a_module_loads_behind_a_waiting_stream),
     CASE(a_collective_allocates_nothing_in_its_turn), CASE(no_call_behind_a_waiting_stream),
     CASE(a_mapping_opens_behind_a_waiting_stream), CASE(memory_is_allocated_behind_a_waiting_stream),
     CASE(memory_is_pinned_behind_a_waiting_stream), CASE(a_stream_is_created_behind_a_waiting_stream),
     CASE(stale_mappings_are_closed_between_turns), CASE(mappings_keep_to_their_bound),
     CASE(new_buffers_wait_for_no_copy), CASE(the_thread_works_in_the_stream_s_context),
     CASE(finalize_waits_though_a_session_is_open), CASE(scratch_grows_only_between_turns),
     CASE(the_cpu_writes_for_no_waiting_stream),
     CASE(only_the_stream_s_device_is_used), CASE(contexts_are_left_alone),
     CASE(an_error_reaches_the_handler_and_the_status), CASE(an_error_is_fatal_by_default), CASE(bad_arguments),
     CASE(a_stream_under_capture_is_refused), CASE(a_refusal_leaves_the_stream_free),
     CASE(a_kernel_faults_before_the_message))
