/* For programs whose cases ask a driver, and print lines of `question: answer`. */
#include <pthread.h>
#include <signal.h>

#include "cases.h"

#define SAY(question, ...) (printf("%s: ", question), printf(__VA_ARGS__), putchar('\n'), fflush(stdout))
#define CODE(question, call) SAY(question, "%d", (int)(call))
#define WHETHER(question, condition) SAY(question, "%s", (condition) ? "yes" : "no")

static const char *pending;

/* The emulator aborts where a call would wait for a parked kernel without saying so. */
static void breached(int number) {
    (void)number;
    WHETHER(pending, true);
    _exit(0);
}

static void *release_later(void *release) {
    usleep(is_emulated() ? 100000 : 1000000);
    __atomic_store_n((uint32_t *)release, 1, __ATOMIC_RELEASE);
    return NULL;
}

/* Parks a kernel in the legacy stream, and has a thread release it when any call that need not wait has ended. */
static volatile uint32_t *park_for_a_while(const char *question) {
    volatile uint32_t *release = (uint32_t *)pinned_memory(4);
    *release = 0;
    pending = question;
    signal(SIGABRT, breached);
    DO(park(NULL, release));
    DO(pthread_create(&(pthread_t){0}, NULL, release_later, (void *)release));
    return release;
}

#define WAITS(what, calls)                                                         \
    do {                                                                           \
        volatile uint32_t *release = park_for_a_while(what " waits for a kernel"); \
        calls;                                                                     \
        WHETHER(pending, *release);                                                \
        *release = 1;                                                              \
        DO(cuCtxSynchronize());                                                    \
    } while (0)
