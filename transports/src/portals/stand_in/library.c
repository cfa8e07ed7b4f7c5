/* A stand-in for Portals, for tests whose ranks are threads: each PtlNIInit makes a new process of it.
 *
 * It takes the liberties that the specification allows. Entries are linked late, puts read their bytes late and land
 * in any order, and calls lack room now and then. The interface's number chooses a fault. */
#include <assert.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "portals4.h"

enum fault { SOUND, SHORT_QUEUES, GARBLES, UNREACHABLE, LOSES_EVENTS, ABSENT };
enum { PROCESSES = 1024, PORTALS = 2, ENTRIES = 64, PUTS = 32, USER = 42, LONGEST = 1 << 20, SHORT_QUEUE = 8 };

struct queue {
    ptl_event_t *events;
    /* Puts that are landing have been promised room. */
    size_t size, first, count, promised;
    bool has_dropped;
};

struct entry {
    enum { FREE, APPENDED, LINKED, FULL } state;
    ptl_me_t me;
    void *user_ptr;
    uint64_t serial, offset;
    int portal, landing;
};

struct process;

struct put {
    enum { UNUSED, TRAVELLING, LANDING } state;
    struct process *target;
    struct entry *entry;
    bool unlinks;
    const char *from;
    ptl_pt_index_t portal;
    ptl_match_bits_t bits;
    void *user_ptr;
    ptl_event_t event;
};

static struct process {
    bool is_open;
    enum fault fault;
    struct portal {
        struct queue *queue;
        bool has_flow_control, is_disabled;
    } portals[PORTALS];
    struct queue queues[PORTALS], *own;
    int queue_count, portal_count;
    struct entry entries[ENTRIES];
    struct put puts[PUTS];
    unsigned dice;
} processes[PROCESSES];

static int process_count;
static uint64_t serial;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void unlock(int *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}
#define LOCKED __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&lock)

static bool chance(struct process *process, int one_in) { return rand_r(&process->dice) % one_in == 0; }

static void post(struct queue *queue, ptl_event_t event) {
    if (queue->count == queue->size)
        queue->has_dropped = true;
    else
        queue->events[(queue->first + queue->count++) % queue->size] = event;
}

static void tell(struct queue *queue, ptl_event_kind_t type, ptl_ni_fail_t failure, void *user_ptr) {
    post(queue, (ptl_event_t){.type = type, .ni_fail_type = failure, .user_ptr = user_ptr});
}

/* The oldest entry that matches. */
static struct entry *find(struct put *put) {
    struct entry *found = NULL;
    for (struct entry *each = put->target->entries; each < put->target->entries + ENTRIES; each++)
        if (each->state == LINKED && each->portal == put->portal &&
            !((each->me.match_bits ^ put->bits) & ~each->me.ignore_bits) && (!found || each->serial < found->serial))
            found = each;
    return found;
}

static ptl_ni_fail_t match(struct put *put) {
    if (!put->target->is_open || put->target->fault == UNREACHABLE) return PTL_NI_UNDELIVERABLE;
    struct portal *portal = &put->target->portals[put->portal];
    if (portal->is_disabled) return PTL_NI_PT_DISABLED;
    struct entry *entry = put->entry = find(put);
    struct queue *queue = portal->queue;
    size_t room = put->target->fault == SHORT_QUEUES ? SHORT_QUEUE : queue->size;
    if (portal->has_flow_control && (!entry || queue->count + queue->promised + 3 > room)) {
        portal->is_disabled = true;
        tell(queue, PTL_EVENT_PT_DISABLED, PTL_NI_PT_DISABLED, NULL);
        return PTL_NI_PT_DISABLED;
    }
    if (!entry) return PTL_NI_DROPPED;
    ptl_size_t left = entry->me.length - entry->offset;
    put->event.mlength = put->event.rlength < left ? put->event.rlength : left;
    put->event.start = (char *)entry->me.start + entry->offset;
    put->event.user_ptr = entry->user_ptr;
    if (entry->me.options & PTL_ME_MANAGE_LOCAL) entry->offset += put->event.mlength;
    put->unlinks = entry->me.options & PTL_ME_USE_ONCE || entry->me.length - entry->offset < entry->me.min_free;
    if (put->unlinks) entry->state = FULL;
    entry->landing++;
    queue->promised += 2;
    return PTL_NI_OK;
}

