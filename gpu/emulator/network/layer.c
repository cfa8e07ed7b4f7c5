/* How a layer reports a breach, and finds the real library beneath it. */
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>

#include "network.h"

void breach(const char *rule, const char *call, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say_breach(rule, call, format, arguments);
    va_end(arguments);
    abort();
}

static bool is_this_layer(void *library) {
    struct link_map *opened, *own;
    Dl_info place;
    return !dlinfo(library, RTLD_DI_LINKMAP, &opened) && dladdr1(speaker, &place, (void **)&own, RTLD_DL_LINKMAP) && opened == own;
}

void *open_beneath(const char *variable_name, const char *name) {
    if (variable(variable_name)) name = variable(variable_name);
    /* PSM, which some builds of these libraries load, would take the program's signals. */
    setenv("IPATH_NO_BACKTRACE", "1", false);
    /* A program may be linked with the layer. The real library's calls to itself must not come to the layer then. */
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
    if (library && !is_this_layer(library)) return library;
    say("the real library, which carries the traffic, cannot be loaded: %s; install it, or set %s to its path",
        library ? "that name leads to the layer itself" : dlerror(), variable_name);
    return NULL;
}
