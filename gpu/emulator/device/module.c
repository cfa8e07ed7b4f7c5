/* Modules. One is only the names of its kernels: what runs is the twin of that name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"

static void destroy(void *object) {
    struct module *module = object;
    for (struct function *function; (function = module->functions); free(function)) {
        module->functions = function->next;
        handle_close(function->handle);
    }
    free(module);
}

status module_load(void **handle, const char *text, bool (*declares)(const char *text, const char *name)) {
    struct context *context = context_current();
    wait_unannounced(context, false);
    TRY(context_check(context));
    struct module *module = make(sizeof *module + (text ? strlen(text) + 1 : 0));
    module->context = context;
    if (text) {
        module->declares = declares;
        strcpy(module->text, text);
    }
    counters.modules++;
    *handle = module->handle = handle_open(MODULE, module, context, destroy);
    return OK;
}

status module_load_file(void *handle, const char *path, status (*load)(void *handle, const char *image)) {
    REQUIRE(path);
    FILE *file = fopen(path, "re");
    if (!file) return NO_FILE;
    char *text = NULL;
    size_t size;
    status result = getdelim(&text, &size, '\0', file) > 0 ? load(handle, text) : BAD_IMAGE;
    free(text);
    fclose(file);
    return result;
}

status module_unload(const void *handle) {
    struct module *module;
    TRY(handle_get(MODULE, handle, &module));
    wait_unannounced(module->context, false);
    handle_close(handle);
    return OK;
}

status module_function(void **handle, const void *module_handle, const char *name) {
    struct module *module;
    TRY(handle_get(MODULE, module_handle, &module));
    REQUIRE(handle && name);
    if (module->declares && !module->declares(module->text, name)) return NOT_FOUND;
    struct function *function = module->functions;
    while (function && strcmp(function->name, name)) function = function->next;
    if (!function) {
        function = make(sizeof *function + strlen(name) + 1);
        function->next = module->functions;
        function->module = module;
        function->most_shared = SHARED_PER_BLOCK;
        strcpy(function->name, name);
        function->handle = handle_open(FUNCTION, function, NULL, NULL);
        module->functions = function;
    }
    *handle = function->handle;
    return OK;
}

static bool fits(const unsigned grid[3], const unsigned block[3]) {
    return grid[0] && grid[0] <= INT32_MAX && grid[1] && grid[1] <= GRID_HEIGHT && grid[2] && grid[2] <= GRID_HEIGHT &&
           block[0] && block[1] && block[2] && block[2] <= BLOCK_DEPTH &&
           (uint64_t)block[0] * block[1] <= THREADS_PER_BLOCK / block[2];
}

/* The keys of `extra` that CUDA and HIP share. */
enum { PACKED_POINTER = 1, PACKED_SIZE = 2 };

status function_launch(const void *handle, struct canele_emulator_launch shape, size_t shared, void **extra,
                       const void *end, struct stream *stream) {
    struct function *function;
    TRY(handle_get(FUNCTION, handle, &function));
    struct context *own = function->module->context;
    if (own != stream->context) {
        return breach(RULE_FOREIGN_HANDLE, BAD_HANDLE,
                      "`%s` is of context %p (device %d) and the stream of context %p (device %d); load its module "
                      "in the stream's context",
                      function->name, (void *)own, own->device, (void *)stream->context, stream->context->device);
    }
    REQUIRE(fits(shape.grid, shape.block) && (int64_t)shared <= function->most_shared && !(shape.parameters && extra));
    const char *packed = NULL;
    size_t packed_size = 0;
    for (; extra && extra[0] != end; extra += 2) {
        uintptr_t key = (uintptr_t)extra[0];
        REQUIRE((key == PACKED_POINTER || key == PACKED_SIZE) && extra[1]);
        if (key == PACKED_POINTER) packed = extra[1];
        else packed_size = *(size_t *)extra[1];
    }
    return kernel_launch(function->name, shape, packed, packed_size, stream);
}
