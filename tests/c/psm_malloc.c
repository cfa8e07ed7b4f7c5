/* A preload for Debian's PSM 3.3. With shared memory alone, its psm_ep_open makes an aligned store to a field that is
 * 8 bytes off in its block of 1,208. So that block is moved by 8. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 1208, SHIFT = 8 };

void *__libc_malloc(size_t bytes);
void __libc_free(void *start);

void *malloc(size_t bytes) {
    /* Only PSM's own: the rest of the process counts on the usual alignment. */
    Dl_info caller;
    if (bytes != BLOCK || !dladdr(__builtin_return_address(0), &caller) || !strstr(caller.dli_fname, "libpsm_infinipath"))
        return __libc_malloc(bytes);
    char *start = __libc_malloc(bytes + SHIFT);
    return start ? start + SHIFT : NULL;
}

void free(void *start) { __libc_free((void *)((uintptr_t)start & ~(uintptr_t)SHIFT)); }
