/* Portals' specification fixes names, but neither values nor layouts. So this file is compiled where it is used,
 * with `-include` of the installed portals4.h, and gives Rust one interface: the `Table` of shim.rs.
 * It decides nothing. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifndef PTL_SIZE_MAX
#define PTL_SIZE_MAX ((ptl_size_t)-1)
#endif

enum lane { PACKETS, TRANSFERS, LANES };
enum kind { NONE, OTHER, LANDED, SENT, ANSWERED, LINKED, UNLINKED, DISABLED };

/* A success has no name. */
struct status {
    const char *name;
    int code;
};

struct address {
    uint32_t node, process, portals[LANES];
};

struct facts {
    struct address address;
    uint64_t longest, entries;
};

struct event {
    uint64_t id, start, len, offered, note;
    struct status status;
    uint32_t kind;
};

struct entry {
    uint64_t words[4];
};
_Static_assert(sizeof(ptl_handle_me_t) <= sizeof(struct entry), "a handle is too long");
_Static_assert(sizeof(void *) == 8 && sizeof(ptl_match_bits_t) == 8, "an id has 64 bits");

struct port {
    ptl_handle_ni_t interface;
    ptl_handle_eq_t queues[LANES];
    ptl_pt_index_t portals[LANES];
    ptl_handle_md_t memory;
    ptl_uid_t user;
    /* How much of the above exists. */
    int queue_count, portal_count;
    bool has_interface, has_memory;
};

