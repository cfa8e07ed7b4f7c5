/* Modules and launches. A module is only the names of its kernels: what runs is the twin of that name. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "face.h"

struct module {
    void *handle;
    struct context *context;
    struct function *functions;
    char ptx[]; /* empty if the image is anything else */
};

struct function {
    struct function *next;
    void *handle;
    struct module *module;
    int attributes[CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT + 1];
    char name[];
};

static void destroy(void *object) {
    struct module *module = object;
    for (struct function *function; (function = module->functions); free(function)) {
        module->functions = function->next;
        handle_close(function->handle);
    }
    free(module);
}

/* A cubin or a fat binary has a zero among its first bytes, so any image can be read as a string. */
static status load(CUmodule *handle, const char *image) {
    REQUIRE(handle && image);
    struct context *context = context_current();
    wait_unannounced(context, false);
    TRY(context_check(context));
    const char *ptx = strstr(image, ".version") && strstr(image, ".target") ? image : "";
    struct module *module = make(sizeof *module + strlen(ptx) + 1);
    module->context = context;
    strcpy(module->ptx, ptx);
    counters.modules++;
    *handle = module->handle = handle_open(MODULE, module, context, destroy);
    return OK;
}

CUresult cuModuleLoad(CUmodule *handle, const char *path) {
    ENTER(NEED_CONTEXT);
    REQUIRE(path);
    FILE *file = fopen(path, "re");
    if (!file) return CUDA_ERROR_FILE_NOT_FOUND;
    char *text = NULL;
    size_t size;
    status result = getdelim(&text, &size, '\0', file) > 0 ? load(handle, text) : CUDA_ERROR_INVALID_IMAGE;
    free(text);
    fclose(file);
    return result;
}

CUresult cuModuleLoadData(CUmodule *handle, const void *image) {
    ENTER(NEED_CONTEXT);
    return load(handle, image);
}

CUresult cuModuleLoadFatBinary(CUmodule *handle, const void *image) {
    ENTER(NEED_CONTEXT);
    return load(handle, image);
}

CUresult cuModuleLoadDataEx(CUmodule *handle, const void *image, unsigned count, CUjit_option *options, void **values) {
    ENTER(NEED_CONTEXT);
    REQUIRE(!count || (options && values));
    /* Nothing is compiled, so the logs are empty. */
    for (unsigned i = 0; i < count; i++) {
        bool is_log = options[i] == CU_JIT_INFO_LOG_BUFFER || options[i] == CU_JIT_ERROR_LOG_BUFFER;
        for (unsigned size = 0; is_log && values[i] && size < count; size++) {
            if (options[size] != options[i] + 1 || !values[size]) continue;
            *(char *)values[i] = '\0';
            values[size] = NULL;
        }
    }
    return load(handle, image);
}

CUresult cuModuleUnload(CUmodule handle) {
    ENTER(NEED_DRIVER);
    struct module *module;
    TRY(handle_get(MODULE, handle, &module));
    wait_unannounced(module->context, false);
    handle_close(handle);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode *mode) {
    ENTER(NEED_DRIVER);
    return ANSWER(mode, CU_MODULE_EAGER_LOADING);
}

/* ---- Functions ---- */

static bool declares(const char *ptx, const char *name) {
    for (const char *at = ptx; (at = strstr(at, ".entry"));) {
        at += strlen(".entry");
        while (isspace((unsigned char)*at)) at++;
        if (strcspn(at, "({ \t\r\n") == strlen(name) && !strncmp(at, name, strlen(name))) return true;
    }
    return false;
}

CUresult cuModuleGetFunction(CUfunction *handle, CUmodule module_handle, const char *name) {
    ENTER(NEED_DRIVER);
    struct module *module;
    TRY(handle_get(MODULE, module_handle, &module));
    REQUIRE(handle && name);
    if (*module->ptx && !declares(module->ptx, name)) return CUDA_ERROR_NOT_FOUND;
    struct function *function = module->functions;
    while (function && strcmp(function->name, name)) function = function->next;
    if (!function) {
        function = make(sizeof *function + strlen(name) + 1);
        function->next = module->functions;
        function->module = module;
        function->attributes[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = THREADS_PER_BLOCK;
        function->attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = SHARED_PER_BLOCK;
        strcpy(function->name, name);
        function->handle = handle_open(FUNCTION, function, NULL, NULL);
        module->functions = function;
    }
    *handle = function->handle;
    return CUDA_SUCCESS;
}

/* Opens an entry point whose subject is the function that `handle` names. */
#define ENTER_FUNCTION() \
    ENTER(NEED_DRIVER); \
    struct function *function; \
    TRY(handle_get(FUNCTION, handle, &function))

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction handle) {
    ENTER_FUNCTION();
    return ANSWER(value, attribute < LENGTH(function->attributes) ? function->attributes[attribute] : 0);
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
    ENTER_FUNCTION();
    REQUIRE(attribute >= CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && attribute < LENGTH(function->attributes));
    REQUIRE(value >= -1 && value <= SHARED_PER_MULTIPROCESSOR);
    function->attributes[attribute] = value;
    return CUDA_SUCCESS;
}

