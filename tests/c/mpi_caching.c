/* What a program hangs on MPI's objects: attributes, hints and error handlers. */
#include <stdint.h>

#include "mpi_check.h"

#define VALUE(number) ((void *)(intptr_t)(number))

/* The values that were deleted, as digits; and what the callbacks return. */
static int deleted, verdict;

static int add_state(int object, int keyval, void *state, void *value, void *copy, int *flag) {
    (void)object, (void)keyval;
    *(void **)copy = VALUE((intptr_t)value + (intptr_t)state);
    *flag = state != NULL;
    return verdict;
}

static int note(int object, int keyval, void *value, void *state) {
    (void)object, (void)keyval, (void)state;
    if (verdict == MPI_SUCCESS) deleted = 10 * deleted + (int)(intptr_t)value;
    return verdict;
}

static int attribute(MPI_Comm comm, int keyval) {
    void *value;
    int found;
    CHECK(MPI_Comm_get_attr(comm, keyval, &value, &found) == MPI_SUCCESS);
    return found ? (int)(intptr_t)value : -1;
}

static void let_errors_return(void) { MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN); }

static void callbacks_decide_what_a_duplicate_has(void) {
    int keys[4];
    MPI_Comm comm, copy;
    MPI_Request request;
    MPI_Comm_create_keyval(add_state, note, &keys[0], VALUE(4));
    MPI_Comm_create_keyval(add_state, note, &keys[1], NULL);
    MPI_Keyval_create(MPI_DUP_FN, note, &keys[2], NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keys[3], NULL);
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0; i < 4; i++) MPI_Comm_set_attr(comm, keys[i], VALUE(i + 1));
    MPI_Comm_idup(comm, &copy, &request);
    deleted = 0;
    MPI_Attr_put(comm, keys[2], VALUE(9));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < 4; i++) CHECK(attribute(copy, keys[i]) == ((int[]){5, -1, 3, -1})[i]);

    /* A key outlives its freeing for as long as it is in use. */
    int stale = keys[0], found;
    void *value;
    MPI_Comm_free_keyval(&keys[0]);
    FAILS(MPI_SUCCESS, MPI_Comm_free_keyval((int[]){stale}));
    MPI_Comm_delete_attr(comm, stale);
    CHECK(keys[0] == MPI_KEYVAL_INVALID && attribute(comm, stale) == -1 && deleted == 31);
    MPI_Attr_delete(comm, keys[1]);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    CHECK(deleted == 312359);
    FAILS(MPI_ERR_KEYVAL, MPI_Attr_get(WORLD, stale, &value, &found));
    for (int i = 1; i < 4; i++) MPI_Keyval_free(&keys[i]);
}

static int reenter(MPI_Comm comm, int keyval, void *value, void *other) {
    CHECK(attribute(comm, keyval) == (intptr_t)value);
    MPI_Comm_delete_attr(comm, keyval);
    MPI_Comm_delete_attr(comm, *(int *)other);
    return MPI_Barrier(comm);
}

static void a_callback_may_call_mpi(void) {
    int first, second;
    MPI_Comm comm;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note, &first, NULL);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, reenter, &second, &first);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_attr(comm, first, VALUE(7));
    MPI_Comm_set_attr(comm, second, VALUE(8));
    deleted = 0;
    CHECK(MPI_Comm_free(&comm) == MPI_SUCCESS && deleted == 7);
}

