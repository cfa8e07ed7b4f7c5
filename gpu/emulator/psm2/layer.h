/* A PSM2 that presents itself as a CUDA build, checks its caller, and carries the traffic over the real library's
 * shared memory. docs/emulated-networks.md gives its rules. */
#pragma once

#include "../network/network.h"
#include "interface.h"

/* ---- beneath.c ---- */

#define REAL_CALLS(X) \
    X(init) X(finalize) X(error_register_handler) X(error_get_string) X(ep_open_opts_get_defaults) X(ep_open) X(ep_connect) \
    X(ep_close) X(mq_init) X(mq_getopt) X(mq_send) X(mq_isend) X(mq_irecv) X(mq_ipeek) X(mq_test)

extern struct real {
#define FIELD(name) __typeof__(psm2_##name) *name;
    REAL_CALLS(FIELD)
#undef FIELD
} real;

/* Fills `real` at its first call. If it cannot, it says why. */
bool load_real(void);

/* ---- library.c ---- */

/* Opens every call that needs psm2_init, and holds the library for this thread until the call returns. */
#define CALL __attribute__((cleanup(leave))) const char *const call = enter(__func__)
const char *enter(const char *call);
void leave(const char *const *call);

void require_handler(const char *call);
/* Aborts unless the library has been told, and was able, to take memory of this device. */
void require_gpu_direct(const char *call, int device);
/* Aborts unless this thread has the context in which the library started. */
void require_context(const char *call);

/* ---- endpoint.c ---- */

void require_queue(const char *call, psm2_mq_t queue);
void require_peer(const char *call, psm2_epaddr_t peer);

/* ---- queue.c ---- */

/* Any call that makes progress may copy the device memory that is in flight. */
void check_progress(const char *call);
/* Forgets every request. */
void drop_requests(void);
