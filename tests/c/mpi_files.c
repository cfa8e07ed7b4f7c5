/* Files. They are made in the current directory, which must be empty and is left so. What a file holds is
 * checked with the system's own calls. */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mpi_check.h"

#define IGNORE MPI_STATUS_IGNORE
#define HINTS(...) hints((const char *[]){__VA_ARGS__, NULL})

static const char NAME[] = "data";

static MPI_Info hints(const char **words) {
    MPI_Info info;
    MPI_Info_create(&info);
    for (; *words; words += 2) MPI_Info_set(info, words[0], words[1]);
    return info;
}

static int has_hint(MPI_File file, const char *key, const char *expected) {
    char value[MPI_MAX_INFO_VAL + 1];
    int found;
    MPI_Info info;
    MPI_File_get_info(file, &info);
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    MPI_Info_free(&info);
    return found && !strcmp(value, expected);
}

/* A new file, whose errors are fatal and which goes when it is closed. PREFIX names a kind of file system. */
static MPI_File fresh(MPI_Info info) {
    char name[64];
    MPI_File file;
    int amode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    snprintf(name, sizeof name, "%s%s", getenv("PREFIX") ? getenv("PREFIX") : "", NAME);
    CHECK(MPI_File_open(WORLD, name, amode, info, &file) == MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    if (info != MPI_INFO_NULL) MPI_Info_free(&info);
    return file;
}

/* The file's bytes, of which there must be so many, once all have written. */
static void *contents(size_t bytes) {
    static char *held;
    MPI_Barrier(WORLD);
    int descriptor = open(NAME, O_RDONLY);
    held = realloc(held, bytes + 1);
    CHECK(read(descriptor, held, bytes + 1) == (ssize_t)bytes);
    close(descriptor);
    MPI_Barrier(WORLD);
    return held;
}

#define FILE_HOLDS(count, value)                                      \
    do {                                                              \
        const int ints_ = (count), *held_ = contents(ints_ * 4);      \
        for (int i = 0; i < ints_; i++) CHECK(held_[i] == (value));   \
    } while (0)

/* Shows `block` ints in every `period`, from the int `first` on. */
static void view(MPI_File file, MPI_Offset first, int block, int period) {
    MPI_Datatype run, tile;
    MPI_Type_contiguous(block, MPI_INT, &run);
    MPI_Type_create_resized(run, 0, 4L * period, &tile);
    MPI_File_set_view(file, 4 * first, MPI_INT, committed(tile), "native", MPI_INFO_NULL);
    MPI_Type_free(&run), MPI_Type_free(&tile);
}

static MPI_Offset ask(int (*query)(MPI_File, MPI_Offset *), MPI_File file) {
    MPI_Offset answer;
    CHECK(query(file, &answer) == MPI_SUCCESS);
    return answer;
}

#define SIZE(file) ask(MPI_File_get_size, file)
#define POSITION(file) ask(MPI_File_get_position, file)
#define SHARED_POSITION(file) ask(MPI_File_get_position_shared, file)

/* How many calls of a kind, "syscr" or "syscw", this process has made; -1 if the kernel does not count them. */
static long system_calls(const char *kind) {
    char text[512] = "";
    int descriptor = open("/proc/self/io", O_RDONLY), is_read = read(descriptor, text, sizeof text - 1) > 0;
    close(descriptor);
    return is_read ? atol(strstr(text, kind) + 6) : -1;
}

static int entries(void) {
    int count = 0;
    DIR *directory = opendir(".");
    while (readdir(directory)) count++;
    closedir(directory);
    return count - 2;
}

static void opening_and_sizes(void) {
    MPI_File file = fresh(HINTS("file_perm", "0600", "cb_buffer_size", "4096", "cb_nodes", "nonsense"));
    MPI_Group group, world;
    MPI_Info info = HINTS("cb_nodes", "1", "romio_cb_read", rank == 0 ? "enable" : "disable");
    struct stat facts;
    int amode, order;
    CHECK(stat(NAME, &facts) == 0 && (facts.st_mode & 0777) == 0600);
    MPI_File_get_amode(file, &amode);
    CHECK(amode == (MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE));
    MPI_File_get_group(file, &group), MPI_Comm_group(WORLD, &world);
    MPI_Group_compare(group, world, &order);
    CHECK(order == MPI_IDENT);
    MPI_File_set_info(file, info);
    CHECK(has_hint(file, "cb_buffer_size", "4096") && has_hint(file, "cb_nodes", "1"));
    CHECK(has_hint(file, "romio_cb_read", "enable"));

    MPI_File_write_at(file, 4 * rank, INTS(1, rank + 1), 1, MPI_INT, IGNORE);
    MPI_File_preallocate(file, 400);
    MPI_File_preallocate(file, 8);
    FILE_HOLDS(100, i < ranks ? i + 1 : 0);
    MPI_File_set_size(file, 4);
    MPI_File_sync(file);
    CHECK(SIZE(file) == 4);
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL && entries() == 0);
    MPI_Group_free(&group), MPI_Group_free(&world), MPI_Info_free(&info);
}

