/* Preloaded into simulated ranks: the C library's clocks and sleeps, in simulated time.
 *
 * Only calls from the program itself and from the libraries that -lib names are diverted, and only once the rank has
 * joined. Other libraries keep real time, since they hand deadlines to the kernel. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000ULL
#define CALLER __builtin_return_address(0)

/* The C library's own function of this name. */
#define REAL(name)                                                      \
    ({                                                                  \
        static __typeof__(&name) _Atomic found;                         \
        if (!found) found = (__typeof__(&name))dlsym(RTLD_NEXT, #name); \
        found;                                                          \
    })

/* Both count nanoseconds. A reading may be 0 for none, and a sleep may be refused. */
static uint64_t (*read_clock)(void);
static bool (*pass_time)(uint64_t);
static atomic_bool is_attached;
static pthread_t joiner;
/* Their names, each followed by a colon. */
static char *libraries;
static _Atomic uint64_t latest;
/* What each clock reads at the simulation's start: a whole second, so that every run rounds alike. It is 0 for those
 * that count processor time. */
static uint64_t origins[CLOCK_TAI + 1];

static void detach(void) {
    is_attached = false;
}

void canele_attach_clock(uint64_t (*reader)(void), bool (*passer)(uint64_t)) {
    for (clockid_t clock = 0; clock <= CLOCK_TAI; clock++) {
        struct timespec now;
        bool is_of_processor = clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
        if (!is_of_processor && REAL(clock_gettime)(clock, &now) == 0) origins[clock] = (now.tv_sec + 1) * SECOND;
    }
    const char *names = getenv("CANELE_SIMULATED_LIBRARIES");
    libraries = names ? strdup(names) : NULL;
    read_clock = reader, pass_time = passer, joiner = pthread_self();
    pthread_atfork(NULL, NULL, detach);
    is_attached = true;
}

/* Whether `file` is `name`, or that and a suffix such as `.so.1`. */
static bool is_called(const char *file, const char *name, size_t length) {
    return !strncmp(file, name, length) && (!file[length] || file[length] == '.');
}

static bool is_named(const char *path) {
    const char *file = basename(path);
    for (const char *name = libraries, *end; name && (end = strchr(name, ':')); name = end + 1)
        if (is_called(file, name, end - name) || (!strncmp(file, "lib", 3) && is_called(file + 3, name, end - name)))
            return true;
    return false;
}

enum { ELSEWHERE, IN_SIMULATED, IN_OTHER };

static int locate(struct dl_phdr_info *object, size_t size, void *caller) {
    (void)size;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
        if (part->p_type == PT_LOAD && (uintptr_t)caller - (object->dlpi_addr + part->p_vaddr) < part->p_memsz)
            return !*object->dlpi_name || is_named(object->dlpi_name) ? IN_SIMULATED : IN_OTHER;
    return ELSEWHERE;
}

static bool is_simulated(clockid_t clock, void *caller) {
    return is_attached && clock >= 0 && clock <= CLOCK_TAI && origins[clock] &&
           dl_iterate_phdr(locate, caller) == IN_SIMULATED;
}

static uint64_t now_by(clockid_t clock) {
    uint64_t now = read_clock(), before = latest;
    while (now > before && !atomic_compare_exchange_weak(&latest, &before, now)) {}
    return origins[clock] + latest;
}

/* Tells whether the sleep is over. A rank has one clock, so only one of its threads may move it in this way. */
static bool has_slept(clockid_t clock, int flags, const struct timespec *time, void *caller) {
    bool is_valid = time && time->tv_sec >= 0 && time->tv_sec < INT32_MAX * 4LL && (uint64_t)time->tv_nsec < SECOND;
    if (!is_valid || !is_simulated(clock, caller)) return false;
    uint64_t length = time->tv_sec * SECOND + time->tv_nsec, now = flags & TIMER_ABSTIME ? now_by(clock) : 0;
    length = length > now ? length - now : 0;
    if (pthread_equal(pthread_self(), joiner) && pass_time(length)) return true;
    if (!(flags & TIMER_ABSTIME)) return false;
    /* The kernel would take the deadline for one of its own clock. */
    struct timespec rest = {length / SECOND, length % SECOND};
    while (REAL(nanosleep)(&rest, &rest) && errno == EINTR) {}
    return true;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (!is_simulated(clock, CALLER)) return REAL(clock_gettime)(clock, time);
    uint64_t now = now_by(clock);
    *time = (struct timespec){now / SECOND, now % SECOND};
    return 0;
}

int gettimeofday(struct timeval *time, void *zone) {
    int outcome = REAL(gettimeofday)(time, zone);
    /* Programs pass null to get only the zone, whatever the header promises. */
    struct timeval *volatile wanted = time;
    if (outcome == 0 && wanted && is_simulated(CLOCK_REALTIME, CALLER)) {
        uint64_t now = now_by(CLOCK_REALTIME);
        *time = (struct timeval){now / SECOND, now % SECOND / 1000};
    }
    return outcome;
}

time_t time(time_t *copy) {
    time_t now = is_simulated(CLOCK_REALTIME, CALLER) ? (time_t)(now_by(CLOCK_REALTIME) / SECOND) : REAL(time)(NULL);
    if (copy) *copy = now;
    return now;
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *rest) {
    return has_slept(clock, flags, time, CALLER) ? 0 : REAL(clock_nanosleep)(clock, flags, time, rest);
}

int nanosleep(const struct timespec *length, struct timespec *rest) {
    return has_slept(CLOCK_MONOTONIC, 0, length, CALLER) ? 0 : REAL(nanosleep)(length, rest);
}

int usleep(useconds_t microseconds) {
    struct timespec length = {microseconds / 1000000, microseconds % 1000000 * 1000};
    return has_slept(CLOCK_MONOTONIC, 0, &length, CALLER) ? 0 : REAL(usleep)(microseconds);
}

unsigned sleep(unsigned seconds) {
    return has_slept(CLOCK_MONOTONIC, 0, &(struct timespec){seconds, 0}, CALLER) ? 0 : REAL(sleep)(seconds);
}
