/* Handles and statuses on their way to Fortran and back. */
#include "mpi_check.h"

/* Fortran's constants have the values of C's, and the two conversions undo each other. */
#define CONVERTS(Kind, handle)                                    \
    do {                                                          \
        CHECK(MPI_##Kind##_c2f(handle) == (MPI_Fint)(handle));    \
        CHECK(MPI_##Kind##_f2c((MPI_Fint)(handle)) == (handle));  \
        CHECK(MPI_##Kind##_toint(handle) == (int)(handle));       \
        CHECK(MPI_##Kind##_fromint((int)(handle)) == (handle));   \
    } while (0)

static void handles_keep_their_values(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    CONVERTS(Comm, comm);
    MPI_Comm_free(&comm);
    CONVERTS(Comm, MPI_COMM_NULL);
    CONVERTS(Errhandler, MPI_ERRORS_RETURN);
    CONVERTS(Group, MPI_GROUP_EMPTY);
    CONVERTS(Info, MPI_INFO_ENV);
    CONVERTS(Message, MPI_MESSAGE_NO_PROC);
    CONVERTS(Op, MPI_MAXLOC);
    CONVERTS(Request, MPI_REQUEST_NULL);
    CONVERTS(Session, MPI_SESSION_NULL);
    CONVERTS(Type, MPI_DOUBLE_INT);
    CONVERTS(Win, MPI_WIN_NULL);
    CHECK(MPI_File_c2f(MPI_FILE_NULL) == 0 && MPI_File_f2c(0) == MPI_FILE_NULL);
    CHECK(MPI_File_toint(MPI_File_f2c(-7)) == -7 && MPI_File_c2f(MPI_File_fromint(-7)) == -7);
}

static void a_status_survives_every_conversion(void) {
    MPI_Status c[3] = {{.MPI_SOURCE = 5, .MPI_TAG = 6, .MPI_ERROR = 7}};
    MPI_Fint f[2][MPI_F_STATUS_SIZE];
    MPI_F08_status f08[2];
    MPI_Count count;
    int cancelled;
    MPI_Status_set_elements_x(&c[0], MPI_BYTE, 5LL << 32 | 3);
    MPI_Status_set_cancelled(&c[0], 1);

    MPI_Status_c2f(&c[0], f[0]);
    CHECK(f[0][MPI_F_SOURCE] == 5 && f[0][MPI_F_TAG] == 6 && f[0][MPI_F_ERROR] == 7);
    MPI_Status_f2f08(f[0], &f08[0]);
    CHECK(f08[0].MPI_SOURCE == 5 && f08[0].MPI_TAG == 6 && f08[0].MPI_ERROR == 7);
    MPI_Status_f082c(&f08[0], &c[1]);
    MPI_Status_c2f08(&c[1], &f08[1]);
    MPI_Status_f082f(&f08[1], f[1]);
    MPI_Status_f2c(f[1], &c[2]);

    MPI_Get_elements_x(&c[2], MPI_BYTE, &count);
    MPI_Test_cancelled(&c[2], &cancelled);
    CHECK(c[2].MPI_SOURCE == 5 && c[2].MPI_TAG == 6 && c[2].MPI_ERROR == 7);
    CHECK(count == (5LL << 32 | 3) && cancelled);
}

static void an_ignored_status_cannot_be_converted(void) {
    MPI_Status status = {0};
    MPI_Fint f[MPI_F_STATUS_SIZE];
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_ARG, MPI_Status_c2f(MPI_STATUS_IGNORE, f));
    FAILS(MPI_ERR_ARG, MPI_Status_c2f(&status, MPI_F_STATUSES_IGNORE));
    FAILS(MPI_ERR_ARG, MPI_Status_f2c(MPI_F_STATUS_IGNORE, &status));
    FAILS(MPI_ERR_ARG, MPI_Status_f082c(MPI_F08_STATUS_IGNORE, &status));
    FAILS(MPI_ERR_ARG, MPI_Status_c2f08(&status, MPI_F08_STATUSES_IGNORE));
}

/* Told otherwise, mpi4py looks for an extension that it does not have. */
static void this_is_mpi_4_1_without_the_standard_abi(void) {
    int major, minor;
    MPI_Get_version(&major, &minor);
    CHECK(major == 4 && minor == 1 && MPI_VERSION == 4 && MPI_SUBVERSION == 1);
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == -1 && minor == -1);
}

static int says(MPI_Info info, const char *key, const char *expected) {
    char value[16];
    int length = sizeof value, found;
    MPI_Info_get_string(info, key, &length, value, &found);
    return found && !strcmp(value, expected);
}

static void the_sizes_and_booleans_can_be_read_and_not_set(void) {
    MPI_Info info;
    MPI_Abi_get_info(&info);
    CHECK(says(info, "mpi_aint_size", "8") && says(info, "mpi_count_size", "8") && says(info, "mpi_offset_size", "8"));
    MPI_Info_free(&info);
    MPI_Abi_get_fortran_info(&info);
    CHECK(says(info, "mpi_logical_size", "4") && says(info, "mpi_double_precision_size", "8"));
    CHECK(says(info, "mpi_real16_supported", "true") && says(info, "mpi_double_complex_supported", "true"));

    short yes[2] = {7, 7}, no[2] = {7, 7};
    int is_set;
    MPI_Abi_get_fortran_booleans(sizeof *yes, yes, no, &is_set);
    CHECK(is_set && yes[0] == 1 && no[0] == 0 && yes[1] == 7 && no[1] == 7);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_ARG, MPI_Abi_get_fortran_booleans(3, yes, no, &is_set));
    FAILS(MPI_ERR_ABI, MPI_Abi_set_fortran_booleans(sizeof *yes, yes, no));
    FAILS(MPI_ERR_ABI, MPI_Abi_set_fortran_info(info));
    MPI_Info_free(&info);
}

MAIN(CASE(handles_keep_their_values), CASE(a_status_survives_every_conversion),
     CASE(an_ignored_status_cannot_be_converted), CASE(this_is_mpi_4_1_without_the_standard_abi),
     CASE(the_sizes_and_booleans_can_be_read_and_not_set))