CUresult cuFuncSetCacheConfig(CUfunction handle, CUfunc_cache preference) {
    ENTER_FUNCTION();
    REQUIRE(preference <= CU_FUNC_CACHE_PREFER_EQUAL);
    return CUDA_SUCCESS;
}

CUresult cuFuncGetModule(CUmodule *module, CUfunction handle) {
    ENTER_FUNCTION();
    return ANSWER(module, function->module->handle);
}

EXPORT CUresult cuFuncGetName(const char **name, CUfunction handle) {
    ENTER_FUNCTION();
    return ANSWER(name, function->name);
}

static int resident_blocks(int threads, size_t shared) {
    int blocks = MIN(THREADS_PER_MULTIPROCESSOR / threads, BLOCKS_PER_MULTIPROCESSOR);
    return shared ? MIN(blocks, (int)(SHARED_PER_MULTIPROCESSOR / shared)) : blocks;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction handle, int threads, size_t shared) {
    ENTER_FUNCTION();
    REQUIRE(threads > 0);
    return ANSWER(blocks, resident_blocks(threads, shared));
}

CUresult cuOccupancyMaxPotentialBlockSize(int *blocks, int *threads, CUfunction handle, size_t (*shared_for)(int),
                                          size_t shared, int most_threads) {
    ENTER_FUNCTION();
    REQUIRE(most_threads >= 0);
    TRY(ANSWER(threads, most_threads ? MIN(most_threads, THREADS_PER_BLOCK) : THREADS_PER_BLOCK));
    return ANSWER(blocks, MULTIPROCESSORS * resident_blocks(*threads, shared_for ? shared_for(*threads) : shared));
}

/* ---- Launches ---- */

static bool fits(const CUlaunchConfig *c, const struct function *function) {
    return c->gridDimX && c->gridDimX <= INT32_MAX && c->gridDimY && c->gridDimY <= GRID_HEIGHT && c->gridDimZ &&
           c->gridDimZ <= GRID_HEIGHT && c->blockDimX && c->blockDimY && c->blockDimZ && c->blockDimZ <= BLOCK_DEPTH &&
           (uint64_t)c->blockDimX * c->blockDimY <= THREADS_PER_BLOCK / c->blockDimZ &&
           (int64_t)c->sharedMemBytes <= function->attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES];
}

static status launch(const CUlaunchConfig *config, CUfunction handle, void **parameters, void **extra) {
    struct function *function;
    struct stream *stream;
    TRY(handle_get(FUNCTION, handle, &function));
    TRY(stream_get(config->hStream, &stream));
    struct context *own = function->module->context;
    if (own != stream->context) {
        return breach(RULE_FOREIGN_HANDLE, BAD_HANDLE,
                      "`%s` is of context %p (device %d) and the stream of context %p (device %d); load its module "
                      "in the stream's context",
                      function->name, (void *)own, own->device, (void *)stream->context, stream->context->device);
    }
    REQUIRE(fits(config, function) && !(parameters && extra));
    const char *packed = NULL;
    size_t packed_size = 0;
    for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        REQUIRE(extra[1] && (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER || extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE));
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) packed = extra[1];
        else packed_size = *(size_t *)extra[1];
    }
    struct canele_emulator_launch shape = {
        .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
        .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
        .parameters = parameters,
    };
    return kernel_launch(function->name, shape, packed, packed_size, stream);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void **parameters,
                        void **extra) {
    ENTER(NEED_CONTEXT_FOR_WORK);
    CUlaunchConfig config = {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream, NULL, 0};
    return launch(&config, function, parameters, extra);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters, void **extra) {
    ENTER(NEED_CONTEXT_FOR_WORK);
    REQUIRE(config);
    return config->numAttrs ? NOT_SUPPORTED : launch(config, function, parameters, extra);
}
