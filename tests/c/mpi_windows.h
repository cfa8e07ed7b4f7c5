/* What the tests of one-sided communication share: a window of ints of each kind. */
#include "mpi_check.h"

enum kind { CREATED, DYNAMIC, ALLOCATED, SHARED, KINDS };

struct window {
    MPI_Win win;
    enum kind kind;
    int *base;
    MPI_Aint starts[16]; /* Of each rank's part, in a dynamic window. */
};

static inline int on_one_node(void) {
    MPI_Comm node;
    int size;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &size);
    MPI_Comm_free(&node);
    return size == ranks;
}

/* A window whose part starts as a copy of `contents`. What the program provides is on the device, if there is one. */
static inline struct window window_of(enum kind kind, int *contents, int count) {
    struct window w = {.kind = kind, .base = contents};
    MPI_Aint bytes = count * sizeof(int), start;
    CHECK(ranks <= LENGTH(w.starts));
    if (kind == CREATED) MPI_Win_create(contents, bytes, sizeof(int), MPI_INFO_NULL, WORLD, &w.win);
    if (kind == ALLOCATED) MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, WORLD, &w.base, &w.win);
    if (kind == SHARED) MPI_Win_allocate_shared(bytes, sizeof(int), MPI_INFO_NULL, WORLD, &w.base, &w.win);
    if (kind == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w.win);
        MPI_Win_attach(w.win, contents, bytes);
        MPI_Get_address(contents, &start);
        MPI_Allgather(&start, 1, MPI_AINT, w.starts, 1, MPI_AINT, WORLD);
    }
    if (w.base != contents) copy(w.base, contents, bytes);
    MPI_Barrier(WORLD);
    return w;
}

/* The displacement of an int in a rank's part. */
static inline MPI_Aint at(const struct window *w, int target, int index) {
    return w->kind == DYNAMIC ? w->starts[target] + index * (MPI_Aint)sizeof(int) : index;
}

static inline int int_at(const int *buffer) {
    int value;
    copy(&value, buffer, sizeof value);
    return value;
}

static inline MPI_Group group_of(int member) {
    MPI_Group all, group;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &member, &group);
    MPI_Group_free(&all);
    return group;
}

/* Runs the statement that follows with `w` as a window of each kind, of `count` ints that start as `value`. */
#define EACH_WINDOW(w, count, value)                                                                   \
    for (int kind_ = 0, kinds_ = on_one_node() ? KINDS : SHARED; kind_ < kinds_; kind_++)              \
        for (struct window w = window_of(kind_, INTS(count, value), count); w.win != MPI_WIN_NULL;     \
             MPI_Win_free(&w.win))
