/* Each rank sends itself a length and then a body, for which the callback must make room. */
#include <nm_launcher_interface.h>
#include <nm_sendrecv_interface.h>
#include <stdlib.h>
#include <string.h>

struct message {
    size_t len;
    char *body;
};

static nm_session_t session;

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* The manual's lines. */

int main(int argc, char **argv) {
    nm_launcher_init(&argc, argv);
    nm_launcher_session_open(&session, "manual");
    static char text[100000] = "body";
    struct message sent = {sizeof text, text}, got = {0};
    nm_sr_request_t send, receive;

    nm_sr_recv_init(session, &receive);
    nm_sr_request_set_ref(&receive, &got);
    nm_sr_request_monitor(session, &receive, NM_SR_EVENT_RECV_DATA, on_data);
    nm_sr_recv_irecv(session, &receive, nm_launcher_self_gate(), 1, NM_TAG_MASK_FULL);

    struct iovec whole[] = {{&sent.len, sizeof sent.len}, {sent.body, sent.len}};
    nm_sr_send_init(session, &send);
    nm_sr_send_pack_iov(session, &send, whole, 2);
    nm_sr_send_header(session, &send, sizeof sent.len);
    nm_sr_send_isend(session, &send, nm_launcher_self_gate(), 1);

    nm_sr_rwait(session, &receive);
    nm_sr_swait(session, &send);
    nm_launcher_exit();
    return got.len != sent.len || memcmp(got.body, sent.body, sent.len) != 0;
}
