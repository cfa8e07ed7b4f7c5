/* The calls that move data, each of which only fills in a request. */
#include "cxi.h"

#define POST(name, what, ...) return post(endpoint, (struct request){.call = name, .kind = what, .peer = peer, __VA_ARGS__})
#define ONE(at, size, descriptor) .pieces = &(struct iovec){(void *)at, size}, .descriptors = (void *[]){descriptor}, .count = 1
#define MANY(all, described, number) .pieces = all, .descriptors = described, .count = number
#define WHOLE(message) \
    MANY(message->msg_iov, message->desc, message->iov_count), .context = message->context, .data = message->data, \
        .flags = flags, .manner = OWN_FLAGS
#define WITH_DATA .flags = FI_REMOTE_CQ_DATA, .data = data

#define BYTES struct fid_ep *endpoint, const void *at, size_t size
#define ROOM struct fid_ep *endpoint, void *at, size_t size, void *descriptor
#define PIECES struct fid_ep *endpoint, const struct iovec *pieces, void **descriptors, size_t count

static ssize_t plain_receive(ROOM, fi_addr_t peer, void *context) {
    POST("fi_recv", FI_MSG | FI_RECV, ONE(at, size, descriptor), .context = context);
}

static ssize_t plain_receive_pieces(PIECES, fi_addr_t peer, void *context) {
    POST("fi_recvv", FI_MSG | FI_RECV, MANY(pieces, descriptors, count), .context = context);
}

static ssize_t plain_receive_message(struct fid_ep *endpoint, const struct fi_msg *message, uint64_t flags) {
    fi_addr_t peer = message->addr;
    POST("fi_recvmsg", FI_MSG | FI_RECV, WHOLE(message));
}

static ssize_t plain_send(BYTES, void *descriptor, fi_addr_t peer, void *context) {
    POST("fi_send", FI_MSG | FI_SEND, ONE(at, size, descriptor), .context = context);
}

static ssize_t plain_send_pieces(PIECES, fi_addr_t peer, void *context) {
    POST("fi_sendv", FI_MSG | FI_SEND, MANY(pieces, descriptors, count), .context = context);
}

static ssize_t plain_send_message(struct fid_ep *endpoint, const struct fi_msg *message, uint64_t flags) {
    fi_addr_t peer = message->addr;
    POST("fi_sendmsg", FI_MSG | FI_SEND, WHOLE(message));
}

static ssize_t plain_inject(BYTES, fi_addr_t peer) {
    POST("fi_inject", FI_MSG | FI_SEND, ONE(at, size, NULL), .manner = SILENT);
}

static ssize_t plain_send_data(BYTES, void *descriptor, uint64_t data, fi_addr_t peer, void *context) {
    POST("fi_senddata", FI_MSG | FI_SEND, ONE(at, size, descriptor), WITH_DATA, .context = context);
}

static ssize_t plain_inject_data(BYTES, uint64_t data, fi_addr_t peer) {
    POST("fi_injectdata", FI_MSG | FI_SEND, ONE(at, size, NULL), WITH_DATA, .manner = SILENT);
}

struct fi_ops_msg message_calls = {
    sizeof message_calls, plain_receive, plain_receive_pieces, plain_receive_message, plain_send, plain_send_pieces,
    plain_send_message, plain_inject, plain_send_data, plain_inject_data,
};

static ssize_t tagged_receive(ROOM, fi_addr_t peer, uint64_t tag, uint64_t ignore, void *context) {
    POST("fi_trecv", FI_TAGGED | FI_RECV, ONE(at, size, descriptor), .tag = tag, .ignore = ignore, .context = context);
}

static ssize_t tagged_receive_pieces(PIECES, fi_addr_t peer, uint64_t tag, uint64_t ignore, void *context) {
    POST("fi_trecvv", FI_TAGGED | FI_RECV, MANY(pieces, descriptors, count), .tag = tag, .ignore = ignore, .context = context);
}

static ssize_t tagged_receive_message(struct fid_ep *endpoint, const struct fi_msg_tagged *message, uint64_t flags) {
    fi_addr_t peer = message->addr;
    POST("fi_trecvmsg", FI_TAGGED | FI_RECV, WHOLE(message), .tag = message->tag, .ignore = message->ignore);
}

static ssize_t tagged_send(BYTES, void *descriptor, fi_addr_t peer, uint64_t tag, void *context) {
    POST("fi_tsend", FI_TAGGED | FI_SEND, ONE(at, size, descriptor), .tag = tag, .context = context);
}

