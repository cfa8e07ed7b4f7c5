/* What endpoints say to each other: eager and rendezvous messages with their matching, reads and writes.
 *
 *     MESSAGE -> DONE        OFFER -> PULL -> DATA... -> DONE        WRITE... -> DONE        READ -> DATA... */
#include "cxi.h"

/* How long the bytes of a write stay unseen, unless it asks for FI_DELIVERY_COMPLETE. */
enum { UNSEEN_MS = 20 };

static const struct buffer nothing;

void start_transmit(struct endpoint *endpoint, struct operation *operation, uint64_t key, uint64_t offset) {
    struct buffer bytes = operation->buffer;
    enum packet_kind kind = operation->kind & FI_READ ? READ : operation->kind & FI_WRITE ? WRITE
                            : bytes.size > EAGER_SIZE ? OFFER : MESSAGE;
    struct header header = {
        .kind = kind,
        .flags = operation->kind | operation->flags,
        .asker = operation->id,
        .tag = operation->tag,
        .data = operation->data,
        .key = key,
        .offset = offset,
        .size = bytes.size,
    };
    operation->awaits_match = kind == OFFER;
    TAILQ_INSERT_TAIL(&endpoint->under_way, operation, link);
    struct letter *letter = peer_send(operation->peer, header, kind == MESSAGE || kind == WRITE ? bytes : nothing);
    if (operation->kind & FI_SEND && !endpoint->ordered && unkind(2)) {
        TAILQ_REMOVE(&operation->peer->envelopes, letter, link);
        TAILQ_INSERT_HEAD(&operation->peer->envelopes, letter, link);
    }
}

static void answer(const struct packet *packet, int error) {
    peer_send(packet->peer, (struct header){.kind = DONE, .answered = packet->header.asker, .error = error}, nothing);
}

static bool matches(const struct operation *receive, const struct packet *packet) {
    return receive->kind & packet->header.flags & (FI_MSG | FI_TAGGED) && (!receive->peer || receive->peer == packet->peer) &&
           !((receive->tag ^ packet->header.tag) & ~receive->ignore);
}

static void meet(struct endpoint *endpoint, struct operation *receive, struct packet *packet) {
    const struct header *header = &packet->header;
    receive->peer = packet->peer;
    receive->tag = header->tag;
    receive->flags = header->flags;
    receive->data = header->flags & FI_REMOTE_CQ_DATA ? header->data : 0;
    receive->buffer.size = MIN(receive->buffer.size, header->size);
    receive->excess = header->size - receive->buffer.size;
    if (header->kind == OFFER) {
        TAILQ_INSERT_TAIL(&endpoint->under_way, receive, link);
        struct header pull = {.kind = PULL, .asker = receive->id, .answered = header->asker, .size = receive->buffer.size};
        peer_send(packet->peer, pull, nothing);
    } else {
        buffer_write(receive->buffer, 0, packet->payload, receive->buffer.size);
        if (header->flags & FI_MATCH_COMPLETE) answer(packet, 0);
        finish(endpoint, receive, 0);
    }
    free(packet);
}

void start_receive(struct endpoint *endpoint, struct operation *receive) {
    struct packet *packet;
    TAILQ_FOREACH(packet, &endpoint->unexpected, link) {
        if (!matches(receive, packet)) continue;
        TAILQ_REMOVE(&endpoint->unexpected, packet, link);
        endpoint->unexpected_count--;
        return meet(endpoint, receive, packet);
    }
    TAILQ_INSERT_TAIL(&endpoint->posted, receive, link);
}

static void take_message(struct endpoint *endpoint, struct packet *packet) {
    struct operation *receive;
    if (packet->header.kind == MESSAGE && !(packet->header.flags & FI_MATCH_COMPLETE)) answer(packet, 0);
    TAILQ_FOREACH(receive, &endpoint->posted, link) {
        if (!matches(receive, packet)) continue;
        TAILQ_REMOVE(&endpoint->posted, receive, link);
        return meet(endpoint, receive, packet);
    }
    if (++endpoint->unexpected_count + endpoint->receive.count > MATCH_ENTRIES) {
        breach("unexpected", "a peer's send", "%zu unexpected messages and %zu receives have used up the match entries; "
               "bound what peers may send ahead", endpoint->unexpected_count, endpoint->receive.count);
    }
    TAILQ_INSERT_TAIL(&endpoint->unexpected, packet, link);
}

static bool is_last(const struct header *header) { return header->start + header->carried == header->size; }

void show_writes(struct endpoint *endpoint, uint64_t by_ms) {
    for (struct packet *packet; (packet = TAILQ_FIRST(&endpoint->unseen_writes)) && packet->due_ms <= by_ms; free(packet)) {
        const struct header *header = &packet->header;
        TAILQ_REMOVE(&endpoint->unseen_writes, packet, link);
        buffer_write(packet->region->buffer, header->offset + header->start, packet->payload, header->carried);
    }
}

static void take_write(struct endpoint *endpoint, struct packet *packet) {
    const struct header *header = &packet->header;
    packet->region = region_reach(endpoint, header->key, header->offset, header->size, FI_REMOTE_WRITE);
    if (is_last(header)) answer(packet, packet->region ? 0 : EIO);
    if (!packet->region) return free(packet);
    packet->due_ms = now_ms() + UNSEEN_MS;
    TAILQ_INSERT_TAIL(&endpoint->unseen_writes, packet, link);
    if (settings.kind || header->flags & FI_DELIVERY_COMPLETE) show_writes(endpoint, UINT64_MAX);
}

static void take_read(struct endpoint *endpoint, const struct packet *packet) {
    const struct header *header = &packet->header;
    const struct region *region = region_reach(endpoint, header->key, header->offset, header->size, FI_REMOTE_READ);
    if (!region) return answer(packet, EIO);
    show_writes(endpoint, UINT64_MAX);
    struct buffer bytes = {region->buffer.at + header->offset, header->size, region->buffer.allocation};
    peer_send(packet->peer, (struct header){.kind = DATA, .answered = header->asker, .size = bytes.size}, bytes)->region = region;
}

static void take_answer(struct endpoint *endpoint, const struct packet *packet) {
    const struct header *header = &packet->header;
    struct operation *operation;
    TAILQ_FOREACH(operation, &endpoint->under_way, link) {
        if (operation->id == header->answered) break;
    }
    if (!operation) return;
    if (header->kind == PULL) {
        struct buffer bytes = {operation->buffer.at, header->size, operation->buffer.allocation};
        operation->awaits_match = false;
        peer_send(packet->peer, (struct header){.kind = DATA, .asker = operation->id, .answered = header->asker, .size = bytes.size}, bytes);
        return;
    }
    if (header->kind == DATA) {
        buffer_write(operation->buffer, header->start, packet->payload, header->carried);
        if (!is_last(header)) return;
        if (header->asker) answer(packet, 0);
    }
    TAILQ_REMOVE(&endpoint->under_way, operation, link);
    finish(endpoint, operation, (int)header->error);
}

void deliver(struct endpoint *endpoint, struct packet *packet) {
    enum packet_kind kind = packet->header.kind;
    if (kind == GOODBYE) packet->peer->left = true;
    if (endpoint->closing) return free(packet);
    if (kind == MESSAGE || kind == OFFER) return take_message(endpoint, packet);
    if (kind == WRITE) return take_write(endpoint, packet);
    if (kind == READ) take_read(endpoint, packet);
    if (kind == PULL || kind == DATA || kind == DONE) take_answer(endpoint, packet);
    free(packet);
}