static void names_and_appending(void) {
    MPI_File file;
    for (int round = 0; round < 2; round++) {
        int amode = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_APPEND;
        CHECK(MPI_File_open(WORLD, round ? "ufs:12:30" : "12:30", amode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
        CHECK(POSITION(file) == 4 * ranks * round && SHARED_POSITION(file) == 4 * ranks * round);
        MPI_File_write_ordered(file, INTS(1, rank), 1, MPI_INT, IGNORE);
        CHECK(SIZE(file) == 4 * ranks * (round + 1));
        MPI_File_close(&file);
    }
    if (rank == 0) CHECK(access("12:30", F_OK) == 0 && MPI_File_delete("UFS:12:30", MPI_INFO_NULL) == MPI_SUCCESS);
}

/* Each rank writes an int by each call, in turn with the others, and reads them back by each. */
static void every_form_of_access(void) {
    enum { FORMS = 10 };
    MPI_File file = fresh(MPI_INFO_NULL);
    MPI_Request requests[4];
    MPI_Status statuses[FORMS];
    int *out = INTS(FORMS, i * ranks + rank), *in = INTS(FORMS, -1);
    view(file, rank, 1, ranks);
#define EACH_FORM(verb, buffer)                                                  \
    MPI_File_##verb(file, buffer, 1, MPI_INT, &statuses[4]);                     \
    MPI_File_i##verb(file, buffer + 1, 1, MPI_INT, &requests[0]);                \
    MPI_File_##verb##_all_c(file, buffer + 2, 1, MPI_INT, &statuses[5]);         \
    MPI_File_i##verb##_all(file, buffer + 3, 1, MPI_INT, &requests[1]);          \
    MPI_File_##verb##_all_begin(file, buffer + 4, 1, MPI_INT);                   \
    MPI_File_##verb##_at(file, 5, buffer + 5, 1, MPI_INT, &statuses[6]);         \
    MPI_File_##verb##_all_end(file, buffer + 4, &statuses[7]);                   \
    MPI_File_i##verb##_at(file, 6, buffer + 6, 1, MPI_INT, &requests[2]);        \
    MPI_File_##verb##_at_all(file, 7, buffer + 7, 1, MPI_INT, &statuses[8]);     \
    MPI_File_i##verb##_at_all(file, 8, buffer + 8, 1, MPI_INT, &requests[3]);    \
    MPI_File_##verb##_at_all_begin(file, 9, buffer + 9, 1, MPI_INT);             \
    MPI_File_##verb##_at_all_end(file, buffer + 9, &statuses[9]);                \
    MPI_Waitall(4, requests, statuses);                                          \
    for (int i = 0; i < FORMS; i++) CHECK(count_of(&statuses[i], MPI_INT) == 1); \
    CHECK(POSITION(file) == 5 && SHARED_POSITION(file) == 0);
    EACH_FORM(write, out)
    FILE_HOLDS(FORMS * ranks, i);
    MPI_File_seek(file, -5, MPI_SEEK_CUR);
    memset(statuses, 0, sizeof statuses);
    EACH_FORM(read, in)
    HOLDS(in, FORMS, i * ranks + rank);
    MPI_File_write_all(file, NULL, 0, MPI_INT, &statuses[0]);
    MPI_File_read_all(file, NULL, 0, MPI_INT, &statuses[1]);
    CHECK(count_of(&statuses[0], MPI_INT) == 0 && count_of(&statuses[1], MPI_INT) == 0);
    MPI_File_close(&file);
}

static void views_and_seeking(void) {
    MPI_File file = fresh(MPI_INFO_NULL);
    MPI_Datatype etype, filetype;
    MPI_Offset displacement, offset;
    MPI_Aint lower, extent;
    char datarep[MPI_MAX_DATAREP_STRING];
    view(file, 3, 2, 5);
    MPI_File_get_view(file, &displacement, &etype, &filetype, datarep);
    MPI_Type_get_extent(filetype, &lower, &extent);
    CHECK(displacement == 12 && etype == MPI_INT && extent == 20 && !strcmp(datarep, "native"));
    MPI_Type_free(&filetype);
    MPI_File_get_byte_offset(file, (1LL << 33) + 1, &offset);
    CHECK(offset == 12 + (20LL << 32) + 4);
    /* The view has the bytes 12 to 19, 32 to 39, and so on. */
    const int sizes[] = {0, 12, 13, 16, 20, 32, 36}, ends[] = {0, 0, 1, 1, 2, 2, 3};
    for (int i = 0; i < LENGTH(sizes); i++) {
        MPI_File_set_size(file, sizes[i]);
        MPI_File_seek(file, 1, MPI_SEEK_END);
        MPI_File_seek_shared(file, 0, MPI_SEEK_END);
        CHECK(POSITION(file) == ends[i] + 1 && SHARED_POSITION(file) == ends[i]);
    }
    MPI_File_close(&file);
}

static unsigned draw(unsigned *seed, unsigned below) {
    *seed = *seed * 1664525 + 1013904223;
    return (*seed >> 8) % below;
}

/* Runs of ints go to random ranks or to nobody, by each way, from and to dense and sparse buffers. */
static void random_views_match_a_model(void) {
    enum { TOTAL = 3000 };
    static int owners[TOTAL], own[TOTAL];
    const char *choices[] = {"automatic", "enable", "disable"}, *sizes[] = {"61", "1000", "4096", "16777216"};
    const char *counts[] = {"1", "2", "99"};
    MPI_Datatype triple, listed, tile;
    MPI_Type_vector(3, 1, 2, MPI_INT, &triple);
    MPI_Type_create_resized(triple, 0, 24, &tile);
    MPI_Type_free(&triple);
    triple = committed(tile);
    for (unsigned round = 0; round < 24; round++) {
        unsigned seed = round, longest = 1 + draw(&seed, round % 2 ? 4 : 200), takers = ranks + draw(&seed, 2);
        int count = 0, is_sparse = draw(&seed, 2), length = 1 + draw(&seed, TOTAL);
        const char *phases = choices[round % 3], *sieving = choices[draw(&seed, 3)], *window = sizes[draw(&seed, 4)];
        const char *sieve = sizes[draw(&seed, 4)], *aggregators = counts[draw(&seed, 3)];
        for (int i = 0, owner = 0, left = 0; i < TOTAL; i++, left--) {
            if (left == 0) owner = draw(&seed, takers), left = 1 + draw(&seed, longest);
            owners[i] = owner;
            if (owner == rank) own[count++] = i;
        }
        MPI_File file = fresh(HINTS("romio_cb_write", phases, "romio_cb_read", phases, "romio_ds_write", sieving,
                                    "romio_ds_read", sieving, "cb_buffer_size", window, "cb_nodes", aggregators,
                                    "ind_rd_buffer_size", sieve, "ind_wr_buffer_size", sieve));
        if (rank == 0) MPI_File_write_at(file, 0, INTS(TOTAL, -i), TOTAL, MPI_INT, IGNORE);
        MPI_Type_create_indexed_block(count, 1, own, MPI_INT, &listed);
        MPI_Type_create_resized(listed, 0, 4 * TOTAL, &tile);
        MPI_File_set_view(file, 0, MPI_INT, committed(tile), "native", MPI_INFO_NULL);
        MPI_Type_free(&listed), MPI_Type_free(&tile);

        /* A sparse buffer holds whole triples, and the rest follow by a second call. */
        int whole = is_sparse ? count / 3 * 3 : 0, found = 0;
        int *spread = INTS(2 * whole, i % 2 ? 7 : own[i / 2]), *rest = INTS(count - whole, own[whole + i]);
        MPI_File_write_all(file, spread, whole / 3, triple, IGNORE);
        MPI_File_write_all(file, rest, count - whole, MPI_INT, IGNORE);
        FILE_HOLDS(TOTAL, owners[i] < ranks ? i : -i);

        MPI_Status status;
        MPI_Count elements;
        MPI_File_set_size(file, 4 * length);
        while (found < count && own[found] < length) found++;
        int step = is_sparse ? 2 : 1, *in = INTS(step * (count + 3), -1), wanted = is_sparse ? count / 3 + 1 : count;
        MPI_File_read_at_all(file, 0, in, wanted, is_sparse ? triple : MPI_INT, &status);
        MPI_Get_elements_x(&status, is_sparse ? triple : MPI_INT, &elements);
        CHECK(elements == found);
        HOLDS(in, step * (count + 3), i % step == 0 && i / step < found ? own[i / step] : -1);
        MPI_File_close(&file);
        free_buffers();
    }
    MPI_Type_free(&triple);
}

/* The ranks write single ints between one another's at the same time, some by sparse views and one by offsets. */
static void sparse_writes_are_few_calls_and_undo_nothing(void) {
    enum { COUNT = 20000, ROUNDS = 5 };
    MPI_File file = fresh(MPI_INFO_NULL);
    int is_plain = rank == 1, *in = INTS(COUNT, -1);
    for (int round = 0; round < ROUNDS; round++) {
        int *out = INTS(COUNT, i * ranks + rank + round), count = is_plain ? 200 : COUNT;
        view(file, is_plain ? 0 : rank, 1, is_plain ? 1 : ranks);
        long reads = system_calls("syscr"), writes = system_calls("syscw");
        for (int i = 0; is_plain && i < count; i++) MPI_File_write_at(file, i * ranks + 1, out + i, 1, MPI_INT, IGNORE);
        if (!is_plain) {
            MPI_File_write_at(file, 0, out, COUNT, MPI_INT, IGNORE);
            MPI_File_read_at(file, 0, in, COUNT, MPI_INT, IGNORE);
            HOLDS(in, COUNT, i * ranks + rank + round);
            if (reads < 0) printf("skipped the count of system calls, which this kernel does not keep\n");
            else CHECK(system_calls("syscr") - reads < 100 && system_calls("syscw") - writes < 100);
        }
        FILE_HOLDS(COUNT * ranks - (ranks == 2), i % ranks == 1 && i / ranks >= 200 ? 0 : i + round);
    }
    MPI_File_close(&file);
}

static void large_and_far_apart(void) {
    enum { COUNT = (9 << 20) / 4 };
    MPI_File file = fresh(HINTS("romio_cb_write", "enable", "cb_buffer_size", "64"));
    MPI_Request request;
    MPI_Status status;
    /* A terabyte of windows, nearly all of them empty. */
    MPI_Datatype far;
    MPI_Type_create_hvector(2, 1, 1LL << 40, MPI_INT, &far);
    MPI_File_set_view(file, 4 * rank, MPI_INT, committed(far), "native", MPI_INFO_NULL);
    MPI_Type_free(&far);
    int *in = INTS(2, -1);
    MPI_File_write_at_all(file, 0, INTS(2, rank + i), 2, MPI_INT, IGNORE);
    MPI_File_read_at_all(file, 0, in, 2, MPI_INT, IGNORE);
    HOLDS(in, 2, rank + i);
    CHECK(SIZE(file) == (1LL << 40) + 4 * ranks);
    MPI_File_set_size(file, 0);

    /* More than one step of a task, from and to one huge element. Resizing waits for a freed request. */
    MPI_Datatype pairs;
    MPI_Type_vector(COUNT / 1024, 1024, 1025, MPI_INT, &pairs);
    MPI_Type_commit(&pairs);
    view(file, 0, 1, 1);
    if (rank == 0) {
        int span = COUNT / 1024 * 1025, *out = INTS(span, i - i / 1025);
        MPI_File_iwrite(file, out, 1, pairs, &request);
        MPI_Request_free(&request);
    }
    MPI_File_set_size(file, 4 * COUNT - 8);
    if (rank == ranks - 1) {
        int span = COUNT / 1024 * 1025, *back = INTS(span, -1);
        MPI_File_read_at(file, 0, back, 1, pairs, &status);
        CHECK(count_of(&status, MPI_INT) == COUNT - 2);
        HOLDS(back, span, i % 1025 == 1024 || i >= span - 3 ? -1 : i - i / 1025);
    }
    MPI_Type_free(&pairs);
    MPI_File_close(&file);
}

static void a_short_read_counts_what_it_found(void) {
    MPI_File file = fresh(MPI_INFO_NULL);
    MPI_Status status;
    int *in = INTS(8, -1);
    if (rank == 0) MPI_File_write(file, INTS(5, i), 5, MPI_INT, IGNORE);
    view(file, 0, 1, 1);
    MPI_File_read(file, in, 8, MPI_INT, &status);
    CHECK(count_of(&status, MPI_INT) == 5 && POSITION(file) == 5);
    MPI_File_read_at_all(file, 100, in, 8, MPI_INT, &status);
    CHECK(count_of(&status, MPI_INT) == 0);
    HOLDS(in, 8, i < 5 ? i : -1);
    MPI_File_close(&file);
}

static void a_read_only_view_may_overlap(void) {
    MPI_File file = fresh(MPI_INFO_NULL), reader;
    MPI_Datatype twice;
    int *in = INTS(6, -1);
    if (rank == 0) MPI_File_write(file, INTS(9, i), 9, MPI_INT, IGNORE);
    MPI_File_sync(file);
    MPI_Type_create_indexed_block(3, 1, (int[]){0, 2, 2}, MPI_INT, &twice);
    MPI_File_open(WORLD, NAME, MPI_MODE_RDONLY, MPI_INFO_NULL, &reader);
    CHECK(MPI_File_set_view(reader, 0, MPI_INT, committed(twice), "native", MPI_INFO_NULL) == MPI_SUCCESS);
    MPI_File_read_all(reader, in, 6, MPI_INT, IGNORE);
    HOLDS(in, 6, i / 3 * 3 + (i % 3 ? 2 : 0));
    MPI_Type_free(&twice);
    MPI_File_close(&reader), MPI_File_close(&file);
}

static void only_the_first_of_overlapping_tiles_is_written(void) {
    MPI_File file = fresh(MPI_INFO_NULL);
    int *ints = INTS(4, 2 * rank + i);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    view(file, 2 * rank, 2, 1);
    FAILS(MPI_ERR_IO, MPI_File_write(file, ints, 4, MPI_INT, IGNORE));
    FAILS(MPI_ERR_IO, MPI_File_write_at_all(file, 2, ints, rank == 0, MPI_INT, IGNORE));
    FAILS(MPI_ERR_IO, MPI_File_write_ordered(file, ints, 4, MPI_INT, IGNORE));
    CHECK(SIZE(file) == 0 && POSITION(file) == 0 && SHARED_POSITION(file) == 0);
    CHECK(MPI_File_write_all(file, ints, 2, MPI_INT, IGNORE) == MPI_SUCCESS);
    FILE_HOLDS(2 * ranks, i);
    MPI_File_close(&file);
}

static void ordered_calls_pass_over_an_empty_view(void) {
    MPI_File file = fresh(MPI_INFO_NULL);
    view(file, 0, rank > 0, 1);
    for (int round = 0; round < 2; round++)
        MPI_File_write_ordered(file, INTS(1, round * (ranks - 1) + rank - 1), rank > 0, MPI_INT, IGNORE);
    FILE_HOLDS(2 * (ranks - 1), i);
    MPI_File_close(&file);
}

static void the_shared_pointer(void) {
    enum { EACH = 50 };
    MPI_File file = fresh(MPI_INFO_NULL);
    MPI_Request request;
    int *out = INTS(2, rank), *in = INTS(ranks + 1, -1), seen[64] = {0}, pair[2], sum = 0;
    CHECK(entries() == 1);
    view(file, 0, 1, 1);
    for (int i = 0; i < EACH; i += 2) {
        MPI_File_iwrite_shared(file, out, 2, MPI_INT, &request);
        MPI_File_write_shared(file, out, 2, MPI_INT, IGNORE);
        MPI_Wait(&request, IGNORE);
    }
    int *held = contents(8 * EACH * ranks);
    for (int i = 0; i < 2 * EACH * ranks; i += 2) CHECK(held[i] == held[i + 1] && ++seen[held[i]] <= EACH);
    CHECK(SHARED_POSITION(file) == 2 * EACH * ranks);

    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
    for (int i = 0; i < EACH; i++) {
        if (i % 2) MPI_File_read_shared(file, in, 2, MPI_INT, IGNORE);
        else MPI_File_iread_shared(file, in, 2, MPI_INT, &request), MPI_Wait(&request, IGNORE);
        copy(pair, in, sizeof pair);
        sum += pair[0];
    }
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == EACH * ranks * (ranks - 1) / 2);

    /* Rank r has r + 1 ints, which follow those of the ranks before. */
    int first = rank * (rank + 1) / 2, total = ranks * (ranks + 1) / 2, *later = INTS(rank + 1, total + first + i);
    MPI_File_set_size(file, 0);
    view(file, 0, 1, 1);
    MPI_File_write_ordered(file, INTS(rank + 1, first + i), rank + 1, MPI_INT, IGNORE);
    MPI_File_write_ordered_begin(file, later, rank + 1, MPI_INT);
    MPI_File_write_ordered_end(file, later, IGNORE);
    FILE_HOLDS(2 * total, i);
    MPI_File_seek_shared(file, -2 * total, MPI_SEEK_CUR);
    MPI_File_read_ordered_begin(file, in, rank + 1, MPI_INT);
    MPI_File_read_ordered_end(file, in, IGNORE);
    HOLDS(in, rank + 1, first + i);
    MPI_File_read_ordered(file, in, rank + 1, MPI_INT, IGNORE);
    HOLDS(in, rank + 1, total + first + i);
    MPI_File_close(&file);
    CHECK(entries() == 0);
}

/* The other ranks stay outside MPI until the last one's bytes are in the file. */
static void the_shared_pointer_needs_nobody_else(void) {
    MPI_File file = fresh(MPI_INFO_NULL);
    struct stat facts;
    if (rank == ranks - 1) MPI_File_write_shared(file, INTS(3, i), 3, MPI_INT, IGNORE);
    while (stat(NAME, &facts) == 0 && facts.st_size < 12) usleep(1000);
    CHECK(SHARED_POSITION(file) == 12);
    MPI_File_close(&file);
}

static void a_sequential_file(void) {
    MPI_File file;
    int amode = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_DELETE_ON_CLOSE;
    MPI_File_open(WORLD, NAME, amode, MPI_INFO_NULL, &file);
    MPI_File_write_ordered(file, INTS(1, rank), 1, MPI_INT, IGNORE);
    FAILS(MPI_ERR_ARG, MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "internal", MPI_INFO_NULL);
    MPI_File_write_ordered(file, INTS(1, ranks + rank), 1, MPI_INT, IGNORE);
    FAILS(MPI_ERR_UNSUPPORTED_OPERATION, MPI_File_write(file, INTS(1, 0), 1, MPI_INT, IGNORE));
    FAILS(MPI_ERR_UNSUPPORTED_OPERATION, MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
    FILE_HOLDS(2 * ranks, i);
    MPI_File_close(&file);
}

/* Every rank writes the same runs, each by a system call of its own, and reads them back meanwhile. */
static void atomic_accesses_never_mix(void) {
    enum { COUNT = 300 };
    MPI_File file = fresh(HINTS("romio_ds_write", "disable", "romio_ds_read", "disable"));
    int is_atomic, *out = INTS(COUNT, rank), *in = INTS(COUNT, -1), first;
    view(file, 0, 1, 2);
    MPI_File_set_atomicity(file, 1);
    MPI_File_get_atomicity(file, &is_atomic);
    CHECK(is_atomic);
    for (int round = 0; round < 30; round++) {
        (round % 10 ? MPI_File_write_at : MPI_File_write_at_all)(file, 0, out, COUNT, MPI_INT, IGNORE);
        MPI_File_read_at(file, 0, in, COUNT, MPI_INT, IGNORE);
        copy(&first, in, sizeof first);
        HOLDS(in, COUNT, first);
    }
    MPI_File_close(&file);
}

/* Has rank 0 lock the first bytes as a program would, until the descriptor is closed. A length of 0 means all. */
static int locked(off_t length) {
    int descriptor = open(NAME, O_RDWR);
    if (rank == 0) CHECK(fcntl(descriptor, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = length}) == 0);
    MPI_Barrier(WORLD);
    return descriptor;
}

static void the_programs_own_lock_stops_nothing(void) {
    for (int round = 0; round < 2; round++) {
        MPI_File file = fresh(MPI_INFO_NULL);
        int descriptor = locked(round ? INT64_MAX : 0);
        view(file, rank, 1, ranks);
        MPI_File_write(file, INTS(50, i * ranks + rank), 50, MPI_INT, IGNORE);
        MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
        MPI_File_set_atomicity(file, 1);
        if (ranks > 1) FAILS(MPI_ERR_FILE_IN_USE, MPI_File_write_at_all(file, 0, INTS(1, -1), 1, MPI_INT, IGNORE));
        FILE_HOLDS(50 * ranks, i);
        close(descriptor);
        MPI_File_close(&file);
    }
}

/* Nobody waits for it, and its holder's writes are locked like the others', or they would go run by run. */
static void the_programs_range_lock_is_not_in_the_way(void) {
    enum { COUNT = 5000 };
    MPI_File file = fresh(MPI_INFO_NULL);
    int descriptor = locked(64), *out = INTS(COUNT, i * ranks + rank);
    view(file, rank, 1, ranks);
    long writes = system_calls("syscw");
    MPI_File_write_at(file, 0, out, COUNT, MPI_INT, IGNORE);
    CHECK(system_calls("syscw") - writes < 100);
    MPI_File_set_atomicity(file, 1);
    MPI_File_write_at(file, 0, out, 1, MPI_INT, IGNORE);
    FILE_HOLDS(COUNT * ranks, i);
    close(descriptor);
    MPI_File_close(&file);
}

/* Rank 0 frees the whole file, and writes gaps back, while the others are still going run by run. */
static void the_end_of_the_programs_lock_undoes_nothing(void) {
    enum { COUNT = 20000 };
    MPI_File file = fresh(MPI_INFO_NULL);
    int *out = INTS(COUNT, i * ranks + rank);
    view(file, rank, 1, ranks);
    int descriptor = locked(0);
    while (rank == 0 && ranks > 1 && lseek(descriptor, 0, SEEK_END) == 0) usleep(100);
    close(descriptor);
    for (int i = 0; i < (rank == 0 ? 5 : 1); i++) MPI_File_write_at(file, 0, out, COUNT, MPI_INT, IGNORE);
    FILE_HOLDS(COUNT * ranks, i);
    MPI_File_close(&file);
}

static int is_cached(int descriptor) {
    unsigned char state;
    void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, descriptor, 0);
    CHECK(mincore(page, 1, &state) == 0);
    munmap(page, 1);
    return state & 1;
}

