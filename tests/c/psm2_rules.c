/* One case for each way to break each rule of the emulated PSM2, named after the rule. Each is lawful unless it is run
 * as `wrong`. The process sends to itself. */
#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>
#include <sys/mman.h>

#include "../../gpu/emulator/psm2/interface.h"
#include "../../gpu/emulator/tests/c/cases.h"

#define PSM2(name) ((__typeof__(psm2_##name) *)dlsym(dlopen(getenv("CANELE_PSM2_LIBRARY"), RTLD_NOW), "psm2_" #name))

enum { BYTES = 4096 };

static psm2_ep_t endpoint;
static psm2_epid_t id;
static psm2_mq_t queue;
static psm2_epaddr_t self;
static char host[BYTES];

static void init(void) { DO(PSM2(init)(&(int){PSM2_VERNO_MAJOR}, &(int){PSM2_VERNO_MINOR})); }

static void init_quietly(void) {
    DO(PSM2(error_register_handler)(NULL, PSM2_ERRHANDLER_NO_HANDLER));
    init();
}

/* No other process needs the real library's file, which an abort would leave behind. */
static void remove_segment(void) {
    char name[64];
    snprintf(name, sizeof name, "/dev/shm/psm2_shm.%u%08x*", getuid(), getpid());
    glob_t found;
    if (!glob(name, 0, NULL, &found)) unlink(found.gl_pathv[0]);
}

static void open_endpoint(uint8_t job) {
    DO(PSM2(ep_open)((psm2_uuid_t){job}, NULL, &endpoint, &id));
    remove_segment();
    DO(PSM2(mq_init)(endpoint, -1, NULL, 0, &queue));
}

static void connect_to(psm2_epid_t peer) { DO(PSM2(ep_connect)(endpoint, 1, &peer, NULL, &(psm2_error_t){0}, &self, 0)); }

static void close_endpoint(void) { DO(PSM2(ep_close)(endpoint, PSM2_EP_CLOSE_GRACEFUL, 0)); }

static void start(void) {
    init_quietly();
    open_endpoint(1);
    connect_to(id);
}

static psm2_mq_req_t send_from(const void *buffer) {
    psm2_mq_req_t request;
    DO(PSM2(mq_isend)(queue, self, 0, 7, buffer, BYTES, NULL, &request));
    return request;
}

static psm2_mq_req_t receive_into(void *buffer) {
    psm2_mq_req_t request;
    DO(PSM2(mq_irecv)(queue, 7, -1, 0, buffer, BYTES, NULL, &request));
    return request;
}

static psm2_error_t peek(void) { return PSM2(mq_ipeek)(queue, &(psm2_mq_req_t){0}, NULL); }

/* Ends a send and its receive. */
static void finish(void) {
    for (int i = 0; i < 2; i++) {
        psm2_mq_req_t request;
        psm2_mq_status_t status;
        while (PSM2(mq_ipeek)(queue, &request, NULL)) {}
        DO(PSM2(mq_test)(&request, &status));
        DO(status.error_code);
    }
}

static void *on_device(void) { return (void *)device_memory(BYTES); }

static void carry_on_device(void) {
    void *from = on_device(), *to = on_device();
    DO(cuMemsetD8((CUdeviceptr)from, 42, BYTES));
    DO(cuCtxSynchronize());
    send_from(from);
    receive_into(to);
    finish();
    EQUAL(COUNTER("nic.to_device"), BYTES);
    EQUAL(COUNTER("staged.to_host"), 0);
    EQUAL(byte_at((CUdeviceptr)to + BYTES - 1), 42);
}

CASE(init_missing) {
    if (!wrong) init();
    DO(PSM2(ep_open_opts_get_defaults)(&(struct psm2_ep_open_opts){0}));
}

CASE(init_twice) {
    init();
    if (wrong) init();
}

CASE(init_after_finalize) {
    init();
    DO(PSM2(finalize)());
    if (wrong) init();
}

