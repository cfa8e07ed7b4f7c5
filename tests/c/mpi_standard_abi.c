/* Each kind of value that the standard ABI has its own way. It holds on any library with that ABI. */
#include "mpi_check.h"
#include <unistd.h>

static void this_is_mpi_5_with_its_abi(void) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int major, minor, level;
    MPI_Get_library_version(library, &major);
    if (rank == 0) puts(library);
    MPI_Get_version(&major, &minor);
    CHECK(major == 5 && minor == 0);
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
    MPI_Query_thread(&level);
    CHECK(level == (getenv("THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE));
}

static void handles_pass_through_integers(void) {
    CHECK(MPI_Comm_toint(MPI_COMM_WORLD) == 0x101 && MPI_Type_fromint(0x209) == MPI_INT);
    CHECK(MPI_File_toint(MPI_FILE_NULL) == 0x118 && MPI_Request_fromint(0x180) == MPI_REQUEST_NULL);
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(comm)) == comm && (unsigned)MPI_Comm_toint(comm) >= 4096);
    MPI_Comm_free(&comm);
    CHECK(comm == MPI_COMM_NULL);
}

static void special_ranks_and_tags(void) {
    MPI_Status status = {.MPI_ERROR = 77};
    int got, translated[2];
    MPI_Sendrecv(&rank, 1, MPI_INT, next, 5, &got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    CHECK(got == previous && status.MPI_SOURCE == previous && status.MPI_TAG == 5 && status.MPI_ERROR == 77);
    CHECK(count_of(&status, MPI_INT) == 1);
    MPI_Recv(&got, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    MPI_Status_get_source(&status, &got);
    CHECK(got == MPI_PROC_NULL && status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG);
    MPI_Status_set_error(&status, MPI_ERR_ROOT);
    CHECK(status.MPI_ERROR == MPI_ERR_ROOT && status.MPI_TAG == MPI_ANY_TAG);

    MPI_Group group;
    MPI_Comm_group(WORLD, &group);
    MPI_Group_translate_ranks(group, 2, (int[]){MPI_PROC_NULL, 0}, MPI_GROUP_EMPTY, translated);
    CHECK(translated[0] == MPI_PROC_NULL && translated[1] == MPI_UNDEFINED);
    MPI_Group_free(&group);
}

static void short_and_long_arrays_of_requests(void) {
    enum { MOST = 100 };
    for (int count = 1; count <= MOST; count *= 10) {
        MPI_Request requests[2 * MOST + 1];
        MPI_Status statuses[2 * MOST + 1];
        int got[MOST];
        for (int i = 0; i < count; i++) MPI_Irecv(got + i, 1, MPI_INT, previous, i, WORLD, requests + i);
        for (int i = 0; i < count; i++) MPI_Isend(&rank, 1, MPI_INT, next, i, WORLD, requests + count + i);
        requests[2 * count] = MPI_REQUEST_NULL;
        MPI_Waitall(2 * count + 1, requests, statuses);
        for (int i = 0; i < count; i++) CHECK(got[i] == previous && statuses[i].MPI_TAG == i);
        for (int i = 0; i <= 2 * count; i++) CHECK(requests[i] == MPI_REQUEST_NULL);
        CHECK(statuses[2 * count].MPI_SOURCE == MPI_ANY_SOURCE && statuses[2 * count].MPI_TAG == MPI_ANY_TAG);
    }
}

static void a_persistent_collective_takes_arrays_of_types(void) {
    int ones[ranks], places[ranks], sent[ranks], got[ranks];
    MPI_Datatype types[ranks];
    for (int i = 0; i < ranks; i++) ones[i] = 1, places[i] = i * sizeof(int), types[i] = MPI_INT;
    MPI_Request request;
    memset(sent, 0, sizeof sent);
    MPI_Alltoallw_init(sent, ones, places, types, got, ones, places, types, WORLD, MPI_INFO_NULL, &request);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < ranks; i++) sent[i] = 100 * round + 10 * rank + i;
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < ranks; i++) CHECK(got[i] == 100 * round + 10 * i + rank);
    }
    MPI_Request_free(&request);
}

static void add(void *from, void *into, int *count, MPI_Datatype *type) {
    CHECK(*type == MPI_INT && *count == 1);
    *(int *)into += *(int *)from;
}

static void addresses_that_stand_for_something(void) {
    MPI_Op op;
    int sum = 1, size;
    void *buffer;
    MPI_Op_create(add, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, op, WORLD);
    MPI_Op_free(&op);
    CHECK(sum == ranks && op == MPI_OP_NULL);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Buffer_detach(&buffer, &size);
    CHECK(buffer == MPI_BUFFER_AUTOMATIC);
}

