/* Each process greets the next, through the native interface.
 *
 *     cc examples/nm_sr_hello.c -o nm_sr_hello $(pkg-config --cflags --libs nmad)
 *     padico-launch -n 2 ./nm_sr_hello
 */
#include <nm_launcher_interface.h>
#include <nm_sendrecv_interface.h>
#include <stdio.h>
#include <string.h>

enum { TAG = 1 };

int main(int argc, char **argv) {
    int rank, size;
    nm_session_t session;
    nm_gate_t next;
    nm_launcher_init(&argc, argv);
    nm_session_open(&session, "nm_sr_hello");
    nm_launcher_get_rank(&rank);
    nm_launcher_get_size(&size);
    nm_launcher_get_gate((rank + 1) % size, &next);

    char ours[64], theirs[64];
    nm_sr_request_t send;
    snprintf(ours, sizeof ours, "hello from rank %d", rank);
    if (nm_sr_isend(session, next, TAG, ours, strlen(ours) + 1, &send) != NM_ESUCCESS ||
        nm_sr_recv(session, NM_ANY_GATE, TAG, theirs, sizeof theirs) != NM_ESUCCESS ||
        nm_sr_swait(session, &send) != NM_ESUCCESS)
        nm_launcher_abort();
    printf("rank %d of %d got \"%s\"\n", rank, size, theirs);

    nm_session_close(session);
    return nm_launcher_exit();
}