static ptl_ni_fail_t land(struct put *put) {
    if (!put->target->is_open) return PTL_NI_UNDELIVERABLE;
    struct entry *entry = put->entry;
    struct queue *queue = put->target->portals[put->portal].queue;
    size_t len = put->event.mlength;
    if (len) memcpy(put->event.start, put->from, len);
    if (len > 1000 && put->target->fault == GARBLES) ((char *)put->event.start)[len - 1] ^= 1;
    queue->promised -= 2;
    queue->has_dropped |= put->target->fault == LOSES_EVENTS;
    post(queue, put->event);
    if (put->unlinks && !(entry->me.options & PTL_ME_EVENT_UNLINK_DISABLE))
        tell(queue, PTL_EVENT_AUTO_UNLINK, PTL_NI_OK, entry->user_ptr);
    if (!--entry->landing && entry->state == FULL) entry->state = FREE;
    return PTL_NI_OK;
}

static void advance(struct process *process, struct put *put) {
    ptl_ni_fail_t failure = put->state == TRAVELLING ? match(put) : land(put);
    if (put->state == TRAVELLING && failure == PTL_NI_OK) {
        put->state = LANDING;
        return;
    }
    put->state = UNUSED;
    /* A put that could not be sent may have an answer too, or none. */
    bool is_sent = failure != PTL_NI_UNDELIVERABLE;
    tell(process->own, PTL_EVENT_SEND, is_sent ? PTL_NI_OK : failure, put->user_ptr);
    if (is_sent || chance(process, 2)) tell(process->own, PTL_EVENT_ACK, failure, put->user_ptr);
}

static void work(struct process *process) {
    for (struct entry *entry = process->entries; entry < process->entries + ENTRIES; entry++) {
        if (entry->state != APPENDED || chance(process, 2)) continue;
        entry->state = LINKED;
        if (!(entry->me.options & PTL_ME_EVENT_LINK_DISABLE))
            tell(process->portals[entry->portal].queue, PTL_EVENT_LINK, PTL_NI_OK, entry->user_ptr);
    }
    for (struct put *put = process->puts; put < process->puts + PUTS; put++)
        if (put->state != UNUSED && chance(process, 2)) advance(process, put);
}

int PtlInit(void) { return PTL_OK; }

int PtlNIInit(ptl_interface_t card, unsigned options, ptl_pid_t pid, const ptl_ni_limits_t *desired,
              ptl_ni_limits_t *actual, ptl_handle_ni_t *handle) {
    LOCKED;
    assert(options == (PTL_NI_MATCHING | PTL_NI_PHYSICAL) && pid == PTL_PID_ANY && !desired);
    if (card >= ABSENT) return PTL_ARG_INVALID;
    assert(process_count < PROCESSES);
    struct process *process = handle->object = &processes[process_count++];
    *process = (struct process){.is_open = true, .fault = card, .dice = 1};
    *actual = (ptl_ni_limits_t){.max_msg_size = LONGEST, .max_list_size = ENTRIES, .max_entries = ENTRIES};
    return PTL_OK;
}

int PtlNIFini(ptl_handle_ni_t handle) {
    LOCKED;
    struct process *process = handle.object;
    process->is_open = false;
    for (int place = 0; place < process->queue_count; place++) free(process->queues[place].events);
    return PTL_OK;
}

int PtlGetPhysId(ptl_handle_ni_t handle, ptl_process_t *id) {
    *id = (ptl_process_t){.phys = {.nid = 1, .pid = (struct process *)handle.object - processes}};
    return PTL_OK;
}

int PtlGetUid(ptl_handle_ni_t handle, ptl_uid_t *uid) {
    assert(handle.object);
    *uid = USER;
    return PTL_OK;
}

int PtlEQAlloc(ptl_handle_ni_t handle, ptl_size_t size, ptl_handle_eq_t *queue) {
    LOCKED;
    struct process *process = handle.object;
    assert(process->queue_count < PORTALS);
    process->queues[process->queue_count] = (struct queue){.events = calloc(size, sizeof(ptl_event_t)), .size = size};
    *queue = (ptl_handle_eq_t){.serial = process->queue_count++, .object = process};
    return PTL_OK;
}

static struct queue *queue_of(ptl_handle_eq_t handle) {
    return &((struct process *)handle.object)->queues[handle.serial];
}

int PtlEQFree(ptl_handle_eq_t handle) {
    LOCKED;
    assert(((struct process *)handle.object)->own != queue_of(handle));
    return PTL_OK;
}

