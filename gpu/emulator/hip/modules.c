/* Modules and launches. */
#include <ctype.h>
#include <string.h>

#include "../hiprtc/code_object.h"
#include "face.h"

static bool begins(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

static bool is_of_a_name(char letter) { return isalnum((unsigned char)letter) || letter == '_'; }

/* Macros are not expanded, so a kernel is any name that the source has, or any at all if it pastes names together.
 * Without C linkage a kernel's name is mangled. */
static bool declares(const char *source, const char *name) {
    if (!strstr(source, "__global__") || !*name) return false;
    if (begins(name, "_Z")) return true;
    if (!strstr(source, "\"C\"")) return false;
    for (const char *at = source; (at = strstr(at, name)); at++)
        if ((at == source || !is_of_a_name(at[-1])) && !is_of_a_name(at[strlen(name)])) return true;
    return strstr(source, "##");
}

/* A real code object or bundle is taken to have every kernel. */
static status load(void *handle, const char *image) {
    REQUIRE(handle && image);
    if (begins(image, CODE_OBJECT ARCHITECTURE "\n")) return module_load(handle, strchr(image, '\n'), declares);
    if (begins(image, CODE_OBJECT)) return hipErrorNoBinaryForGpu;
    return begins(image, "\177ELF") || begins(image, "__CLANG_OFFLOAD_BUNDLE__") ? module_load(handle, NULL, NULL) : BAD_IMAGE;
}

static status launch(hipFunction_t function, struct canele_emulator_launch shape, size_t shared, void **extra, struct stream *stream) {
    /* The threads along an axis are counted in 32 bits. */
    for (int axis = 0; axis < 3; axis++)
        if ((uint64_t)shape.grid[axis] * shape.block[axis] > UINT32_MAX) return hipErrorInvalidConfiguration;
    return function_launch(function, shape, shared, extra, HIP_LAUNCH_PARAM_END, stream);
}

IN_CONTEXT(hipModuleLoad(hipModule_t *module, const char *path), module_load_file(module, path, load))
IN_CONTEXT(hipModuleLoadData(hipModule_t *module, const void *image), load(module, image))
WITH_RUNTIME(hipModuleUnload(hipModule_t module), module_unload(module))
WITH_RUNTIME(hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name),
             module_function((void **)function, module, name))
ON_STREAM(hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                                unsigned block_y, unsigned block_z, unsigned shared, hipStream_t handle, void **parameters,
                                void **extra),
          launch(function, (struct canele_emulator_launch){{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, parameters},
                 shared, extra, stream))

int canele_emulator_begin_compilation(void) {
    LIST_ENTRY_AS("hiprtcCompileProgram");
    bool locked __attribute__((cleanup(leave))) = false;
    return enter(&entry, NEED_NOTHING, &locked);
}
