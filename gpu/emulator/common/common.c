/* Messages, memory for records, variables, random numbers, and what is asked of the system. */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "common.h"

/* One write for the whole line, so that the lines of several processes do not mix. */
static void write_line(const char *opening, const char *format, va_list arguments) {
    char line[768];
    size_t length = (size_t)snprintf(line, sizeof line, "canele emulator: %s%s", speaker, opening);
    length += (size_t)vsnprintf(line + length, sizeof line - length, format, arguments);
    length = MIN(length, sizeof line - 1);
    line[length] = '\n';
    if (write(STDERR_FILENO, line, length + 1) < 0) return;
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(*speaker ? ": " : "", format, arguments);
    va_end(arguments);
}

void say_breach(const char *rule, const char *call, const char *format, va_list arguments) {
    char opening[128];
    snprintf(opening, sizeof opening, "%srule %s: %s: ", *speaker ? " " : "", rule, call);
    write_line(opening, format, arguments);
}

static void *or_abort(void *memory, size_t bytes) {
    if (memory) return memory;
    say("the host has no memory for a record of %zu bytes", bytes);
    abort();
}

void *make(size_t bytes) { return or_abort(calloc(1, bytes ? bytes : 1), bytes); }

void *grow(void *array, size_t bytes) { return or_abort(realloc(array, bytes), bytes); }

const char *variable(const char *name) {
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

void refuse_variable(const char *name, const char *allowed) {
    say("%s=%s is not allowed; set it to %s", name, getenv(name), allowed);
    _exit(2);
}

bool read_number(char **text, uint64_t *value) {
    if (**text < '0' || **text > '9') return false;
    errno = 0;
    *value = strtoull(*text, text, 10);
    return errno == 0;
}

uint64_t number_variable(const char *name, uint64_t usual, uint64_t least, uint64_t most) {
    char *text = (char *)variable(name), allowed[80];
    uint64_t value = usual;
    if (!text || (read_number(&text, &value) && !*text && value >= least && value <= most)) return value;
    snprintf(allowed, sizeof allowed, "a whole number from %" PRIu64 " to %" PRIu64, least, most);
    refuse_variable(name, allowed);
}

int choice_variable(const char *name, const char *const *words) {
    const char *text = variable(name);
    char allowed[256] = "";
    for (int i = 0; words[i]; i++) {
        if (!text || !strcmp(text, words[i])) return i;
        size_t used = strlen(allowed);
        snprintf(allowed + used, sizeof allowed - used, "%s%s", !i ? "" : words[i + 1] ? ", " : " or ", words[i]);
    }
    refuse_variable(name, allowed);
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

uint64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

bool is_mapped(const void *start, size_t size) {
    size_t in_page = (uintptr_t)start % page_size();
    return msync((char *)start - in_page, in_page + size, MS_ASYNC) == 0;
}

bool start_thread(void *(*run)(void *)) {
    sigset_t outside, previous;
    sigfillset(&outside);
    /* A fault of its own must still reach the handler that names it. */
    sigdelset(&outside, SIGSEGV);
    pthread_sigmask(SIG_BLOCK, &outside, &previous);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, run, NULL) == 0;
    if (started) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return started;
}