static ssize_t tagged_send_pieces(PIECES, fi_addr_t peer, uint64_t tag, void *context) {
    POST("fi_tsendv", FI_TAGGED | FI_SEND, MANY(pieces, descriptors, count), .tag = tag, .context = context);
}

static ssize_t tagged_send_message(struct fid_ep *endpoint, const struct fi_msg_tagged *message, uint64_t flags) {
    fi_addr_t peer = message->addr;
    POST("fi_tsendmsg", FI_TAGGED | FI_SEND, WHOLE(message), .tag = message->tag);
}

static ssize_t tagged_inject(BYTES, fi_addr_t peer, uint64_t tag) {
    POST("fi_tinject", FI_TAGGED | FI_SEND, ONE(at, size, NULL), .tag = tag, .manner = SILENT);
}

static ssize_t tagged_send_data(BYTES, void *descriptor, uint64_t data, fi_addr_t peer, uint64_t tag, void *context) {
    POST("fi_tsenddata", FI_TAGGED | FI_SEND, ONE(at, size, descriptor), .tag = tag, WITH_DATA, .context = context);
}

static ssize_t tagged_inject_data(BYTES, uint64_t data, fi_addr_t peer, uint64_t tag) {
    POST("fi_tinjectdata", FI_TAGGED | FI_SEND, ONE(at, size, NULL), .tag = tag, WITH_DATA, .manner = SILENT);
}

struct fi_ops_tagged tagged_calls = {
    sizeof tagged_calls, tagged_receive, tagged_receive_pieces, tagged_receive_message, tagged_send, tagged_send_pieces,
    tagged_send_message, tagged_inject, tagged_send_data, tagged_inject_data,
};

#define TARGET fi_addr_t peer, uint64_t offset, uint64_t key
#define THERE .offset = offset, .key = key

static ssize_t rma_message(struct fid_ep *endpoint, const struct fi_msg_rma *message, uint64_t flags, const char *call, uint64_t way) {
    fi_addr_t peer = message->addr;
    if (message->rma_iov_count != 1) breach("iov", call, "its target has %zu pieces, and the limit is 1", message->rma_iov_count);
    POST(call, FI_RMA | way, WHOLE(message), .offset = message->rma_iov->addr, .key = message->rma_iov->key);
}

static ssize_t rma_read(ROOM, TARGET, void *context) {
    POST("fi_read", FI_RMA | FI_READ, ONE(at, size, descriptor), THERE, .context = context);
}

static ssize_t rma_read_pieces(PIECES, TARGET, void *context) {
    POST("fi_readv", FI_RMA | FI_READ, MANY(pieces, descriptors, count), THERE, .context = context);
}

static ssize_t rma_read_message(struct fid_ep *endpoint, const struct fi_msg_rma *message, uint64_t flags) {
    return rma_message(endpoint, message, flags, "fi_readmsg", FI_READ);
}

static ssize_t rma_write(BYTES, void *descriptor, TARGET, void *context) {
    POST("fi_write", FI_RMA | FI_WRITE, ONE(at, size, descriptor), THERE, .context = context);
}

static ssize_t rma_write_pieces(PIECES, TARGET, void *context) {
    POST("fi_writev", FI_RMA | FI_WRITE, MANY(pieces, descriptors, count), THERE, .context = context);
}

static ssize_t rma_write_message(struct fid_ep *endpoint, const struct fi_msg_rma *message, uint64_t flags) {
    return rma_message(endpoint, message, flags, "fi_writemsg", FI_WRITE);
}

static ssize_t rma_inject(BYTES, TARGET) {
    POST("fi_inject_write", FI_RMA | FI_WRITE, ONE(at, size, NULL), THERE, .manner = SILENT);
}

static ssize_t rma_write_data(BYTES, void *descriptor, uint64_t data, TARGET, void *context) {
    POST("fi_writedata", FI_RMA | FI_WRITE, ONE(at, size, descriptor), THERE, WITH_DATA, .context = context);
}

static ssize_t rma_inject_data(BYTES, uint64_t data, TARGET) {
    POST("fi_inject_writedata", FI_RMA | FI_WRITE, ONE(at, size, NULL), THERE, WITH_DATA, .manner = SILENT);
}

struct fi_ops_rma rma_calls = {
    sizeof rma_calls, rma_read, rma_read_pieces, rma_read_message, rma_write, rma_write_pieces,
    rma_write_message, rma_inject, rma_write_data, rma_inject_data,
};
