/* What the entry points and the checker share. */
#pragma once

#include <stdbool.h>

#pragma GCC visibility push(default)
#include "../include/hip/hiprtc.h"
#pragma GCC visibility pop

struct _hiprtcProgram {
    char *name, *code, log[512];
    char *text; /* the headers and then the source, each followed by a form feed */
    char *header_names; /* each between new lines */
};

/* Each is false if it has found a fault, which is then in the log. */
bool read_option(hiprtcProgram program, const char *option, const char **architecture);
bool read_source(hiprtcProgram program);
