/* Each constructor's bytes, bounds and contents, and packing. */
#include <stddef.h>

#include "mpi_check.h"

enum { SPAN = 64, ORIGIN = 16 };

/* Checks a type of ints against the indices that it selects and its bounds, in ints, then frees it. */
static void selects(MPI_Datatype type, int combiner, int lower, int extent, const int *indices, int count) {
    int size, position = 0, numbers[4], lowest = SPAN, highest = -SPAN, selected[SPAN] = {0};
    MPI_Aint bounds[2];
    for (int i = 0; i < count; i++) {
        selected[ORIGIN + indices[i]] = 1;
        if (indices[i] < lowest) lowest = indices[i];
        if (indices[i] > highest) highest = indices[i];
    }
    MPI_Type_get_envelope(type, &numbers[0], &numbers[1], &numbers[2], &numbers[3]);
    MPI_Type_size(type, &size);
    CHECK(numbers[3] == combiner && size == 4 * count);
    MPI_Type_get_extent(type, &bounds[0], &bounds[1]);
    CHECK(bounds[0] == 4 * lower && bounds[1] == 4 * extent);
    MPI_Type_get_true_extent(type, &bounds[0], &bounds[1]);
    CHECK(bounds[0] == 4 * lowest && bounds[1] == 4 * (highest + 1 - lowest));

    int *array = INTS(SPAN, i - ORIGIN), *packed = INTS(count + 1, 99), *sent = INTS(SPAN, 99);
    MPI_Type_commit(&type);
    MPI_Pack_size(1, type, WORLD, &size);
    MPI_Pack(array + ORIGIN, 1, type, packed, size, &position, WORLD);
    CHECK(position == 4 * count);
    HOLDS(packed, count + 1, i < count ? indices[i] : 99);
    MPI_Sendrecv(packed, position, MPI_PACKED, next, 0, sent + ORIGIN, 1, type, previous, 0, WORLD, MPI_STATUS_IGNORE);
    HOLDS(sent, SPAN, selected[i] ? i - ORIGIN : 99);
    array = INTS(SPAN, 99), position = 0;
    MPI_Unpack(packed, size, &position, array + ORIGIN, 1, type, WORLD);
    HOLDS(array, SPAN, selected[i] ? i - ORIGIN : 99);
    MPI_Type_free(&type);
    CHECK(type == MPI_DATATYPE_NULL && position == 4 * count);
}

