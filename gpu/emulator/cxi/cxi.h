/* A libfabric whose provider `cxi` behaves as Slingshot's does, and aborts where a program breaks its rules.
 *
 * The layer is the whole provider: it matches messages, and reads and writes memory. The real library's `tcp`
 * provider only carries its packets. One lock guards everything; the calls in the tables take it, and every
 * function here expects it. Closed objects are never freed, so that a later use is caught. */
#pragma once

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "../network/network.h"
#include "fabric.h"

/* The real provider's figures. */
enum {
    PROTOCOL_RNR = 29, /* FI_PROTO_CXI_RNR, of libfabric 1.21 */
    INJECT_SIZE = 192,
    EAGER_SIZE = 16 << 10,
    TAG_BITS = 48,
    RNR_TAG_BITS = 40,
    USUAL_QUEUE = 1024,
    LONGEST_TRANSMIT_QUEUE = 16384,
    MATCH_ENTRIES = 15360,
    UNTAGGED_RENDEZVOUS = 256,
    USUAL_COMPLETIONS = 131072,
};
#define LONGEST_MESSAGE UINT32_MAX

/* An endpoint's address: that of its socket, and a number that tells it from earlier ones there. Never 0. */
typedef uint64_t name;

/* ---- library.c ---- */

extern struct settings {
    enum { HMEM_ON, HMEM_DESCRIBED, HMEM_OFF, HMEM_REFUSED } hmem;
    bool kind;
} settings;

extern struct real {
    int (*getinfo)(uint32_t, const char *, const char *, uint64_t, const struct fi_info *, struct fi_info **);
    struct fi_info *(*dupinfo)(const struct fi_info *);
    void (*freeinfo)(struct fi_info *);
    int (*fabric)(struct fi_fabric_attr *, struct fid_fabric **, void *);
    const char *(*strerror)(int);
} real;

/* Whether the layer takes this chance, one in `odds`, to be unkind. */
static inline bool unkind(uint64_t odds) { return !settings.kind && !random_below(odds); }

/* For a table's calls that are not emulated. */
long unsupported(void);
#define UNSUPPORTED ((void *)unsupported)

/* ---- info.c ---- */

/* What `cxi` offers for these hints, which may be null. */
struct fi_info *offers(uint32_t version, const struct fi_info *hints);

/* ---- domain.c ---- */

/* What the layer knows of each object. It follows the object's public part. */
struct life {
    struct life *parent;
    unsigned users; /* the open objects that were made from it, or are bound to it */
    bool closed;
};
void life_begin(struct life *life, struct life *parent);
void life_check(const struct life *life, const char *call);
void life_end(struct life *life, const char *what);

struct domain {
    struct fid_domain public;
    struct life life;
    bool has_hmem, gives_keys;
    LIST_HEAD(, region) regions;
};

struct addresses {
    struct fid_av public;
    struct life life;
    name *names; /* 0 where one was removed */
    size_t count;
};

int fabric_open(uint32_t version, struct fid_fabric **opened, void *context);
void check_no_auth_key(const void *key, const char *call);
name addresses_name(const struct addresses *addresses, fi_addr_t address, const char *call);
fi_addr_t addresses_find(const struct addresses *addresses, name wanted);

/* ---- region.c ---- */

/* Bytes of the host, or, if `allocation` is not 0, of a device. */
struct buffer {
    char *at;
    size_t size;
    uint64_t allocation;
};

struct region {
    struct fid_mr public;
    struct life life;
    LIST_ENTRY(region) link;
    struct domain *domain;
    struct endpoint *endpoint;
    struct buffer buffer;
    uint64_t access, key;
    bool enabled;
};

extern struct fi_ops_mr region_calls;
/* Checks the memory that a call is given for `access`, and its descriptor. Gives 0, or the call's error. */
int buffer_find(const struct endpoint *endpoint, struct iovec bytes, const void *descriptor, uint64_t access,
                const char *call, struct buffer *found);
/* With a null `to` or `from`, they only check that the NIC may. */
void buffer_read(struct buffer buffer, size_t offset, void *to, size_t size);
void buffer_write(struct buffer buffer, size_t offset, const void *from, size_t size);
/* The region in which a peer reads or writes this range, or null if no region has the key. */
struct region *region_reach(const struct endpoint *endpoint, uint64_t key, uint64_t offset, size_t size, uint64_t access);

/* ---- completions.c ---- */

struct completions {
    struct fid_cq public;
    struct life life;
    TAILQ_HEAD(, completion) entries;
    size_t count, size, entry_size;
    int wakes; /* an eventfd, or -1 */
    bool armed, signalled;
};

int completions_open(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **opened, void *context);
void completions_add(struct completions *queue, struct fi_cq_err_entry entry, fi_addr_t source, const struct region *described);
int completions_trywait(struct fid_fabric *fabric, struct fid **queues, int count);

/* ---- endpoint.c ---- */

TAILQ_HEAD(operations, operation);

struct endpoint {
    struct fid_ep public;
    struct life life;
    LIST_ENTRY(endpoint) link; /* among those that are enabled */
    struct domain *domain;
    struct addresses *addresses;
    struct side {
        struct completions *completions;
        uint64_t flags; /* for the calls that take none */
        size_t size, count;
        bool selective;
    } transmit, receive;
    uint64_t capabilities, tag_mask, last_id;
    size_t inject_size, untagged_rendezvous, unexpected_count;
    unsigned refusals; /* since a completion queue was last read */
    bool ordered, enabled, closing;
    name name;
    struct wire *wire;
    LIST_HEAD(, peer) peers;
    struct operations posted, under_way;
    TAILQ_HEAD(, packet) unexpected, unseen_writes;
};

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **opened, void *context);

/* ---- calls.c ---- */

extern struct fi_ops_msg message_calls;
extern struct fi_ops_tagged tagged_calls;
extern struct fi_ops_rma rma_calls;

/* ---- post.c ---- */

/* Any of the calls that move data. */
struct request {
    const char *call;
    uint64_t kind; /* its completion's flags, such as FI_TAGGED | FI_SEND */
    const struct iovec *pieces;
    void **descriptors;
    size_t count;
    fi_addr_t peer;
    uint64_t tag, ignore, data, key, offset;
    void *context;
    uint64_t flags;
    enum { USUAL_FLAGS, OWN_FLAGS, SILENT } manner;
};

ssize_t post(struct fid_ep *endpoint, struct request request);
/* Ends an operation, which is in no list, and frees it. */
void finish(struct endpoint *endpoint, struct operation *operation, int error);

#include "nic.h"
