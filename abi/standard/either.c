/* Chooses the ABI of a process that Canele is swapped into.
 *
 * Both ABIs have the same names, and what is preloaded comes before whatever a program was linked with. So this
 * library, which is preloaded first, waits for the first call: an interpreter has by then loaded the module that
 * uses MPI. The process has the standard ABI if anything in it was linked with libmpi_abi.so.1. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HIDDEN __attribute__((visibility("hidden")))

static const char MPICH[] = "libmpi.so.12", STANDARD[] = "libmpi_abi.so.1";

/* One for each function of jumps.S, and a last with no name. */
extern HIDDEN struct slot {
    void *target;
    const char *name;
} slots[];

static int needs_standard(struct dl_phdr_info *object, size_t size, void *state) {
    (void)size, (void)state;
    const ElfW(Dyn) *dynamic = NULL;
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC) dynamic = (void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    if (!dynamic) return 0;

    ElfW(Addr) strings = 0;
    for (const ElfW(Dyn) *entry = dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_STRTAB) strings = entry->d_un.d_ptr;
    /* Not every loader has made this address absolute. */
    if (strings < object->dlpi_addr) strings += object->dlpi_addr;
    for (const ElfW(Dyn) *entry = dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED && !strcmp((char *)strings + entry->d_un.d_val, STANDARD)) return 1;
    return 0;
}

/* Threads that come here at once store the same addresses. */
HIDDEN void fill_slots(void) {
    const char *name = dl_iterate_phdr(needs_standard, NULL) ? STANDARD : MPICH;
    void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    for (struct slot *slot = slots; slot->name; slot++) {
        void *target = library ? dlsym(library, slot->name) : NULL;
        if (!target) {
            fprintf(stderr, "canele: another MPI's %s was loaded first; take it out of LD_PRELOAD\n", name);
            exit(1);
        }
        __atomic_store_n(&slot->target, target, __ATOMIC_RELAXED);
    }
}
