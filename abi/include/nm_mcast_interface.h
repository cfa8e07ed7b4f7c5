/* Multicast. Only the root knows the recipients, who post plain receives from it. */
#ifndef CANELE_NM_MCAST_INTERFACE_H
#define CANELE_NM_MCAST_INTERFACE_H

#include "nm_coll_interface.h"
#include "nm_sendrecv_interface.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nm_mcast_service_s *nm_mcast_service_t;

/* The program allocates it, and must not move or free it between nm_mcast_isend and its end. */
typedef struct nm_mcast_s {
    nm_sr_request_t canele_request;
    uint64_t canele_private;
} nm_mcast_t;

typedef void (*nm_mcast_notifier_t)(void *ref);

nm_mcast_service_t nm_mcast_init(nm_comm_t comm);
int nm_mcast_finalize(nm_mcast_service_t service);
/* What NM_COLL_TREE_DEFAULT means from now on, in place of NMAD_MCAST_TREE. */
int nm_mcast_set_default_tree_kind(nm_mcast_service_t service, nm_coll_tree_kind_t kind);

int nm_mcast_send_init(nm_mcast_service_t service, nm_mcast_t *mcast);
/* It is called once the root's own sends have ended, and may destroy and free the multicast. */
int nm_mcast_send_set_notifier(nm_mcast_t *mcast, nm_mcast_notifier_t notifier, void *ref);
/* dests are ranks in comm, and prios may be null; both are read at once. The first hlen bytes are a header. */
int nm_mcast_isend(nm_mcast_t *mcast, nm_comm_t comm, const int *dests, const int *prios, int n, nm_tag_t tag,
                   const struct nm_data_s *data, nm_len_t hlen, nm_coll_tree_kind_t kind);
int nm_mcast_wait(nm_mcast_t *mcast);
int nm_mcast_send_destroy(nm_mcast_t *mcast);

static inline int nm_mcast_send(nm_mcast_service_t service, nm_comm_t comm, const int *dests, const int *prios, int n,
                                nm_tag_t tag, const struct nm_data_s *data, nm_len_t hlen, nm_coll_tree_kind_t kind) {
    nm_mcast_t mcast;
    int code = nm_mcast_send_init(service, &mcast);
    if (!code) code = nm_mcast_isend(&mcast, comm, dests, prios, n, tag, data, hlen, kind);
    return code ? code : nm_mcast_wait(&mcast);
}

#ifdef __cplusplus
}
#endif
#endif