int PtlEQGet(ptl_handle_eq_t handle, ptl_event_t *event) {
    LOCKED;
    struct queue *queue = queue_of(handle);
    if (!queue->count) work(handle.object);
    if (!queue->count) return PTL_EQ_EMPTY;
    *event = queue->events[queue->first];
    queue->first = (queue->first + 1) % queue->size;
    queue->count--;
    return queue->has_dropped ? PTL_EQ_DROPPED : PTL_OK;
}

int PtlPTAlloc(ptl_handle_ni_t handle, unsigned options, ptl_handle_eq_t queue, ptl_pt_index_t wanted,
               ptl_pt_index_t *index) {
    LOCKED;
    struct process *process = handle.object;
    assert(wanted == PTL_PT_ANY && process->portal_count < PORTALS);
    *index = PORTALS - ++process->portal_count;
    process->portals[*index] = (struct portal){queue_of(queue), options & PTL_PT_FLOWCTRL, false};
    return PTL_OK;
}

int PtlPTFree(ptl_handle_ni_t handle, ptl_pt_index_t index) {
    LOCKED;
    struct process *process = handle.object;
    for (struct entry *entry = process->entries; entry < process->entries + ENTRIES; entry++)
        assert(entry->portal != index || (entry->state != APPENDED && entry->state != LINKED));
    return PTL_OK;
}

int PtlPTEnable(ptl_handle_ni_t handle, ptl_pt_index_t index) {
    LOCKED;
    ((struct process *)handle.object)->portals[index].is_disabled = false;
    return PTL_OK;
}

int PtlMDBind(ptl_handle_ni_t handle, const ptl_md_t *md, ptl_handle_md_t *bound) {
    LOCKED;
    assert(!md->start && !md->options && md->ct_handle.serial == PTL_CT_NONE.serial);
    ((struct process *)handle.object)->own = queue_of(md->eq_handle);
    *bound = handle;
    return PTL_OK;
}

int PtlMDRelease(ptl_handle_md_t handle) {
    LOCKED;
    struct process *process = handle.object;
    for (int place = 0; place < PUTS; place++) assert(process->puts[place].state == UNUSED);
    process->own = NULL;
    return PTL_OK;
}

int PtlMEAppend(ptl_handle_ni_t handle, ptl_pt_index_t index, const ptl_me_t *me, int list, void *user_ptr,
                ptl_handle_me_t *appended) {
    LOCKED;
    struct process *process = handle.object;
    assert(list == PTL_PRIORITY_LIST && me->options & PTL_ME_OP_PUT && me->uid == USER);
    assert(me->match_id.phys.nid == PTL_NID_ANY && me->match_id.phys.pid == PTL_PID_ANY);
    for (struct entry *entry = process->entries; entry < process->entries + ENTRIES; entry++) {
        if (entry->state != FREE) continue;
        *entry = (struct entry){.state = APPENDED, .me = *me, .user_ptr = user_ptr, .serial = ++serial, .portal = index};
        *appended = (ptl_handle_me_t){.serial = serial, .object = entry};
        return PTL_OK;
    }
    return PTL_NO_SPACE;
}

int PtlMEUnlink(ptl_handle_me_t handle) {
    LOCKED;
    struct entry *entry = handle.object;
    assert(entry->serial == handle.serial);
    if (entry->landing || entry->state == FREE) return PTL_IN_USE;
    entry->state = FREE;
    return PTL_OK;
}

int PtlPut(ptl_handle_md_t handle, ptl_size_t start, ptl_size_t len, int ack, ptl_process_t to, ptl_pt_index_t index,
           ptl_match_bits_t bits, ptl_size_t offset, void *user_ptr, ptl_hdr_data_t note) {
    LOCKED;
    struct process *process = handle.object;
    assert(ack == PTL_ACK_REQ && len <= LONGEST && !offset && to.phys.nid == 1 && index < PORTALS);
    for (struct put *put = process->puts; put < process->puts + PUTS && !chance(process, 64); put++) {
        if (put->state != UNUSED) continue;
        *put = (struct put){.state = TRAVELLING, .target = &processes[to.phys.pid], .from = (const char *)start,
                            .portal = index, .bits = bits, .user_ptr = user_ptr};
        put->event = (ptl_event_t){.type = PTL_EVENT_PUT, .ni_fail_type = PTL_NI_OK, .rlength = len, .hdr_data = note};
        return PTL_OK;
    }
    return PTL_NO_SPACE;
}
