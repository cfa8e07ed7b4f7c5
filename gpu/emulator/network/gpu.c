/* Finds the emulated GPU, if the process has loaded it. A layer never loads it. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include "network.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static __typeof__(canele_emulator_nic_find) *nic_find;
static __typeof__(canele_emulator_nic_read) *nic_read;
static __typeof__(canele_emulator_nic_write) *nic_write;
static bool is_hip;

static int count_loads(struct dl_phdr_info *library, size_t size, void *loads) {
    (void)size;
    *(unsigned long long *)loads = library->dlpi_adds;
    return 1;
}

static void search(void) {
    static const char *const names[] = {"libcuda.so.1", "libamdhip64.so.5", "libamdhip64.so.6", "libamdhip64.so.7"};
    for (size_t i = 0; !nic_find && i < LENGTH(names); i++) {
        void *driver = dlopen(names[i], RTLD_LAZY | RTLD_NOLOAD);
        if (!driver) continue;
        nic_find = dlsym(driver, "canele_emulator_nic_find");
        nic_read = dlsym(driver, "canele_emulator_nic_read");
        nic_write = dlsym(driver, "canele_emulator_nic_write");
        is_hip = i > 0;
    }
}

/* A search goes through the file system, so it is repeated only once another library has been loaded. */
static bool is_loaded(void) {
    static unsigned long long searched_at;
    pthread_mutex_lock(&mutex);
    unsigned long long loads = searched_at;
    if (!nic_find) dl_iterate_phdr(count_loads, &loads);
    if (loads != searched_at) search();
    searched_at = loads;
    bool found = nic_find;
    pthread_mutex_unlock(&mutex);
    return found;
}

bool gpu_is_hip(void) { return is_loaded() && is_hip; }

struct canele_emulator_memory gpu_find(const void *at, size_t bytes) {
    return is_loaded() ? nic_find((uint64_t)at, bytes) : (struct canele_emulator_memory){CANELE_EMULATOR_HOST, 0, 0};
}

void gpu_read(uint64_t allocation, const void *at, void *to, size_t bytes) { nic_read(allocation, (uint64_t)at, to, bytes); }

void gpu_write(uint64_t allocation, const void *at, const void *from, size_t bytes) {
    nic_write(allocation, (uint64_t)at, from, bytes);
}
