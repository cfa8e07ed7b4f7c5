/* Registrations of device memory, as the emulated Slingshot network counts them. For two ranks. */
#include <dlfcn.h>

#include "gpu_check.h"

static int64_t registrations(void) {
    void *layer = dlopen(getenv("CANELE_OFI_LIBRARY"), RTLD_LAZY | RTLD_NOLOAD);
    CHECK(layer != NULL);
    return ((int64_t (*)(void))dlsym(layer, "canele_emulator_device_registrations"))();
}

/* Sends from rank `from` to the other, and gives the registrations that it cost. */
static int64_t carry(struct end end, int from, int seed) {
    int64_t before = registrations();
    if (rank == from) load(end, seed), send(end);
    else wipe(end), receive(end);
    verify(end, seed);
    return registrations() - before;
}

static void a_buffer_is_registered_once_for_all_its_parts(void) {
    use_device(rank);
    struct end whole = end_of(DEVICE, DENSE, MIB), half = {whole.start + MIB / 4, MIB / 2, DENSE, type_of(DENSE, MIB / 2)};
    CHECK(carry(whole, 0, 0) == 1);
    /* The other way may need more access. */
    CHECK(carry(whole, 1, 1) <= 1);
    for (int seed = 2; seed < 10; seed++) CHECK(carry(seed % 3 ? whole : half, seed % 2, seed) == 0);
}

static void an_address_that_is_allocated_again_is_registered_again(void) {
    use_device(rank);
    int *first = NULL;
    for (int seed = 0; seed < 4; seed++) {
        struct end end = end_of(DEVICE, DENSE, MIB - seed % 2 * KIB);
        CHECK(!first || end.start == first);
        first = end.start;
        CHECK(carry(end, 0, seed) == 1);
        CHECK(carry(end, 0, seed + 10) == 0);
        CU(cuMemFree((CUdeviceptr)end.start));
    }
}

/* The provider says that it has room for 100. */
static void more_buffers_than_registrations(void) {
    enum { BUFFERS = 120 };
    use_device(0);
    struct end ends[BUFFERS];
    for (int n = 0; n < BUFFERS; n++) ends[n] = end_of(DEVICE, DENSE, 32 * KIB);
    for (int n = 0; n < 2 * BUFFERS; n++) carry(ends[n % BUFFERS], 0, n);
}

static void sparse_messages_use_their_blocks_again(void) {
    use_device(0);
    struct end end = end_of(DEVICE, VECTOR, MIB);
    int64_t later = 0;
    CHECK(carry(end, 0, 0) > 0);
    for (int seed = 1; seed < 9; seed++) later += carry(end, 0, seed);
    CHECK(later < 8);
}

MAIN(CASE(a_buffer_is_registered_once_for_all_its_parts), CASE(an_address_that_is_allocated_again_is_registered_again),
     CASE(more_buffers_than_registrations), CASE(sparse_messages_use_their_blocks_again))
