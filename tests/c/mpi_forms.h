/* What the tests of collectives share: each call in its three forms, at several sizes. */
#include "mpi_check.h"

enum { MOST_RANKS = 16 };
static enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS } form;

/* Small sizes in each form, then a large one in a form that depends on the number of ranks. */
static const int SIZES[] = {0, 0, 0, 1, 1, 1, 300, 300, 300, 40000};
#define EACH_SIZE(n) \
    for (int size_ = 0, n; size_ < LENGTH(SIZES) && (n = SIZES[size_], form = (size_ + ranks) % 3, 1); size_++)

/* Calls MPI_Name, MPI_Iname or MPI_Name_init to its end, as `form` says. */
#define COLLECTIVE(Name, name, ...)                                                    \
    do {                                                                               \
        MPI_Request request_ = MPI_REQUEST_NULL;                                       \
        if (form == BLOCKING) MPI_##Name(__VA_ARGS__);                                 \
        if (form == NONBLOCKING) MPI_I##name(__VA_ARGS__, &request_);                  \
        if (form == PERSISTENT) MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request_); \
        if (form == PERSISTENT) MPI_Start(&request_);                                  \
        MPI_Wait(&request_, MPI_STATUS_IGNORE);                                        \
        if (form == PERSISTENT) MPI_Request_free(&request_);                           \
    } while (0)

/* The int at index `i` of what `owner` contributes. */
static inline int value(int owner, int i) { return owner * 1000003 + i; }
