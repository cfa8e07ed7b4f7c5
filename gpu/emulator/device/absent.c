/* Makes an entry point absent, as it is from an older driver, by striking it from this library's own table
 * of dynamic symbols. Nothing less makes dlsym fail. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device.h"

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

void *own_symbol(const char *name) {
    Dl_info self, owner;
    if (!dladdr(&settings, &self)) return NULL;
    void *library = dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return NULL;
    void *symbol = dlsym(library, name);
    dlclose(library);
    return symbol && dladdr(symbol, &owner) && owner.dli_fbase == self.dli_fbase ? symbol : NULL;
}

static int protection_of(const void *place) {
    const char *base = (const char *)&__ehdr_start;
    const ElfW(Phdr) *segment = (const void *)(base + __ehdr_start.e_phoff);
    size_t offset = (size_t)((const char *)place - base);
    while (segment->p_type != PT_LOAD || offset - segment->p_vaddr >= segment->p_memsz) segment++;
    return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

void hide_symbol(const char *name) {
    void *function = own_symbol(name);
    Dl_info info;
    ElfW(Sym) *symbol;
    /* A function can have several names: each round strikes one. */
    while (function && dladdr1(function, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol) {
        char *page = (char *)((uintptr_t)symbol & -page_size());
        size_t length = (size_t)((char *)(symbol + 1) - page);
        int protection = protection_of(symbol);
        if (mprotect(page, length, protection | PROT_WRITE)) {
            say("cannot make %s absent: mprotect: %s; unset CANELE_EMULATOR_ABSENT", name, strerror(errno));
            _exit(2);
        }
        symbol->st_value = 0;
        symbol->st_size = 0;
        symbol->st_shndx = SHN_UNDEF;
        mprotect(page, length, protection);
    }
}
