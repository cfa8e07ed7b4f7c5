/* Gives the NIC its turns. A real one works while the program does not call it, so a thread takes the turns that
 * the program's reads of its completion queues leave. */
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "cxi.h"

enum { SHORTEST_NAP_US = 100, LONGEST_NAP_US = 2000, CLOSE_MS = 2000, EXIT_MS = 200 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, endpoint) endpoints;
static pid_t thread_runs_in;
static bool program_took_a_turn, exiting;

void lock(void) { pthread_mutex_lock(&mutex); }

void unlock(void) { pthread_mutex_unlock(&mutex); }

uint64_t now_ms(void) { return now_ns() / 1000000; }

static void nap_for(long microseconds) {
    unlock();
    nanosleep(&(struct timespec){.tv_nsec = microseconds * 1000}, NULL);
    lock();
}

void nap(void) { nap_for(SHORTEST_NAP_US); }

static bool take_turn(void) {
    bool moved = false;
    struct endpoint *endpoint;
    LIST_FOREACH(endpoint, &endpoints, link) moved |= !exiting && peers_turn(endpoint);
    return moved;
}

void progress_for(const struct completions *queue) {
    struct endpoint *endpoint;
    LIST_FOREACH(endpoint, &endpoints, link) {
        if (endpoint->transmit.completions == queue || endpoint->receive.completions == queue) endpoint->refusals = 0;
    }
    program_took_a_turn = true;
    take_turn();
}

static void *run_nic(void *unused) {
    LOCKED;
    for (long length = SHORTEST_NAP_US; !exiting && !LIST_EMPTY(&endpoints); nap_for(length)) {
        length = !program_took_a_turn && take_turn() ? SHORTEST_NAP_US : MIN(2 * length, LONGEST_NAP_US);
        program_took_a_turn = false;
    }
    thread_runs_in = 0;
    return unused;
}

static void drain(const struct endpoint *endpoint, uint64_t ms) {
    for (uint64_t start = now_ms(); !exiting && peers_are_busy(endpoint) && now_ms() - start < ms;)
        if (!take_turn()) nap();
}

/* What was posted still leaves, and the thread then keeps out of the real library while that ends. */
static void stop_at_exit(void) {
    if (thread_runs_in != getpid()) return;
    LOCKED;
    const struct endpoint *endpoint;
    LIST_FOREACH(endpoint, &endpoints, link) drain(endpoint, EXIT_MS);
    exiting = true;
}

void progress_add(struct endpoint *endpoint) {
    static bool watches_exit;
    LIST_INSERT_HEAD(&endpoints, endpoint, link);
    if (!watches_exit) watches_exit = !atexit(stop_at_exit);
    if (thread_runs_in) return;
    if (start_thread(run_nic)) thread_runs_in = getpid();
    else say("cannot start a thread, so data moves only while a completion queue is read");
}

void progress_remove(struct endpoint *endpoint) {
    endpoint->closing = true;
    drain(endpoint, CLOSE_MS);
    LIST_REMOVE(endpoint, link);
}
