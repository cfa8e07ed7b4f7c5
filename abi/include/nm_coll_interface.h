/* Groups, communicators, and their blocking collectives. */
#ifndef CANELE_NM_COLL_INTERFACE_H
#define CANELE_NM_COLL_INTERFACE_H

#include "nm_launcher_interface.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Groups: lists of gates. A call that returns one makes it, and nm_group_free frees it. ---- */

typedef struct nm_group_s *nm_group_t;
#define NM_GROUP_NULL ((nm_group_t)0)
enum { NM_GROUP_IDENT = 0, NM_GROUP_SIMILAR = 2, NM_GROUP_UNEQUAL = 3 };

nm_group_t nm_group_new(void);
int nm_group_add_node(nm_group_t group, nm_gate_t gate);
void nm_group_free(nm_group_t group);
int nm_group_size(nm_group_t group);
nm_gate_t nm_group_get_gate(nm_group_t group, int rank);
/* The rank of a process that is no member is -1. */
int nm_group_get_dest(nm_group_t group, nm_gate_t gate);
static inline int nm_group_rank(nm_group_t group) { return nm_group_get_dest(group, nm_launcher_self_gate()); }
int nm_group_compare(nm_group_t first, nm_group_t second);
nm_group_t nm_group_incl(nm_group_t group, int n, const int *ranks);
nm_group_t nm_group_excl(nm_group_t group, int n, const int *ranks);
nm_group_t nm_group_union(nm_group_t first, nm_group_t second);
nm_group_t nm_group_intersection(nm_group_t first, nm_group_t second);
nm_group_t nm_group_difference(nm_group_t first, nm_group_t second);
static inline nm_group_t nm_group_dup(nm_group_t group) { return nm_group_excl(group, 0, NULL); }

static inline int nm_group_translate_ranks(nm_group_t from, int n, const int *ranks, nm_group_t to, int *translated) {
    int i;
    for (i = 0; i < n; i++) {
        nm_gate_t gate = nm_group_get_gate(from, ranks[i]);
        if (gate == NM_GATE_NONE) return -NM_EINVAL;
        translated[i] = nm_group_get_dest(to, gate);
    }
    return NM_ESUCCESS;
}

/* ---- Communicators: each a group and a session. ---- */

typedef struct nm_comm_s *nm_comm_t;
#define NM_COMM_NULL ((nm_comm_t)0)

/* These open the session of the label. */
nm_comm_t nm_comm_world(const char *label);
nm_comm_t nm_comm_self(const char *label);
/* Collective. A process that is not in the group gets NM_COMM_NULL. */
nm_comm_t nm_comm_create(nm_comm_t comm, nm_group_t group);
int nm_comm_destroy(nm_comm_t comm);
int nm_comm_rank(nm_comm_t comm);
nm_session_t nm_comm_get_session(nm_comm_t comm);
nm_comm_t nm_comm_get_by_session(nm_session_t session);
/* The group stays the communicator's: do not change or free it. */
nm_group_t nm_comm_group(nm_comm_t comm);

static inline nm_comm_t nm_comm_dup(nm_comm_t comm) { return nm_comm_create(comm, nm_comm_group(comm)); }
static inline int nm_comm_size(nm_comm_t comm) { return nm_group_size(nm_comm_group(comm)); }
static inline nm_gate_t nm_comm_get_gate(nm_comm_t comm, int rank) { return nm_group_get_gate(nm_comm_group(comm), rank); }
static inline int nm_comm_get_dest(nm_comm_t comm, nm_gate_t gate) { return nm_group_get_dest(nm_comm_group(comm), gate); }

/* ---- Collectives. They send messages with the tag, which no receive of the program may match meanwhile. root and self
 * are ranks in the group. At the root of a scatter or a gather, the length is that of one member's part. ---- */

int nm_coll_group_barrier(nm_session_t session, nm_group_t group, int self, nm_tag_t tag);
int nm_coll_group_data_bcast(nm_session_t session, nm_group_t group, int root, int self, const struct nm_data_s *data,
                             nm_tag_t tag);
int nm_coll_group_scatter(nm_session_t session, nm_group_t group, int root, int self, const void *sbuf, nm_len_t slen,
                          void *rbuf, nm_len_t rlen, nm_tag_t tag);
int nm_coll_group_gather(nm_session_t session, nm_group_t group, int root, int self, const void *sbuf, nm_len_t slen,
                         void *rbuf, nm_len_t rlen, nm_tag_t tag);

static inline int nm_coll_group_bcast(nm_session_t session, nm_group_t group, int root, int self, void *buffer,
                                      nm_len_t len, nm_tag_t tag) {
    struct nm_data_s data;
    nm_data_contiguous_build(&data, buffer, len);
    return nm_coll_group_data_bcast(session, group, root, self, &data, tag);
}

static inline int nm_coll_barrier(nm_comm_t c, nm_tag_t tag) {
    return nm_coll_group_barrier(nm_comm_get_session(c), nm_comm_group(c), nm_comm_rank(c), tag);
}

static inline int nm_coll_bcast(nm_comm_t c, int root, void *buffer, nm_len_t len, nm_tag_t tag) {
    return nm_coll_group_bcast(nm_comm_get_session(c), nm_comm_group(c), root, nm_comm_rank(c), buffer, len, tag);
}

static inline int nm_coll_data_bcast(nm_comm_t c, int root, const struct nm_data_s *data, nm_tag_t tag) {
    return nm_coll_group_data_bcast(nm_comm_get_session(c), nm_comm_group(c), root, nm_comm_rank(c), data, tag);
}

static inline int nm_coll_scatter(nm_comm_t c, int root, const void *sbuf, nm_len_t slen, void *rbuf, nm_len_t rlen,
                                  nm_tag_t tag) {
    return nm_coll_group_scatter(nm_comm_get_session(c), nm_comm_group(c), root, nm_comm_rank(c), sbuf, slen, rbuf,
                                 rlen, tag);
}

static inline int nm_coll_gather(nm_comm_t c, int root, const void *sbuf, nm_len_t slen, void *rbuf, nm_len_t rlen,
                                 nm_tag_t tag) {
    return nm_coll_group_gather(nm_comm_get_session(c), nm_comm_group(c), root, nm_comm_rank(c), sbuf, slen, rbuf,
                                rlen, tag);
}

/* The shape of a multicast. */
typedef enum nm_coll_tree_kind_e {
    NM_COLL_TREE_DEFAULT,
    NM_COLL_TREE_FLAT,
    NM_COLL_TREE_CHAIN,
    NM_COLL_TREE_BINARY,
    NM_COLL_TREE_3ARY,
    NM_COLL_TREE_4ARY,
    NM_COLL_TREE_8ARY,
    NM_COLL_TREE_BINOMIAL,
    NM_COLL_TREE_3NOMIAL,
    NM_COLL_TREE_4NOMIAL,
    NM_COLL_TREE_8NOMIAL,
    NM_COLL_TREE_LADDER,
    NM_COLL_TREE_BITREE
} nm_coll_tree_kind_t;

#ifdef __cplusplus
}
#endif
#endif