CASE(init_finalized) {
    init();
    if (wrong) DO(PSM2(finalize)());
    DO(PSM2(ep_open_opts_get_defaults)(&(struct psm2_ep_open_opts){0}));
}

CASE(handler_default) {
    wrong ? init() : init_quietly();
    open_endpoint(1);
}

static void *peek_once(void *unused) {
    EQUAL(peek(), PSM2_MQ_NO_COMPLETIONS);
    return unused;
}

static void peek_from_another_thread(void) {
    pthread_t other;
    DO(pthread_create(&other, NULL, peek_once, NULL));
    DO(pthread_join(other, NULL));
}

/* It runs while its thread is inside the library. */
static psm2_error_t on_error(psm2_ep_t where, psm2_error_t error, const char *text, void *token) {
    (void)where, (void)text, (void)token;
    if (wrong) peek_from_another_thread();
    return error;
}

CASE(threads_at_once) {
    start();
    DO(PSM2(error_register_handler)(NULL, on_error));
    CHECK(PSM2(mq_getopt)(queue, -1, &(uint64_t){0}));
    peek_from_another_thread();
}

CASE(endpoint_second) {
    start();
    if (!wrong) close_endpoint();
    open_endpoint(1);
}

CASE(endpoint_closed) {
    start();
    if (wrong) close_endpoint();
    connect_to(id);
}

CASE(endpoint_queue_closed) {
    start();
    if (wrong) close_endpoint();
    EQUAL(peek(), PSM2_MQ_NO_COMPLETIONS);
}

CASE(uuid_differs) {
    start();
    psm2_epid_t first = id;
    close_endpoint();
    open_endpoint(wrong ? 2 : 1);
    connect_to(first);
}

CASE(address_unconnected) {
    start();
    if (wrong) self = (psm2_epaddr_t)id;
    send_from(host);
}

CASE(request_ended) {
    start();
    psm2_mq_req_t request = send_from(host);
    receive_into(malloc(BYTES));
    if (wrong) finish();
    DO(PSM2(mq_test)(&request, NULL));
}

CASE(buffer_changed) {
    start();
    send_from(host);
    host[BYTES - 1] = wrong;
    receive_into(malloc(BYTES));
    finish();
}

CASE(buffer_unmapped) {
    start();
    void *page = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    receive_into(page);
    send_from(host);
    if (wrong) munmap(page, BYTES);
    finish();
}

CASE(buffer_managed) {
    start();
    CUdeviceptr managed;
    DO(cuMemAllocManaged(&managed, BYTES, CU_MEM_ATTACH_GLOBAL));
    send_from(wrong ? (void *)managed : on_device());
}

CASE(cuda_off) {
    if (wrong) unsetenv("PSM2_CUDA");
    start();
    carry_on_device();
}

CASE(cuda_not_direct) {
    if (wrong) unsetenv("PSM2_GPUDIRECT");
    start();
    carry_on_device();
}

CASE(cuda_not_built) {
    if (wrong) setenv("CANELE_EMULATOR_PSM2_BUILD", "plain", true);
    start();
    carry_on_device();
}

CASE(context_late) {
    if (wrong) DO(cuCtxSetCurrent(NULL));
    start();
    use_device(0);
    carry_on_device();
}

CASE(context_of_another_device) {
    start();
    use_device(wrong);
    void *buffer = on_device();
    use_device(0);
    send_from(buffer);
}

CASE(context_missing_in_a_poll) {
    start();
    receive_into(wrong ? on_device() : host);
    DO(cuCtxSetCurrent(NULL));
    EQUAL(peek(), PSM2_MQ_NO_COMPLETIONS);
}

/* The GPU itself reports these two. */
static void free_in_flight(bool is_source) {
    start();
    void *from = on_device(), *to = on_device();
    send_from(from);
    receive_into(to);
    if (wrong) DO(cuMemFree((CUdeviceptr)(is_source ? from : to)));
    finish();
}

CASE(gpu_source_freed) { free_in_flight(true); }

CASE(gpu_target_freed) { free_in_flight(false); }
