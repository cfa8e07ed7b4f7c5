/* An endpoint's peers: letters go out as packets, packets come in order, and a peer that is gone fails what waits
 * for it. An endpoint that closes says goodbye and waits for the answer, so that no last packet is lost. */
#include "cxi.h"

enum {
    WINDOW = 8, /* packets on the wire to one peer */
    TURN = 64, /* packets taken in at a time */
    PROBE_MS = 1000,
    /* The wire refuses packets while it connects, and for ever if the peer is dead. */
    FEWEST_REFUSALS = 100,
    CONNECT_MS = 20000,
    RECONNECT_MS = 1000,
};

struct peer *peer_named(struct endpoint *endpoint, name wanted) {
    struct peer *peer;
    LIST_FOREACH(peer, &endpoint->peers, link) {
        if (peer->name == wanted) return peer;
    }
    peer = make(sizeof *peer);
    peer->name = wanted;
    peer->heard_ms = now_ms();
    peer->lost = !wire_address(endpoint->wire, wanted, &peer->address);
    TAILQ_INIT(&peer->envelopes);
    TAILQ_INIT(&peer->bulk);
    TAILQ_INIT(&peer->early);
    LIST_INSERT_HEAD(&endpoint->peers, peer, link);
    return peer;
}

struct letter *peer_send(struct peer *peer, struct header header, struct buffer bytes) {
    struct letter *letter = make(sizeof *letter);
    *letter = (struct letter){.header = header, .bytes = bytes};
    struct letters *queue = header.kind == WRITE || header.kind == DATA ? &peer->bulk : &peer->envelopes;
    TAILQ_INSERT_TAIL(queue, letter, link);
    return letter;
}

static void drop_letters(struct letters *queue) {
    for (struct letter *letter; (letter = TAILQ_FIRST(queue)); free(letter)) TAILQ_REMOVE(queue, letter, link);
}

static bool has_letters(const struct peer *peer) { return !TAILQ_EMPTY(&peer->envelopes) || !TAILQ_EMPTY(&peer->bulk); }

static struct packet *next_packet(const struct endpoint *endpoint, struct peer *peer) {
    bool takes_bulk = TAILQ_EMPTY(&peer->envelopes) || (!TAILQ_EMPTY(&peer->bulk) && !random_below(4));
    struct letters *queue = takes_bulk ? &peer->bulk : &peer->envelopes;
    struct letter *letter = TAILQ_FIRST(queue);
    if (letter->region && letter->region->life.closed) {
        letter->header = (struct header){.kind = DONE, .answered = letter->header.answered, .error = EIO};
        letter->bytes.size = 0;
    }
    struct header *header = &letter->header;
    header->carried = MIN(letter->bytes.size - header->start, (size_t)PAYLOAD);
    struct packet *packet = make(sizeof *packet + header->carried);
    packet->peer = peer;
    packet->header = *header;
    packet->header.from = endpoint->name;
    packet->header.to = peer->name;
    packet->header.sequence = peer->sent++;
    buffer_read(letter->bytes, header->start, packet->payload, header->carried);
    header->start += header->carried;
    if (header->start == letter->bytes.size) {
        TAILQ_REMOVE(queue, letter, link);
        free(letter);
    }
    return packet;
}

static bool transmit(const struct endpoint *endpoint, struct peer *peer) {
    bool sent = false;
    while (!peer->lost && peer->on_wire < WINDOW && (peer->refused || has_letters(peer))) {
        if (!peer->refused) peer->refused = next_packet(endpoint, peer);
        ssize_t error = wire_send(endpoint->wire, peer->refused);
        if (error) {
            if (!peer->refusals++ || peer->on_wire) peer->refused_ms = now_ms();
            uint64_t patience = peer->refused->header.sequence ? RECONNECT_MS : CONNECT_MS;
            peer->lost = error != -EAGAIN || (peer->refusals > FEWEST_REFUSALS && now_ms() - peer->refused_ms > patience);
            break;
        }
        peer->refused = NULL;
        peer->refusals = 0;
        peer->on_wire++;
        sent = true;
    }
    return sent;
}