#define I(...) ((int[]){__VA_ARGS__})
#define A(...) ((MPI_Aint[]){__VA_ARGS__})
#define SELECTS(combiner, lower, extent, ...) \
    selects(type, MPI_COMBINER_##combiner, lower, extent, I(__VA_ARGS__), LENGTH(I(__VA_ARGS__)))

static void constructors(void) {
    MPI_Datatype type, spaced = spaced_int();
    MPI_Type_dup(spaced, &type);
    SELECTS(DUP, 0, 2, 0);
    MPI_Type_contiguous(3, spaced, &type);
    SELECTS(CONTIGUOUS, 0, 6, 0, 2, 4);
    MPI_Type_vector(3, 2, -4, MPI_INT, &type);
    SELECTS(VECTOR, -8, 10, 0, 1, -4, -3, -8, -7);
    MPI_Type_create_hvector(2, 2, 20, spaced, &type);
    SELECTS(HVECTOR, 0, 9, 0, 2, 5, 7);
    MPI_Type_indexed(3, I(2, 0, 1), I(5, 40, -1), MPI_INT, &type);
    SELECTS(INDEXED, -1, 8, 5, 6, -1);
    MPI_Type_create_hindexed(2, I(1, 2), A(12, 0), MPI_INT, &type);
    SELECTS(HINDEXED, 0, 4, 3, 0, 1);
    MPI_Type_create_indexed_block(2, 2, I(3, 0), spaced, &type);
    SELECTS(INDEXED_BLOCK, 0, 10, 6, 8, 0, 2);
    MPI_Type_create_hindexed_block(2, 1, A(8, 20), MPI_INT, &type);
    SELECTS(HINDEXED_BLOCK, 2, 4, 2, 5);
    MPI_Type_create_struct(2, I(1, 2), A(0, 12), (MPI_Datatype[]){MPI_2INT, MPI_INT}, &type);
    SELECTS(STRUCT, 0, 5, 0, 1, 3, 4);
    MPI_Type_create_subarray(2, I(4, 5), I(2, 2), I(1, 3), MPI_ORDER_C, MPI_INT, &type);
    SELECTS(SUBARRAY, 0, 20, 8, 9, 13, 14);
    MPI_Type_create_subarray(2, I(4, 5), I(2, 2), I(1, 3), MPI_ORDER_FORTRAN, MPI_INT, &type);
    SELECTS(SUBARRAY, 0, 20, 13, 14, 17, 18);
    MPI_Type_create_darray(4, 3, 2, I(4, 5), I(MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC),
                           I(MPI_DISTRIBUTE_DFLT_DARG, 1), I(2, 2), MPI_ORDER_C, MPI_INT, &type);
    SELECTS(DARRAY, 0, 20, 11, 13, 16, 18);
    MPI_Type_create_resized(MPI_2INT, -4, 28, &type);
    SELECTS(RESIZED, -1, 7, 0, 1);
    MPI_Type_free(&spaced);
}

static void contents_outlive_the_inner_handle(void) {
    MPI_Datatype inner, outer, types[2];
    MPI_Aint addresses[2];
    int integers[3], counts[3], combiner;
    MPI_Type_vector(3, 2, 7, MPI_FLOAT, &inner);
    MPI_Type_create_struct(2, I(4, 5), A(0, 512), (MPI_Datatype[]){inner, MPI_CHAR}, &outer);
    MPI_Type_free(&inner);
    MPI_Type_get_envelope(outer, &counts[0], &counts[1], &counts[2], &combiner);
    CHECK(counts[0] == 3 && counts[1] == 2 && counts[2] == 2);
    MPI_Type_get_contents(outer, 3, 2, 2, integers, addresses, types);
    CHECK(!memcmp(integers, I(2, 4, 5), sizeof integers) && addresses[1] == 512 && types[1] == MPI_CHAR);
    MPI_Type_free(&outer);
    inner = types[0];
    MPI_Type_get_contents(inner, 3, 0, 1, integers, NULL, types);
    CHECK(!memcmp(integers, I(3, 2, 7), sizeof integers) && types[0] == MPI_FLOAT);
    MPI_Type_free(&inner);
}

#define C(...) ((MPI_Count[]){__VA_ARGS__})

/* Checks the contents of a type from a `_c` constructor, and that it has the bounds of `twin`. Frees both. */
static void is_large(MPI_Datatype type, MPI_Datatype twin, const int *integers, int integer_count,
                     const MPI_Count *counts, int count_count) {
    int found[16], combiner, twin_combiner, ignored;
    MPI_Count numbers[4], large[16];
    MPI_Datatype old;
    MPI_Type_get_envelope_c(type, &numbers[0], &numbers[1], &numbers[2], &numbers[3], &combiner);
    MPI_Type_get_envelope(twin, &ignored, &ignored, &ignored, &twin_combiner);
    CHECK(!memcmp(numbers, C(integer_count, 0, count_count, 1), sizeof numbers) && combiner == twin_combiner);
    MPI_Type_get_contents_c(type, 16, 0, 16, 1, found, NULL, large, &old);
    CHECK(!memcmp(large, counts, count_count * sizeof *large) && old == MPI_INT);
    for (int i = 0; i < integer_count; i++) CHECK(found[i] == integers[i]);
    FAILS(MPI_ERR_TYPE, MPI_Type_get_envelope(type, &ignored, &ignored, &ignored, &combiner));
    FAILS(MPI_ERR_ARG, MPI_Type_get_contents_c(type, 16, 0, count_count - 1, 1, found, NULL, large, &old));
    for (int i = 0; i < 2; i++) {
        MPI_Datatype each = i ? twin : type;
        MPI_Type_size_c(each, &large[5 * i]);
        MPI_Type_get_extent_c(each, &large[5 * i + 1], &large[5 * i + 2]);
        MPI_Type_get_true_extent_c(each, &large[5 * i + 3], &large[5 * i + 4]);
        MPI_Type_free(&each);
    }
    CHECK(!memcmp(large, large + 5, 5 * sizeof *large));
}

#define IS_LARGE(...) is_large(type, twin, NULL, 0, C(__VA_ARGS__), LENGTH(C(__VA_ARGS__)))

static void large_constructors_keep_their_counts_apart(void) {
    const MPI_Count far = 1LL << 35;
    int spread[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}, blocks[] = {MPI_DISTRIBUTE_DFLT_DARG, 1};
    MPI_Datatype type, twin;
    MPI_Count size;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Type_contiguous_c(far, MPI_INT, &type), MPI_Type_size_c(type, &size), MPI_Type_free(&type);
    CHECK(size == 4 * far);
    MPI_Type_contiguous_c(3, MPI_INT, &type), MPI_Type_contiguous(3, MPI_INT, &twin);
    IS_LARGE(3);
    MPI_Type_vector_c(3, 2, -4, MPI_INT, &type), MPI_Type_vector(3, 2, -4, MPI_INT, &twin);
    IS_LARGE(3, 2, -4);
    MPI_Type_create_hvector_c(3, 2, far, MPI_INT, &type), MPI_Type_create_hvector(3, 2, far, MPI_INT, &twin);
    IS_LARGE(3, 2, far);
    MPI_Type_indexed_c(2, C(1, 3), C(9, 4), MPI_INT, &type), MPI_Type_indexed(2, I(1, 3), I(9, 4), MPI_INT, &twin);
    IS_LARGE(2, 1, 3, 9, 4);
    MPI_Type_create_hindexed_c(2, C(1, 3), C(far, 4), MPI_INT, &type);
    MPI_Type_create_hindexed(2, I(1, 3), A(far, 4), MPI_INT, &twin);
    IS_LARGE(2, 1, 3, far, 4);
    MPI_Type_create_indexed_block_c(2, 3, C(9, 4), MPI_INT, &type);
    MPI_Type_create_indexed_block(2, 3, I(9, 4), MPI_INT, &twin);
    IS_LARGE(2, 3, 9, 4);
    MPI_Type_create_hindexed_block_c(2, 3, C(far, 4), MPI_INT, &type);
    MPI_Type_create_hindexed_block(2, 3, A(far, 4), MPI_INT, &twin);
    IS_LARGE(2, 3, far, 4);
    MPI_Type_create_struct_c(1, C(3), C(far), (MPI_Datatype[]){MPI_INT}, &type);
    MPI_Type_create_struct(1, I(3), A(far), (MPI_Datatype[]){MPI_INT}, &twin);
    IS_LARGE(1, 3, far);
    MPI_Type_create_resized_c(MPI_INT, -4, far, &type), MPI_Type_create_resized(MPI_INT, -4, far, &twin);
    IS_LARGE(-4, far);
    MPI_Type_create_subarray_c(2, C(4, 5), C(2, 2), C(1, 3), MPI_ORDER_C, MPI_INT, &type);
    MPI_Type_create_subarray(2, I(4, 5), I(2, 2), I(1, 3), MPI_ORDER_C, MPI_INT, &twin);
    is_large(type, twin, I(2, MPI_ORDER_C), 2, C(4, 5, 2, 2, 1, 3), 6);
    MPI_Type_create_darray_c(4, 3, 2, C(4, 5), spread, blocks, I(2, 2), MPI_ORDER_C, MPI_INT, &type);
    MPI_Type_create_darray(4, 3, 2, I(4, 5), spread, blocks, I(2, 2), MPI_ORDER_C, MPI_INT, &twin);
    is_large(type, twin, I(4, 3, 2, spread[0], spread[1], blocks[0], 1, 2, 2, MPI_ORDER_C), 10, C(4, 5), 2);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

static void each_marker_fixes_its_own_bound(void) {
#ifdef MPI_ABI_VERSION
    puts("skipped: the standard ABI has no MPI_LB or MPI_UB");
#else
    MPI_Datatype type, inner;
    MPI_Type_create_struct(3, I(1, 1, 1), A(-4, 0, 12), (MPI_Datatype[]){MPI_LB, MPI_INT, MPI_UB}, &type);
    SELECTS(STRUCT, -1, 4, 0);
    MPI_Type_create_struct(2, I(1, 1), A(8, 4), (MPI_Datatype[]){MPI_INT, MPI_UB}, &inner);
    MPI_Type_create_struct(2, I(1, 2), A(0, -12), (MPI_Datatype[]){inner, MPI_INT}, &type);
    SELECTS(STRUCT, -3, 4, 2, -3, -2);
    MPI_Type_free(&inner);
    MPI_Type_create_struct(2, I(1, 1), A(12, 0), (MPI_Datatype[]){MPI_LB, MPI_INT}, &type);
    SELECTS(STRUCT, 3, -2, 0);
    MPI_Type_create_struct(2, I(1, 1), A(4, 0), (MPI_Datatype[]){MPI_LB, MPI_INT}, &inner);
    MPI_Type_create_struct(2, I(1, 1), A(0, 20), (MPI_Datatype[]){inner, MPI_INT}, &type);
    SELECTS(STRUCT, 1, 5, 0, 5);
    MPI_Type_free(&inner);
#endif
}

static void types_chosen_by_what_they_hold(void) {
    int size, arguments[2], *sum = INTS(1, 0);
    MPI_Datatype type, same, outer;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &type), MPI_Type_size(type, &size);
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &same);
    MPI_Type_get_contents(type, 2, 0, 0, arguments, NULL, NULL);
    CHECK(size == 8 && same == type && arguments[0] == 7 && arguments[1] == MPI_UNDEFINED);
    FAILS(MPI_ERR_TYPE, MPI_Type_free(&type));
    MPI_Type_dup(type, &outer), MPI_Type_get_contents(outer, 0, 0, 1, NULL, NULL, &same);
    CHECK(same == type && MPI_Type_free(&outer) == MPI_SUCCESS);
    MPI_Type_create_f90_complex(6, 37, &type), MPI_Type_size(type, &size);
    CHECK(size == 8);
    MPI_Type_create_f90_integer(9, &type);
    MPI_Allreduce(INTS(1, 2), sum, 1, type, MPI_SUM, WORLD);
    HOLDS(sum, 1, 2 * ranks);
    FAILS(MPI_ERR_ARG, MPI_Type_create_f90_real(34, 1, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_create_f90_complex(MPI_UNDEFINED, MPI_UNDEFINED, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_create_f90_integer(39, &type));
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &type);
    MPI_Type_get_value_index(MPI_BYTE, MPI_INT, &same);
    CHECK(type == MPI_DOUBLE_INT && same == MPI_DATATYPE_NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

/* With the emulator, one field is on the host and the other on the device. */
static void absolute_addresses(void) {
    int first = rank, *second = INTS(2, rank + 10 + i);
    MPI_Aint addresses[2];
    MPI_Datatype type;
    MPI_Get_address(&first, &addresses[0]);
    MPI_Get_address(second, &addresses[1]);
    CHECK(MPI_Aint_add(addresses[0], MPI_Aint_diff(addresses[1], addresses[0])) == addresses[1]);
    MPI_Type_create_hindexed(2, I(1, 2), addresses, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv_replace(MPI_BOTTOM, 1, type, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(first == previous);
    HOLDS(second, 2, previous + 10 + i);
    MPI_Bcast(MPI_BOTTOM, 1, type, 0, WORLD);
    CHECK(first == ranks - 1);
    HOLDS(second, 2, ranks + 9 + i);
    MPI_Type_free(&type);
}

static void packing_in_turn_between_kinds_of_memory(void) {
    int packed[6], position = 0, *out = INTS(6, -1);
    MPI_Datatype spaced = spaced_int();
    MPI_Pack(INTS(8, i), 4, spaced, packed, sizeof packed, &position, WORLD);
    MPI_Pack(I(8, 10), 2, MPI_INT, packed, sizeof packed, &position, WORLD);
    MPI_Pack(NULL, 0, MPI_INT, packed, sizeof packed, &position, WORLD);
    CHECK(position == sizeof packed);
    position = 0;
    MPI_Unpack(packed, sizeof packed, &position, out, 1, MPI_INT, WORLD);
    MPI_Unpack(packed, sizeof packed, &position, out + 1, 5, MPI_INT, WORLD);
    HOLDS(out, 6, 2 * i);
    MPI_Type_free(&spaced);
}

static void part_of_an_element(void) {
    MPI_Datatype type;
    MPI_Status status;
    MPI_Count wide;
    int elements, *in = INTS(9, -1);
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(INTS(3, i), 3, MPI_INT, next, 0, in, 3, type, previous, 0, WORLD, &status);
    MPI_Get_elements(&status, type, &elements);
    MPI_Get_elements_x(&status, type, &wide);
    CHECK(elements == 3 && wide == 3 && count_of(&status, type) == MPI_UNDEFINED);
    HOLDS(in, 9, I(0, -1, 1, 2, -1, -1, -1, -1, -1)[i]);
    MPI_Type_free(&type);
}

static void sizes_beyond_an_int(void) {
    MPI_Datatype type;
    MPI_Count size, lower, extent;
    int narrow;
    MPI_Type_vector(1 << 20, 1 << 10, 1 << 11, MPI_DOUBLE, &type);
    MPI_Type_size(type, &narrow);
    MPI_Type_size_x(type, &size);
    CHECK(narrow == MPI_UNDEFINED && size == 1LL << 33);
    MPI_Type_get_extent_x(type, &lower, &extent);
    CHECK(lower == 0 && extent == (1LL << 34) - (1 << 13));
    MPI_Type_get_true_extent_x(type, &lower, &size);
    CHECK(size == extent);
    MPI_Type_free(&type);
}

static void names_and_predefined_types(void) {
    struct pair { long double value; int index; };
    char name[MPI_MAX_OBJECT_NAME];
    int length, size;
    MPI_Aint lower, extent;
    MPI_Datatype type = spaced_int();
    MPI_Type_get_name(MPI_DOUBLE, name, &length);
    CHECK(!strcmp(name, "MPI_DOUBLE") && length == 10);
    MPI_Type_get_name(MPI_C_FLOAT_COMPLEX, name, &length);
    CHECK(!strcmp(name, "MPI_C_COMPLEX"));
    MPI_Type_get_name(MPI_DATATYPE_NULL, name, &length);
    CHECK(!strcmp(name, "MPI_DATATYPE_NULL"));
    MPI_Type_set_name(type, "halo");
    MPI_Type_get_name(type, name, &length);
    CHECK(!strcmp(name, "halo"));
    MPI_Type_free(&type);
    MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, &type);
    CHECK(type == MPI_REAL8);
    MPI_Type_size(MPI_LONG_DOUBLE_INT, &size);
    MPI_Type_get_extent(MPI_LONG_DOUBLE_INT, &lower, &extent);
    CHECK(size == sizeof(long double) + sizeof(int) && extent == sizeof(struct pair));
}

MAIN(CASE(constructors), CASE(contents_outlive_the_inner_handle), CASE(absolute_addresses),
     CASE(packing_in_turn_between_kinds_of_memory), CASE(part_of_an_element), CASE(sizes_beyond_an_int),
     CASE(names_and_predefined_types), CASE(large_constructors_keep_their_counts_apart),
     CASE(each_marker_fixes_its_own_bound), CASE(types_chosen_by_what_they_hold))
