/* Loads the real library, and makes it run where there is no Omni-Path card. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "layer.h"

struct real real;

/* Even for shared memory alone, the library wants to see a card's device file and its folder in sysfs. It only asks
 * whether they exist, so a folder that every machine has can stand for both. */
static int stat_with_a_card(const char *path, struct stat *status) {
    return stat(!strcmp(path, "/dev/hfi1_0") ? "/" : path, status);
}

/* What a library that was built before glibc 2.33 calls. */
static int xstat_with_a_card(int version, const char *path, struct stat *status) {
    (void)version;
    return stat_with_a_card(path, status);
}

/* An entry of a library's dynamic section, or 0. glibc has made the addresses among them absolute. */
static uintptr_t entry(const struct link_map *library, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *each = library->l_ld; each->d_tag != DT_NULL; each++)
        if (each->d_tag == tag) return each->d_un.d_val;
    return 0;
}

/* Sends the library's own calls of `name` to `function`. Nothing else in the process is affected. */
static void redirect(const struct link_map *library, const char *name, void *function) {
    const ElfW(Sym) *symbols = (void *)entry(library, DT_SYMTAB);
    const char *names = (void *)entry(library, DT_STRTAB);
    const ElfW(Sxword) tables[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    uintptr_t page = (uintptr_t)getpagesize();
    for (size_t table = 0; table < LENGTH(tables); table++) {
        const ElfW(Rela) *slots = (void *)entry(library, tables[table][0]);
        for (size_t i = 0; i < entry(library, tables[table][1]) / sizeof *slots; i++) {
            if (strcmp(names + symbols[ELF64_R_SYM(slots[i].r_info)].st_name, name)) continue;
            uintptr_t at = library->l_addr + slots[i].r_offset;
            if (!mprotect((void *)(at - at % page), page, PROT_READ | PROT_WRITE)) *(void **)at = function;
        }
    }
}

static bool is_loaded;

static void load(void) {
    setenv("HFI_SYSFS_PATH", "/", true);
    setenv("PSM2_DEVICES", "self,shm", true);
    /* It aborts where the kernel denies cross-memory attach, as many do to ordinary users. */
    setenv("PSM2_KASSIST_MODE", "none", false);
    void *library = open_beneath("CANELE_EMULATOR_PSM2_LIBRARY", "libpsm2.so.2");
    struct link_map *map;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map)) return;
#define FIND(name) \
    if (!(real.name = dlsym(library, "psm2_" #name))) return say("%s is not PSM2: it has no psm2_" #name, map->l_name);
    REAL_CALLS(FIND)
    redirect(map, "stat", stat_with_a_card);
    redirect(map, "__xstat", xstat_with_a_card);
    is_loaded = true;
}

bool load_real(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded;
}
