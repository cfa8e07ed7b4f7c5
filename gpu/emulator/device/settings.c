/* Reads the CANELE_EMULATOR_ variables when the library is loaded. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device.h"

struct settings settings;

static const char *variable(const char *name) {
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

static _Noreturn void refuse(const char *name, const char *allowed) {
    say("%s=%s is not allowed; set it to %s", name, getenv(name), allowed);
    _exit(2);
}

/* Reads digits at `*text` and moves past them. */
static bool read_number(char **text, uint64_t *value) {
    if (**text < '0' || **text > '9') return false;
    errno = 0;
    *value = strtoull(*text, text, 10);
    return errno == 0;
}

static uint64_t number(const char *name, uint64_t usual, uint64_t least, uint64_t most) {
    char *text = (char *)variable(name), allowed[80];
    uint64_t value = usual;
    if (!text || (read_number(&text, &value) && !*text && value >= least && value <= most)) return value;
    snprintf(allowed, sizeof allowed, "a whole number from %" PRIu64 " to %" PRIu64, least, most);
    refuse(name, allowed);
}

/* The value's place among `words`, which end in a null. The first is the default. */
static int choice(const char *name, const char *const *words, const char *allowed) {
    const char *text = variable(name);
    for (int i = 0; words[i]; i++)
        if (!text || !strcmp(text, words[i])) return i;
    refuse(name, allowed);
}

static void each_item(const char *name, bool (*apply)(char *item), const char *allowed) {
    if (!variable(name)) return;
    char *list = strdupa(variable(name));
    for (char *item; (item = strsep(&list, ","));)
        if (!apply(item)) refuse(name, allowed);
}

static bool make_fail(char *item) {
    const char *call = strsep(&item, "=");
    uint64_t error, from = 1, to = UINT64_MAX;
    if (!item || !read_number(&item, &error) || error < 1 || error > 999) return false;
    if (*item == '@') {
        item++;
        if (!read_number(&item, &from) || from < 1) return false;
        if (*item == '+') item++;
        else to = from;
    }
    return !*item && entry_fail(call, (status)error, from, to);
}

static bool make_absent(char *call) {
    bool known = false;
    EACH_ENTRY(entry) {
        if (!entry_is_called(*entry, call)) continue;
        hide_symbol((*entry)->name);
        known = true;
    }
    return known;
}

__attribute__((constructor)) static void read_settings(void) {
    settings.schedule = choice("CANELE_EMULATOR_SCHEDULE", (const char *[]){"late", "eager", "shuffled", NULL},
                               "late, eager or shuffled");
    settings.breach_returns =
        choice("CANELE_EMULATOR_ON_BREACH", (const char *[]){"abort", "error", NULL}, "abort or error");
    settings.seed = number("CANELE_EMULATOR_SEED", 1, 0, UINT64_MAX);
    settings.devices = (int)number("CANELE_EMULATOR_DEVICES", 2, 0, MAX_DEVICES);
    settings.memory = number("CANELE_EMULATOR_MEMORY", 16 << 10, 1, 128 << 10) << 20;
    settings.patience_ms = number("CANELE_EMULATOR_PATIENCE", 10000, 1, UINT32_MAX);
    settings.signal = number("CANELE_EMULATOR_SIGNAL", 1, 0, 1);
    const char *report = variable("CANELE_EMULATOR_REPORT");
    settings.report = report ? strdup(report) : NULL;
    each_item("CANELE_EMULATOR_FAIL", make_fail,
              "calls of the driver with their errors, such as cuInit=100,cuMemAlloc=2@3,cuMemFree=1@2+");
    each_item("CANELE_EMULATOR_ABSENT", make_absent, "calls of the driver, such as cuCtxGetId,cuCtxSetFlags");
}
