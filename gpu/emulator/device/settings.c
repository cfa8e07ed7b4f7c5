/* Reads the CANELE_EMULATOR_ variables when the library is loaded. */
#include <string.h>

#include "device.h"

struct settings settings;

static void each_item(const char *name, bool (*apply)(char *item), const char *allowed) {
    if (!variable(name)) return;
    char *list = strdupa(variable(name));
    for (char *item; (item = strsep(&list, ","));)
        if (!apply(item)) refuse_variable(name, allowed);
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
    settings.schedule = choice_variable("CANELE_EMULATOR_SCHEDULE", (const char *[]){"late", "eager", "shuffled", NULL});
    settings.breach_returns = choice_variable("CANELE_EMULATOR_ON_BREACH", (const char *[]){"abort", "error", NULL});
    settings.devices = (int)number_variable("CANELE_EMULATOR_DEVICES", 2, 0, MAX_DEVICES);
    settings.memory = number_variable("CANELE_EMULATOR_MEMORY", 16 << 10, 1, 128 << 10) << 20;
    settings.patience_ms = number_variable("CANELE_EMULATOR_PATIENCE", 10000, 1, UINT32_MAX);
    settings.signal = number_variable("CANELE_EMULATOR_SIGNAL", 1, 0, 1);
    settings.xnack = number_variable("CANELE_EMULATOR_XNACK", 0, 0, 1);
    settings.nic_lags = number_variable("CANELE_EMULATOR_NIC_LAGS", 0, 0, 1);
    const char *report = variable("CANELE_EMULATOR_REPORT");
    settings.report = report ? strdup(report) : NULL;
    each_item("CANELE_EMULATOR_FAIL", make_fail, vendor.failures);
    each_item("CANELE_EMULATOR_ABSENT", make_absent, vendor.absences);
}
