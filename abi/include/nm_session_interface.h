/* Sessions: tag spaces, which processes share by giving the same label. */
#ifndef CANELE_NM_SESSION_INTERFACE_H
#define CANELE_NM_SESSION_INTERFACE_H

#include "nm_public.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Neither call communicates. A label can be open only once in a process. */
int nm_session_open(nm_session_t *session, const char *label);
int nm_session_destroy(nm_session_t session);
static inline int nm_session_close(nm_session_t session) { return nm_session_destroy(session); }

/* With no launcher: create a session, initialise it, pass its URL to another process by any means, and connect to that
 * one's while it does the same. Destroying the session then does what nm_launcher_exit would. */
static inline int nm_session_create(nm_session_t *session, const char *label) { return nm_session_open(session, label); }
int nm_session_init(nm_session_t session, int *argc, char **argv, const char **url);
int nm_session_connect(nm_session_t session, nm_gate_t *gate, const char *url);

#ifdef __cplusplus
}
#endif
#endif
