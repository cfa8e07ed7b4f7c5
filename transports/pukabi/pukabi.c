/* A preloaded library that tells a listener which addresses are losing their pages.
 *
 * glibc's own calls of munmap, brk and madvise pass through no symbol, and no code is patched to see them. Their
 * causes are reported instead: the allocator releases only what has been freed, the thread library only the
 * stack of a thread that has ended, and the loader only what dlclose lets go. So malloc_trim needs no wrapper.
 * Nor does shmdt, since shared memory is never cached.
 *
 * Every call goes on to the next library that defines it. Nothing here takes a lock, so fork is safe. */
#undef _FILE_OFFSET_BITS /* It would make mmap another name of mmap64. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <threads.h>
#include <unistd.h>

struct range {
    uintptr_t start, end;
};
static const struct range nothing = {0, 0}, everything = {0, UINTPTR_MAX};

/* It may be called in a signal handler, or under the allocator's locks. */
typedef void listener_t(uintptr_t start, uintptr_t end);
static listener_t *_Atomic listener;
/* A shorter block is freed with no report. */
static atomic_size_t shortest;

static void report(struct range lost) {
    listener_t *tell = listener;
    if (tell && lost.start < lost.end) tell(lost.start, lost.end);
}

/* The definition that this library hides. Other libraries may call before any constructor of ours. */
#define NEXT(name)                                                                    \
    ({                                                                                \
        static void *_Atomic kept_;                                                   \
        void *found_ = atomic_load_explicit(&kept_, memory_order_relaxed);            \
        if (!found_) kept_ = found_ = dlsym(RTLD_NEXT, #name);                        \
        (__typeof__(name) *)found_;                                                   \
    })

/* Reports before the call, since another thread may have the addresses again before it returns. Reports after it
 * too, for what was registered in between. */
#define LOSING(range, call)           \
    ({                                \
        __auto_type lost_ = range;    \
        report(lost_);                \
        __auto_type result_ = call;   \
        report(lost_);                \
        result_;                      \
    })

/* ---- What each system call takes away ---- */

static struct range pages(const void *start, size_t len) {
    uintptr_t end = ((uintptr_t)start + len - 1) | ((uintptr_t)getpagesize() - 1);
    return len ? (struct range){(uintptr_t)start, end + 1} : nothing;
}

static struct range by_mmap(void *start, size_t len, int flags) {
    return flags & MAP_FIXED ? pages(start, len) : nothing;
}

static struct range by_mremap(void *start, size_t len, int flags) {
    return flags & MREMAP_FIXED ? everything : pages(start, len);
}

/* Advice that is not known to be harmless is taken to discard. */
static struct range by_madvise(void *start, size_t len, int advice) {
    switch (advice) {
    case MADV_NORMAL: case MADV_RANDOM: case MADV_SEQUENTIAL: case MADV_WILLNEED:
    case MADV_DOFORK: case MADV_DONTFORK: case MADV_DODUMP: case MADV_DONTDUMP:
    case MADV_HUGEPAGE: case MADV_NOHUGEPAGE:
        return nothing;
    default:
        return pages(start, len);
    }
}

static struct range by_shmat(int flags) {
    return flags & SHM_REMAP ? everything : nothing;
}

/* The kernel knows better than sbrk where the heap ends, once a program has made the system call itself. */
static struct range by_brk(void *end) {
    return end ? (struct range){(uintptr_t)end, NEXT(syscall)(SYS_brk, 0)} : nothing;
}

/* ---- System calls ---- */

int munmap(void *start, size_t len) {
    return LOSING(pages(start, len), NEXT(munmap)(start, len));
}

void *mmap(void *start, size_t len, int modes, int flags, int file, off_t offset) {
    return LOSING(by_mmap(start, len, flags), NEXT(mmap)(start, len, modes, flags, file, offset));
}

void *mmap64(void *start, size_t len, int modes, int flags, int file, off64_t offset) {
    return LOSING(by_mmap(start, len, flags), NEXT(mmap64)(start, len, modes, flags, file, offset));
}

void *mremap(void *start, size_t len, size_t new_len, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    void *to = flags & ~MREMAP_MAYMOVE ? va_arg(rest, void *) : NULL;
    va_end(rest);
    return LOSING(by_mremap(start, len, flags), NEXT(mremap)(start, len, new_len, flags, to));
}

int madvise(void *start, size_t len, int advice) {
    return LOSING(by_madvise(start, len, advice), NEXT(madvise)(start, len, advice));
}

#if __GLIBC_PREREQ(2, 36)
ssize_t process_madvise(int process, const struct iovec *runs, size_t count, int advice, unsigned flags) {
    return LOSING(everything, NEXT(process_madvise)(process, runs, count, advice, flags));
}
#endif

void *shmat(int segment, const void *start, int flags) {
    return LOSING(by_shmat(flags), NEXT(shmat)(segment, start, flags));
}

int brk(void *end) {
    return LOSING(by_brk(end), NEXT(brk)(end));
}

void *sbrk(intptr_t change) {
    __typeof__(sbrk) *next = NEXT(sbrk);
    return LOSING(change < 0 ? by_brk((char *)next(0) + change) : nothing, next(change));
}

static struct range by_number(long number, const long words[6]) {
    void *start = (void *)words[0];
    switch (number) {
    case SYS_munmap: return pages(start, words[1]);
    case SYS_mmap: return by_mmap(start, words[1], words[3]);
    case SYS_mremap: return by_mremap(start, words[1], words[3]);
    case SYS_madvise: return by_madvise(start, words[1], words[2]);
    case SYS_shmat: return by_shmat(words[2]);
    case SYS_brk: return by_brk(start);
#ifdef SYS_process_madvise
    case SYS_process_madvise: return everything;
#endif
    default: return nothing;
    }
}

/* Like glibc's, it passes on six words, however many it was given. */
long syscall(long number, ...) {
    long w[6];
    va_list rest;
    va_start(rest, number);
    for (int i = 0; i < 6; i++) w[i] = va_arg(rest, long);
    va_end(rest);
    return LOSING(by_number(number, w), NEXT(syscall)(number, w[0], w[1], w[2], w[3], w[4], w[5]));
}

/* ---- The allocator and the loader ---- */

/* With a listener, the allocator is glibc's. */
static void report_block(void *block) {
    size_t len = listener ? malloc_usable_size(block) : 0;
    if (len >= shortest) report((struct range){(uintptr_t)block, (uintptr_t)block + len});
}

/* dlsym may itself free a block, before the next free is known. That one is leaked. */
static __typeof__(free) *next_free(void) {
    static __typeof__(free) *_Atomic next;
    static _Thread_local volatile bool is_asking __attribute__((tls_model("initial-exec")));
    if (!next && !is_asking) {
        is_asking = true;
        next = NEXT(free);
        is_asking = false;
    }
    return next;
}

void free(void *block) {
    __typeof__(free) *next = next_free();
    report_block(block);
    if (next) next(block);
}

void *realloc(void *block, size_t len) {
    report_block(block);
    return NEXT(realloc)(block, len);
}

int dlclose(void *library) {
    return LOSING(everything, NEXT(dlclose)(library));
}

/* ---- Threads' stacks ---- */

static pthread_key_t ending;

/* It asks to be called in each round of destructors, since the others may still send from the stack. */
static void report_stack(void *key) {
    pthread_attr_t attributes;
    void *start;
    size_t len;
    if (listener && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        report(pthread_attr_getstack(&attributes, &start, &len) == 0 ? pages(start, len) : everything);
        pthread_attr_destroy(&attributes);
    } else {
        report(everything);
    }
    uintptr_t round = (uintptr_t)key;
    if (round < PTHREAD_DESTRUCTOR_ITERATIONS) pthread_setspecific(ending, (void *)(round + 1));
}

static bool has_key;

static void make_key(void) {
    has_key = pthread_key_create(&ending, report_stack) == 0;
}

static bool sees_threads_end(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    return has_key;
}

/* A thread's routine, of POSIX's kind or of C11's. */
struct routine {
    void *(*posix)(void *);
    thrd_start_t c11;
    void *argument;
};

static struct routine *boxed(struct routine routine) {
    struct routine *box = malloc(sizeof *box);
    if (box) *box = routine;
    return box;
}

static struct routine begin(void *box) {
    struct routine routine = *(struct routine *)box;
    free(box);
    if (sees_threads_end()) pthread_setspecific(ending, (void *)1);
    return routine;
}

static void *run_posix(void *box) {
    struct routine routine = begin(box);
    return routine.posix(routine.argument);
}

static int run_c11(void *box) {
    struct routine routine = begin(box);
    return routine.c11(routine.argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    struct routine *box = boxed((struct routine){.posix = run, .argument = argument});
    int status = box ? NEXT(pthread_create)(thread, attributes, run_posix, box) : EAGAIN;
    if (status != 0) free(box);
    return status;
}

int thrd_create(thrd_t *thread, thrd_start_t run, void *argument) {
    struct routine *box = boxed((struct routine){.c11 = run, .argument = argument});
    int status = box ? NEXT(thrd_create)(thread, run_c11, box) : thrd_nomem;
    if (status != thrd_success) free(box);
    return status;
}

/* ---- The listener ---- */

/* Reports to `tell` from now on. Returns NULL, or else why it will not. */
const char *canele_pukabi_listen(listener_t *tell, size_t shortest_block) {
    /* Another allocator has more ways to free a block than are wrapped here. */
    void *glibc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    if (!glibc || dlsym(glibc, "free") != (void *)next_free()) return "the allocator is not glibc's";
    if (!sees_threads_end()) return "no key is left by which to see threads end";
    listener_t *none = NULL;
    if (!atomic_compare_exchange_strong(&listener, &none, tell)) return "another copy of Canelé is using it";
    shortest = shortest_block;
    return NULL;
}
