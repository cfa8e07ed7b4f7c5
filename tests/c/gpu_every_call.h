/* Runs the calls that tests/tests/jobs/every_call/generator.rs writes from the API table, on two or three ranks.
 *
 * Each is made in several variants, first on host memory and then on the device, and must leave the same bytes in
 * every buffer. A scene sets up what one family of calls needs: a peer's message, a window, a file. */
#include <unistd.h>

#include "gpu_check.h"

#ifdef ON_HIP
#define STREAM_TYPE "hipStream_t"
#else
#define STREAM_TYPE "cudaStream_t"
#endif

/* ---- What the generator tells of a call ---- */

enum trait {
    SENDS = 1 << 0,
    RECEIVES = 1 << 1,
    MATCHED = 1 << 2,
    PARTITIONED = 1 << 3,
    PERSISTENT = 1 << 4,
    ENQUEUED = 1 << 5,
    ROOTED = 1 << 6,
    SCATTERS = 1 << 7,
    MAY_BE_IN_PLACE = 1 << 8,
    /* The order of the ranks' calls decides the result. */
    TAKES_TURNS = 1 << 9,
    SPLIT = 1 << 10,
};

/* A buffer holds elements of the first or the second datatype, plain ints, or the int that a target should have. */
enum form { FIRST, SECOND, PLAIN, EXPECTED };

enum { ARGUMENTS = 3, PARTS = 3 };

struct call {
    const char *name;
    void (*scene)(void), (*make)(void);
    /* The call that ends a split access, or detaches a buffer. */
    void (*undo)(void);
    int traits, buffers;
    enum form forms[ARGUMENTS];
};

/* ---- Variants ---- */

enum { SHORT = 8, LONG = 5000, HUGE = 80000, INTS_IN_ELEMENT = 8 };

static const struct variant {
    const char *name;
    /* In each part of a message. */
    int ints;
    /* Of the first datatype and of the second; the memory of the first buffer and of the others. */
    enum shape shapes[2];
    enum kind kinds[2];
    /* Derived types need a user's operation too. */
    bool has_user_op, is_in_place, is_on_host_at_rank_0, is_external, is_atomic, is_on_two_devices;
} variants[] = {
    {"short", SHORT, {DENSE, DENSE}, {DEVICE, DEVICE}, .is_atomic = true},
    {"long", LONG, {DENSE, DENSE}, .kinds = {DEVICE, DEVICE}},
    {"short and derived", SHORT, {VECTOR, LISTED}, {DEVICE, DEVICE}, .is_external = true},
    {"long and derived", LONG, {LISTED, VECTOR}, .kinds = {DEVICE, DEVICE}},
    {"short, derived and in place", SHORT, {SUBARRAY, SUBARRAY}, {DEVICE, DEVICE}, .is_in_place = true},
    {"long and in place", LONG, {DENSE, DENSE}, {DEVICE, DEVICE}, .is_in_place = true},
    {"device, then host", LONG, {DENSE, VECTOR}, {DEVICE, HEAP}, .has_user_op = true, .is_external = true},
    {"host, then device", LONG, {DENSE, DENSE}, {PINNED, DEVICE}, .is_atomic = true},
    {"managed and pool memory", LONG, {DENSE, LISTED}, {MANAGED, POOL}, .is_on_host_at_rank_0 = true},
    {"on two devices", LONG, {DENSE, VECTOR}, {DEVICE, DEVICE}, .is_on_two_devices = true},
    {"many chunks", HUGE, {DENSE, DENSE}, .kinds = {DEVICE, DEVICE}},
    {"many chunks, derived", HUGE, {VECTOR, LISTED}, .kinds = {DEVICE, DEVICE}},
    {"many chunks, in place", HUGE, {DENSE, DENSE}, {DEVICE, DEVICE}, .has_user_op = true, .is_in_place = true},
};

/* ---- The arguments of the call that is being made ---- */

/* After a call's own buffers come those of its scene. */
enum slot { PEER = ARGUMENTS, SPARE, SLOTS };

static const struct call *call;
static const struct variant *variant;
static bool is_oracle;

static struct side {
    MPI_Datatype type;
    int count, extent;
} sides[PLAIN + 1];

static int *slots[SLOTS];
/* How many ints each slot has in use. */
static int used[SLOTS];
static MPI_Session session;
static CUstream stream;
static MPI_Comm ring, on_stream, comm;
static MPI_Op user_op;
static MPI_Win win;
static MPI_File file;
static MPI_Message message;
static MPI_Request request;
static MPI_Status status;
static MPI_Count position;

static inline int root(void) { return ranks - 1; }

static inline void *buffer(int slot) {
    bool is_replaced = variant->is_in_place && slot == (call->traits & SCATTERS ? 1 : 0);
    return is_replaced && (!(call->traits & ROOTED) || rank == root()) ? MPI_IN_PLACE : slots[slot];
}

