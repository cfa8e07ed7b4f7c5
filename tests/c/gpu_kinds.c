/* What a program asks and promises about kinds of memory, and what its buffers cost in queries of the driver. */
#include <mpi-ext.h>
#include <unistd.h>

#include "gpu_check.h"

#ifdef ON_HIP
#define GPU "rocm"
#define OTHER_GPU "cuda"
#else
#define GPU "cuda"
#define OTHER_GPU "rocm"
#endif

#define SUPPORTED "mpi_memory_alloc_kinds"
#define ASSERTED "mpi_assert_memory_alloc_kinds"

/* How many queries a statement makes. */
#define QUERIES(...)                                      \
    ({                                                    \
        int64_t before_ = counter("cuPointerGetAttributes"); \
        __VA_ARGS__;                                      \
        counter("cuPointerGetAttributes") - before_;      \
    })

/* Whether an object's hint has that value, or with NULL is absent. */
#define HAS(get_info, object, key, value) ({ MPI_Info info_; get_info(object, &info_); has(info_, key, value); })

static bool has(MPI_Info info, const char *key, const char *expected) {
    char value[MPI_MAX_INFO_VAL + 1];
    int found;
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    return expected ? found && !strcmp(value, expected) : !found;
}

static MPI_Info hint(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static MPI_File open_file(MPI_Comm comm, MPI_Info info) {
    char name[4096];
    MPI_File file;
    int id = getpid(), mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_Bcast(&id, 1, MPI_INT, 0, comm);
    snprintf(name, sizeof name, "%s/kinds-%d", getenv("TMPDIR") ?: "/tmp", id);
    CHECK(MPI_File_open(comm, name, mode, info, &file) == MPI_SUCCESS);
    return file;
}

static void the_extensions_answer_for_this_run(void) {
    int has_cuda, has_hip, has_ze, is_cuda = !strcmp(GPU, "cuda");
    CHECK(MPIX_CUDA_AWARE_SUPPORT && MPIX_ROCM_AWARE_SUPPORT && OMPI_HAVE_MPI_EXT_CUDA && OMPI_HAVE_MPI_EXT_ROCM);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &has_cuda);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &has_hip);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_ZE, &has_ze);
    CHECK(has_cuda == is_cuda && MPIX_Query_cuda_support() == is_cuda);
    CHECK(has_hip == !is_cuda && MPIX_Query_hip_support() == !is_cuda && MPIX_Query_rocm_support() == !is_cuda);
    CHECK(!has_ze && !MPIX_Query_ze_support());
}

/* A communicator, and a window and a file that are made from it, all report these kinds. */
static void all_report(MPI_Comm comm, const char *kinds) {
    MPI_Win win;
    MPI_File file = open_file(comm, MPI_INFO_NULL);
    MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win);
    CHECK(HAS(MPI_Comm_get_info, comm, SUPPORTED, kinds) && HAS(MPI_Win_get_info, win, SUPPORTED, kinds));
    CHECK(HAS(MPI_File_get_info, file, SUPPORTED, kinds));
    MPI_Win_free(&win), MPI_File_close(&file);
}

static void session_reports(MPI_Info request, const char *kinds) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(request, MPI_ERRORS_ARE_FATAL, &session);
    CHECK(HAS(MPI_Session_get_info, session, SUPPORTED, kinds));
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "kinds", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    all_report(comm, kinds);
    MPI_Comm_free(&comm), MPI_Group_free(&group), MPI_Session_finalize(&session);
}

/* GRANTED in the environment is what the launcher's request should give. A session's own request holds over that. */
static void requests_are_granted(void) {
    const char *granted = getenv("GRANTED");
    CHECK(has(MPI_INFO_ENV, SUPPORTED, granted));
    all_report(WORLD, granted), all_report(MPI_COMM_SELF, granted), session_reports(MPI_INFO_NULL, granted);
    session_reports(hint(SUPPORTED, OTHER_GPU ", " GPU ":managed," GPU ":odd"), GPU ":managed,mpi,system," GPU);
}

