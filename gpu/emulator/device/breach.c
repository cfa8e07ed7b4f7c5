/* Tells the user what went wrong. A breach aborts, since a returned error can be swallowed. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "device.h"

const char speaker[] = "";

static void report(enum rule rule, const char *format, va_list arguments) {
    char number[12];
    snprintf(number, sizeof number, "%d", rule);
    say_breach(number, current_call, format, arguments);
}

status breach(enum rule rule, status error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(rule, format, arguments);
    va_end(arguments);
    if (!settings.breach_returns) abort();
    return error;
}

void fatal_breach(enum rule rule, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(rule, format, arguments);
    va_end(arguments);
    abort();
}

static struct sigaction previous;
static address trap_start;
static size_t trap_size;

static void on_fault(int number, siginfo_t *info, void *machine) {
    address at = (address)info->si_addr;
    bool from_kernel = info->si_code > 0;
    if (from_kernel && at - trap_start < trap_size) {
        say("rule %d: the host touched device memory at %#" PRIx64 "; %s", RULE_HOST_TOUCH, at,
            in_stream ? "a twin reaches it through canele_emulator_translate" : "copy it with the driver");
        abort();
    }
    if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
        /* A fault comes again when the instruction is retried; a signal that was sent does not. */
        sigaction(number, &previous, NULL);
        if (!from_kernel) raise(number);
    } else if (previous.sa_flags & SA_SIGINFO) {
        previous.sa_sigaction(number, info, machine);
    } else {
        previous.sa_handler(number);
    }
}

void trap_host_touches(address start, size_t size) {
    if (!settings.signal || trap_size) return;
    trap_start = start;
    trap_size = size;
    sigaction(SIGSEGV, NULL, &previous);
    struct sigaction action = previous;
    action.sa_sigaction = on_fault;
    action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, NULL);
}
