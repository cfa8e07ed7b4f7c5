/* Joining and leaving a job. MPI may be initialised too, before or after. */
#ifndef CANELE_NM_LAUNCHER_INTERFACE_H
#define CANELE_NM_LAUNCHER_INTERFACE_H

#include "nm_session_interface.h"

#ifdef __cplusplus
extern "C" {
#endif

/* It ends the job if it fails. Each call is answered by one of nm_launcher_exit. */
int nm_launcher_init(int *argc, char **argv);
/* The last such call waits for the other processes and leaves the job for good, unless MPI is still open. */
int nm_launcher_exit(void);
void nm_launcher_abort(void) __attribute__((noreturn));

int nm_launcher_get_rank(int *rank);
int nm_launcher_get_size(int *size);
int nm_launcher_get_gate(int rank, nm_gate_t *gate);
int nm_launcher_get_dest(nm_gate_t gate, int *rank);
nm_gate_t nm_launcher_self_gate(void);

static inline int nm_launcher_session_open(nm_session_t *session, const char *label) {
    return nm_session_open(session, label);
}
static inline int nm_launcher_session_close(nm_session_t session) { return nm_session_destroy(session); }

#ifdef __cplusplus
}
#endif
#endif