static void take_in(struct endpoint *endpoint, struct packet *packet) {
    if (packet->header.to != endpoint->name) return free(packet);
    struct peer *peer = packet->peer = peer_named(endpoint, packet->header.from);
    peer->heard_ms = now_ms();
    TAILQ_INSERT_HEAD(&peer->early, packet, link);
    while (packet) {
        if (packet->header.sequence != peer->received) {
            packet = TAILQ_NEXT(packet, link);
            continue;
        }
        TAILQ_REMOVE(&peer->early, packet, link);
        peer->received++;
        deliver(endpoint, packet);
        packet = TAILQ_FIRST(&peer->early);
    }
}

static void fail_operations(struct endpoint *endpoint, const struct peer *peer) {
    for (struct operation *next, *operation = TAILQ_FIRST(&endpoint->under_way); operation; operation = next) {
        next = TAILQ_NEXT(operation, link);
        if (operation->peer != peer) continue;
        TAILQ_REMOVE(&endpoint->under_way, operation, link);
        finish(endpoint, operation, EHOSTUNREACH);
    }
}

/* A NIC gives up on packets that are not acknowledged. It waits for ever for a long message to be matched. */
static void probe_if_silent(const struct endpoint *endpoint, struct peer *peer, uint64_t now) {
    const struct operation *operation;
    if (now - peer->heard_ms < PROBE_MS) return;
    peer->heard_ms = now;
    TAILQ_FOREACH(operation, &endpoint->under_way, link) {
        if (operation->peer == peer && !operation->awaits_match) break;
    }
    if (operation && !has_letters(peer)) peer_send(peer, (struct header){.kind = PROBE}, (struct buffer){0});
}

static void look_after(struct endpoint *endpoint, struct peer *peer, uint64_t now) {
    bool is_gone = peer->left || peer->lost;
    if (is_gone || endpoint->closing) drop_letters(&peer->bulk);
    if (is_gone) {
        drop_letters(&peer->envelopes);
        if (!endpoint->closing) fail_operations(endpoint, peer);
    } else if (!endpoint->closing) {
        return probe_if_silent(endpoint, peer, now);
    }
    if (peer->said_goodbye || peer->refused || has_letters(peer) || peer->on_wire == WINDOW) return;
    peer->said_goodbye = true;
    if (peer->sent || peer->received) peer_send(peer, (struct header){.kind = GOODBYE}, (struct buffer){0});
    else peer->left = true;
}

bool peers_turn(struct endpoint *endpoint) {
    bool failed, moved = false;
    struct packet *packet;
    for (int i = 0; i < TURN && (packet = wire_next(endpoint->wire, &failed)); i++) {
        moved = true;
        if (!packet->peer) {
            take_in(endpoint, packet);
            continue;
        }
        packet->peer->on_wire--;
        packet->peer->lost |= failed;
        free(packet);
    }
    uint64_t now = now_ms();
    struct peer *peer;
    LIST_FOREACH(peer, &endpoint->peers, link) {
        look_after(endpoint, peer, now);
        moved |= transmit(endpoint, peer);
    }
    show_writes(endpoint, now);
    return moved;
}

bool peers_are_busy(const struct endpoint *endpoint) {
    const struct peer *peer;
    LIST_FOREACH(peer, &endpoint->peers, link) {
        if (peer->lost || (peer->left && peer->said_goodbye && !peer->on_wire)) continue;
        if (endpoint->closing || has_letters(peer) || peer->refused || peer->on_wire) return true;
    }
    return false;
}

void peers_drop(struct endpoint *endpoint) {
    for (struct peer *peer; (peer = LIST_FIRST(&endpoint->peers)); free(peer)) {
        LIST_REMOVE(peer, link);
        drop_letters(&peer->envelopes);
        drop_letters(&peer->bulk);
        for (struct packet *packet; (packet = TAILQ_FIRST(&peer->early)); free(packet)) TAILQ_REMOVE(&peer->early, packet, link);
        free(peer->refused);
    }
}