static inline int size_of(int slot) { return used[slot] * sizeof(int); }

/* Parts lie in reverse order, with an element between them. */
static inline int displacement(enum form form, int part) { return (PARTS - 1 - part) * (sides[form].count + 1); }

static inline MPI_Op operation(void) {
    return win == MPI_WIN_NULL && (variant->has_user_op || variant->shapes[FIRST] != DENSE) ? user_op : MPI_SUM;
}

/* It is associative, but does not commute. */
static void combine(void *from, void *into, int *count, MPI_Datatype *type) {
    int ints = *count * (*type == MPI_INT ? 1 : INTS_IN_ELEMENT), *left = from, *right = into;
    for (int n = 0; n < ints; n++) {
        int at = n / INTS_IN_ELEMENT * sides[FIRST].extent / sizeof(int) + place(variant->shapes[FIRST], n % INTS_IN_ELEMENT);
        if (*type == MPI_INT) at = n;
        right[at] = (left[at] & ~0xffff) | ((left[at] + right[at]) & 0xffff);
    }
}

/* ---- Buffers ---- */

enum { ROOM = PARTS * (HUGE + INTS_IN_ELEMENT) * 4, SKEW = 64 };

static int noise[ROOM + SKEW];

static const int *first_contents(int slot, int owner) { return noise + slot * PARTS + owner; }

/* Host memory lies within 2 MiB where it can, since a layout that spans more may be asked about in parts. */
static int *memory(int slot, enum kind kind) {
    static int *all[SLOTS][KINDS][2];
    bool is_elsewhere = variant->is_on_two_devices && slot == 0 && kind == DEVICE;
    int **made = &all[slot][kind][is_elsewhere];
    if (*made) return *made;
    use_device(rank + is_elsewhere);
    *made = kind == HEAP ? aligned_alloc(2 * MIB, 4 * MIB) : allocate(kind, ROOM);
    use_device(rank);
    return *made;
}

static void *fill(int slot, enum form form) {
    bool is_on_host = is_oracle || (variant->is_on_host_at_rank_0 && rank == 0);
    struct side side = sides[form == EXPECTED ? PLAIN : form];
    slots[slot] = memory(slot, is_on_host ? HEAP : variant->kinds[slot > 0]);
    used[slot] = PARTS * (side.count + 1) * side.extent / sizeof(int);
    copy(slots[slot], form == EXPECTED ? first_contents(PEER, next) : first_contents(slot, rank), size_of(slot));
    return slots[slot];
}

static struct side side_of(enum shape shape, int ints) {
    static MPI_Datatype types[SHAPES];
    int extent = room(shape, INTS_IN_ELEMENT) * sizeof(int);
    if (shape == DENSE) return (struct side){MPI_INT, ints, sizeof(int)};
    if (!types[shape]) MPI_Type_create_resized(type_of(shape, INTS_IN_ELEMENT), 0, extent, &types[shape]);
    return (struct side){committed(types[shape]), ints / INTS_IN_ELEMENT, extent};
}

/* ---- Making a call ---- */

static void require(bool holds, const char *complaint) {
    if (holds) return;
    fprintf(stderr, "rank %d: %s (%s, on %s memory) %s\n", rank, call->name, variant->name, is_oracle ? "host" : "device",
            complaint);
    MPI_Abort(WORLD, 99);
}

static bool counts_queries;
/* Whether the call asked the driver about a buffer more than once. */
static int has_asked_again;

static int64_t queries(void) { return counts_queries ? counter("cuPointerGetAttributes") : 0; }

/* HIP's contexts have no ids, so memory that may outlive a reset also costs a query of Canelé's own memory. */
static int queries_per_buffer(void) {
    return 1 + (!strcmp(STREAM_TYPE, "hipStream_t") && !is_oracle && variant->kinds[0] == MANAGED);
}

/* Makes the call and completes it. A persistent one that needs no peer of the scene's is started twice,
 * unless that could undo the first start. */
static void perform(void) {
    int starts = call->traits & PERSISTENT && !(call->traits & (SENDS | RECEIVES)) && !variant->is_in_place ? 2 : 1;
    int64_t before = queries();
    request = MPI_REQUEST_NULL;
    call->make();
    for (int start = 0; start < starts && request != MPI_REQUEST_NULL; start++) {
        if (call->traits & PERSISTENT) MPI_Start(&request);
        if (call->traits & PARTITIONED && call->traits & SENDS) MPI_Pready_range(0, PARTS - 1, request);
        if (call->traits & ENQUEUED) MPIX_Wait_enqueue(&request, &status);
        else MPI_Wait(&request, &status);
    }
    if (call->traits & ENQUEUED) CU(cuStreamSynchronize(stream));
    if (call->traits & SPLIT) call->undo();
    if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
    /* The scene's partitioned receive looks at its buffer only once it has heard from this send. */
    int of_peer = call->traits & PARTITIONED && call->traits & SENDS;
    /* The progress thread, as it wakes, asks about Canelé's own memory to see that the stream's context lives. */
    int of_thread = !!(call->traits & ENQUEUED);
    has_asked_again = queries() - before > (call->buffers * starts + of_peer) * queries_per_buffer() + of_thread;
}