static void a_spawned_job_gets_its_request(void) {
    MPI_Comm other;
    char program[4096] = {0};
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        CHECK(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
        MPI_Comm_spawn(program, (char *[]){(char *)__func__, NULL}, 1, hint(SUPPORTED, GPU ":host"), 0, WORLD, &other,
                       MPI_ERRCODES_IGNORE);
    } else {
        CHECK(has(MPI_INFO_ENV, SUPPORTED, GPU ":host,mpi,system," GPU));
    }
    MPI_Comm_disconnect(&other);
}

/* Messages of every manner, and collectives, with buffers of one kind. */
static void communicate(MPI_Comm comm, enum kind kind) {
    static char attached[MIB];
    MPI_Buffer_attach(attached, sizeof attached);
    for (int count = 2; count < MIB / 8; count *= 200) {
        struct end out = end_of(kind, DENSE, count), in = end_of(kind, VECTOR, count), sum = end_of(kind, DENSE, count);
        MPI_Request requests[2];
        MPI_Message message;
        load(out, rank), wipe(in);
        int64_t queries = QUERIES({
            MPI_Irecv(in.start, 1, in.type, previous, 0, comm, &requests[0]);
            MPI_Send(out.start, count, MPI_INT, next, 0, comm);
            MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
            MPI_Isend(out.start, 1, out.type, next, 0, comm, &requests[0]);
            MPI_Recv(in.start, 1, in.type, previous, 0, comm, MPI_STATUS_IGNORE);
            MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
            MPI_Bsend(out.start, 1, out.type, next, 0, comm);
            MPI_Mprobe(previous, 0, comm, &message, MPI_STATUS_IGNORE);
            MPI_Mrecv(in.start, 1, in.type, &message, MPI_STATUS_IGNORE);
            MPI_Sendrecv_replace(in.start, 1, in.type, next, 0, previous, 0, comm, MPI_STATUS_IGNORE);
            MPI_Sendrecv(out.start, 1, out.type, next, 0, in.start, 1, in.type, previous, 0, comm, MPI_STATUS_IGNORE);
            MPI_Send_init(out.start, 1, out.type, next, 0, comm, &requests[0]);
            MPI_Recv_init(in.start, 1, in.type, previous, 0, comm, &requests[1]);
            MPI_Startall(2, requests), MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
            MPI_Psend_init(out.start, 2, count / 2, MPI_INT, next, 0, comm, MPI_INFO_NULL, &requests[0]);
            MPI_Precv_init(in.start, 1, 1, in.type, previous, 0, comm, MPI_INFO_NULL, &requests[1]);
            MPI_Startall(2, requests), MPI_Pready_range(0, 1, requests[0]);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
            MPI_Allreduce(out.start, sum.start, count, MPI_INT, MPI_BXOR, comm);
            MPI_Ibcast(out.start, count, MPI_INT, 0, comm, &requests[0]);
            MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        });
        CHECK(kind == DEVICE ? queries > 0 : queries == 0);
        verify(in, previous), verify(out, 0);
    }
    MPI_Buffer_detach(&(void *){0}, &(int){0});
}

