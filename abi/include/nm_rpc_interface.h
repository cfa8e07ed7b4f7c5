/* Remote calls: a header, which a handler reads, and a body, which goes where the handler says. */
#ifndef CANELE_NM_RPC_INTERFACE_H
#define CANELE_NM_RPC_INTERFACE_H

#include "nm_sendrecv_interface.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nm_rpc_service_s *nm_rpc_service_t;
typedef struct nm_rpc_req_s *nm_rpc_req_t;
/* A call that has come. It lasts until its finalizer returns. */
typedef struct nm_rpc_token_s *nm_rpc_token_t;

typedef void (*nm_rpc_handler_t)(nm_rpc_token_t token);
typedef void (*nm_rpc_finalizer_t)(nm_rpc_token_t token);
typedef void (*nm_rpc_req_notifier_t)(nm_rpc_req_t req, void *ref);

/* The handler runs when a header is in, for one call at a time. The finalizer, which may be null, runs when the body is. */
nm_rpc_service_t nm_rpc_register(nm_session_t session, nm_tag_t tag, nm_tag_t mask, nm_rpc_handler_t handler,
                                 nm_rpc_finalizer_t finalizer, void *ref);
int nm_rpc_unregister(nm_rpc_service_t service);
void *nm_rpc_service_get_ref(nm_rpc_service_t service);
nm_session_t nm_rpc_service_get_session(nm_rpc_service_t service);

/* ---- Calling. Header and body may each have several pieces. The header is copied when the call is posted. ---- */

nm_rpc_req_t nm_rpc_req_create(nm_session_t session, nm_gate_t gate, nm_tag_t tag);
int nm_rpc_req_set_priority(nm_rpc_req_t req, nm_prio_t priority);
int nm_rpc_req_pack_header(nm_rpc_req_t req, const void *ptr, nm_len_t len);
int nm_rpc_req_pack_body_data(nm_rpc_req_t req, const struct nm_data_s *data);
int nm_rpc_req_isend(nm_rpc_req_t req);
/* Use one of these two: the request is freed when the wait or the notifier returns. */
int nm_rpc_req_wait(nm_rpc_req_t req);
int nm_rpc_req_set_notifier(nm_rpc_req_t req, nm_rpc_req_notifier_t notifier, void *ref);

static inline nm_rpc_req_t nm_rpc_req_init(nm_rpc_service_t service, nm_gate_t gate, nm_tag_t tag) {
    return nm_rpc_req_create(nm_rpc_service_get_session(service), gate, tag);
}

static inline int nm_rpc_req_pack_body(nm_rpc_req_t req, const void *ptr, nm_len_t len) {
    NM_WITH_DATA(contiguous, ptr, len, nm_rpc_req_pack_body_data(req, &data));
}

/* All but the wait. The body may be null, and so is the result of a failure. */
static inline nm_rpc_req_t nm_rpc_isend(nm_session_t session, nm_gate_t gate, nm_tag_t tag, const void *header,
                                        nm_len_t hlen, const struct nm_data_s *body) {
    nm_rpc_req_t req = nm_rpc_req_create(session, gate, tag);
    if (req && (nm_rpc_req_pack_header(req, header, hlen) || (body && nm_rpc_req_pack_body_data(req, body)) ||
                nm_rpc_req_isend(req))) {
        nm_rpc_req_wait(req);
        return NULL;
    }
    return req;
}

static inline int nm_rpc_send(nm_session_t session, nm_gate_t gate, nm_tag_t tag, const void *header, nm_len_t hlen,
                              const struct nm_data_s *body) {
    nm_rpc_req_t req = nm_rpc_isend(session, gate, tag, header, hlen, body);
    return req ? nm_rpc_req_wait(req) : -NM_EINVAL;
}

/* ---- In a handler. A body that is given no place is dropped, and one that does not fit its place ends the job. ---- */

void *nm_rpc_get_header(nm_rpc_token_t token);
/* Copies the next piece of the header. */
int nm_rpc_recv_header(nm_rpc_token_t token, void *ptr, nm_len_t len);
/* Says where the next piece of the body goes. */
int nm_rpc_irecv_data(nm_rpc_token_t token, const struct nm_data_s *data);

static inline int nm_rpc_irecv_body_data(nm_rpc_token_t token, const struct nm_data_s *data) {
    return nm_rpc_irecv_data(token, data);
}

static inline int nm_rpc_irecv_body(nm_rpc_token_t token, void *ptr, nm_len_t len) {
    NM_WITH_DATA(contiguous, ptr, len, nm_rpc_irecv_data(token, &data));
}

nm_gate_t nm_rpc_get_source(nm_rpc_token_t token);
nm_tag_t nm_rpc_get_tag(nm_rpc_token_t token);
/* That of the body. */
nm_len_t nm_rpc_get_size(nm_rpc_token_t token);
nm_rpc_service_t nm_rpc_get_service(nm_rpc_token_t token);
/* It begins as the service's. */
void *nm_rpc_token_get_ref(nm_rpc_token_t token);
int nm_rpc_token_set_ref(nm_rpc_token_t token, void *ref);

/* Older programs give the header's length after the mask. Each call now carries its own. */
#define NM_RPC_EIGHTH(a, b, c, d, e, f, g, eighth, ...) eighth
#define NM_RPC_REGISTER_WITH_LENGTH(session, tag, mask, hlen, ...) (nm_rpc_register)(session, tag, mask, __VA_ARGS__)
#define nm_rpc_register(...) NM_RPC_EIGHTH(__VA_ARGS__, NM_RPC_REGISTER_WITH_LENGTH, (nm_rpc_register), ~)(__VA_ARGS__)

#ifdef __cplusplus
}
#endif
#endif
