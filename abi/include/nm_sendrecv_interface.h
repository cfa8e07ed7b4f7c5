/* Sends and receives. Messages are in order for one sender, session and tag. */
#ifndef CANELE_NM_SENDRECV_INTERFACE_H
#define CANELE_NM_SENDRECV_INTERFACE_H

#include "nm_session_interface.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The program allocates it, and must not move or free it between its posting and its end. It owns nothing. */
typedef struct nm_sr_request_s {
    uint64_t canele_private[40];
} nm_sr_request_t;

#ifdef __cplusplus
#define NM_SR_REQUEST_NULL (nm_sr_request_t())
#else
#define NM_SR_REQUEST_NULL ((nm_sr_request_t){{0}})
#endif

/* ---- A send: initialise, pack, set any options, post. ---- */

int nm_sr_send_init(nm_session_t session, nm_sr_request_t *request);
int nm_sr_send_pack_data(nm_session_t session, nm_sr_request_t *request, const struct nm_data_s *data);
/* The highest goes first under NMAD_STRATEGY=prio. The default is 0. */
int nm_sr_send_set_priority(nm_session_t session, nm_sr_request_t *request, nm_prio_t priority);
/* The first len bytes travel ahead, for nm_sr_recv_peek. */
int nm_sr_send_header(nm_session_t session, nm_sr_request_t *request, nm_len_t len);
int nm_sr_send_isend(nm_session_t session, nm_sr_request_t *request, nm_gate_t gate, nm_tag_t tag);
/* It ends only once a receive has met it. */
int nm_sr_send_issend(nm_session_t session, nm_sr_request_t *request, nm_gate_t gate, nm_tag_t tag);
/* nm_sr_send_isend, in two steps. */
int nm_sr_send_dest(nm_session_t session, nm_sr_request_t *request, nm_gate_t gate, nm_tag_t tag);
int nm_sr_send_submit(nm_session_t session, nm_sr_request_t *request);

/* ---- A receive: initialise, and then unpack and post in either order. ---- */

int nm_sr_recv_init(nm_session_t session, nm_sr_request_t *request);
int nm_sr_recv_unpack_data(nm_session_t session, nm_sr_request_t *request, const struct nm_data_s *data);
/* Only the bits of the tag that are in the mask count. The gate may be NM_ANY_GATE. */
int nm_sr_recv_irecv(nm_session_t session, nm_sr_request_t *request, nm_gate_t gate, nm_tag_t tag, nm_tag_t mask);
/* The same, in two steps. */
int nm_sr_recv_match(nm_session_t session, nm_sr_request_t *request, nm_gate_t gate, nm_tag_t tag, nm_tag_t mask);
int nm_sr_recv_post(nm_session_t session, nm_sr_request_t *request);
/* Copies the message's first bytes, for a receive that has no buffer yet; -NM_EAGAIN until it has met a message. */
int nm_sr_recv_peek(nm_session_t session, nm_sr_request_t *request, const struct nm_data_s *data);
/* The first len bytes of the descriptor that is unpacked next are left as they are. */
int nm_sr_recv_offset(nm_session_t session, nm_sr_request_t *request, nm_len_t len);

/* ---- Their ends. Tests and probes give -NM_EAGAIN until they have something. ---- */

int nm_sr_swait(nm_session_t session, nm_sr_request_t *request);
int nm_sr_rwait(nm_session_t session, nm_sr_request_t *request);
int nm_sr_stest(nm_session_t session, nm_sr_request_t *request);
int nm_sr_rtest(nm_session_t session, nm_sr_request_t *request);
/* -NM_EINPROGRESS once the receive has met a message, and -NM_EALREADY once it has ended. */
int nm_sr_rcancel(nm_session_t session, nm_sr_request_t *request);
/* A send cannot be taken back: -NM_ENOTIMPL, or -NM_EALREADY once it has ended. */
int nm_sr_scancel(nm_session_t session, nm_sr_request_t *request);
int nm_sr_progress(nm_session_t session);
/* The places for the results may be null. */
int nm_sr_probe(nm_session_t session, nm_gate_t gate, nm_gate_t *its_gate, nm_tag_t tag, nm_tag_t mask,
                nm_tag_t *its_tag, nm_len_t *its_len);

