/* What the layers of the emulated networks share. Each has its own copy of these functions. */
#pragma once

#include "../common/common.h"
#include "../include/canele_emulator.h"

/* ---- layer.c ---- */

/* Prints `canele emulator: NETWORK rule RULE: CALL: ...`, and aborts. */
PRINTF(3) _Noreturn void breach(const char *rule, const char *call, const char *format, ...);
/* Opens the real library: the one that `variable` names, or else `name`. If it cannot, it says why and gives null. */
void *open_beneath(const char *variable, const char *name);

/* ---- gpu.c ---- */

/* canele_emulator_nic_find and its kin. In a process without the emulated GPU, all memory is the host's. */
struct canele_emulator_memory gpu_find(const void *at, size_t bytes);
void gpu_read(uint64_t allocation, const void *at, void *to, size_t bytes);
void gpu_write(uint64_t allocation, const void *at, const void *from, size_t bytes);
/* Whether it has its HIP face. */
bool gpu_is_hip(void);
