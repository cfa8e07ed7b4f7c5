/* Carries an endpoint's packets, as plain messages of the real library's `tcp` provider. */
#include <netinet/in.h>
#include <unistd.h>

#include "cxi.h"

enum { API_VERSION = 1 << 16 | 9, RECEIVES = 16 };

struct wire {
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_ep *endpoint;
    TAILQ_HEAD(, packet) lent, idle; /* to the library; and receives that it has yet to take */
};

/* A name's parts. */
struct socket_name {
    struct in_addr host;
    uint16_t port, serial;
};
_Static_assert(sizeof(struct socket_name) == sizeof(name), "a name holds its parts");

#define STEP(call) do { if ((error = (call))) return error; } while (0)

static int find_tcp(struct fi_info **found) {
    struct fi_info *hints = real.dupinfo(NULL);
    hints->caps = FI_MSG;
    hints->addr_format = FI_SOCKADDR_IN;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->fabric_attr->prov_name = strdup("tcp");
    int error = real.getinfo(API_VERSION, NULL, NULL, 0, hints, found);
    real.freeinfo(hints);
    return error;
}

static int open_objects(struct wire *wire, struct fi_info *info, struct sockaddr_in *socket) {
    struct fi_av_attr table = {.type = FI_AV_TABLE};
    struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_CONTEXT};
    int error;
    STEP(real.fabric(info->fabric_attr, &wire->fabric, NULL));
    STEP(wire->fabric->ops->domain(wire->fabric, info, &wire->domain, NULL));
    STEP(wire->domain->ops->av_open(wire->domain, &table, &wire->addresses, NULL));
    STEP(wire->domain->ops->cq_open(wire->domain, &queue, &wire->completions, NULL));
    STEP(wire->domain->ops->endpoint(wire->domain, info, &wire->endpoint, NULL));
    struct fid *endpoint = &wire->endpoint->fid;
    STEP(endpoint->ops->bind(endpoint, &wire->addresses->fid, 0));
    STEP(endpoint->ops->bind(endpoint, &wire->completions->fid, FI_SEND | FI_RECV));
    STEP(endpoint->ops->control(endpoint, FI_ENABLE, NULL));
    return wire->endpoint->cm->getname(endpoint, socket, &(size_t){sizeof *socket});
}

int wire_open(struct wire **opened, name *own) {
    static unsigned serial;
    struct wire *wire = make(sizeof *wire);
    struct fi_info *info = NULL;
    struct sockaddr_in socket;
    TAILQ_INIT(&wire->lent);
    TAILQ_INIT(&wire->idle);
    int error = find_tcp(&info);
    if (!error) {
        error = open_objects(wire, info, &socket);
        real.freeinfo(info);
    }
    if (error) {
        say("the real library's tcp provider, which carries the traffic, cannot be opened: %s; check FI_PROVIDER and "
            "FI_TCP_IFACE", real.strerror(-error));
        wire_close(wire);
        return error;
    }
    for (int i = 0; i < RECEIVES; i++) {
        struct packet *room = make(sizeof *room + PAYLOAD);
        TAILQ_INSERT_TAIL(&wire->idle, room, link);
    }
    memcpy(own, &(struct socket_name){socket.sin_addr, socket.sin_port, (uint16_t)((unsigned)getpid() + serial++)}, sizeof *own);
    *opened = wire;
    return 0;
}

void wire_close(struct wire *wire) {
    struct fid *objects[] = {(void *)wire->endpoint, (void *)wire->completions, (void *)wire->addresses, (void *)wire->domain,
                             (void *)wire->fabric};
    for (size_t i = 0; i < LENGTH(objects); i++)
        if (objects[i]) objects[i]->ops->close(objects[i]);
    TAILQ_CONCAT(&wire->idle, &wire->lent, link);
    for (struct packet *packet; (packet = TAILQ_FIRST(&wire->idle)); free(packet)) TAILQ_REMOVE(&wire->idle, packet, link);
    free(wire);
}

bool wire_address(struct wire *wire, name peer, fi_addr_t *address) {
    struct socket_name parts;
    memcpy(&parts, &peer, sizeof parts);
    struct sockaddr_in socket = {.sin_family = AF_INET, .sin_port = parts.port, .sin_addr = parts.host};
    return wire->addresses->ops->insert(wire->addresses, &socket, 1, address, 0, NULL) == 1;
}

ssize_t wire_send(struct wire *wire, struct packet *packet) {
    size_t size = sizeof packet->header + packet->header.carried;
    ssize_t error = wire->endpoint->msg->send(wire->endpoint, &packet->header, size, NULL, packet->peer->address, packet);
    if (!error) TAILQ_INSERT_TAIL(&wire->lent, packet, link);
    return error;
}

static void post_receives(struct wire *wire) {
    for (struct packet *room; (room = TAILQ_FIRST(&wire->idle));) {
        if (wire->endpoint->msg->recv(wire->endpoint, &room->header, sizeof room->header + PAYLOAD, NULL, FI_ADDR_UNSPEC, room)) return;
        TAILQ_REMOVE(&wire->idle, room, link);
        TAILQ_INSERT_TAIL(&wire->lent, room, link);
    }
}

struct packet *wire_next(struct wire *wire, bool *failed) {
    /* Later versions' entries are longer. */
    struct fi_cq_err_entry entry[2] = {0};
    post_receives(wire);
    ssize_t count = wire->completions->ops->read(wire->completions, entry, 1);
    *failed = count == -FI_EAVAIL;
    if (*failed) count = wire->completions->ops->readerr(wire->completions, entry, 0);
    struct packet *packet = count == 1 ? entry->op_context : NULL;
    if (!packet) return NULL;
    TAILQ_REMOVE(&wire->lent, packet, link);
    if (packet->peer) return packet;
    TAILQ_INSERT_TAIL(&wire->idle, packet, link);
    size_t size = sizeof *packet + MIN(packet->header.carried, (size_t)PAYLOAD);
    return *failed ? NULL : memcpy(make(size), packet, size);
}
