/* The part of PSM2's interface that the layer has. transports/src/psm/layouts.rs holds it to the real header. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { PSM2_VERNO_MAJOR = 2, PSM2_VERNO_MINOR = 2 };
enum { PSM2_EP_CLOSE_GRACEFUL = 0, PSM2_EP_OPEN_AFFINITY_SKIP = 0, PSM2_INFO_QUERY_FEATURE_CUDA = 1 };
enum { PSM2_MQ_RNDV_HFI_SZ = 0x301, PSM2_MQ_RNDV_SHM_SZ = 0x302 };

typedef enum {
    PSM2_OK = 0,
    PSM2_INTERNAL_ERR = 8,
    PSM2_EP_DEVICE_FAILURE = 23,
    PSM2_MQ_NO_COMPLETIONS = 60,
    PSM2_IQ_INVALID_QUERY = 71,
} psm2_error_t;

typedef enum { PSM2_INFO_QUERY_FEATURE_MASK = 12 } psm2_info_query_t;

typedef struct psm2_ep *psm2_ep_t;
typedef struct psm2_epaddr *psm2_epaddr_t;
typedef struct psm2_mq *psm2_mq_t;
typedef struct psm2_mq_req *psm2_mq_req_t;
typedef union psm2_info_query_arg psm2_info_query_arg_t;
typedef uint64_t psm2_epid_t;
typedef uint8_t psm2_uuid_t[16];
struct psm2_optkey;

typedef psm2_error_t (*psm2_ep_errhandler_t)(psm2_ep_t, psm2_error_t, const char *, void *);
#define PSM2_ERRHANDLER_PSM_HANDLER ((psm2_ep_errhandler_t)-1)
#define PSM2_ERRHANDLER_NO_HANDLER ((psm2_ep_errhandler_t)-2)

struct psm2_ep_open_opts {
    int64_t timeout;
    int unit, affinity, shm_mbytes, sendbufs_num;
    uint64_t network_pkey;
    int port, outsl;
    uint64_t service_id;
    int path_res_type, senddesc_num, imm_size;
};

typedef struct {
    uint64_t msg_tag;
    uint32_t msg_length, nbytes;
    psm2_error_t error_code;
    void *context;
} psm2_mq_status_t;

#pragma GCC visibility push(default)
psm2_error_t psm2_init(int *major, int *minor);
psm2_error_t psm2_finalize(void);
psm2_error_t psm2_info_query(psm2_info_query_t query, void *answer, size_t count, psm2_info_query_arg_t *arguments);
psm2_error_t psm2_error_register_handler(psm2_ep_t endpoint, psm2_ep_errhandler_t handler);
const char *psm2_error_get_string(psm2_error_t error);

psm2_error_t psm2_ep_open_opts_get_defaults(struct psm2_ep_open_opts *options);
psm2_error_t psm2_ep_open(const psm2_uuid_t job, const struct psm2_ep_open_opts *options, psm2_ep_t *endpoint, psm2_epid_t *id);
psm2_error_t psm2_ep_connect(psm2_ep_t endpoint, int count, const psm2_epid_t *ids, const int *mask, psm2_error_t *errors,
                             psm2_epaddr_t *peers, int64_t timeout);
psm2_error_t psm2_ep_close(psm2_ep_t endpoint, int mode, int64_t timeout);

psm2_error_t psm2_mq_init(psm2_ep_t endpoint, uint64_t order, const struct psm2_optkey *options, int count, psm2_mq_t *queue);
psm2_error_t psm2_mq_getopt(psm2_mq_t queue, int option, void *value);
psm2_error_t psm2_mq_send(psm2_mq_t queue, psm2_epaddr_t peer, uint32_t flags, uint64_t tag, const void *buffer, uint32_t bytes);
psm2_error_t psm2_mq_isend(psm2_mq_t queue, psm2_epaddr_t peer, uint32_t flags, uint64_t tag, const void *buffer, uint32_t bytes,
                           void *context, psm2_mq_req_t *request);
psm2_error_t psm2_mq_irecv(psm2_mq_t queue, uint64_t tag, uint64_t selector, uint32_t flags, void *buffer, uint32_t bytes,
                           void *context, psm2_mq_req_t *request);
psm2_error_t psm2_mq_ipeek(psm2_mq_t queue, psm2_mq_req_t *request, psm2_mq_status_t *status);
psm2_error_t psm2_mq_test(psm2_mq_req_t *request, psm2_mq_status_t *status);
#pragma GCC visibility pop