/* A file system that lives in memory can drop nothing, even when it is asked directly. */
static void a_sync_drops_a_network_files_cache(void) {
    MPI_File file;
    if (rank != 0) return;
    int amode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK(MPI_File_open(MPI_COMM_SELF, "nfs:data", amode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_write(file, INTS(1024, i), 1024, MPI_INT, IGNORE);
    int descriptor = open(NAME, O_RDONLY);
    CHECK(MPI_File_sync(file) == MPI_SUCCESS);
    if (is_cached(descriptor)) {
        CHECK(posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED) == 0 && is_cached(descriptor));
        printf("skipped the dropping of the cache, which this file system keeps\n");
    }
    close(descriptor);
    MPI_File_close(&file);
}

enum { THREADS = 3, TURNS = 40 };
static MPI_File dealt, queued;

/* Writes two ints at a time between those of other threads, and one by the shared pointer. */
static void *take_turns(void *index) {
    for (int turn = 0; turn < TURNS; turn++) {
        int pair = turn * THREADS + (intptr_t)index, ints[] = {2 * pair * ranks + rank, (2 * pair + 1) * ranks + rank};
        MPI_Request request;
        MPI_File_iwrite_at(dealt, 2 * pair, ints, 2, MPI_INT, &request);
        MPI_File_write_shared(queued, ints, 1, MPI_INT, IGNORE);
        MPI_Wait(&request, IGNORE);
    }
    return NULL;
}

/* Without MPI_THREAD_MULTIPLE, one thread does the work of each in turn. */
static void threads_share_a_file(void) {
    pthread_t threads[THREADS];
    int is_multiple = getenv("THREADS") != NULL;
    dealt = fresh(MPI_INFO_NULL);
    view(dealt, rank, 1, ranks);
    MPI_File_open(WORLD, "queue", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &queued);
    for (intptr_t i = 0; i < THREADS; i++) {
        if (is_multiple) pthread_create(&threads[i], NULL, take_turns, (void *)i);
        else take_turns((void *)i);
    }
    for (int i = 0; is_multiple && i < THREADS; i++) pthread_join(threads[i], NULL);
    FILE_HOLDS(2 * TURNS * THREADS * ranks, i);
    CHECK(SIZE(queued) == 4 * TURNS * THREADS * ranks && SHARED_POSITION(queued) == SIZE(queued));
    MPI_File_close(&dealt), MPI_File_close(&queued);
}

/* ---- Representations ---- */

struct record {
    char letter;
    long number;
    short pair[2];
    long double wide;
    wchar_t symbol;
    struct { double value; int index; } best;
};

static MPI_Datatype record_type(void) {
#define AT(field) offsetof(struct record, field)
    MPI_Datatype type;
    MPI_Type_create_struct(6, (int[]){1, 1, 2, 1, 1, 1},
                           (MPI_Aint[]){AT(letter), AT(number), AT(pair), AT(wide), AT(symbol), AT(best)},
                           (MPI_Datatype[]){MPI_CHAR, MPI_LONG, MPI_SHORT, MPI_LONG_DOUBLE, MPI_WCHAR, MPI_DOUBLE_INT},
                           &type);
    return committed(type);
}

static void packing_in_external32(void) {
    enum { BYTES = 39 };
    static const char expected[BYTES + 1] = "a\xff\xff\xff\xfe\x01\x02\x00\x03"
                                            "\xbf\xff\x80\0\0\0\0\0\0\0\0\0\0\0\0\0\x20\xac"
                                            "\x40\x04\0\0\0\0\0\0\0\0\0\x09";
    struct record records[2] = {{'a', -2, {0x102, 3}, -1.5L, 0x20ac, {2.5, 9}}}, back[2] = {0};
    char bytes[1 + 2 * BYTES] = "";
    records[1] = records[0], records[1].wide = 1 / 3.0L;
    MPI_Datatype type = record_type();
    MPI_Aint size, position = 1;
    void *packed = buffer_of(bytes, sizeof bytes), *out = buffer_of(records, sizeof records);
    MPI_Pack_external_size("external32", 2, type, &size);
    MPI_Pack_external("external32", out, 2, type, packed, sizeof bytes, &position);
    copy(bytes, packed, sizeof bytes);
    CHECK(size == 2 * BYTES && position == 1 + size && !memcmp(bytes + 1, expected, BYTES));

    void *in = buffer_of(back, sizeof back);
    position = 1;
    MPI_Unpack_external("external32", packed, sizeof bytes, &position, in, 2, type);
    copy(back, in, sizeof back);
    CHECK(position == 1 + size && back[0].wide == -1.5L && back[1].wide == 1 / 3.0L && back[1].number == -2);
    CHECK(back[1].letter == 'a' && back[1].pair[1] == 3 && back[1].symbol == 0x20ac && back[1].best.index == 9);

    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    void *huge = buffer_of(&(long){1L << 31}, sizeof(long));
    position = 2;
    FAILS(MPI_ERR_CONVERSION, MPI_Pack_external("external32", huge, 1, MPI_LONG, packed, sizeof bytes, &position));
    FAILS(MPI_ERR_TRUNCATE, MPI_Pack_external("external32", out, 2, type, packed, sizeof bytes, &position));
    FAILS(MPI_ERR_UNSUPPORTED_DATAREP, MPI_Pack_external_size("native", 1, type, &size));
    CHECK(position == 2);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    MPI_Type_free(&type);
}

/* More bytes than are converted at a time, in elements that straddle the cuts. */
static void packing_much_in_external32(void) {
    enum { COUNT = 100000 };
    MPI_Datatype triple;
    MPI_Aint position = 0;
    int *packed = INTS(3 * COUNT, 0), *back = INTS(5 * COUNT, -1);
    MPI_Type_vector(3, 1, 2, MPI_INT, &triple);
    MPI_Pack_external("external32", INTS(5 * COUNT, i), COUNT, committed(triple), packed, 12 * COUNT, &position);
    HOLDS(packed, 3 * COUNT, (int)__builtin_bswap32(i / 3 * 5 + i % 3 * 2));
    MPI_Unpack_external_c("external32", packed, 12 * COUNT, &(MPI_Count){0}, back, COUNT, triple);
    HOLDS(back, 5 * COUNT, i % 5 % 2 ? -1 : i);
    MPI_Type_free(&triple);
}

static MPI_Aint extent_in(MPI_File file, MPI_Datatype type) {
    MPI_Aint extent;
    MPI_File_get_type_extent(file, type, &extent);
    MPI_Type_free(&type);
    return extent;
}

static void a_file_in_external32(void) {
    enum { ROWS = 5 };
    MPI_File file = fresh(MPI_INFO_NULL);
    MPI_Datatype column, type;
    MPI_Status status;
    long longs[ROWS + 1] = {0};
    for (int i = 0; i < ROWS; i++) longs[i] = -(i * ranks + rank);
    MPI_Type_create_darray(ranks, rank, 1, (int[]){ROWS * ranks}, (int[]){MPI_DISTRIBUTE_CYCLIC},
                           (int[]){MPI_DISTRIBUTE_DFLT_DARG}, &ranks, MPI_ORDER_C, MPI_LONG, &column);
    MPI_File_set_view(file, 0, MPI_LONG, committed(column), "external32", MPI_INFO_NULL);
    MPI_File_write_all(file, buffer_of(longs, sizeof longs), ROWS, MPI_LONG, &status);
    CHECK(count_of(&status, MPI_LONG) == ROWS && POSITION(file) == ROWS);
    FILE_HOLDS(ROWS * ranks, (int)__builtin_bswap32(-i));

    long back[ROWS + 1] = {0};
    void *in = buffer_of(back, sizeof back);
    MPI_File_read_at_all(file, 0, in, ROWS + 1, MPI_LONG, &status);
    copy(back, in, sizeof back);
    CHECK(count_of(&status, MPI_LONG) == ROWS && !memcmp(back, longs, sizeof back));

    /* Displacements in elements shrink with a long, and those in bytes do not. */
    int ones[] = {1, 1}, places[] = {0, 3};
    MPI_Aint offsets[] = {0, 24};
    CHECK(extent_in(file, column) == 4 * ROWS * ranks);
    CHECK((MPI_Type_dup(MPI_LONG_INT, &type), extent_in(file, type) == 8));
    CHECK((MPI_Type_contiguous(3, MPI_WCHAR, &type), extent_in(file, type) == 6));
    CHECK((MPI_Type_vector(2, 1, 3, MPI_LONG, &type), extent_in(file, type) == 16));
    CHECK((MPI_Type_indexed(2, ones, places, MPI_LONG, &type), extent_in(file, type) == 16));
    CHECK((MPI_Type_create_indexed_block(2, 1, places, MPI_LONG, &type), extent_in(file, type) == 16));
    MPI_Type_create_subarray(1, (int[]){9}, ones, ones, MPI_ORDER_C, MPI_LONG, &type);
    CHECK(extent_in(file, type) == 36);
    CHECK((MPI_Type_create_hvector(2, 1, 24, MPI_LONG, &type), extent_in(file, type) == 28));
    CHECK((MPI_Type_create_hindexed(2, ones, offsets, MPI_LONG, &type), extent_in(file, type) == 28));
    CHECK((MPI_Type_create_hindexed_block(2, 1, offsets, MPI_LONG, &type), extent_in(file, type) == 28));
    CHECK((MPI_Type_create_resized(MPI_LONG, 0, 24, &type), extent_in(file, type) == 24));
    MPI_Type_create_struct(2, ones, offsets, (MPI_Datatype[]){MPI_DOUBLE, MPI_CHAR}, &type);
    CHECK(extent_in(file, type) == 25);
    MPI_File_close(&file);
}

/* A representation in which an int is a short. It fails if its state is set. */
static int short_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    (void)state;
    *extent = sizeof(short);
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int *item(void *ints, MPI_Datatype type, MPI_Offset index) {
    MPI_Aint lower, extent;
    MPI_Type_get_extent(type, &lower, &extent);
    return (int *)((char *)ints + index * extent);
}

static int read_shorts(void *ints, MPI_Datatype type, int count, void *shorts, MPI_Offset position, void *state) {
    for (int i = 0; i < count; i++) *item(ints, type, position + i) = ((short *)shorts)[i];
    return *(int *)state;
}

static int write_shorts(void *ints, MPI_Datatype type, int count, void *shorts, MPI_Offset position, void *state) {
    for (int i = 0; i < count; i++) ((short *)shorts)[i] = *item(ints, type, position + i);
    return *(int *)state;
}

static int read_shorts_c(void *ints, MPI_Datatype type, MPI_Count count, void *shorts, MPI_Offset at, void *state) {
    return read_shorts(ints, type, count, shorts, at, state);
}

static void the_programs_own_representation(void) {
    static int state;
    MPI_File file = fresh(MPI_INFO_NULL);
    MPI_Datatype spaced = spaced_int(), column;
    MPI_Request request;
    MPI_Status status;
    int *out = INTS(8, i / 2 * ranks + rank), *in = INTS(10, -1);
    MPI_Register_datarep("shorts", read_shorts, write_shorts, short_extent, &state);
    MPI_Register_datarep_c("large shorts", read_shorts_c, MPI_CONVERSION_FN_NULL_C, short_extent, &state);
    FAILS(MPI_ERR_DUP_DATAREP, MPI_Register_datarep("shorts", NULL, NULL, short_extent, NULL));
    FAILS(MPI_ERR_DUP_DATAREP, MPI_Register_datarep("native", NULL, NULL, short_extent, NULL));
    MPI_Type_create_subarray(1, &ranks, (int[]){1}, &rank, MPI_ORDER_C, MPI_INT, &column);
    MPI_File_set_view(file, 0, MPI_INT, committed(column), "shorts", MPI_INFO_NULL);
    MPI_File_write_all(file, out, 4, spaced, IGNORE);
    short *held = contents(2 * 4 * ranks);
    for (int i = 0; i < 4 * ranks; i++) CHECK(held[i] == i);

    MPI_File_set_view(file, 0, MPI_INT, column, "large shorts", MPI_INFO_NULL);
    MPI_File_iread_all(file, in, 5, spaced, &request);
    MPI_Type_free(&spaced);
    MPI_Wait(&request, &status);
    CHECK(count_of(&status, MPI_INT) == 4 && extent_in(file, column) == 2 * ranks);
    HOLDS(in, 10, i % 2 || i >= 8 ? -1 : i / 2 * ranks + rank);

    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    state = rank == 0 ? MPI_ERR_OTHER : MPI_SUCCESS;
    FAILS(MPI_ERR_CONVERSION, MPI_File_read_at_all(file, 0, in, 1, MPI_INT, IGNORE));
    FAILS(MPI_ERR_CONVERSION, MPI_File_set_view(file, 0, MPI_FLOAT, MPI_FLOAT, "shorts", MPI_INFO_NULL));
    MPI_File_close(&file);
}

/* ---- Errors ---- */

static int opening(const char *name, int amode) {
    MPI_File file;
    int code = MPI_File_open(WORLD, name, amode, MPI_INFO_NULL, &file);
    CHECK(file == MPI_FILE_NULL);
    return code;
}

static void opening_fails_everywhere(void) {
    MPI_File file = fresh(MPI_INFO_NULL);
    int is_last = rank == ranks - 1;
    FAILS(MPI_ERR_NO_SUCH_FILE, opening("absent", MPI_MODE_RDONLY));
    FAILS(MPI_ERR_NO_SUCH_FILE, opening(is_last ? "absent" : NAME, MPI_MODE_RDWR));
    FAILS(MPI_ERR_NO_SUCH_FILE, opening("absent/data", MPI_MODE_CREATE | MPI_MODE_RDWR));
    FAILS(MPI_ERR_NO_SUCH_FILE, MPI_File_delete("absent", MPI_INFO_NULL));
    FAILS(MPI_ERR_FILE_EXISTS, opening(NAME, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR));
    FAILS(MPI_ERR_BAD_FILE, opening(".", MPI_MODE_RDONLY));
    FAILS(MPI_ERR_BAD_FILE, opening("ufs:", MPI_MODE_RDONLY));
    FAILS(MPI_ERR_AMODE, opening(NAME, is_last ? MPI_MODE_RDONLY | MPI_MODE_CREATE : MPI_MODE_RDONLY));
    FAILS(MPI_ERR_AMODE, opening(NAME, MPI_MODE_RDONLY | MPI_MODE_WRONLY));
    if (ranks > 1) FAILS(MPI_ERR_NOT_SAME, opening(NAME, is_last ? MPI_MODE_RDONLY : MPI_MODE_RDWR));
    MPI_File_close(&file);
}

static void mistakes_change_nothing(void) {
    MPI_File file = fresh(MPI_INFO_NULL), other, stale = file;
    MPI_Datatype backwards;
    MPI_Request request;
    int *ints = INTS(4, i), is_last = rank == ranks - 1;
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_INT, &backwards);
    view(file, 0, 1, 1);
    FAILS(MPI_ERR_IO, MPI_File_set_view(file, 0, MPI_INT, committed(backwards), "native", MPI_INFO_NULL));
    FAILS(MPI_ERR_TYPE, MPI_File_set_view(file, 0, MPI_INT, is_last ? MPI_SHORT : MPI_INT, "native", MPI_INFO_NULL));
    MPI_Datatype etype = is_last ? MPI_SHORT : MPI_INT;
    if (ranks > 1) FAILS(MPI_ERR_NOT_SAME, MPI_File_set_view(file, 0, etype, etype, "native", MPI_INFO_NULL));
    FAILS(MPI_ERR_UNSUPPORTED_DATAREP, MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "morse", MPI_INFO_NULL));
    FAILS(MPI_ERR_TYPE, MPI_File_write(file, ints, 3, MPI_BYTE, IGNORE));
    FAILS(MPI_ERR_ARG, MPI_File_write_at(file, -1, ints, 1, MPI_INT, IGNORE));
    FAILS(MPI_ERR_ARG, MPI_File_write_at(file, INT64_MAX / 2, ints, 1, MPI_INT, IGNORE));
    FAILS(MPI_ERR_ARG, MPI_File_seek(file, -1, MPI_SEEK_CUR));
    FAILS(MPI_ERR_ARG, MPI_File_seek_shared(file, 0, 17));
    FAILS(MPI_ERR_ARG, MPI_File_set_size(file, is_last ? -1 : 8));
    FAILS(MPI_ERR_COUNT, MPI_File_write_all(file, ints, is_last ? -1 : 1, MPI_INT, IGNORE));
    FAILS(MPI_ERR_BUFFER, MPI_File_write_ordered(file, is_last ? NULL : ints, 1, MPI_INT, IGNORE));
    int code = MPI_File_iwrite_at_all(file, 0, ints, is_last ? -1 : 1, MPI_INT, &request);
    FAILS(MPI_ERR_COUNT, is_last ? code : MPI_Wait(&request, IGNORE));
    if (ranks > 1) FAILS(MPI_ERR_NOT_SAME, MPI_File_preallocate(file, rank));
    CHECK(SIZE(file) == 0 && POSITION(file) == 0 && SHARED_POSITION(file) == 0);

    FAILS(MPI_ERR_IO, MPI_File_read_all_end(file, ints, IGNORE));
    MPI_File_read_all_begin(file, ints, 1, MPI_INT);
    FAILS(MPI_ERR_IO, MPI_File_read_all_begin(file, ints, 1, MPI_INT));
    FAILS(MPI_ERR_IO, MPI_File_write_all_end(file, ints, IGNORE));
    FAILS(MPI_ERR_IO, MPI_File_close(&file));
    CHECK(MPI_File_read_all_end(file, ints, IGNORE) == MPI_SUCCESS);

    MPI_File_open(WORLD, NAME, MPI_MODE_RDONLY, MPI_INFO_NULL, &other);
    FAILS(MPI_ERR_IO, MPI_File_set_view(other, 0, MPI_INT, backwards, "native", MPI_INFO_NULL));
    FAILS(MPI_ERR_READ_ONLY, MPI_File_write(other, ints, 1, MPI_INT, IGNORE));
    MPI_File_close(&other);
    MPI_File_open(WORLD, NAME, MPI_MODE_WRONLY, MPI_INFO_NULL, &other);
    FAILS(MPI_ERR_ACCESS, MPI_File_read(other, ints, 1, MPI_INT, IGNORE));
    MPI_File_close(&other), MPI_File_close(&file);
    FAILS(MPI_ERR_FILE, MPI_File_sync(stale));
    MPI_Type_free(&backwards);
}

