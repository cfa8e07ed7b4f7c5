/* MPI_T, before MPI_Init, while MPI runs, and after. The job is started with CANELE_TCP_TIMEOUT=45. */
#include "mpi_check.h"

#define OK(call) CHECK((call) == MPI_SUCCESS)
#define REFUSED(code, call) CHECK((call) == MPI_T_ERR_##code)

static MPI_T_cvar_handle control(const char *name, MPI_Datatype expected) {
    int index, count;
    MPI_Datatype type;
    MPI_T_cvar_handle handle;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_get_info(index, NULL, NULL, NULL, &type, NULL, NULL, NULL, NULL, NULL));
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    CHECK(type == expected && (count == 1) == (type != MPI_CHAR));
    return handle;
}

static int number_in(const char *name) {
    int value;
    MPI_T_cvar_handle handle = control(name, MPI_INT), stale = handle;
    OK(MPI_T_cvar_read(handle, &value));
    OK(MPI_T_cvar_handle_free(&handle));
    REFUSED(INVALID_HANDLE, MPI_T_cvar_read(stale, &value));
    CHECK(handle == MPI_T_CVAR_HANDLE_NULL);
    return value;
}

static void every_setting_accepts_what_it_reads(void) {
    int total, count, bind, scope, found;
    OK(MPI_T_cvar_get_num(&total));
    CHECK(total > 40);
    for (int index = 0; index < total; index++) {
        char name[64], value[1024], again[1024];
        int length = sizeof name, meaning = 0;
        MPI_T_cvar_handle handle;
        OK(MPI_T_cvar_get_info(index, name, &length, NULL, NULL, NULL, NULL, &meaning, &bind, &scope));
        OK(MPI_T_cvar_get_index(name, &found));
        CHECK(found == index && length == (int)strlen(name) + 1 && meaning > 10);
        CHECK(bind == MPI_T_BIND_NO_OBJECT && scope == MPI_T_SCOPE_ALL_EQ);
        OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
        memset(value, 0, sizeof value), memset(again, 0, sizeof again);
        OK(MPI_T_cvar_read(handle, value));
        OK(MPI_T_cvar_write(handle, value));
        OK(MPI_T_cvar_read(handle, again));
        CHECK(!memcmp(value, again, sizeof value));
    }
    REFUSED(INVALID_INDEX, MPI_T_cvar_get_info(total, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    REFUSED(INVALID_NAME, MPI_T_cvar_get_index("PATH", &found));
    REFUSED(INVALID, MPI_T_cvar_get_num(NULL));
}

static void settings_may_be_written_before_the_start(void) {
    char text[1024];
    MPI_T_cvar_handle timeout = control("CANELE_TCP_TIMEOUT", MPI_INT), library = control("CANELE_UCX_LIBRARY", MPI_CHAR);
    REFUSED(INVALID, MPI_T_cvar_write(timeout, &(int){0}));
    CHECK(number_in("CANELE_TCP_TIMEOUT") == 45 && number_in("NMAD_IBVERBS_SRQ") == -1);
    OK(MPI_T_cvar_write(timeout, &(int){-1}));
    CHECK(number_in("CANELE_TCP_TIMEOUT") == 30);
    OK(MPI_T_cvar_write(library, "elsewhere.so"));
    OK(MPI_T_cvar_read(library, text));
    CHECK(!strcmp(text, "elsewhere.so"));
    OK(MPI_T_cvar_write(control("CANELE_EAGER_LIMIT", MPI_COUNT), &(MPI_Count){100}));
}

static void a_choice_has_an_enumeration(void) {
    char name[8];
    int index, items, value, length = sizeof name;
    MPI_T_enum choices;
    OK(MPI_T_cvar_get_index("NMAD_STRATEGY", &index));
    OK(MPI_T_cvar_get_info(index, NULL, NULL, NULL, NULL, &choices, NULL, NULL, NULL, NULL));
    OK(MPI_T_enum_get_info(choices, &items, name, &length));
    CHECK(items == 5 && !strcmp(name, "NMAD_ST") && length == 8);
    OK(MPI_T_enum_get_item(choices, 1, &value, name, &length));
    CHECK(!strcmp(name, "aggreg") && length == 7);
    OK(MPI_T_cvar_write(control("NMAD_STRATEGY", MPI_INT), &value));
    CHECK(number_in("NMAD_STRATEGY") == value);
    REFUSED(INVALID, MPI_T_cvar_write(control("NMAD_STRATEGY", MPI_INT), &items));
    REFUSED(INVALID_INDEX, MPI_T_enum_get_item(choices, items, &value, name, &length));
    REFUSED(INVALID_HANDLE, MPI_T_enum_get_info(MPI_T_ENUM_NULL, &items, name, &length));
}

static void categories_hold_every_variable(void) {
    int total, index, controls, counters, inner, expected, indices[3] = {-1, -1, -1};
    OK(MPI_T_category_get_num(&total));
    OK(MPI_T_category_get_index("counters", &index));
    OK(MPI_T_category_get_info(index, NULL, NULL, NULL, NULL, &controls, &counters, &inner));
    OK(MPI_T_pvar_get_num(&expected));
    CHECK(total == 2 && controls == 0 && counters == expected && inner == 0);
    OK(MPI_T_category_get_cvars(index, 3, indices));
    OK(MPI_T_category_get_categories(index, 3, indices));
    OK(MPI_T_category_get_events(index, 3, indices));
    CHECK(indices[0] == -1);
    OK(MPI_T_category_get_pvars(index, 2, indices));
    CHECK(indices[0] == 0 && indices[1] == 1 && indices[2] == -1);
    OK(MPI_T_category_get_num_events(index, &inner));
    OK(MPI_T_category_changed(&total));
    CHECK(inner == 0 && total == 0);
    REFUSED(INVALID_INDEX, MPI_T_category_get_pvars(2, 2, indices));
}

static void there_are_no_events(void) {
    int events, sources;
    MPI_Count time;
    MPI_Info info;
    MPI_T_event_registration registration = NULL;
    MPI_T_cb_safety safety = MPI_T_CB_REQUIRE_NONE;
    OK(MPI_T_event_get_num(&events));
    OK(MPI_T_source_get_num(&sources));
    CHECK(events == 0 && sources == 0);
    REFUSED(INVALID_NAME, MPI_T_event_get_index("any", &events));
    REFUSED(INVALID_INDEX, MPI_T_source_get_info(0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    REFUSED(INVALID_INDEX, MPI_T_source_get_timestamp(0, &time));
    REFUSED(INVALID_INDEX, MPI_T_event_get_info(0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    REFUSED(INVALID_INDEX, MPI_T_event_handle_alloc(0, NULL, MPI_INFO_NULL, &registration));
    REFUSED(INVALID_HANDLE, MPI_T_event_handle_set_info(registration, MPI_INFO_NULL));
    REFUSED(INVALID_HANDLE, MPI_T_event_handle_get_info(registration, &info));
    REFUSED(INVALID_HANDLE, MPI_T_event_register_callback(registration, safety, MPI_INFO_NULL, NULL, NULL));
    REFUSED(INVALID_HANDLE, MPI_T_event_callback_set_info(registration, safety, MPI_INFO_NULL));
    REFUSED(INVALID_HANDLE, MPI_T_event_callback_get_info(registration, safety, &info));
    REFUSED(INVALID_HANDLE, MPI_T_event_set_dropped_handler(registration, NULL));
    REFUSED(INVALID_HANDLE, MPI_T_event_handle_free(registration, NULL, NULL));
    REFUSED(INVALID_HANDLE, MPI_T_event_read(NULL, 0, &time));
    REFUSED(INVALID_HANDLE, MPI_T_event_copy(NULL, &time));
    REFUSED(INVALID_HANDLE, MPI_T_event_get_timestamp(NULL, &time));
    REFUSED(INVALID_HANDLE, MPI_T_event_get_source(NULL, &sources));
}

static MPI_T_pvar_session session;

static MPI_T_pvar_handle watch_rendezvous(void) {
    int index, count, class, read_only, continuous, atomic;
    MPI_Datatype type;
    MPI_T_pvar_handle handle;
    REFUSED(INVALID_NAME, MPI_T_pvar_get_index("nm_core.rendezvous", MPI_T_PVAR_CLASS_TIMER, &index));
    OK(MPI_T_pvar_get_index("nm_core.rendezvous", MPI_T_PVAR_CLASS_COUNTER, &index));
    OK(MPI_T_pvar_get_info(index, NULL, NULL, NULL, &class, &type, NULL, NULL, NULL, NULL, &read_only, &continuous,
                           &atomic));
    CHECK(class == MPI_T_PVAR_CLASS_COUNTER && type == MPI_UNSIGNED_LONG_LONG && !read_only && !continuous && atomic);
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    CHECK(count == 1);
    return handle;
}

static unsigned long long reading(MPI_T_pvar_handle handle) {
    unsigned long long value;
    OK(MPI_T_pvar_read(session, handle, &value));
    return value;
}

/* Each is a rendezvous only because the eager limit was written. */
static void exchange(int times) {
    char message[200] = {0};
    while (times--) MPI_Sendrecv_replace(message, sizeof message, MPI_CHAR, rank, 0, rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void each_handle_counts_while_it_is_started(MPI_T_pvar_handle first) {
    unsigned long long value;
    MPI_T_pvar_handle second = watch_rendezvous();
    exchange(3);
    CHECK(reading(first) == 3 && reading(second) == 0);
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    exchange(2);
    OK(MPI_T_pvar_stop(session, first));
    OK(MPI_T_pvar_readreset(session, second, &value));
    exchange(1);
    CHECK(reading(first) == 5 && value == 2 && reading(second) == 1);
    OK(MPI_T_pvar_reset(session, MPI_T_PVAR_ALL_HANDLES));
    OK(MPI_T_pvar_write(session, first, &value));
    CHECK(reading(first) == 2 && reading(second) == 0);
    REFUSED(INVALID_HANDLE, MPI_T_pvar_read(session, MPI_T_PVAR_ALL_HANDLES, &value));
    OK(MPI_T_pvar_handle_free(session, &second));
    REFUSED(INVALID_HANDLE, MPI_T_pvar_start(session, second));
}

int main(void) {
    int provided, total;
    REFUSED(NOT_INITIALIZED, MPI_T_cvar_get_num(&total));
    REFUSED(NOT_INITIALIZED, MPI_T_finalize());
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    every_setting_accepts_what_it_reads();
    settings_may_be_written_before_the_start();
    a_choice_has_an_enumeration();
    categories_hold_every_variable();
    there_are_no_events();
    OK(MPI_T_pvar_session_create(&session));
    MPI_T_pvar_handle handle = watch_rendezvous();
    OK(MPI_T_pvar_start(session, handle));

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    OK(MPI_Pcontrol(1, "ignored"));
    OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
    CHECK(provided == MPI_THREAD_SERIALIZED && number_in("CANELE_TCP_TIMEOUT") == 30);
    REFUSED(CVAR_SET_NEVER, MPI_T_cvar_write(control("CANELE_TCP_TIMEOUT", MPI_INT), &(int){5}));
    OK(MPI_T_finalize());
    each_handle_counts_while_it_is_started(handle);
    MPI_Finalize();

    CHECK(reading(handle) == 2);
    OK(MPI_T_pvar_session_free(&session));
    REFUSED(INVALID_SESSION, MPI_T_pvar_start(session, handle));
    OK(MPI_T_finalize());
    REFUSED(NOT_INITIALIZED, MPI_T_pvar_get_num(&total));
    return 0;
}
