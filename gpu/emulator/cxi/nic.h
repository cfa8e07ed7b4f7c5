/* The NIC: operations under way, the packets between endpoints, and the thread that moves them. Part of cxi.h. */
#pragma once

struct operation {
    TAILQ_ENTRY(operation) link;
    uint64_t id, kind, flags, tag, ignore, data;
    void *context;
    struct buffer buffer;
    const struct region *described;
    struct peer *peer; /* null for a receive from any, until it is matched */
    size_t excess; /* the bytes of a message that its receive has no room for */
    bool reports, awaits_match;
    char injected[];
};

enum packet_kind {
    MESSAGE, /* a whole message */
    OFFER, /* the envelope of a long one, which waits for a PULL */
    PULL,
    READ,
    WRITE,
    DATA, /* answers a PULL or a READ */
    DONE,
    PROBE, /* only shows whether it can be sent */
    GOODBYE,
};

struct header {
    name from, to;
    uint64_t sequence, kind, flags;
    uint64_t asker, answered; /* the ids of the sender's operation, and of the receiver's */
    uint64_t tag, data, key, offset;
    uint64_t size, start, carried; /* this packet has `carried` of the `size` bytes, from `start` on */
    int64_t error;
};

enum { PAYLOAD = 128 << 10 };

struct packet {
    void *scratch[8]; /* the real library's */
    TAILQ_ENTRY(packet) link;
    struct peer *peer; /* null while it is a receive of the wire */
    struct region *region; /* for a write that is not seen yet: where it goes, and when */
    uint64_t due_ms;
    struct header header;
    char payload[];
};

/* Something to send, in as many packets as it takes. Its bytes are read as late as can be. */
struct letter {
    TAILQ_ENTRY(letter) link;
    struct header header;
    struct buffer bytes;
    const struct region *region; /* that which holds the bytes, for the answer to a READ */
};

struct peer {
    LIST_ENTRY(peer) link;
    name name;
    fi_addr_t address; /* the wire's */
    TAILQ_HEAD(letters, letter) envelopes, bulk; /* either may overtake the other */
    TAILQ_HEAD(, packet) early;
    struct packet *refused; /* the wire would not take it yet */
    uint64_t sent, received, refused_ms, heard_ms;
    unsigned on_wire, refusals;
    bool said_goodbye, left, lost;
};

/* ---- progress.c ---- */

void lock(void);
void unlock(void);
static inline void unlock_at_end(const bool *unused) { (void)unused; unlock(); }
#define LOCKED __attribute__((cleanup(unlock_at_end))) const bool locked = (lock(), true)

uint64_t now_ms(void);
/* Lets go of the lock for a moment. */
void nap(void);
void progress_add(struct endpoint *endpoint);
/* Takes leave of the endpoint's peers first. */
void progress_remove(struct endpoint *endpoint);
/* Gives the NIC a turn, as the program reads `queue`. */
void progress_for(const struct completions *queue);

/* ---- protocol.c ---- */

void start_transmit(struct endpoint *endpoint, struct operation *operation, uint64_t key, uint64_t offset);
void start_receive(struct endpoint *endpoint, struct operation *operation);
/* Acts on a peer's next packet, and frees it in the end. */
void deliver(struct endpoint *endpoint, struct packet *packet);
/* Lets the program see the writes that were due by then. */
void show_writes(struct endpoint *endpoint, uint64_t by_ms);

/* ---- peers.c ---- */

struct peer *peer_named(struct endpoint *endpoint, name wanted);
struct letter *peer_send(struct peer *peer, struct header header, struct buffer bytes);
/* Sends and receives what can be. Tells whether anything happened. */
bool peers_turn(struct endpoint *endpoint);
/* Whether a peer that can be reached still has something to get or, once the endpoint is closing, to say. */
bool peers_are_busy(const struct endpoint *endpoint);
void peers_drop(struct endpoint *endpoint);

/* ---- wire.c ---- */

/* Gives 0, or an error that it has explained. */
int wire_open(struct wire **opened, name *own);
void wire_close(struct wire *wire);
bool wire_address(struct wire *wire, name peer, fi_addr_t *address);
/* Gives 0, -EAGAIN or another error. With 0, the wire keeps the packet until wire_next returns it. */
ssize_t wire_send(struct wire *wire, struct packet *packet);
/* A packet that has gone or `failed` to, or else one that has come, whose `peer` is null. The caller frees it. */
struct packet *wire_next(struct wire *wire, bool *failed);