static int errors_heard;

static void hear(MPI_File *file, int *code, ...) {
    errors_heard += *file != MPI_FILE_NULL && class_of(*code) == MPI_ERR_NO_SPACE;
}

static void a_full_disk_fails_everywhere(void) {
    MPI_File file;
    MPI_Errhandler handler;
    MPI_Request request;
    MPI_Info info = HINTS("cb_nodes", "1", "cb_buffer_size", "256");
    int *ints = INTS(1000, i);
    CHECK(MPI_File_open(WORLD, "/dev/full", MPI_MODE_WRONLY, info, &file) == MPI_SUCCESS);
    MPI_File_create_errhandler(hear, &handler);
    MPI_File_set_errhandler(file, handler);
    FAILS(MPI_ERR_NO_SPACE, MPI_File_write_at_all(file, 0, ints, rank == ranks - 1, MPI_INT, IGNORE));
    FAILS(MPI_ERR_NO_SPACE, MPI_File_write_ordered(file, ints, rank == 0, MPI_INT, IGNORE));
    view(file, rank, 1, ranks);
    FAILS(MPI_ERR_NO_SPACE, MPI_File_write(file, ints, 1000, MPI_INT, IGNORE));
    FAILS(MPI_ERR_NO_SPACE, MPI_File_write_all(file, ints, 1000, MPI_INT, IGNORE));
    CHECK(POSITION(file) == 0 && MPI_File_iwrite_all(file, ints, 1000, MPI_INT, &request) == MPI_SUCCESS);
    FAILS(MPI_ERR_NO_SPACE, MPI_Wait(&request, IGNORE));
    CHECK(errors_heard == 5 && MPI_File_close(&file) == MPI_SUCCESS);
    MPI_Errhandler_free(&handler), MPI_Info_free(&info);
}

MAIN(CASE(opening_and_sizes), CASE(names_and_appending), CASE(every_form_of_access), CASE(views_and_seeking),
     CASE(random_views_match_a_model), CASE(sparse_writes_are_few_calls_and_undo_nothing), CASE(large_and_far_apart),
     CASE(a_short_read_counts_what_it_found), CASE(a_read_only_view_may_overlap),
     CASE(only_the_first_of_overlapping_tiles_is_written), CASE(ordered_calls_pass_over_an_empty_view),
     CASE(the_shared_pointer),
     CASE(the_shared_pointer_needs_nobody_else), CASE(a_sequential_file), CASE(atomic_accesses_never_mix),
     CASE(the_programs_own_lock_stops_nothing), CASE(the_programs_range_lock_is_not_in_the_way),
     CASE(the_end_of_the_programs_lock_undoes_nothing), CASE(a_sync_drops_a_network_files_cache),
     CASE(threads_share_a_file), CASE(packing_in_external32),
     CASE(packing_much_in_external32), CASE(a_file_in_external32),
     CASE(the_programs_own_representation), CASE(opening_fails_everywhere), CASE(mistakes_change_nothing),
     CASE(a_full_disk_fails_everywhere))