/* ---- Scenes ---- */

/* The ranks' calls match one another, or need no other. */
static void by_itself(void) { perform(); }

/* The peer's end is posted first, which a ready send needs. */
static void with_a_peer(void) {
    struct side side = sides[SECOND];
    void *other = fill(PEER, SECOND), *attached = fill(SPARE, PLAIN);
    bool is_partitioned = call->traits & PARTITIONED;
    MPI_Request peer;
    MPI_Buffer_attach(attached, size_of(SPARE));
    if (call->traits & SENDS) {
        if (is_partitioned) MPI_Precv_init(other, PARTS, side.count, side.type, previous, 0, comm, MPI_INFO_NULL, &peer);
        else MPI_Recv_init(other, side.count, side.type, previous, 0, comm, &peer);
    } else {
        if (is_partitioned) MPI_Psend_init(other, PARTS, side.count, side.type, next, 0, comm, MPI_INFO_NULL, &peer);
        else MPI_Send_init(other, side.count, side.type, next, 0, comm, &peer);
    }
    MPI_Start(&peer);
    if (is_partitioned && call->traits & RECEIVES) MPI_Pready_range(0, PARTS - 1, peer);
    if (call->traits & MATCHED) MPI_Mprobe(previous, 0, comm, &message, MPI_STATUS_IGNORE);
    MPI_Barrier(ring);
    perform();
    MPI_Wait(&peer, MPI_STATUS_IGNORE);
    MPI_Request_free(&peer);
    MPI_Buffer_detach(&attached, &(int){0});
    used[SPARE] = 0;
}

/* No other buffer is attached, so the message goes by way of this one. What it holds afterwards is not defined. */
static void attaching_a_buffer(void) {
    void *out = fill(PEER, FIRST), *in = fill(SPARE, SECOND);
    perform();
    MPI_Bsend(out, sides[FIRST].count, sides[FIRST].type, next, 0, comm);
    MPI_Recv(in, sides[SECOND].count, sides[SECOND].type, previous, 0, comm, MPI_STATUS_IGNORE);
    call->undo();
    used[0] = 0;
}