#define NAME(value) \
    if (code == (int)(value)) return (struct status){#value, code}

static struct status of_call(int code) {
    if (code == PTL_OK) return (struct status){NULL, code};
    NAME(PTL_ARG_INVALID);
    NAME(PTL_EQ_DROPPED);
    NAME(PTL_FAIL);
    NAME(PTL_IN_USE);
    NAME(PTL_LIST_TOO_LONG);
    NAME(PTL_NO_INIT);
    NAME(PTL_NO_SPACE);
    NAME(PTL_PID_IN_USE);
    NAME(PTL_PT_FULL);
    return (struct status){"an unknown error", code};
}

static struct status of_event(int code) {
    if (code == PTL_NI_OK) return (struct status){NULL, code};
    NAME(PTL_NI_DROPPED);
    NAME(PTL_NI_OP_VIOLATION);
    NAME(PTL_NI_PERM_VIOLATION);
    NAME(PTL_NI_PT_DISABLED);
    NAME(PTL_NI_SEGV);
    NAME(PTL_NI_UNDELIVERABLE);
    return (struct status){"an unknown failure", code};
}

static enum kind kind_of(ptl_event_kind_t type) {
    if (type == PTL_EVENT_PUT) return LANDED;
    if (type == PTL_EVENT_SEND) return SENT;
    if (type == PTL_EVENT_ACK) return ANSWERED;
    if (type == PTL_EVENT_LINK) return LINKED;
    if (type == PTL_EVENT_AUTO_UNLINK) return UNLINKED;
    if (type == PTL_EVENT_PT_DISABLED) return DISABLED;
    return OTHER;
}

#define TRY(function, ...)                        \
    do {                                          \
        *call = #function;                        \
        int code = function(__VA_ARGS__);         \
        if (code != PTL_OK) return of_call(code); \
    } while (0)

/* `port` is zeroed. Whatever comes of it, it is then to be closed. A card below 0 is the default one. */
static struct status open_port(struct port *port, int card, const uint64_t events[LANES], struct facts *facts,
                               const char **call) {
    /* Not every library counts these calls, so there is one, and no PtlFini. */
    static bool is_started;
    if (!is_started) TRY(PtlInit, );
    is_started = true;

    ptl_ni_limits_t limits;
    ptl_process_t self;
    TRY(PtlNIInit, card < 0 ? PTL_IFACE_DEFAULT : (ptl_interface_t)card, PTL_NI_MATCHING | PTL_NI_PHYSICAL,
        PTL_PID_ANY, NULL, &limits, &port->interface);
    port->has_interface = true;
    TRY(PtlGetPhysId, port->interface, &self);
    TRY(PtlGetUid, port->interface, &port->user);
    for (int lane = 0; lane < LANES; lane++) {
        TRY(PtlEQAlloc, port->interface, events[lane], &port->queues[lane]);
        port->queue_count++;
        TRY(PtlPTAlloc, port->interface, lane == PACKETS ? PTL_PT_FLOWCTRL : 0, port->queues[lane], PTL_PT_ANY,
            &port->portals[lane]);
        port->portal_count++;
    }
    ptl_md_t all = {.length = PTL_SIZE_MAX, .eq_handle = port->queues[TRANSFERS], .ct_handle = PTL_CT_NONE};
    TRY(PtlMDBind, port->interface, &all, &port->memory);
    port->has_memory = true;

    facts->address = (struct address){self.phys.nid, self.phys.pid, {port->portals[0], port->portals[1]}};
    facts->longest = limits.max_msg_size;
    facts->entries = limits.max_entries < limits.max_list_size ? limits.max_entries : limits.max_list_size;
    return of_call(PTL_OK);
}

/* What is still in use is left to PtlNIFini. */
static void close_port(struct port *port, bool is_quiet) {
    for (int lane = 0; is_quiet && lane < port->portal_count; lane++)
        is_quiet = PtlPTFree(port->interface, port->portals[lane]) == PTL_OK;
    if (is_quiet && port->has_memory) is_quiet = PtlMDRelease(port->memory) == PTL_OK;
    for (int lane = 0; is_quiet && lane < port->queue_count; lane++) PtlEQFree(port->queues[lane]);
    if (port->has_interface) PtlNIFini(port->interface);
}

/* An entry for packets takes any, end to end, while `least_room` is left. One for a transfer takes the one put that
 * has its id. */
static struct status append(struct port *port, uint32_t lane, void *start, uint64_t len, uint64_t least_room,
                            uint64_t id, struct entry *entry) {
    ptl_me_t wanted = {.start = len ? start : NULL, .length = len, .ct_handle = PTL_CT_NONE, .uid = port->user};
    wanted.match_id.phys.nid = PTL_NID_ANY;
    wanted.match_id.phys.pid = PTL_PID_ANY;
    if (lane == PACKETS) {
        wanted.options = PTL_ME_OP_PUT | PTL_ME_MANAGE_LOCAL | PTL_ME_EVENT_LINK_DISABLE;
        wanted.ignore_bits = ~(ptl_match_bits_t)0;
        wanted.min_free = least_room;
    } else {
        wanted.options = PTL_ME_OP_PUT | PTL_ME_USE_ONCE | PTL_ME_EVENT_UNLINK_DISABLE;
        wanted.match_bits = id;
    }
    ptl_handle_me_t handle;
    int code = PtlMEAppend(port->interface, port->portals[lane], &wanted, PTL_PRIORITY_LIST, (void *)id, &handle);
    if (code == PTL_OK) memcpy(entry, &handle, sizeof handle);
    return of_call(code);
}

static struct status unlink_entry(const struct entry *entry) {
    ptl_handle_me_t handle;
    memcpy(&handle, entry, sizeof handle);
    return of_call(PtlMEUnlink(handle));
}

static struct status enable(struct port *port) {
    return of_call(PtlPTEnable(port->interface, port->portals[PACKETS]));
}

static struct status put(struct port *port, const struct address *to, uint32_t lane, uint64_t key, uint64_t start,
                         uint64_t len, uint64_t note, uint64_t id) {
    ptl_process_t peer = {.phys = {.nid = to->node, .pid = to->process}};
    return of_call(
        PtlPut(port->memory, len ? start : 0, len, PTL_ACK_REQ, peer, to->portals[lane], key, 0, (void *)id, note));
}

static struct status next(struct port *port, uint32_t lane, struct event *event) {
    ptl_event_t got = {0};
    int code = PtlEQGet(port->queues[lane], &got);
    event->kind = NONE;
    if (code != PTL_OK) return of_call(code == PTL_EQ_EMPTY ? PTL_OK : code);
    *event = (struct event){.id = (uintptr_t)got.user_ptr,
                            .start = (uintptr_t)got.start,
                            .len = got.mlength,
                            .offered = got.rlength,
                            .note = got.hdr_data,
                            .status = of_event(got.ni_fail_type),
                            .kind = kind_of(got.type)};
    return of_call(PTL_OK);
}

static const struct table {
    /* It tells which library the loader has bound the calls to. */
    int (*anchor)(void);
    size_t port_size;
    __typeof__(open_port) *open;
    __typeof__(close_port) *close;
    __typeof__(append) *append;
    __typeof__(unlink_entry) *unlink;
    __typeof__(enable) *enable;
    __typeof__(put) *put;
    __typeof__(next) *next;
} table = {PtlInit, sizeof(struct port), open_port, close_port, append, unlink_entry, enable, put, next};

const struct table *canele_portals4(void) { return &table; }
