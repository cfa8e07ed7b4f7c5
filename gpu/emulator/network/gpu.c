/* Finds the emulated GPU, if the process has loaded it. A layer never loads it. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include "network.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static __typeof__(canele_emulator_nic_find) *nic_find;
static __typeof__(canele_emulator_nic_read) *nic_read;
static __typeof__(canele_emulator_nic_write) *nic_write;

static int count_loads(struct dl_phdr_info *library, size_t size, void *loads) {
    (void)size;
    *(unsigned long long *)loads = library->dlpi_adds;
    return 1;
}

/* A search goes through the file system, so it is repeated only once another library has been loaded. */
static bool is_loaded(void) {
    static unsigned long long searched_at;
    pthread_mutex_lock(&mutex);
    unsigned long long loads = searched_at;
    if (!nic_find) dl_iterate_phdr(count_loads, &loads);
    void *driver = loads == searched_at ? NULL : dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    searched_at = loads;
    if (driver) {
        nic_find = dlsym(driver, "canele_emulator_nic_find");
        nic_read = dlsym(driver, "canele_emulator_nic_read");
        nic_write = dlsym(driver, "canele_emulator_nic_write");
    }
    bool found = nic_find;
    pthread_mutex_unlock(&mutex);
    return found;
}

struct canele_emulator_memory gpu_find(const void *at, size_t bytes) {
    return is_loaded() ? nic_find((uint64_t)at, bytes) : (struct canele_emulator_memory){CANELE_EMULATOR_HOST, 0, 0};
}

void gpu_read(uint64_t allocation, const void *at, void *to, size_t bytes) { nic_read(allocation, (uint64_t)at, to, bytes); }

void gpu_write(uint64_t allocation, const void *at, const void *from, size_t bytes) {
    nic_write(allocation, (uint64_t)at, from, bytes);
}
