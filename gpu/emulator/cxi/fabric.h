/* What the layer needs of libfabric's interface, as of version 1.17; later versions only add to the ends. A call
 * that it does not make is a plain pointer here. A test holds all this to the library's headers. */
#ifndef FABRIC_H
#define FABRIC_H

#include <errno.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

typedef uint64_t fi_addr_t;

#define FI_MSG (1ULL << 1)
#define FI_RMA (1ULL << 2)
#define FI_TAGGED (1ULL << 3)
#define FI_READ (1ULL << 8)
#define FI_WRITE (1ULL << 9)
#define FI_RECV (1ULL << 10)
#define FI_SEND (1ULL << 11)
#define FI_REMOTE_READ (1ULL << 12)
#define FI_REMOTE_WRITE (1ULL << 13)
#define FI_REMOTE_CQ_DATA (1ULL << 17)
#define FI_MORE (1ULL << 18)
#define FI_COMPLETION (1ULL << 24)
#define FI_INJECT (1ULL << 25)
#define FI_INJECT_COMPLETE (1ULL << 26)
#define FI_TRANSMIT_COMPLETE (1ULL << 27)
#define FI_DELIVERY_COMPLETE (1ULL << 28)
#define FI_MATCH_COMPLETE (1ULL << 31)
#define FI_HMEM_HOST_ALLOC (1ULL << 45)
#define FI_HMEM (1ULL << 47)
#define FI_LOCAL_COMM (1ULL << 51)
#define FI_REMOTE_COMM (1ULL << 52)
#define FI_SOURCE (1ULL << 57)
#define FI_DIRECTED_RECV (1ULL << 59)
#define FI_SELECTIVE_COMPLETION (1ULL << 59)
#define FI_ORDER_WAW (1ULL << 4)
#define FI_ORDER_SAS (1ULL << 8)
#define FI_ORDER_RMA_RAR (1ULL << 32)
#define FI_ORDER_RMA_WAW (1ULL << 35)
#define FI_ADDR_UNSPEC UINT64_MAX
#define FI_ADDR_NOTAVAIL UINT64_MAX
#define FI_KEY_NOTAVAIL UINT64_MAX

enum { FI_MR_ALLOCATED = 1 << 5, FI_MR_PROV_KEY = 1 << 6, FI_MR_ENDPOINT = 1 << 9, FI_MR_HMEM = 1 << 10 };
enum { FI_SOCKADDR_IN = 2, FI_ADDR_CXI = 15, FI_PROTO_CXI = 24, FI_EP_RDM = 3, FI_AV_TABLE = 2 };
enum { FI_THREAD_SAFE = 1, FI_THREAD_DOMAIN = 3, FI_PROGRESS_MANUAL = 2, FI_RM_ENABLED = 2 };
enum { FI_CLASS_FABRIC = 1, FI_CLASS_DOMAIN, FI_CLASS_EP, FI_CLASS_AV = 11, FI_CLASS_MR, FI_CLASS_CQ = 14, FI_CLASS_NIC = 20 };
enum { FI_GETWAIT = 5, FI_ENABLE, FI_DUP = 15, FI_GETWAITOBJ };
enum { FI_WAIT_NONE, FI_WAIT_UNSPEC, FI_WAIT_FD = 3 };
enum { FI_CQ_FORMAT_UNSPEC, FI_CQ_FORMAT_CONTEXT, FI_CQ_FORMAT_MSG, FI_CQ_FORMAT_DATA, FI_CQ_FORMAT_TAGGED };
enum { FI_HMEM_SYSTEM, FI_HMEM_CUDA, FI_HMEM_ROCR };
enum { FI_BUS_PCI = 1, FI_LINK_UP = 2 };
enum { FI_ETOOSMALL = 257, FI_EAVAIL = 259, FI_ETRUNC = 265, FI_ENOKEY };

