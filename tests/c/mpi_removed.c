/* The calls that MPI 3.0 removed. */
#include "mpi_check.h"

static void has_bounds(MPI_Datatype type, MPI_Aint lower, MPI_Aint upper) {
    MPI_Aint lb, ub, extent;
    MPI_Type_lb(type, &lb);
    MPI_Type_ub(type, &ub);
    MPI_Type_extent(type, &extent);
    CHECK(lb == lower && ub == upper && extent == upper - lower);
    MPI_Type_free(&type);
}

static void the_old_constructors_count_in_bytes(void) {
    MPI_Datatype type;
    MPI_Type_hvector(3, 2, -16, MPI_INT, &type);
    has_bounds(type, -32, 8);
    MPI_Type_hindexed(2, (int[]){1, 3}, (MPI_Aint[]){4, 20}, MPI_INT, &type);
    has_bounds(type, 4, 32);
    MPI_Type_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){-4, 0, 12}, (MPI_Datatype[]){MPI_LB, MPI_INT, MPI_UB}, &type);
    has_bounds(type, -4, 12);
}

static void an_old_address_finds_its_data(void) {
    int sent = 42, received = 0;
    MPI_Aint address;
    MPI_Datatype type;
    MPI_Address(&sent, &address);
    MPI_Type_hindexed(1, (int[]){1}, &address, MPI_INT, &type);
    MPI_Sendrecv(MPI_BOTTOM, 1, committed(type), next, 0, &received, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(received == 42);
    MPI_Type_free(&type);
}

static int heard;

static void hear(MPI_Comm *comm, int *code, ...) {
    CHECK(*comm == WORLD);
    heard = class_of(*code);
}

static void an_old_handler_hears_of_errors(void) {
    MPI_Handler_function *function = hear;
    MPI_Errhandler made, found;
    MPI_Errhandler_create(function, &made);
    MPI_Errhandler_set(WORLD, made);
    MPI_Errhandler_get(WORLD, &found);
    CHECK(found == made);
    MPI_Send(NULL, 0, MPI_INT, ranks, 0, WORLD);
    CHECK(heard == MPI_ERR_RANK);
    MPI_Errhandler_free(&made);
    MPI_Errhandler_free(&found);
}

MAIN(CASE(the_old_constructors_count_in_bytes), CASE(an_old_address_finds_its_data),
     CASE(an_old_handler_hears_of_errors))
