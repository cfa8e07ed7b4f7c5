/* Decides when queued work runs. It runs on the thread of whichever call gives it a turn, so that one seed
 * gives one order to a program of one thread. */
#include <stdlib.h>
#include <time.h>

#include "device.h"

enum {
    REFUSED_POLLS = 2,
    LONGEST_QUEUE = 1024, /* a real driver's queue is bounded too */
    PAUSE_US = 50,
    COURIER_US = 20000,
};

static void pause_unlocked(long microseconds) {
    unlock();
    nanosleep(&(struct timespec){.tv_nsec = microseconds * 1000}, NULL);
    lock();
}

bool passed(struct mark mark) { return !mark.stream || !mark.stream->head || mark.stream->head->serial > mark.serial; }

static bool can_run(const struct stream *stream) {
    struct operation *head = stream->head;
    if (!head || stream->running || !passed(head->after)) return false;
    return !head->ready || stream->context->sticky || head->ready(head);
}

static void run_head(struct stream *stream) {
    struct operation *operation = stream->head;
    struct context *context = stream->context;
    if (operation->run && (!context->sticky || operation->survives_errors)) {
        const char *call = current_call;
        current_call = operation->call;
        stream->running = true;
        status error = operation->run(operation);
        stream->running = false;
        current_call = call;
        if (error) context->sticky = error;
    }
    stream->head = operation->next;
    stream->length--;
    counters.in_flight -= operation->in_flight;
    if (operation->discard) operation->discard(operation);
    free(operation);
}

/* The stream whose first operation must run before that of `stream` can: itself, or one that it waits for. */
static struct stream *first_needed(struct stream *stream) {
    while (!passed(stream->head->after)) stream = stream->head->after.stream;
    return stream;
}

static bool run_one_at_random(void) {
    struct stream *chosen = NULL;
    uint64_t candidates = 0;
    for (struct stream *stream = streams; stream; stream = stream->next)
        if (can_run(stream) && random_below(++candidates) == 0) chosen = stream;
    if (chosen) run_head(chosen);
    return chosen;
}

/* Runs what `mark` needs. Returns null once it is passed, or else the operation that holds it up. */
static struct operation *advance_to(struct mark mark) {
    while (!passed(mark)) {
        if (settings.schedule == SHUFFLED && random_below(2) && run_one_at_random()) continue;
        struct stream *stream = first_needed(mark.stream);
        if (!can_run(stream)) return stream->head;
        run_head(stream);
    }
    return NULL;
}

void run_what_can_run(void) {
    for (bool ran = true; ran;) {
        ran = false;
        for (struct stream *stream = streams; stream; stream = stream->next)
            for (; can_run(stream); ran = true) run_head(stream);
    }
}

static void check_patience(struct operation *obstacle) {
    if (!obstacle->parks) return;
    if (!obstacle->blocking_since) obstacle->blocking_since = now_ns();
    if (now_ns() - obstacle->blocking_since < settings.patience_ms * 1000000) return;
    fatal_breach(RULE_DEADLOCK,
                 "deadlock: a parked kernel has held this up for %llu ms; release it first, or use a "
                 "non-blocking stream that does not follow it",
                 (unsigned long long)settings.patience_ms);
}

void wait_for(struct mark mark) {
    for (struct operation *obstacle; (obstacle = advance_to(mark)); pause_unlocked(PAUSE_US)) check_patience(obstacle);
}

bool poll_for(struct mark mark, unsigned *polls) {
    if (settings.schedule == SHUFFLED) {
        while (random_below(2) && run_one_at_random()) continue;
    }
    bool due = settings.schedule == EAGER || (settings.schedule == LATE ? *polls >= REFUSED_POLLS : !random_below(8));
    struct operation *obstacle = due ? advance_to(mark) : NULL;
    if (obstacle) check_patience(obstacle);
    *polls = passed(mark) ? 0 : *polls + 1;
    return passed(mark);
}

void wait_for_context(struct context *context) {
    for (struct stream *stream = streams; stream; stream = stream->next)
        if (stream->context == context) wait_for(stream_end(stream));
}

void wait_unannounced(struct context *context, bool blocking_streams_only) {
    for (struct stream *stream = streams; stream; stream = stream->next) {
        if (stream->context != context || (blocking_streams_only && !stream->blocking)) continue;
        struct mark end = stream_end(stream);
        for (struct operation *obstacle; (obstacle = advance_to(end)); pause_unlocked(PAUSE_US)) {
            if (!obstacle->parks) continue;
            fatal_breach(RULE_DEADLOCK, "deadlock: this call may wait for every kernel of its context, and one "
                                        "is parked; make the call before that launch, or after the kernel ends");
        }
    }
}

/* The host may wait for a callback, or for a word to be written, and never call the driver again. While such
 * work is queued, a thread of our own, the courier, sees that it runs in the end. */
static bool courier_is_out;

static struct mark last_word_to_host(struct stream *stream) {
    struct mark last = {0};
    for (const struct operation *operation = stream->head; operation; operation = operation->next)
        if (operation->tells_host) last = (struct mark){stream, operation->serial};
    return last;
}

static void *courier(void *unused) {
    lock();
    for (bool pending = true; pending;) {
        pause_unlocked(COURIER_US);
        pending = false;
        for (struct stream *stream = streams; stream && driver_usable(); stream = stream->next) {
            struct mark last = last_word_to_host(stream);
            pending |= !passed(last);
            advance_to(last);
        }
    }
    courier_is_out = false;
    unlock();
    return unused;
}

static void send_courier(void) {
    courier_is_out = start_thread(courier);
    if (!courier_is_out) say("cannot start a thread, so callbacks run only when their stream is waited for");
}

void schedule_after_submit(struct stream *stream, bool tells_host) {
    if (tells_host && !courier_is_out) send_courier();
    if (settings.schedule == EAGER) run_what_can_run();
    if (settings.schedule == SHUFFLED) {
        while (!random_below(3) && run_one_at_random()) continue;
    }
    while (stream->length > LONGEST_QUEUE && !advance_to((struct mark){stream, stream->head->serial})) continue;
}