static void in_an_epoch(void) {
    void *exposed = fill(PEER, SECOND);
    MPI_Win_create(exposed, size_of(PEER), 1, MPI_INFO_NULL, comm, &win);
    MPI_Win_lock_all(0, win);
    perform();
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

/* Puts, gets and accumulates, each in a part of the next rank's memory. */
static void use_window(MPI_Aint base) {
    int ints = variant->ints, part = ints * sizeof(int);
    void *out = fill(PEER, FIRST), *in = fill(SPARE, SECOND);
    MPI_Win_fence(0, win);
    MPI_Put(out, sides[FIRST].count, sides[FIRST].type, next, base, ints, MPI_INT, win);
    MPI_Get(in, sides[SECOND].count, sides[SECOND].type, next, base + part, ints, MPI_INT, win);
    MPI_Accumulate(out, sides[FIRST].count, sides[FIRST].type, next, base + 2 * part, ints, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(0, win);
}

static void making_a_window(void) {
    perform();
    use_window(0);
    MPI_Win_free(&win);
}

static void attaching_to_a_window(void) {
    MPI_Aint base;
    MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win);
    perform();
    MPI_Get_address(slots[0], &base);
    MPI_Sendrecv_replace(&base, 1, MPI_AINT, previous, 0, next, 0, comm, MPI_STATUS_IGNORE);
    use_window(base);
    call->undo();
    MPI_Win_free(&win);
}

static inline MPI_Offset offset(void) { return rank * variant->ints; }

/* Each rank has a stretch of the file, which stands for a buffer of the scene. */
static void on_a_file(void) {
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, variant->is_external ? "external32" : "native", MPI_INFO_NULL);
    MPI_File_set_atomicity(file, variant->is_atomic);
    MPI_File_write_at(file, offset(), first_contents(PEER, rank), variant->ints, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_seek(file, offset(), MPI_SEEK_SET);
    for (int turn = 0; turn < (call->traits & TAKES_TURNS ? ranks : 1); turn++) {
        MPI_Barrier(comm);
        if (turn == rank || !(call->traits & TAKES_TURNS)) perform();
    }
    MPI_Barrier(comm);
    slots[PEER] = memory(PEER, HEAP), used[PEER] = variant->ints;
    MPI_File_read_at(file, offset(), slots[PEER], variant->ints, MPI_INT, MPI_STATUS_IGNORE);
}

/* ---- Comparing ---- */

static struct result {
    int contents[SLOTS][ROOM], count;
    MPI_Count position;
} results[2];

static void play(bool as_oracle) {
    struct result *result = &results[is_oracle = as_oracle];
    memset(used, 0, sizeof used), memset(&status, 0, sizeof status);
    position = sizeof(int), comm = call->traits & ENQUEUED ? on_stream : ring;
    for (int slot = 0; slot < call->buffers; slot++) fill(slot, call->forms[slot]);
    call->scene();
    for (int slot = 0; slot < SLOTS; slot++)
        if (used[slot]) copy(result->contents[slot], slots[slot], size_of(slot));
    result->count = count_of(&status, MPI_BYTE), result->position = position;
}

/* A call that is the first to meet an allocation, or to need scratch on the device, asks about that too. And the
 * progress thread may doze between a call and its enqueued wait, and so wake twice; a true second query comes each time. */
static void play_within_budget(bool as_oracle) {
    int plays = call->traits & ENQUEUED ? 10 : 2;
    do {
        play(as_oracle);
        if (counts_queries) MPI_Allreduce(MPI_IN_PLACE, &has_asked_again, 1, MPI_INT, MPI_LOR, ring);
    } while (has_asked_again && --plays);
    require(!has_asked_again, "asks the driver about a buffer more than once");
}

static void compare(void) {
    int has_effect = 0;
    for (enum form form = FIRST; form <= PLAIN; form++)
        sides[form] = side_of(form == PLAIN ? DENSE : variant->shapes[form], variant->ints);
    play_within_budget(true);
    for (int slot = 0; slot < SLOTS; slot++)
        if (slot >= call->buffers || call->forms[slot] != EXPECTED)
            has_effect |= memcmp(results[true].contents[slot], first_contents(slot, rank), size_of(slot)) != 0;
    MPI_Allreduce(MPI_IN_PLACE, &has_effect, 1, MPI_INT, MPI_LOR, ring);
    require(has_effect, "changes no buffer, so there is nothing to compare");
    play_within_budget(false);
    for (int slot = 0; slot < SLOTS; slot++)
        require(!memcmp(results[true].contents[slot], results[false].contents[slot], size_of(slot)), "gives other bytes");
    require(results[true].count == results[false].count, "gives another count");
    require(results[true].position == results[false].position, "gives another position");
}

/* The communicator is a ring, for the neighbourhood collectives, and is of a session, for the buffer of that. */
static void set_up(void) {
    MPI_Group group;
    MPI_Comm all;
    MPI_Info hints;
    MPIX_Stream queue;
    char name[4096];
    int id = getpid();
    CHECK(2 <= ranks && ranks <= PARTS);
    use_device(rank);
    for (int n = 0; n < LENGTH(noise); n++) noise[n] = random() >> 4;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "every call", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &all);
    MPI_Cart_create(all, 1, &ranks, (int[]){1}, 0, &ring);
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "type", STREAM_TYPE), MPIX_Info_set_hex(hints, "value", &stream, sizeof stream);
    MPIX_Stream_create(hints, &queue);
    MPIX_Stream_comm_create(ring, queue, &on_stream);
    MPI_Op_create(combine, 0, &user_op);
    MPI_Bcast(&id, 1, MPI_INT, 0, ring);
    snprintf(name, sizeof name, "%s/every-call-%d", getenv("TMPDIR") ?: "/tmp", id);
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "romio_cb_read", "enable"), MPI_Info_set(hints, "romio_cb_write", "enable");
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(ring, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, hints, &file);
    win = MPI_WIN_NULL;
}

/* LONGEST in the environment leaves out the variants of more ints, SHARE=K/N all but every Nth, and ONLY the calls
 * whose names lack that text. QUERIES has the driver's queries counted. */
static void run_calls(const struct call *calls, int count) {
    int longest = getenv("LONGEST") ? atoi(getenv("LONGEST")) : HUGE, share = 0, shares = 1;
    if (getenv("SHARE")) CHECK(sscanf(getenv("SHARE"), "%d/%d", &share, &shares) == 2);
    counts_queries = getenv("QUERIES");
    set_up();
    for (call = calls; call < calls + count; call++) {
        int turn = call - calls;
        if (!strstr(call->name, getenv("ONLY") ?: "")) continue;
        if (rank == 0) puts(call->name), fflush(stdout);
        for (variant = variants; variant < variants + LENGTH(variants); variant++) {
            bool applies = variant->ints <= longest && (!variant->is_in_place || call->traits & MAY_BE_IN_PLACE);
            if (applies && turn++ % shares == share) compare();
        }
    }
    MPI_File_close(&file);
    MPI_Session_finalize(&session);
}
