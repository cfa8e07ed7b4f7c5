/* Mixed traffic for SECONDS, from three threads of each rank, in host and device memory. Every int is checked.
 *
 * The time is cut into LAPS, each with new threads and communicators. After each, when nothing is under way, rank 0
 * prints the messages so far and what each rank holds. With LEAK set, the program itself loses one of those things.
 * The first tenth of the laps has only long messages, so that pools reach their peak. */
#include <dirent.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

#include "gpu_check.h"

enum { THREADS = 3, BURST = 8 };

/* The same thread of every rank. They throw the same dice, so they agree on what to do without a word. */
struct team {
    MPI_Comm comm;
    uint64_t dice;
    pthread_t thread;
};

static CUcontext context;
static double end_of_lap;
static bool is_warming;
static atomic_long messages, bytes, collectives;

/* A number below `sides`, by splitmix64. */
static int roll(struct team *team, int sides) {
    uint64_t z = team->dice += 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return (z ^ z >> 31) % sides;
}

/* Up to 2 MiB of ints; mostly far fewer. */
static int roll_count(struct team *team) {
    int bits = is_warming ? 19 : roll(team, 64) ? roll(team, 14) : 14 + roll(team, 6);
    return 1 + roll(team, 1 << bits);
}

/* Memory that is allocated for one message, so that addresses come back with other contents. */
struct fresh {
    struct end end;
    enum kind kind;
};

static struct fresh fresh(struct team *team, enum shape shape, int count) {
    enum kind kind = (enum kind[]){HEAP, HEAP, HEAP, DEVICE, DEVICE, DEVICE, PINNED, MANAGED}[roll(team, 8)];
    return (struct fresh){end_of(kind, shape, count), kind};
}

static void discard(struct fresh memory) {
    MPI_Type_free(&memory.end.type);
    if (memory.kind == HEAP) free(memory.end.start);
    else if (memory.kind == PINNED) CU(cuMemFreeHost(memory.end.start));
    else CU(cuMemFree((CUdeviceptr)memory.end.start));
}

static void note_message(int count) {
    messages++;
    bytes += count * sizeof(int);
}

/* ---- Messages ---- */

enum sending { STANDARD, SYNCHRONOUS, PERSISTENT, SENDINGS };
enum receiving { EARLY, LATE, FROM_ANYONE, PROBED, RECEIVINGS };

static void start_send(enum sending how, struct end out, int to, MPI_Comm comm, MPI_Request *request) {
    if (how == STANDARD) MPI_Isend(out.start, 1, out.type, to, 0, comm, request);
    if (how == SYNCHRONOUS) MPI_Issend(out.start, 1, out.type, to, 0, comm, request);
    if (how == PERSISTENT) MPI_Send_init(out.start, 1, out.type, to, 0, comm, request), MPI_Start(request);
}

static void start_receive(enum receiving how, struct end in, int from, MPI_Comm comm, MPI_Request *request) {
    MPI_Message message;
    if (how == PROBED) {
        MPI_Mprobe(from, 0, comm, &message, MPI_STATUS_IGNORE);
        MPI_Imrecv(in.start, 1, in.type, &message, request);
    } else {
        MPI_Irecv(in.start, 1, in.type, how == FROM_ANYONE ? MPI_ANY_SOURCE : from, 0, comm, request);
    }
}

/* A burst to the rank at some distance. It has one tag, so its order is checked too. */
static void burst(struct team *team) {
    int distance = roll(team, ranks), to = (rank + distance) % ranks, from = (rank + ranks - distance) % ranks;
    int length = 1 + roll(team, BURST), seed = roll(team, 1 << 20) * BURST * ranks;
    enum receiving how = roll(team, RECEIVINGS);
    struct fresh out[BURST], in[BURST];
    MPI_Request sends[BURST], receives[BURST];
    for (int m = 0; m < length; m++) {
        int count = roll_count(team);
        out[m] = fresh(team, roll(team, SHAPES), count);
        in[m] = fresh(team, roll(team, SHAPES), count);
        load(out[m].end, seed + m * ranks + rank);
        wipe(in[m].end);
        if (how == EARLY) start_receive(how, in[m].end, from, team->comm, &receives[m]);
    }
    for (int m = 0; m < length; m++) start_send(roll(team, SENDINGS), out[m].end, to, team->comm, &sends[m]);
    for (int m = 0; m < length && how != EARLY; m++) start_receive(how, in[m].end, from, team->comm, &receives[m]);
    MPI_Waitall(length, receives, MPI_STATUSES_IGNORE);
    MPI_Waitall(length, sends, MPI_STATUSES_IGNORE);
    for (int m = 0; m < length; m++) {
        if (sends[m] != MPI_REQUEST_NULL) MPI_Request_free(&sends[m]);
        verify(in[m].end, seed + m * ranks + from);
        note_message(in[m].end.count);
        discard(out[m]), discard(in[m]);
    }
    /* Else a wildcard could take a message of the next burst. */
    if (how == FROM_ANYONE) MPI_Barrier(team->comm);
}

