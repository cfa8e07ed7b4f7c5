/* The one endpoint, on a card with two ports, and its connections. */
#include <sched.h>
#include <search.h>
#include <stdlib.h>

#include "layer.h"

enum { PORTS = 2 };

static struct endpoint {
    psm2_ep_t handle;
    psm2_mq_t queue;
    /* The real library's shared memory ignores the job's UUID. The low half of its ids is the same in every process,
     * so a digest of the UUID is mixed in there. */
    psm2_epid_t id;
    uint32_t digest;
    void *peers; /* a tree of tsearch */
} own;

static int compare(const void *a, const void *b) { return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b); }

static void keep(void *peer) { (void)peer; }

static void require_endpoint(const char *call, psm2_ep_t endpoint) {
    if (!endpoint || endpoint != own.handle) breach("endpoint", call, "the endpoint is not open");
}

void require_queue(const char *call, psm2_mq_t queue) {
    if (!queue || queue != own.queue) breach("endpoint", call, "the queue is not that of an open endpoint");
}

void require_peer(const char *call, psm2_epaddr_t peer) {
    if (!tfind(peer, &own.peers, compare)) breach("address", call, "psm2_ep_connect has not given this address");
}

/* FNV-1a. */
static uint32_t digest_of(const psm2_uuid_t job) {
    uint32_t digest = 2166136261;
    for (size_t i = 0; i < sizeof(psm2_uuid_t); i++) digest = (digest ^ job[i]) * 16777619;
    return digest;
}

/* As the real library does when it opens a card. */
static void bind_to_a_core(void) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(sched_getcpu(), &cores);
    sched_setaffinity(0, sizeof cores, &cores);
}

psm2_error_t psm2_ep_open_opts_get_defaults(struct psm2_ep_open_opts *options) {
    CALL;
    return real.ep_open_opts_get_defaults(options);
}

psm2_error_t psm2_ep_open(const psm2_uuid_t job, const struct psm2_ep_open_opts *options, psm2_ep_t *endpoint, psm2_epid_t *id) {
    CALL;
    require_handler(call);
    if (own.handle) breach("endpoint", call, "this process has an endpoint already");
    struct psm2_ep_open_opts chosen;
    real.ep_open_opts_get_defaults(&chosen);
    if (options) chosen = *options;
    if (chosen.port < 0 || chosen.port > PORTS) return PSM2_EP_DEVICE_FAILURE;
    chosen.port = 0;
    psm2_error_t error = real.ep_open(job, &chosen, endpoint, id);
    if (error) return error;
    if (chosen.affinity != PSM2_EP_OPEN_AFFINITY_SKIP && !getenv("HFI_NO_CPUAFFINITY")) bind_to_a_core();
    own = (struct endpoint){.handle = *endpoint, .digest = digest_of(job)};
    own.id = *id ^= own.digest;
    return PSM2_OK;
}

psm2_error_t psm2_ep_connect(psm2_ep_t endpoint, int count, const psm2_epid_t *ids, const int *mask, psm2_error_t *errors,
                             psm2_epaddr_t *peers, int64_t timeout) {
    CALL;
    require_endpoint(call, endpoint);
    check_progress(call);
    psm2_epid_t *real_ids = make((count > 0 ? (size_t)count : 0) * sizeof *ids);
    for (int i = 0; i < count; i++) {
        if (mask && !mask[i]) continue;
        if ((uint32_t)ids[i] != (uint32_t)own.id) breach("uuid", call, "the peer opened its endpoint with another UUID");
        real_ids[i] = ids[i] ^ own.digest;
    }
    psm2_error_t error = real.ep_connect(endpoint, count, real_ids, mask, errors, peers, timeout);
    free(real_ids);
    for (int i = 0; i < count; i++)
        if ((!mask || mask[i]) && (!error || !errors[i])) tsearch(peers[i], &own.peers, compare);
    return error;
}

psm2_error_t psm2_ep_close(psm2_ep_t endpoint, int mode, int64_t timeout) {
    CALL;
    require_endpoint(call, endpoint);
    check_progress(call);
    psm2_error_t error = real.ep_close(endpoint, mode, timeout);
    drop_requests();
    tdestroy(own.peers, keep);
    own = (struct endpoint){0};
    return error;
}

psm2_error_t psm2_mq_init(psm2_ep_t endpoint, uint64_t order, const struct psm2_optkey *options, int count, psm2_mq_t *queue) {
    CALL;
    require_endpoint(call, endpoint);
    psm2_error_t error = real.mq_init(endpoint, order, options, count, queue);
    if (!error) own.queue = *queue;
    return error;
}

psm2_error_t psm2_mq_getopt(psm2_mq_t queue, int option, void *value) {
    CALL;
    require_queue(call, queue);
    return real.mq_getopt(queue, option, value);
}
