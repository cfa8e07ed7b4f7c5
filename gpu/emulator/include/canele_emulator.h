/* What the emulated GPU exports beyond the vendor's interface.
 *
 * A program that also runs on real GPUs finds these functions in libcuda.so.1 or libamdhip64.so.N with dlsym:
 * a real driver has none of them. Results of type int are the driver's codes, with 0 for success. */
#ifndef CANELE_EMULATOR_H
#define CANELE_EMULATOR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One launch of a kernel. `parameters` points at a copy of each parameter, taken at the launch. */
struct canele_emulator_launch {
    unsigned grid[3];
    unsigned block[3];
    void *const *parameters;
};

/* A kernel's host twin. It is called once per launch, when the stream gets there, and does the work of every
 * thread. It may call canele_emulator_translate and nothing else of the driver. */
typedef void canele_emulator_twin(const struct canele_emulator_launch *launch);

/* Makes `twin` run for the kernel called `name`, whose `count` parameters have the given sizes in bytes. */
int canele_emulator_register_kernel(const char *name, canele_emulator_twin *twin, const size_t *sizes,
                                    size_t count);

/* Where a twin finds `bytes` bytes at a device address, until it returns. The kernel must be able to reach
 * them all, and the address must be a multiple of `alignment`. If not, the process aborts; under
 * CANELE_EMULATOR_ON_BREACH=error the result is null, and the twin should return. */
void *canele_emulator_translate(uint64_t address, size_t bytes, size_t alignment);

/* Launches a kernel that runs until `*release`, in any host memory, is not 0. A null `stream` is the current
 * context's legacy stream. `*release` must stay valid until the stream has been waited for. */
int canele_emulator_park(void *stream, const volatile uint32_t *release);

/* Makes a stream say, or no longer say, that it is being captured into a graph. Its work runs all the same. */
int canele_emulator_feign_capture(void *stream, int feigns);

/* An emulated network reaches device memory through the next three, as a NIC does: with no context, and in no
 * stream's order. */

/* What a NIC finds at a range of addresses. */
struct canele_emulator_memory {
    enum { CANELE_EMULATOR_HOST, CANELE_EMULATOR_DEVICE, CANELE_EMULATOR_MANAGED } kind;
    int device;          /* 0 for host memory */
    uint64_t allocation; /* its buffer id, which no later allocation has; 0 for host memory */
};

/* Aborts if the range has device addresses, yet is not inside one live allocation. */
struct canele_emulator_memory canele_emulator_nic_find(uint64_t address, size_t bytes);

/* Copy bytes out of, and into, the device memory that canele_emulator_nic_find called `allocation`. They abort if
 * it has been freed, or if work on those bytes is still queued. With a null `to` or `from`, they only check. */
void canele_emulator_nic_read(uint64_t allocation, uint64_t address, void *to, size_t bytes);
void canele_emulator_nic_write(uint64_t allocation, uint64_t address, const void *from, size_t bytes);

/* The value of a counter, or -1 if there is none of that name. */
int64_t canele_emulator_counter(const char *name);

/* Sets the counters to 0, and `in_flight.peak` to what is in flight. Those of what is live are kept. */
void canele_emulator_reset_counters(void);

/* Makes every later call of an entry point return `error`, or work again if `error` is 0. */
int canele_emulator_fail(const char *call, int error);

#ifdef __cplusplus
}
#endif
#endif