/* It can be set once; -NM_EALREADY after that. */
int nm_sr_request_set_ref(nm_sr_request_t *request, void *ref);
int nm_sr_request_get_ref(nm_sr_request_t *request, void **ref);
/* -NM_EAGAIN until a send is posted, or a receive has met its message. */
int nm_sr_request_get_tag(nm_sr_request_t *request, nm_tag_t *tag);
int nm_sr_request_get_size(nm_sr_request_t *request, nm_len_t *len);
int nm_sr_request_get_gate(nm_sr_request_t *request, nm_gate_t *gate);

/* ---- Events. One call may carry several, but NM_SR_EVENT_RECV_DATA comes alone. ---- */

typedef unsigned nm_sr_event_t;
enum {
    NM_SR_EVENT_SEND_COMPLETED = 1 << 0,
    NM_SR_EVENT_RECV_UNEXPECTED = 1 << 1, /* For a session: a message has come before its receive. */
    NM_SR_EVENT_RECV_DATA = 1 << 2,       /* The receive has met its message. */
    NM_SR_EVENT_RECV_COMPLETED = 1 << 3,  /* The buffer may be read. */
    NM_SR_EVENT_RECV_CANCELLED = 1 << 4,
    NM_SR_EVENT_FINALIZED = 1 << 5 /* The buffer and the request may be changed or freed, even by the notifier. */
};

typedef struct {
    struct {
        nm_sr_request_t *p_request;
    } req;
    struct {
        nm_gate_t p_gate;
        nm_tag_t tag;
        nm_len_t len;
        nm_session_t p_session;
        uint64_t canele_private;
    } recv_unexpected;
} nm_sr_event_info_t;

/* It runs within any call that waits or tests, or on the progress thread, and may make any native call. */
typedef void (*nm_sr_event_notifier_t)(nm_sr_event_t event, const nm_sr_event_info_t *info, void *ref);

/* A request has one monitor, set before or after its posting. This call tells it of the events that are past. */
int nm_sr_request_monitor(nm_session_t session, nm_sr_request_t *request, nm_sr_event_t mask,
                          nm_sr_event_notifier_t notifier);

/* In place of a monitor: once the request is finalized, one of the next two calls gives it. */
int nm_sr_request_set_completion_queue(nm_session_t session, nm_sr_request_t *request);
int nm_sr_recv_success(nm_session_t session, nm_sr_request_t **request);
int nm_sr_send_success(nm_session_t session, nm_sr_request_t **request);

struct nm_sr_monitor_s {
    nm_sr_event_notifier_t p_notifier;
    nm_sr_event_t event_mask; /* NM_SR_EVENT_RECV_UNEXPECTED */
    nm_gate_t p_gate;
    nm_tag_t tag;
    nm_tag_t tag_mask;
    void *ref;
};

/* It is also told of the messages that wait already. */
int nm_sr_session_monitor_set(nm_session_t session, const struct nm_sr_monitor_s *monitor);
int nm_sr_session_monitor_remove(nm_session_t session, const struct nm_sr_monitor_s *monitor);
/* In place of nm_sr_recv_match: the receive takes the very message that a session's monitor was told of. */
int nm_sr_recv_match_event(nm_session_t session, nm_sr_request_t *request, const nm_sr_event_info_t *info);

/* ---- Shorter forms ---- */

static inline int nm_sr_send_rsend(nm_session_t s, nm_sr_request_t *r, nm_gate_t gate, nm_tag_t tag) {
    return nm_sr_send_isend(s, r, gate, tag);
}

static inline int nm_sr_isend_data(nm_session_t s, nm_gate_t gate, nm_tag_t tag, const struct nm_data_s *data,
                                   nm_sr_request_t *r) {
    int code = nm_sr_send_init(s, r);
    if (!code) code = nm_sr_send_pack_data(s, r, data);
    return code ? code : nm_sr_send_isend(s, r, gate, tag);
}