static void a_callback_that_fails_changes_nothing(void) {
    int key;
    MPI_Comm comm, copy;
    MPI_Request request;
    MPI_Comm_create_keyval(add_state, note, &key, VALUE(1));
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_attr(comm, key, VALUE(1));
    verdict = MPI_ERR_IO;
    FAILS(MPI_ERR_IO, MPI_Comm_set_attr(comm, key, VALUE(2)));
    FAILS(MPI_ERR_IO, MPI_Comm_delete_attr(comm, key));
    FAILS(MPI_ERR_IO, MPI_Comm_free(&comm));
    CHECK(attribute(comm, key) == 1);
    /* Nor does it hold up the other ranks. */
    verdict = rank ? MPI_SUCCESS : MPI_ERR_IO;
    FAILS(verdict, MPI_Comm_dup(comm, &copy));
    CHECK((copy == MPI_COMM_NULL) == !rank);
    FAILS(verdict, MPI_Comm_idup(comm, &copy, &request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    verdict = MPI_SUCCESS;
    FAILS(MPI_SUCCESS, MPI_Comm_free(&comm));
}

static void each_kind_of_object_has_its_keys(void) {
    int key, window_key, tag_ub = MPI_TAG_UB, found;
    void *value;
    MPI_Datatype copy;
    MPI_Type_create_keyval(add_state, note, &key, VALUE(2));
    MPI_Type_set_attr(MPI_INT, key, VALUE(1));
    MPI_Type_dup(MPI_INT, &copy);
    MPI_Type_get_attr(copy, key, &value, &found);
    deleted = 0;
    MPI_Type_free(&copy);
    MPI_Type_delete_attr(MPI_INT, key);
    CHECK(found && value == VALUE(3) && deleted == 31);

    MPI_Win_create_keyval(MPI_WIN_DUP_FN, note, &window_key, NULL);
    FAILS(MPI_ERR_WIN, MPI_Win_set_attr(MPI_WIN_NULL, window_key, NULL));
    FAILS(MPI_ERR_WIN, MPI_Win_delete_attr(MPI_WIN_NULL, window_key));
    FAILS(MPI_ERR_KEYVAL, MPI_Comm_set_attr(WORLD, key, NULL));
    FAILS(MPI_ERR_KEYVAL, MPI_Type_free_keyval(&window_key));
    FAILS(MPI_ERR_KEYVAL, MPI_Comm_set_attr(WORLD, MPI_TAG_UB, NULL));
    FAILS(MPI_ERR_KEYVAL, MPI_Comm_free_keyval(&tag_ub));
    FAILS(MPI_SUCCESS, MPI_Win_free_keyval(&window_key));
    FAILS(MPI_SUCCESS, MPI_Type_free_keyval(&key));
}

static int says(MPI_Info info, const char *key, const char *expected) {
    char value[MPI_MAX_INFO_VAL + 1];
    int found;
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    return found ? expected && !strcmp(value, expected) : !expected;
}

static void info_keeps_its_order_and_fits_its_buffers(void) {
    static char text[MPI_MAX_INFO_VAL + 2];
    char value[] = "xxxxxx";
    int count, found, length = 4;
    MPI_Info info, copy;
    MPI_Info_create(&info);
    MPI_Info_set(info, "b", "old");
    MPI_Info_set(info, "gone", "");
    MPI_Info_set(info, "a", "1");
    MPI_Info_set(info, "b", "banana");
    MPI_Info_delete(info, "gone");
    MPI_Info_dup(info, &copy);
    MPI_Info_set(info, "a", "2");
    MPI_Info_get_nkeys(copy, &count);
    MPI_Info_get_nthkey(copy, 1, text);
    CHECK(count == 2 && !strcmp(text, "a") && says(copy, "a", "1") && says(copy, "A", NULL));
    MPI_Info_get_string(info, "b", &length, value, &found);
    CHECK(found && length == 7 && !memcmp(value, "ban\0x", 5));
    MPI_Info_get(info, "b", 1, value, &found);
    CHECK(found && !memcmp(value, "b\0n", 3));
    length = 0;
    MPI_Info_get_string(info, "a", &length, NULL, &found);
    MPI_Info_get_valuelen(info, "gone", &length, &found);
    CHECK(!found && length == 2);
    MPI_Info_get_valuelen(info, "b", &length, &found);
    CHECK(found && length == 6);

    memset(text, 'x', MPI_MAX_INFO_VAL + 1);
    const char *end = text + MPI_MAX_INFO_VAL + 1;
    /* In the standard ABI, MPI_MAX_INFO_KEY is 256, and counts the final zero. */
    FAILS(MPI_SUCCESS, MPI_Info_set(info, end - 255, text + 1));
    FAILS(MPI_ERR_INFO_KEY, MPI_Info_set(info, end - 256, ""));
    FAILS(MPI_ERR_INFO_VALUE, MPI_Info_set(info, "a", text));
    FAILS(MPI_ERR_INFO_NOKEY, MPI_Info_delete(info, "gone"));
    FAILS(MPI_ERR_ARG, MPI_Info_get_nthkey(info, 3, text));
    FAILS(MPI_ERR_INFO, MPI_Info_set(MPI_INFO_ENV, "a", "1"));
    MPI_Info stale = info;
    MPI_Info_free(&info);
    FAILS(MPI_ERR_INFO, MPI_Comm_set_info(WORLD, stale));
    MPI_Info_free(&copy);

    MPI_Info_create_env(3, (char *[]){"solve", "-n", "4"}, &info);
    sprintf(text, "%d", ranks);
    CHECK(says(info, "command", "solve") && says(info, "argv", "-n 4") && says(MPI_INFO_ENV, "maxprocs", text));
    MPI_Info_free(&info);
}

static int hint_is(MPI_Comm comm, const char *key, const char *expected) {
    MPI_Info info;
    MPI_Comm_get_info(comm, &info);
    int result = says(info, key, expected);
    MPI_Info_free(&info);
    return result;
}

static void hints_are_not_inherited(void) {
    const char *key = "mpi_assert_no_any_tag";
    MPI_Info info;
    MPI_Comm comms[3];
    MPI_Request request;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, "true");
    MPI_Info_set(info, "unknown", "true");
    MPI_Comm_dup_with_info(WORLD, info, &comms[0]);
    MPI_Comm_dup(comms[0], &comms[1]);
    MPI_Comm_idup_with_info(WORLD, info, &comms[2], &request);
    MPI_Info_set(info, key, "false");
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(hint_is(comms[0], key, "true") && hint_is(comms[1], key, "false") && hint_is(comms[2], key, "true"));
    MPI_Comm_set_info(comms[0], info);
    CHECK(hint_is(comms[0], key, "false") && hint_is(comms[0], "unknown", NULL));
    CHECK(hint_is(WORLD, "mpi_memory_alloc_kinds", MPIX_Query_cuda_support() ? "mpi,system,cuda" : "mpi,system"));
    for (int i = 0; i < 3; i++) MPI_Comm_free(&comms[i]);
    MPI_Info_free(&info);
}

static void memory_is_aligned_as_asked(void) {
    MPI_Info info;
    char *memory;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Alloc_mem(100, info, &memory);
    CHECK((uintptr_t)memory % 65536 == 0);
    memset(memory, 1, 100);
    FAILS(MPI_SUCCESS, MPI_Free_mem(memory));
    MPI_Info_free(&info);
}

static int heard;

static void hear_file(MPI_File *file, int *code, ...) { heard = *file == MPI_FILE_NULL ? class_of(*code) : -1; }
static void hear_window(MPI_Win *win, int *code, ...) { heard = MPI_Win_toint(*win) + *code; }

static void a_handler_suits_one_kind_of_object(void) {
    MPI_Errhandler of_files, of_windows, found;
    MPI_File_get_errhandler(MPI_FILE_NULL, &found);
    CHECK(found == MPI_ERRORS_RETURN);
    MPI_File_create_errhandler(hear_file, &of_files);
    MPI_Win_create_errhandler(hear_window, &of_windows);
    MPI_File_set_errhandler(MPI_FILE_NULL, of_files);
    FAILS(MPI_ERR_ARG, MPI_Comm_set_errhandler(WORLD, of_files));
    MPI_Errhandler_free(&of_files);
    FAILS(MPI_SUCCESS, MPI_File_call_errhandler(MPI_FILE_NULL, MPI_ERR_QUOTA));
    CHECK(heard == MPI_ERR_QUOTA);
    FAILS(MPI_ERR_FILE, MPI_File_set_errhandler((MPI_File)&heard, MPI_ERRORS_RETURN));
    CHECK(heard == MPI_ERR_FILE);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_WIN, MPI_Win_set_errhandler(MPI_WIN_NULL, of_windows));
    FAILS(MPI_ERR_WIN, MPI_Win_get_errhandler(MPI_WIN_NULL, &found));
    FAILS(MPI_ERR_WIN, MPI_Win_call_errhandler(MPI_WIN_NULL, MPI_ERR_OTHER));
    MPI_Errhandler_free(&of_windows);
}