struct fid { size_t fclass; void *context; struct fi_ops *ops; };
struct fid_fabric { struct fid fid; struct fi_ops_fabric *ops; uint32_t api_version; };
struct fid_domain { struct fid fid; struct fi_ops_domain *ops; struct fi_ops_mr *mr; };
struct fid_av { struct fid fid; struct fi_ops_av *ops; };
struct fid_cq { struct fid fid; struct fi_ops_cq *ops; };
struct fid_mr { struct fid fid; void *mem_desc; uint64_t key; };
struct fid_ep {
    struct fid fid;
    struct fi_ops_ep *ops;
    struct fi_ops_cm *cm;
    struct fi_ops_msg *msg;
    struct fi_ops_rma *rma;
    struct fi_ops_tagged *tagged;
    void *atomic, *collective;
};

struct fi_device_attr { char *name, *device_id, *device_version, *vendor_id, *driver, *firmware; };
struct fi_pci_attr { uint16_t domain_id; uint8_t bus_id, device_id, function_id; };
struct fi_bus_attr { int bus_type; union { struct fi_pci_attr pci; } attr; };
struct fi_link_attr { char *address; size_t mtu, speed; int state; char *network_type; };
struct fid_nic {
    struct fid fid;
    struct fi_device_attr *device_attr;
    struct fi_bus_attr *bus_attr;
    struct fi_link_attr *link_attr;
    void *prov_attr;
};

struct fi_tx_attr {
    uint64_t caps, mode, op_flags, msg_order, comp_order;
    size_t inject_size, size, iov_limit, rma_iov_limit;
    uint32_t tclass;
};
struct fi_rx_attr { uint64_t caps, mode, op_flags, msg_order, comp_order; size_t total_buffered_recv, size, iov_limit; };
struct fi_ep_attr {
    int type;
    uint32_t protocol, protocol_version;
    size_t max_msg_size, msg_prefix_size, max_order_raw_size, max_order_war_size, max_order_waw_size;
    uint64_t mem_tag_format;
    size_t tx_ctx_cnt, rx_ctx_cnt, auth_key_size;
    uint8_t *auth_key;
};
struct fi_domain_attr {
    struct fid_domain *domain;
    char *name;
    int threading, control_progress, data_progress, resource_mgmt, av_type, mr_mode;
    size_t mr_key_size, cq_data_size, cq_cnt, ep_cnt, tx_ctx_cnt, rx_ctx_cnt, max_ep_tx_ctx, max_ep_rx_ctx;
    size_t max_ep_stx_ctx, max_ep_srx_ctx, cntr_cnt, mr_iov_limit;
    uint64_t caps, mode;
    uint8_t *auth_key;
    size_t auth_key_size, max_err_data, mr_cnt;
    uint32_t tclass;
};
struct fi_fabric_attr { struct fid_fabric *fabric; char *name, *prov_name; uint32_t prov_version, api_version; };
struct fi_info {
    struct fi_info *next;
    uint64_t caps, mode;
    uint32_t addr_format;
    size_t src_addrlen, dest_addrlen;
    void *src_addr, *dest_addr;
    struct fid *handle;
    struct fi_tx_attr *tx_attr;
    struct fi_rx_attr *rx_attr;
    struct fi_ep_attr *ep_attr;
    struct fi_domain_attr *domain_attr;
    struct fi_fabric_attr *fabric_attr;
    struct fid_nic *nic;
};

struct fi_av_attr { int type, rx_ctx_bits; size_t count, ep_per_node; const char *name; void *map_addr; uint64_t flags; };
struct fi_cq_attr { size_t size; uint64_t flags; int format, wait_obj, signaling_vector, wait_cond; void *wait_set; };
struct fi_mr_attr {
    const struct iovec *mr_iov;
    size_t iov_count;
    uint64_t access, offset, requested_key;
    void *context;
    size_t auth_key_size;
    uint8_t *auth_key;
    int iface;
    union { uint64_t reserved; int cuda; } device;
};
/* The entries of the other formats are its first fields. */
struct fi_cq_err_entry {
    void *op_context;
    uint64_t flags;
    size_t len;
    void *buf;
    uint64_t data, tag;
    size_t olen;
    int err, prov_errno;
    void *err_data;
    size_t err_data_size;
};

