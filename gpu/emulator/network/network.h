/* What the layers of the emulated networks share. Each has its own copy of these functions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../include/canele_emulator.h"

#define EXPORT __attribute__((visibility("default")))
#define PRINTF(at) __attribute__((format(printf, at, at + 1)))
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

/* The layer defines it: "cxi", for one. */
extern const char network_name[];

/* ---- layer.c ---- */

/* Prints `canele emulator: NETWORK: ...`. */
PRINTF(1) void say(const char *format, ...);
/* Prints `canele emulator: NETWORK rule RULE: CALL: ...`, and aborts. */
PRINTF(3) _Noreturn void breach(const char *rule, const char *call, const char *format, ...);
/* Zeroed memory. Aborts if there is none. */
void *make(size_t bytes);
/* The value of a variable, or the place of its value among `words`, which end in null and begin with the default.
 * A bad value ends the process with status 2. */
uint64_t number_variable(const char *name, uint64_t usual, uint64_t least, uint64_t most);
int choice_variable(const char *name, const char *const *words);
/* The next of the numbers that CANELE_EMULATOR_SEED gives. */
uint64_t random_below(uint64_t bound);
/* Opens the real library: the one that `variable` names, or else `name`. If it cannot, it says why and gives null. */
void *open_beneath(const char *variable, const char *name);

/* ---- gpu.c ---- */

/* canele_emulator_nic_find and its kin. In a process without the emulated GPU, all memory is the host's. */
struct canele_emulator_memory gpu_find(const void *at, size_t bytes);
void gpu_read(uint64_t allocation, const void *at, void *to, size_t bytes);
void gpu_write(uint64_t allocation, const void *at, const void *from, size_t bytes);
