/* The counters by name: read at run time, reset, and reported at exit. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "device.h"

struct counters counters;

static const struct {
    const char *name;
    const int64_t *value, *more; /* `more`, if there is one, is added */
} fixed[] = {
    {"calls", &counters.calls, NULL},
    {"starts", &counters.starts, NULL},
    {"copies", &counters.copies, NULL},
    {"copies.pageable", &counters.pageable_copies, NULL},
    {"bytes.host_to_host", &counters.bytes[false][false], NULL},
    {"bytes.host_to_device", &counters.bytes[false][true], NULL},
    {"bytes.device_to_host", &counters.bytes[true][false], NULL},
    {"bytes.device_to_device", &counters.bytes[true][true], NULL},
    {"bytes.set", &counters.bytes_set, NULL},
    {"kernel_bytes.device_to_device", &counters.kernel_bytes[true][true], NULL},
    {"staged.to_host", &counters.bytes[true][false], &counters.kernel_bytes[true][false]},
    {"staged.to_device", &counters.bytes[false][true], &counters.kernel_bytes[false][true]},
    {"nic.from_device", &counters.nic_bytes[false], NULL},
    {"nic.to_device", &counters.nic_bytes[true], NULL},
    {"launches", &counters.launches, NULL},
    {"allocations", &counters.allocations, NULL},
    {"allocations.device", &counters.device_allocations, NULL},
    {"allocations.host", &counters.host_allocations, NULL},
    {"registrations", &counters.registrations, NULL},
    {"contexts", &counters.contexts, NULL},
    {"streams", &counters.streams, NULL},
    {"events", &counters.events, NULL},
    {"modules", &counters.modules, NULL},
    {"in_flight", &counters.in_flight, NULL},
    {"in_flight.peak", &counters.peak_in_flight, NULL},
    {"live.allocations", &counters.live_allocations, NULL},
    {"live.registrations", &counters.live_registrations, NULL},
};

static int64_t fixed_value(size_t i) { return *fixed[i].value + (fixed[i].more ? *fixed[i].more : 0); }

/* The calls of every version of an entry point, or -1. */
static int64_t calls_of(const char *name) {
    int64_t total = -1;
    EACH_ENTRY(entry) {
        if (entry_is_called(*entry, name)) total = (total < 0 ? 0 : total) + (*entry)->calls;
    }
    return total;
}

static int64_t value_of(const char *name) {
    for (size_t i = 0; i < LENGTH(fixed); i++)
        if (!strcmp(name, fixed[i].name)) return fixed_value(i);
    unsigned device;
    char more;
    if (sscanf(name, "contexts.%2u%c", &device, &more) == 1 && device < MAX_DEVICES)
        return counters.contexts_on[device];
    if (!strncmp(name, "launches.", strlen("launches."))) {
        const struct kernel *kernel = kernel_find(name + strlen("launches."));
        return kernel ? kernel->launches : -1;
    }
    return calls_of(name);
}

int64_t canele_emulator_counter(const char *name) {
    lock_for(__func__);
    int64_t value = name ? value_of(name) : -1;
    unlock();
    return value;
}

void canele_emulator_reset_counters(void) {
    lock_for(__func__);
    counters = (struct counters){
        .in_flight = counters.in_flight,
        .peak_in_flight = counters.in_flight,
        .live_allocations = counters.live_allocations,
        .live_registrations = counters.live_registrations,
    };
    EACH_ENTRY(entry) (*entry)->calls = 0;
    for (struct kernel *kernel = kernels; kernel; kernel = kernel->next) kernel->launches = 0;
    unlock();
}

static void write_counter(FILE *file, const char *family, const char *name, int64_t value) {
    if (!value) return;
    if (file == stderr) say("process %d: %s%s %" PRId64, getpid(), family, name, value);
    else fprintf(file, "%s%s %" PRId64 "\n", family, name, value);
}

static void write_report(FILE *file) {
    char name[64];
    for (size_t i = 0; i < LENGTH(fixed); i++) write_counter(file, "", fixed[i].name, fixed_value(i));
    for (int device = 0; device < MAX_DEVICES; device++) {
        snprintf(name, sizeof name, "%d", device);
        write_counter(file, "contexts.", name, counters.contexts_on[device]);
    }
    for (const struct kernel *kernel = kernels; kernel; kernel = kernel->next)
        write_counter(file, "launches.", kernel->name, kernel->launches);
    /* One line for all versions of an entry point, written at the first of them. */
    EACH_ENTRY(entry) {
        snprintf(name, sizeof name, "%s", (*entry)->name);
        char *suffix = strstr(name, "_v");
        if (suffix) *suffix = '\0';
        struct entry *const *first = __start_entries;
        while (!entry_is_called(*first, name)) first++;
        if (first == entry) write_counter(file, "", name, calls_of(name));
    }
}

/* A destructor runs after the exit handlers, so their calls are counted too. */
__attribute__((destructor)) static void report_at_exit(void) {
    if (!settings.report || driver_forked()) return;
    char path[4096];
    const char *hole = strstr(settings.report, "%p");
    if (hole) snprintf(path, sizeof path, "%.*s%d%s", (int)(hole - settings.report), settings.report, getpid(), hole + 2);
    else snprintf(path, sizeof path, "%s", settings.report);
    FILE *file = strcmp(path, "stderr") ? fopen(path, "we") : stderr;
    if (file) write_report(file);
    if (!file || (file != stderr && fclose(file)))
        say("cannot write the report to %s: %s; change CANELE_EMULATOR_REPORT", path, strerror(errno));
}
