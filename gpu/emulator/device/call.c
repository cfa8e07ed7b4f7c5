/* What every entry point does first, and the driver's life: not started, started, forked or ended. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"

_Thread_local const char *current_call;
_Thread_local bool in_stream;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool started, ended, forked;

void lock(void) { pthread_mutex_lock(&mutex); }

void unlock(void) { pthread_mutex_unlock(&mutex); }

bool driver_usable(void) { return started && !ended && !forked; }

bool driver_forked(void) { return forked; }

#define REENTRY "its function called %s; a host callback or a twin may not call the driver"

void lock_for(const char *call) {
    if (in_stream) fatal_breach(RULE_REENTRY, REENTRY, call);
    lock();
    current_call = call;
}

status enter(struct entry *entry, enum need need, bool *locked) {
    if (in_stream) return breach(RULE_REENTRY, NOT_PERMITTED, REENTRY, entry->name);
    lock();
    *locked = true;
    current_call = entry->name;
    counters.calls++;
    entry->calls++;
    entry->seen++;
    if (entry->error && entry->seen >= entry->fail_from && entry->seen <= entry->fail_to) return entry->error;
    if (need == NEED_NOTHING) return OK;
    if (!driver_usable()) return ended && !forked ? ENDED : NOT_STARTED;
    if (need == NEED_DRIVER) return OK;
    if (context_current()) return context_check(context_current());
    if (need == NEED_CONTEXT) return NO_CONTEXT;
    return breach(RULE_NO_CONTEXT, NO_CONTEXT, "this thread has no current context; push or set one first");
}

void leave(bool *locked) {
    if (*locked) unlock();
}

static void on_exit_of_process(void) {
    /* A twin that calls exit() holds the lock already. */
    if (in_stream) return;
    lock();
    ended = true;
    unlock();
}

/* Another thread may have held the lock at the fork, and the child has no such thread. */
static void in_forked_child(void) {
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    forked = started;
}

__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(NULL, NULL, in_forked_child); }

status driver_start(void) {
    if (forked) return NOT_STARTED;
    if (ended) return ENDED;
    if (started) return OK;
    if (settings.devices == 0) return NO_DEVICE;
    TRY(arena_open());
    atexit(on_exit_of_process);
    started = true;
    counters.starts++;
    return OK;
}

bool entry_is_called(const struct entry *entry, const char *name) {
    size_t length = strlen(name);
    if (strncmp(entry->name, name, length)) return false;
    return !entry->name[length] || !strncmp(entry->name + length, "_v", 2);
}

bool entry_fail(const char *name, status error, uint64_t from, uint64_t to) {
    bool known = false;
    EACH_ENTRY(entry) {
        if (strcmp(name, "*") && !entry_is_called(*entry, name)) continue;
        (*entry)->error = error;
        (*entry)->fail_from = from;
        (*entry)->fail_to = to;
        known = true;
    }
    return known;
}

int canele_emulator_fail(const char *call, int error) {
    REQUIRE(call);
    lock_for(__func__);
    bool known = entry_fail(call, error, 1, UINT64_MAX);
    unlock();
    return known ? OK : NOT_FOUND;
}
