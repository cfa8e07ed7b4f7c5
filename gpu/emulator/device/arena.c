/* Device addresses, and the hidden file that holds their bytes. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ranges.h"

#define LARGEST_ARENA ((size_t)1 << 39)
#define SMALLEST_ARENA ((size_t)1 << 28)

/* While ranges are few, each is followed by this much room, so that a freed address suits a larger size. */
enum { ROOM = 64 << 20, FEW = 1024 };

static address arena, cursor, last_freed;
static size_t arena_size;
static char *hidden;
static int file = -1;
static struct ranges taken;

static bool map_arena(size_t size) {
    void *addresses = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (addresses == MAP_FAILED) return false;
    hidden = ftruncate(file, (off_t)size) ? MAP_FAILED
                                          : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (hidden == MAP_FAILED) {
        munmap(addresses, size);
        return false;
    }
    madvise(addresses, size, MADV_DONTDUMP);
    madvise(hidden, size, MADV_DONTDUMP);
    arena = cursor = (address)addresses;
    arena_size = size;
    return true;
}

status arena_open(void) {
    if (file < 0) file = memfd_create("canele-emulator", MFD_CLOEXEC);
    for (size_t size = LARGEST_ARENA; file >= 0 && size >= SMALLEST_ARENA; size /= 2)
        if (map_arena(size)) return OK;
    say("cannot map the device's memory: %s; raise the limits of `ulimit -v` and `ulimit -n`", strerror(errno));
    return NO_MEMORY;
}

bool in_arena(address at) { return at - arena < arena_size; }

char *arena_bytes(address at) { return hidden + (at - arena); }

static address first_gap(address from, size_t size, size_t alignment) {
    for (address at = round_up(from, alignment); at + size <= arena + arena_size;) {
        const struct range *obstacle = ranges_overlap(&taken, at, size);
        if (!obstacle) return at;
        at = round_up(obstacle->start + obstacle->size, alignment);
    }
    return 0;
}

address arena_take(size_t size, size_t alignment) {
    if (size >= arena_size || alignment >= arena_size) return 0;
    trap_host_touches(arena, arena_size);
    /* A page that belongs to nothing follows each range, so a small overrun never lands in a neighbour. */
    size = round_up(size, page_size()) + page_size();
    if (alignment < page_size()) alignment = page_size();
    address at = last_freed;
    last_freed = 0;
    if (!at || at % alignment || at + size > arena + arena_size || ranges_overlap(&taken, at, size)) {
        at = first_gap(cursor, size, alignment);
        if (!at) at = first_gap(arena, size, alignment);
        if (!at) return 0;
        cursor = at + size + (taken.count < FEW ? MIN((size_t)ROOM, arena_size / FEW / 8) : 0);
    }
    ranges_insert(&taken, at, size, NULL);
    return at;
}

void arena_give_back(address start) {
    size_t size = ranges_remove(&taken, start);
    fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)(start - arena), (off_t)size);
    last_freed = start;
}

static status show(address at, int source, size_t offset, size_t size) {
    void *view = mmap(arena_bytes(at), size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, source, (off_t)offset);
    if (view == MAP_FAILED) return NO_MEMORY;
    madvise(view, size, MADV_DONTDUMP);
    return OK;
}

status arena_alias(address at, address source, size_t size) { return show(at, file, source - arena, size); }

struct share arena_share(address at, size_t size) { return (struct share){getpid(), file, at - arena, size}; }

status arena_import(address at, struct share share) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", share.process, share.file);
    int theirs = open(path, O_RDWR | O_CLOEXEC);
    if (theirs < 0) return BAD_HANDLE;
    status error = show(at, theirs, share.offset, share.size);
    close(theirs);
    return error;
}