/* Many small messages of host memory, which have mostly come before their receives. */
static void stream(struct team *team) {
    enum { MOST = 400, INTS = 24 };
    int length = 1 + roll(team, MOST), count = 1 + roll(team, INTS), seed = roll(team, 1 << 20);
    int out[MOST][INTS], in[INTS];
    MPI_Request sends[MOST];
    for (int m = 0; m < length; m++) {
        for (int i = 0; i < count; i++) out[m][i] = content(seed + rank, m * INTS + i);
        MPI_Isend(out[m], count, MPI_INT, next, 1 + seed + m, team->comm, &sends[m]);
    }
    for (int m = length - 1; m >= 0; m--) {
        MPI_Recv(in, count, MPI_INT, previous, 1 + seed + m, team->comm, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++) CHECK(in[i] == content(seed + previous, m * INTS + i));
        note_message(count);
    }
    MPI_Waitall(length, sends, MPI_STATUSES_IGNORE);
}

static void cancel(struct team *team) {
    struct fresh in = fresh(team, roll(team, SHAPES), roll_count(team));
    MPI_Request request;
    MPI_Status status;
    int is_cancelled;
    MPI_Irecv(in.end.start, 1, in.end.type, MPI_ANY_SOURCE, 1 << 22, team->comm, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    CHECK(is_cancelled);
    discard(in);
}

/* ---- Collectives, communicators and windows ---- */

static void allreduce_on(struct team *team, MPI_Comm comm) {
    int count = roll_count(team), seed = roll(team, 1 << 20), size, place;
    struct fresh sum = fresh(team, DENSE, count);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_size(comm, &size);
    MPI_Comm_rank(comm, &place);
    FILL(sum.end.start, count, seed + i + place);
    if (roll(team, 2)) MPI_Allreduce(MPI_IN_PLACE, sum.end.start, count, MPI_INT, MPI_SUM, comm);
    else MPI_Iallreduce(MPI_IN_PLACE, sum.end.start, count, MPI_INT, MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    HOLDS(sum.end.start, count, (seed + i) * size + size * (size - 1) / 2);
    collectives++;
    discard(sum);
}

static void allreduce(struct team *team) { allreduce_on(team, team->comm); }

static void broadcast(struct team *team) {
    int root = roll(team, ranks), seed = roll(team, 1 << 20), count = roll_count(team);
    struct fresh data = fresh(team, roll(team, SHAPES), count);
    if (rank == root) load(data.end, seed);
    else wipe(data.end);
    MPI_Bcast(data.end.start, 1, data.end.type, root, team->comm);
    verify(data.end, seed);
    collectives++;
    discard(data);
}

static void alltoall(struct team *team) {
    int count = 1 + roll_count(team) / ranks, seed = roll(team, 1 << 20);
    struct fresh out = fresh(team, DENSE, count * ranks), in = fresh(team, DENSE, count * ranks);
    FILL(out.end.start, count * ranks, content(seed + rank, i));
    MPI_Alltoall(out.end.start, count, MPI_INT, in.end.start, count, MPI_INT, team->comm);
    HOLDS(in.end.start, count * ranks, content(seed + i / count, rank * count + i % count));
    collectives++;
    discard(out), discard(in);
}

static void split(struct team *team) {
    MPI_Comm part;
    if (roll(team, 2)) MPI_Comm_split_type(team->comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &part);
    else MPI_Comm_split(team->comm, rank % (1 + roll(team, 3)), -rank, &part);
    allreduce_on(team, part);
    MPI_Comm_free(&part);
}

static void put(struct team *team) {
    int count = roll_count(team), seed = roll(team, 1 << 20);
    struct fresh out = fresh(team, roll(team, SHAPES), count), in = fresh(team, roll(team, SHAPES), count);
    MPI_Win window;
    load(out.end, seed + rank);
    wipe(in.end);
    MPI_Win_create(in.end.start, room(in.end.shape, count) * sizeof(int), 1, MPI_INFO_NULL, team->comm, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out.end.start, 1, out.end.type, next, 0, 1, in.end.type, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    verify(in.end, seed + previous);
    note_message(count);
    discard(out), discard(in);
}

/* ---- Laps ---- */

static void leak(const char *what) {
    static void *volatile lost;
    if (!strcmp(what, "heap")) lost = malloc(MIB), CHECK(lost != NULL);
    if (!strcmp(what, "descriptors")) CHECK(open("/dev/null", O_RDONLY) >= 0);
}

static void *play(void *argument) {
    static void (*const acts[])(struct team *) = {burst,  burst,     burst,     burst,    burst, burst, stream,
                                                  stream, allreduce, broadcast, alltoall, split, put,   cancel};
    struct team *team = argument;
    CU(cuCtxSetCurrent(context));
    for (int is_over = 0; !is_over;) {
        for (int act = 0; act < 10; act++) acts[roll(team, LENGTH(acts))](team);
        if (getenv("LEAK")) leak(getenv("LEAK"));
        is_over = MPI_Wtime() > end_of_lap;
        MPI_Bcast(&is_over, 1, MPI_INT, 0, team->comm);
    }
    return NULL;
}

static void run_lap(int lap, double seconds) {
    struct team teams[THREADS];
    end_of_lap = MPI_Wtime() + seconds;
    for (int t = 0; t < THREADS; t++) {
        teams[t].dice = lap * THREADS + t;
        MPI_Comm_dup(WORLD, &teams[t].comm);
    }
    for (int t = 0; t < THREADS; t++) CHECK(!pthread_create(&teams[t].thread, NULL, play, &teams[t]));
    for (int t = 0; t < THREADS; t++) CHECK(!pthread_join(teams[t].thread, NULL));
    for (int t = 0; t < THREADS; t++) MPI_Comm_free(&teams[t].comm);
}

/* ---- What a rank holds ---- */

static long entries(const char *path) {
    long count = -2;
    DIR *folder = opendir(path);
    CHECK(folder != NULL);
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

/* How many mappings there are, and the KiB of those that are shared, but for the emulator's arena. */
static void measure_mappings(long *count, long *shared_kib) {
    char line[4400], access[5];
    unsigned long start, end;
    FILE *file = fopen("/proc/self/maps", "r");
    CHECK(file != NULL);
    for (*count = *shared_kib = 0; fgets(line, sizeof line, file); ++*count) {
        CHECK(sscanf(line, "%lx-%lx %4s", &start, &end, access) == 3);
        if (access[3] == 's' && !strstr(line, "memfd:canele-emulator")) *shared_kib += (end - start) / KIB;
    }
    fclose(file);
}

static long resident_kib(const char *format) {
    char line[256];
    long kib = -1;
    FILE *file = fopen("/proc/self/status", "r");
    CHECK(file != NULL);
    while (fgets(line, sizeof line, file)) sscanf(line, format, &kib);
    fclose(file);
    CHECK(kib >= 0);
    return kib;
}

static void print_row(const char *name, long own) {
    long all[ranks];
    MPI_Gather(&own, 1, MPI_LONG, all, 1, MPI_LONG, 0, WORLD);
    if (rank != 0) return;
    printf("%s", name);
    for (int r = 0; r < ranks; r++) printf(" %ld", all[r]);
    printf("\n");
}

static void print_lap(void) {
    MPI_Barrier(WORLD);
    /* So that what is resident is in use, and not merely kept by malloc. */
    malloc_trim(0);
    struct mallinfo2 heap = mallinfo2();
    long mappings, shared_kib;
    measure_mappings(&mappings, &shared_kib);
    print_row("messages", messages);
    print_row("bytes", bytes);
    print_row("collectives", collectives);
    print_row("heap", (heap.uordblks + heap.hblkhd) / KIB);
    print_row("private", resident_kib("RssAnon: %ld"));
    print_row("shared", shared_kib);
    print_row("touched", resident_kib("RssShmem: %ld"));
    print_row("mappings", mappings);
    print_row("descriptors", entries("/proc/self/fd"));
    print_row("threads", entries("/proc/self/task"));
    print_row("allocations", counter("live.allocations") + counter("live.registrations"));
    fflush(stdout);
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    CHECK(argc == 3 && provided == MPI_THREAD_MULTIPLE);
    context = use_device(0);
    for (int lap = 0, laps = atoi(argv[2]); lap < laps; lap++) {
        is_warming = lap < laps / 10;
        run_lap(lap, atof(argv[1]) / laps);
        print_lap();
    }
    return MPI_Finalize();
}
