/* Two endpoints of one process, on the two domains of `cxi`, through libfabric's own headers. */
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "cases.h"

#define API FI_VERSION(1, 15)
#define REMOTE (FI_REMOTE_READ | FI_REMOTE_WRITE)

static struct end {
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_ep *ep;
} a, b;

/* The addresses of `a` and `b` at both. */
enum { A, B };

static size_t cq_size;
static char bytes[MIB], room[MIB];

static inline struct fi_info *usual_hints(void) {
    struct fi_info *hints = fi_allocinfo();
    hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_HMEM;
    hints->tx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->mr_mode = FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_HMEM;
    hints->fabric_attr->prov_name = strdup("cxi");
    return hints;
}

static inline struct fi_info *offered(const struct fi_info *hints) {
    struct fi_info *info;
    DO(fi_getinfo(API, NULL, NULL, 0, hints, &info));
    return info;
}

static inline void open_end(struct end *end, struct fi_info *info) {
    DO(fi_fabric(info->fabric_attr, &end->fabric, NULL));
    DO(fi_domain(end->fabric, info, &end->domain, NULL));
    DO(fi_av_open(end->domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &end->av, NULL));
    struct fi_cq_attr queue = {.size = cq_size, .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD};
    DO(fi_cq_open(end->domain, &queue, &end->cq, NULL));
    DO(fi_endpoint(end->domain, info, &end->ep, NULL));
    DO(fi_ep_bind(end->ep, &end->av->fid, 0));
    DO(fi_ep_bind(end->ep, &end->cq->fid, FI_TRANSMIT | FI_RECV));
}

static inline void join_with(const struct fi_info *hints) {
    struct fi_info *info = offered(hints), *last = info;
    while (strcmp(last->domain_attr->name, "cxi1")) last = last->next;
    uint64_t names[2];
    open_end(&a, info);
    open_end(&b, last);
    DO(fi_enable(a.ep));
    DO(fi_enable(b.ep));
    DO(fi_getname(&a.ep->fid, &names[A], &(size_t){sizeof *names}));
    DO(fi_getname(&b.ep->fid, &names[B], &(size_t){sizeof *names}));
    EQUAL(fi_av_insert(a.av, names, 2, NULL, 0, NULL), 2);
    EQUAL(fi_av_insert(b.av, names, 2, NULL, 0, NULL), 2);
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (char)(i % 251 + 1);
}

static inline void join(void) { join_with(usual_hints()); }

/* Makes a call of an end until it is not refused, and counts the refusals. */
static long refusals;
#define POST(end, call) do { \
    ssize_t answer; \
    for (; (answer = (call)) == -FI_EAGAIN; refusals++) fi_cq_read(end.cq, NULL, 0); \
    EQUAL(answer, 0); \
} while (0)

/* The next completion, which must have this error. */
static inline struct fi_cq_err_entry next_with(struct end *end, int error) {
    struct fi_cq_err_entry entry = {0};
    ssize_t count = fi_cq_sread(end->cq, &entry, 1, NULL, -1);
    EQUAL(count == -FI_EAVAIL ? fi_cq_readerr(end->cq, &entry, 0) : count, 1);
    EQUAL(entry.err, error);
    return entry;
}

static inline struct fi_cq_err_entry next(struct end *end) { return next_with(end, 0); }

/* Registers host memory, or that of `device` if it is not negative. */
static inline struct fid_mr *registered(struct end *end, void *at, size_t size, uint64_t access, int device) {
    struct fi_mr_attr attributes = {.mr_iov = &(struct iovec){at, size}, .iov_count = 1, .access = access};
#ifdef ON_HIP
    attributes.iface = device < 0 ? FI_HMEM_SYSTEM : FI_HMEM_ROCR;
#else
    attributes.iface = device < 0 ? FI_HMEM_SYSTEM : FI_HMEM_CUDA;
    attributes.device.cuda = device;
#endif
    struct fid_mr *mr;
    DO(fi_mr_regattr(end->domain, &attributes, 0, &mr));
    return mr;
}

static inline struct fid_mr *enabled(struct end *end, void *at, size_t size, uint64_t access, int device) {
    struct fid_mr *mr = registered(end, at, size, access, device);
    DO(fi_mr_bind(mr, &end->ep->fid, 0));
    DO(fi_mr_enable(mr));
    return mr;
}

/* A write from `a` to `b`, which has begun on return. */
static inline void start_write(void *from, size_t size, uint64_t offset, uint64_t key, uint64_t flags) {
    struct fi_msg_rma message = {&(struct iovec){from, size}, NULL, 1, B, &(struct fi_rma_iov){offset, size, key}, 1, NULL, 7};
    POST(a, fi_writemsg(a.ep, &message, flags));
}