static inline int nm_sr_irecv_data(nm_session_t s, nm_gate_t gate, nm_tag_t tag, const struct nm_data_s *data,
                                   nm_sr_request_t *r) {
    int code = nm_sr_recv_init(s, r);
    if (!code) code = nm_sr_recv_unpack_data(s, r, data);
    return code ? code : nm_sr_recv_irecv(s, r, gate, tag, NM_TAG_MASK_FULL);
}

/* The body of a function that builds a descriptor, `data`, for one call. */
#define NM_WITH_DATA(build, start, count, call) \
    struct nm_data_s data;                      \
    nm_data_##build##_build(&data, start, count); \
    return call

static inline int nm_sr_send_pack_contiguous(nm_session_t s, nm_sr_request_t *r, const void *ptr, nm_len_t len) {
    NM_WITH_DATA(contiguous, ptr, len, nm_sr_send_pack_data(s, r, &data));
}

static inline int nm_sr_send_pack_iov(nm_session_t s, nm_sr_request_t *r, const struct iovec *iov, int n) {
    NM_WITH_DATA(iov, iov, n, nm_sr_send_pack_data(s, r, &data));
}

static inline int nm_sr_recv_unpack_contiguous(nm_session_t s, nm_sr_request_t *r, void *ptr, nm_len_t len) {
    NM_WITH_DATA(contiguous, ptr, len, nm_sr_recv_unpack_data(s, r, &data));
}

static inline int nm_sr_recv_unpack_iov(nm_session_t s, nm_sr_request_t *r, const struct iovec *iov, int n) {
    NM_WITH_DATA(iov, iov, n, nm_sr_recv_unpack_data(s, r, &data));
}

static inline int nm_sr_isend(nm_session_t s, nm_gate_t gate, nm_tag_t tag, const void *ptr, nm_len_t len,
                              nm_sr_request_t *r) {
    NM_WITH_DATA(contiguous, ptr, len, nm_sr_isend_data(s, gate, tag, &data, r));
}

static inline int nm_sr_isend_iov(nm_session_t s, nm_gate_t gate, nm_tag_t tag, const struct iovec *iov, int n,
                                  nm_sr_request_t *r) {
    NM_WITH_DATA(iov, iov, n, nm_sr_isend_data(s, gate, tag, &data, r));
}

static inline int nm_sr_irecv(nm_session_t s, nm_gate_t gate, nm_tag_t tag, void *ptr, nm_len_t len,
                              nm_sr_request_t *r) {
    NM_WITH_DATA(contiguous, ptr, len, nm_sr_irecv_data(s, gate, tag, &data, r));
}

static inline int nm_sr_irecv_iov(nm_session_t s, nm_gate_t gate, nm_tag_t tag, const struct iovec *iov, int n,
                                  nm_sr_request_t *r) {
    NM_WITH_DATA(iov, iov, n, nm_sr_irecv_data(s, gate, tag, &data, r));
}

static inline int nm_sr_issend(nm_session_t s, nm_gate_t gate, nm_tag_t tag, const void *ptr, nm_len_t len,
                               nm_sr_request_t *r) {
    int code = nm_sr_send_init(s, r);
    if (!code) code = nm_sr_send_pack_contiguous(s, r, ptr, len);
    return code ? code : nm_sr_send_issend(s, r, gate, tag);
}

static inline int nm_sr_rsend(nm_session_t s, nm_gate_t gate, nm_tag_t tag, const void *ptr, nm_len_t len,
                              nm_sr_request_t *r) {
    return nm_sr_isend(s, gate, tag, ptr, len, r);
}

static inline int nm_sr_send(nm_session_t s, nm_gate_t gate, nm_tag_t tag, const void *ptr, nm_len_t len) {
    nm_sr_request_t request;
    int code = nm_sr_isend(s, gate, tag, ptr, len, &request);
    return code ? code : nm_sr_swait(s, &request);
}

static inline int nm_sr_recv(nm_session_t s, nm_gate_t gate, nm_tag_t tag, void *ptr, nm_len_t len) {
    nm_sr_request_t request;
    int code = nm_sr_irecv(s, gate, tag, ptr, len, &request);
    return code ? code : nm_sr_rwait(s, &request);
}

#ifdef __cplusplus
}
#endif
#endif