struct fi_msg { const struct iovec *msg_iov; void **desc; size_t iov_count; fi_addr_t addr; void *context; uint64_t data; };
struct fi_msg_tagged {
    const struct iovec *msg_iov;
    void **desc;
    size_t iov_count;
    fi_addr_t addr;
    uint64_t tag, ignore;
    void *context;
    uint64_t data;
};
struct fi_rma_iov { uint64_t addr; size_t len; uint64_t key; };
struct fi_msg_rma {
    const struct iovec *msg_iov;
    void **desc;
    size_t iov_count;
    fi_addr_t addr;
    const struct fi_rma_iov *rma_iov;
    size_t rma_iov_count;
    void *context;
    uint64_t data;
};

struct fi_ops {
    size_t size;
    int (*close)(struct fid *);
    int (*bind)(struct fid *, struct fid *, uint64_t);
    int (*control)(struct fid *, int, void *);
    void *ops_open, *tostr, *ops_set;
};
struct fi_ops_fabric {
    size_t size;
    int (*domain)(struct fid_fabric *, struct fi_info *, struct fid_domain **, void *);
    void *passive_ep, *eq_open, *wait_open;
    int (*trywait)(struct fid_fabric *, struct fid **, int);
    void *domain2;
};
struct fi_ops_domain {
    size_t size;
    int (*av_open)(struct fid_domain *, struct fi_av_attr *, struct fid_av **, void *);
    int (*cq_open)(struct fid_domain *, struct fi_cq_attr *, struct fid_cq **, void *);
    int (*endpoint)(struct fid_domain *, struct fi_info *, struct fid_ep **, void *);
    void *scalable_ep, *cntr_open, *poll_open, *stx_ctx, *srx_ctx, *query_atomic, *query_collective, *endpoint2;
};
struct fi_ops_av {
    size_t size;
    int (*insert)(struct fid_av *, const void *, size_t, fi_addr_t *, uint64_t, void *);
    void *insertsvc, *insertsym, *remove, *lookup, *straddr, *av_set;
};
struct fi_ops_cq {
    size_t size;
    ssize_t (*read)(struct fid_cq *, void *, size_t);
    void *readfrom;
    ssize_t (*readerr)(struct fid_cq *, struct fi_cq_err_entry *, uint64_t);
    void *sread, *sreadfrom, *signal, *strerror;
};
struct fi_ops_mr { size_t size; void *reg, *regv, *regattr; };
struct fi_ops_ep { size_t size; void *cancel, *getopt, *setopt, *tx_ctx, *rx_ctx, *rx_size_left, *tx_size_left; };
struct fi_ops_cm {
    size_t size;
    void *setname;
    int (*getname)(struct fid *, void *, size_t *);
    void *getpeer, *connect, *listen, *accept, *reject, *shutdown, *join;
};
struct fi_ops_msg {
    size_t size;
    ssize_t (*recv)(struct fid_ep *, void *, size_t, void *, fi_addr_t, void *);
    void *recvv, *recvmsg;
    ssize_t (*send)(struct fid_ep *, const void *, size_t, void *, fi_addr_t, void *);
    void *sendv, *sendmsg, *inject, *senddata, *injectdata;
};
struct fi_ops_tagged { size_t size; void *recv, *recvv, *recvmsg, *send, *sendv, *sendmsg, *inject, *senddata, *injectdata; };
struct fi_ops_rma { size_t size; void *read, *readv, *readmsg, *write, *writev, *writemsg, *inject, *writedata, *injectdata; };

#endif