static void host_memory_is_asserted_of_a_communicator(void) {
    MPI_Comm comm, copy;
    MPI_Request request;
    use_device(0);
    MPI_Comm_idup_with_info(WORLD, hint(ASSERTED, "system," GPU ":host"), &comm, &request);
    communicate(WORLD, DEVICE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(HAS(MPI_Comm_get_info, comm, ASSERTED, "system," GPU ":host"));
    CHECK(HAS(MPI_Comm_get_info, comm, SUPPORTED, "system," GPU ":host"));
    communicate(comm, HEAP), communicate(comm, PINNED);

    MPI_Comm_dup(comm, &copy);
    CHECK(HAS(MPI_Comm_get_info, copy, ASSERTED, NULL));
    communicate(copy, DEVICE);
    MPI_Comm_set_info(comm, hint(ASSERTED, "system," GPU ":device"));
    communicate(comm, DEVICE);
    MPI_Comm_set_info(WORLD, hint(ASSERTED, "mpi:alloc_mem,system"));
    CHECK(HAS(MPI_Comm_get_info, WORLD, SUPPORTED, "mpi,system," GPU));
    communicate(WORLD, HEAP);
    MPI_Comm_set_info(WORLD, hint(ASSERTED, "system," GPU));
}

static void an_assertion_of_an_unknown_kind_is_ignored(void) {
    const char *lists[] = {"system,gpu:device", "mpi:odd", OTHER_GPU ":host"};
    use_device(0);
    for (int n = 0; n < LENGTH(lists); n++) {
        MPI_Comm comm;
        MPI_Comm_dup_with_info(WORLD, hint(ASSERTED, lists[n]), &comm);
        CHECK(HAS(MPI_Comm_get_info, comm, ASSERTED, NULL));
        communicate(comm, DEVICE);
    }
}

static void host_memory_is_asserted_of_a_window_and_a_file(void) {
    MPI_Info system = hint(ASSERTED, "system");
    MPI_Win win;
    use_device(0);
    for (int count = 2; count < MIB; count *= 200) {
        struct end out = end_of(HEAP, VECTOR, count), exposed = end_of(HEAP, DENSE, count), in = end_of(HEAP, LISTED, count);
        MPI_File file = open_file(WORLD, system);
        load(out, rank), wipe(exposed), wipe(in);
        CHECK(0 == QUERIES({
            MPI_Win_create(exposed.start, count * sizeof(int), 1, system, WORLD, &win);
            MPI_Win_fence(0, win);
            MPI_Put(out.start, 1, out.type, next, 0, count, MPI_INT, win);
            MPI_Win_fence(0, win);
            MPI_Get_accumulate(out.start, 1, out.type, in.start, 1, in.type, next, 0, count, MPI_INT, MPI_MAX, win);
            MPI_Get(in.start, 0, in.type, next, 0, 0, MPI_INT, win);
            MPI_Win_fence(0, win);
            MPI_File_write_at_all(file, rank * count * sizeof(int), in.start, 1, in.type, MPI_STATUS_IGNORE);
            MPI_Barrier(WORLD);
            MPI_File_read_at(file, next * count * sizeof(int), out.start, 1, out.type, MPI_STATUS_IGNORE);
        }));
        verify(exposed, previous), verify(in, rank), verify(out, next);
        CHECK(HAS(MPI_Win_get_info, win, ASSERTED, "system") && HAS(MPI_Win_get_info, win, SUPPORTED, "system"));
        CHECK(HAS(MPI_File_get_info, file, ASSERTED, "system") && HAS(MPI_File_get_info, file, SUPPORTED, "system"));
        MPI_Win_free(&win), MPI_File_close(&file);
    }
}

/* Short accesses are first tried as if their buffers were on the host. Each buffer is on either side in turn. */
static void an_access_to_a_shared_window_costs_a_query_for_each_buffer(void) {
    enum { BUFFERS = 3, PAGE = 1024 };
    int *exposed, *memory[BUFFERS][2];
    MPI_Win win;
    use_device(0);
    for (int n = 0; n < BUFFERS; n++) memory[n][0] = allocate(HEAP, PAGE), memory[n][1] = allocate(DEVICE, PAGE);
    MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &exposed, &win);
    MPI_Win_lock_all(0, win);
    /* The first message of an allocation asks about Canelé's own memory too. */
    for (int n = 0; n < BUFFERS; n++) MPI_Get(memory[n][1], 1, MPI_INT, next, 0, 1, MPI_INT, win);
    for (int sides = 0; sides < 1 << BUFFERS; sides++) {
        int *origin = memory[0][sides & 1], *compare = memory[1][sides >> 1 & 1], *result = memory[2][sides >> 2];
        int value = sides + 1;
        FILL(origin, 1, value);
        FILL(compare, 1, 4 * value);
        CHECK(1 == QUERIES(MPI_Put(origin, 1, MPI_INT, next, 0, 1, MPI_INT, win), MPI_Win_flush(next, win)));
        CHECK(1 == QUERIES(MPI_Accumulate(origin, 1, MPI_INT, next, 0, 1, MPI_INT, MPI_SUM, win)));
        CHECK(2 == QUERIES(MPI_Fetch_and_op(origin, result, MPI_INT, next, 0, MPI_SUM, win)));
        CHECK(2 == QUERIES(MPI_Get_accumulate(origin, 1, MPI_INT, result, 1, MPI_INT, next, 0, 1, MPI_INT, MPI_SUM, win)));
        CHECK(1 == QUERIES(MPI_Fetch_and_op(NULL, result, MPI_INT, next, 0, MPI_NO_OP, win)));
        CHECK(3 == QUERIES(MPI_Compare_and_swap(origin, compare, result, MPI_INT, next, 0, win), MPI_Win_flush(next, win)));
        HOLDS(result, 1, 4 * value);
        CHECK(1 == QUERIES(MPI_Get(result, 1, MPI_INT, next, 0, 1, MPI_INT, win), MPI_Win_flush(next, win)));
        HOLDS(result, 1, value);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

/* The fields are on the host and on each of two devices in turn. */
static void absolute_addresses_cost_a_query_for_each_block(void) {
    enum { BLOCKS = 9 };
    for (int count = 1; count < MIB / 4; count *= 400) {
        struct end fields[BLOCKS];
        MPI_Aint places[BLOCKS];
        MPI_Datatype type;
        MPI_Request request;
        for (int n = 0; n < BLOCKS; n++) {
            use_device(n % 3);
            fields[n] = end_of(n % 3 == 2 ? HEAP : DEVICE, DENSE, count);
            MPI_Get_address(fields[n].start, &places[n]);
        }
        MPI_Type_create_hindexed_block(BLOCKS, count, places, MPI_INT, &type);
        MPI_Type_commit(&type);
        /* The first sight of a context or of an allocation may cost more. */
        MPI_Bcast(MPI_BOTTOM, 1, type, 0, WORLD);
        for (int way = 0; way < 4; way++) {
            int seed = way == 0 ? previous : 0;
            for (int n = 0; n < BLOCKS; n++) load(fields[n], 100 * way + 10 * n + rank);
            CHECK(BLOCKS >= QUERIES({
                if (way == 0) MPI_Sendrecv_replace(MPI_BOTTOM, 1, type, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
                if (way == 1) MPI_Bcast(MPI_BOTTOM, 1, type, 0, WORLD);
                if (way == 2) MPI_Bcast_init(MPI_BOTTOM, 1, type, 0, WORLD, MPI_INFO_NULL, &request);
                if (way == 3 && rank == 0) MPI_Send_init(MPI_BOTTOM, 1, type, ranks - 1, 0, WORLD, &request);
                if (way == 3 && rank > 0) MPI_Recv_init(MPI_BOTTOM, 1, type, next ? MPI_PROC_NULL : 0, 0, WORLD, &request);
                if (way >= 2) MPI_Start(&request), MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_Request_free(&request);
            }));
            for (int n = 0; n < BLOCKS; n++) verify(fields[n], 100 * way + 10 * n + (way == 3 && next ? rank : seed));
        }
    }
}

MAIN(CASE(the_extensions_answer_for_this_run), CASE(requests_are_granted), CASE(a_spawned_job_gets_its_request),
     CASE(host_memory_is_asserted_of_a_communicator), CASE(an_assertion_of_an_unknown_kind_is_ignored),
     CASE(host_memory_is_asserted_of_a_window_and_a_file), CASE(absolute_addresses_cost_a_query_for_each_block),
     CASE(an_access_to_a_shared_window_costs_a_query_for_each_buffer))