static void added_errors_are_removed_from_the_inside_out(void) {
    int class, code, *last, found, length;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &found);
    int before = *last;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "burnt");
    CHECK(*last == class);
    FAILS(MPI_ERR_ARG, MPI_Remove_error_class(class));
    FAILS(MPI_ERR_ARG, MPI_Remove_error_code(code));
    FAILS(MPI_SUCCESS, MPI_Remove_error_string(code));
    FAILS(MPI_ERR_ARG, MPI_Remove_error_string(code));
    MPI_Error_string(code, text, &length);
    FAILS(MPI_ERR_ARG, MPI_Remove_error_code(class));
    FAILS(MPI_SUCCESS, MPI_Remove_error_code(code));
    FAILS(MPI_ERR_ARG, MPI_Error_class(code, &found));
    FAILS(MPI_SUCCESS, MPI_Remove_error_class(class));
    FAILS(MPI_ERR_ARG, MPI_Remove_error_class(MPI_ERR_IO));
    CHECK(length == 0 && *last == before);
}

static int say_goodbye(MPI_Comm comm, int keyval, void *value, void *state) {
    int ended;
    (void)comm, (void)keyval, (void)state;
    MPI_Finalized(&ended);
    if (rank == 0) printf("goodbye %d, ended %d\n", (int)(intptr_t)value, ended);
    return MPI_Barrier(WORLD);
}

/* The test reads what the callbacks print. */
static void attributes_of_self_go_first_at_the_end(void) {
    for (int i = 0, key; i < 3; i++) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, say_goodbye, &key, NULL);
        MPI_Comm_set_attr(i < 2 ? MPI_COMM_SELF : WORLD, key, VALUE(i));
        MPI_Comm_free_keyval(&key);
    }
}

MAIN(CASE(let_errors_return), CASE(callbacks_decide_what_a_duplicate_has), CASE(a_callback_may_call_mpi),
     CASE(a_callback_that_fails_changes_nothing), CASE(each_kind_of_object_has_its_keys),
     CASE(info_keeps_its_order_and_fits_its_buffers), CASE(hints_are_not_inherited), CASE(memory_is_aligned_as_asked),
     CASE(a_handler_suits_one_kind_of_object), CASE(added_errors_are_removed_from_the_inside_out),
     CASE(attributes_of_self_go_first_at_the_end))
