/* What the device and the layers of the networks share. Each library has its own copy of these functions. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define PRINTF(at) __attribute__((format(printf, at, at + 1)))
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

enum { MAX_DEVICES = 16 };

/* The library defines it: "" for the device, or a network's name, such as "cxi". */
extern const char speaker[];

/* Prints `canele emulator: SPEAKER: ...`. */
PRINTF(1) void say(const char *format, ...);
/* Prints `canele emulator: SPEAKER rule RULE: CALL: ...`. */
void say_breach(const char *rule, const char *call, const char *format, va_list arguments);

/* Zeroed memory for the emulator's own records. Aborts if there is none. */
void *make(size_t bytes);
void *grow(void *array, size_t bytes);

/* The value of a variable, or null if it is unset or empty. */
const char *variable(const char *name);
/* Ends the process with status 2, as the next two do for a bad value. */
_Noreturn void refuse_variable(const char *name, const char *allowed);
uint64_t number_variable(const char *name, uint64_t usual, uint64_t least, uint64_t most);
/* The place of the value among `words`, which end in null and begin with the default. */
int choice_variable(const char *name, const char *const *words);
/* Reads digits at `*text` and moves past them. */
bool read_number(char **text, uint64_t *value);

/* The next of the numbers that CANELE_EMULATOR_SEED gives. */
uint64_t random_below(uint64_t bound);

static inline size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

uint64_t now_ns(void);
size_t page_size(void);
/* Whether the process has every page of a range that is not empty. */
bool is_mapped(const void *start, size_t size);
/* Starts a detached thread that takes none of the program's signals. False if it cannot. */
bool start_thread(void *(*run)(void *));