static int forget(MPI_Comm comm, int key, void *value, void *last) {
    (void)key, (void)value;
    *(MPI_Comm *)last = comm;
    return MPI_SUCCESS;
}

static void attributes(void) {
    int key, found, *value;
    MPI_Comm copy, last;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, forget, &key, &last);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &rank);
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    MPI_Comm_get_attr(copy, key, &value, &found);
    CHECK(found && value == &rank);
    MPI_Comm_free(&copy);
    MPI_Comm_delete_attr(MPI_COMM_SELF, key);
    MPI_Comm_free_keyval(&key);
    CHECK(last == MPI_COMM_SELF && key == MPI_KEYVAL_INVALID);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_IO, &value, &found);
    CHECK(found && *value == MPI_ANY_SOURCE);

    MPI_Win win;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &value, &win);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &value, &found);
    CHECK(found && *value == MPI_WIN_FLAVOR_ALLOCATE);
    MPI_Win_get_attr(win, MPI_WIN_MODEL, &value, &found);
    CHECK(found && *value == MPI_WIN_UNIFIED);
    MPI_Win_free(&win);
}

static int heard;

static void hear(MPI_Comm *comm, int *code, ...) {
    CHECK(*comm == MPI_COMM_SELF);
    heard = class_of(*code);
}

static void errors(void) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(hear, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    MPI_Bcast(&heard, 1, MPI_INT, 1, MPI_COMM_SELF);
    CHECK(heard == MPI_ERR_ROOT);
    MPI_Comm_call_errhandler(MPI_COMM_SELF, MPI_ERR_SPAWN);
    CHECK(heard == MPI_ERR_SPAWN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_ROOT, MPI_Bcast(&heard, 1, MPI_INT, 1, MPI_COMM_SELF));
    /* Between the special ranks, and one of them in MPICH's ABI. */
    FAILS(MPI_ERR_RANK, MPI_Probe(-2, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE));
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

static void the_contents_of_a_type_are_what_it_was_made_from(void) {
    int given[] = {2, 0, 2, 8, 8, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK, 3, MPI_DISTRIBUTE_DFLT_DARG, 2, 1, MPI_ORDER_C};
    int integers[LENGTH(given)], counts[3], combiner;
    MPI_Datatype type, types[2] = {MPI_CHAR, MPI_CHAR};
    MPI_Type_create_darray(2, 0, 2, given + 3, given + 5, given + 7, given + 9, given[11], MPI_DOUBLE, &type);
    MPI_Type_get_envelope(type, counts, counts + 1, counts + 2, &combiner);
    MPI_Type_get_contents(type, LENGTH(given), 0, counts[2], integers, NULL, types);
    CHECK(combiner == MPI_COMBINER_DARRAY && !memcmp(given, integers, sizeof given));
    CHECK(types[0] == MPI_DOUBLE && types[1] == MPI_CHAR);
    MPI_Type_free(&type);
}

static void a_handle_that_does_not_change_is_not_written(void) {
    static const MPI_Datatype type = MPI_INT;
    static const MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(library, &(int){0});
    /* MPICH, on which this program also runs, writes them. */
    if (strncmp(library, "Canel", 5)) return;
    CHECK(MPI_Type_commit((MPI_Datatype *)&type) == MPI_SUCCESS);
    CHECK(MPI_Waitall(2, (MPI_Request *)requests, MPI_STATUSES_IGNORE) == MPI_SUCCESS);
}

static void the_modes_of_a_file(void) {
    char name[] = "/tmp/canele-abi-XXXXXX";
    int asked = MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, mode;
    MPI_File file;
    MPI_Offset position;
    close(mkstemp(name));
    CHECK(MPI_File_open(MPI_COMM_SELF, name, asked, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_get_amode(file, &mode);
    MPI_File_write(file, name, 8, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_seek(file, -3, MPI_SEEK_END);
    MPI_File_get_position(file, &position);
    MPI_File_close(&file);
    CHECK(mode == asked && position == 5 && file == MPI_FILE_NULL && access(name, F_OK));
}

MAIN(CASE(this_is_mpi_5_with_its_abi), CASE(handles_pass_through_integers), CASE(special_ranks_and_tags),
     CASE(short_and_long_arrays_of_requests), CASE(a_persistent_collective_takes_arrays_of_types),
     CASE(addresses_that_stand_for_something), CASE(attributes), CASE(errors),
     CASE(the_contents_of_a_type_are_what_it_was_made_from), CASE(the_modes_of_a_file),
     CASE(a_handle_that_does_not_change_is_not_written))
