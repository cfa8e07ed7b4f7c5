/* A layer's messages, variables and random numbers, and the real library beneath it. */
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "network.h"

/* One write for the whole line, so that the lines of several processes do not mix. */
static void write_line(const char *opening, const char *format, va_list arguments) {
    char line[768];
    size_t length = (size_t)snprintf(line, sizeof line, "canele emulator: %s%s: ", network_name, opening);
    length += (size_t)vsnprintf(line + length, sizeof line - length, format, arguments);
    length = MIN(length, sizeof line - 1);
    line[length] = '\n';
    if (write(STDERR_FILENO, line, length + 1) < 0) return;
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line("", format, arguments);
    va_end(arguments);
}

void breach(const char *rule, const char *call, const char *format, ...) {
    char opening[128];
    snprintf(opening, sizeof opening, " rule %s: %s", rule, call);
    va_list arguments;
    va_start(arguments, format);
    write_line(opening, format, arguments);
    va_end(arguments);
    abort();
}

void *make(size_t bytes) {
    void *memory = calloc(1, bytes ? bytes : 1);
    if (memory) return memory;
    say("the host has no memory for %zu bytes", bytes);
    abort();
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

uint64_t number_variable(const char *name, uint64_t usual, uint64_t least, uint64_t most) {
    const char *text = variable(name);
    if (!text) return usual;
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (!errno && !*end && *text != '-' && value >= least && value <= most) return value;
    say("%s=%s is not allowed; use a number from %" PRIu64 " to %" PRIu64, name, text, least, most);
    _exit(2);
}

int choice_variable(const char *name, const char *const *words) {
    const char *text = variable(name);
    char allowed[256] = "";
    for (int i = 0; words[i]; i++) {
        if (!text || !strcmp(text, words[i])) return i;
        size_t used = strlen(allowed);
        snprintf(allowed + used, sizeof allowed - used, "%s%s", !i ? "" : words[i + 1] ? ", " : " or ", words[i]);
    }
    say("%s=%s is not allowed; use %s", name, text, allowed);
    _exit(2);
}

static uint64_t seed;

__attribute__((constructor)) static void read_seed(void) { seed = number_variable("CANELE_EMULATOR_SEED", 1, 0, UINT64_MAX); }

/* SplitMix64. */
uint64_t random_below(uint64_t bound) {
    uint64_t x = __atomic_add_fetch(&seed, 0x9e3779b97f4a7c15, __ATOMIC_RELAXED);
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return (x ^ x >> 31) % bound;
}

static bool is_this_layer(void *library) {
    struct link_map *opened, *own;
    Dl_info place;
    return !dlinfo(library, RTLD_DI_LINKMAP, &opened) && dladdr1(&seed, &place, (void **)&own, RTLD_DL_LINKMAP) && opened == own;
}

void *open_beneath(const char *variable_name, const char *name) {
    if (variable(variable_name)) name = variable(variable_name);
    /* PSM, which some builds of these libraries load, would take the program's signals. */
    setenv("IPATH_NO_BACKTRACE", "1", false);
    /* A program may be linked with the layer. The real library's calls to itself must not come to the layer then. */
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
    if (library && !is_this_layer(library)) return library;
    say("the real library, which carries the traffic, cannot be loaded: %s; install it, or set %s to its path",
        library ? "that name leads to the layer itself" : dlerror(), variable_name);
    return NULL;
}
