/* Modules and launches. */
#include <ctype.h>
#include <string.h>

#include "face.h"

static bool declares(const char *ptx, const char *name) {
    for (const char *at = ptx; (at = strstr(at, ".entry"));) {
        at += strlen(".entry");
        while (isspace((unsigned char)*at)) at++;
        if (strcspn(at, "({ \t\r\n") == strlen(name) && !strncmp(at, name, strlen(name))) return true;
    }
    return false;
}

/* A cubin or a fat binary has a zero among its first bytes, so any image can be read as a string. */
static status load(void *handle, const char *image) {
    REQUIRE(handle && image);
    return module_load(handle, strstr(image, ".version") && strstr(image, ".target") ? image : NULL, declares);
}

CUresult cuModuleLoad(CUmodule *handle, const char *path) {
    ENTER(NEED_CONTEXT);
    return module_load_file(handle, path, load);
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
    return module_unload(handle);
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode *mode) {
    ENTER(NEED_DRIVER);
    return ANSWER(mode, CU_MODULE_EAGER_LOADING);
}

/* ---- Functions ---- */

CUresult cuModuleGetFunction(CUfunction *handle, CUmodule module, const char *name) {
    ENTER(NEED_DRIVER);
    return module_function((void **)handle, module, name);
}

/* Opens an entry point whose subject is the function that `handle` names. */
#define ENTER_FUNCTION() \
    ENTER(NEED_DRIVER); \
    struct function *function; \
    TRY(handle_get(FUNCTION, handle, &function))

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction handle) {
    ENTER_FUNCTION();
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return ANSWER(value, THREADS_PER_BLOCK);
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return ANSWER(value, function->most_shared);
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return ANSWER(value, function->carveout);
    default: return ANSWER(value, 0);
    }
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
    ENTER_FUNCTION();
    bool is_carveout = attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
    REQUIRE(is_carveout || attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    REQUIRE(value >= -1 && value <= SHARED_PER_MULTIPROCESSOR);
    *(is_carveout ? &function->carveout : &function->most_shared) = value;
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

static status launch(const CUlaunchConfig *config, CUfunction function, void **parameters, void **extra) {
    struct stream *stream;
    TRY(stream_get(config->hStream, &stream));
    struct canele_emulator_launch shape = {
        .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
        .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
        .parameters = parameters,
    };
    return function_launch(function, shape, config->sharedMemBytes, extra, CU_LAUNCH_PARAM_END, stream);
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
