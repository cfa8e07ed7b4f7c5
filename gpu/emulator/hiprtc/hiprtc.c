/* hipRTC without a compiler. It keeps a source that passes the checker as the code object, so that the module knows
 * the names of its kernels. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "code_object.h"
#include "program.h"

const char *hiprtcGetErrorString(hiprtcResult result) {
#define NAME(name) case name: return #name;
    switch (result) {
        NAME(HIPRTC_SUCCESS) NAME(HIPRTC_ERROR_OUT_OF_MEMORY) NAME(HIPRTC_ERROR_PROGRAM_CREATION_FAILURE)
        NAME(HIPRTC_ERROR_INVALID_INPUT) NAME(HIPRTC_ERROR_INVALID_PROGRAM) NAME(HIPRTC_ERROR_INVALID_OPTION)
        NAME(HIPRTC_ERROR_COMPILATION) NAME(HIPRTC_ERROR_INTERNAL_ERROR)
    }
    return "Invalid HIPRTC error code";
}

/* `first`, and then each of `count` strings and `last` with `end` after each. Null if there is no memory. */
static char *joined(const char *first, int count, const char **strings, const char *last, char end) {
    char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    if (!file) return NULL;
    fputs(first, file);
    for (int i = 0; i <= count; i++) fprintf(file, "%s%c", i < count ? strings[i] : last, end);
    fclose(file);
    return text;
}

hiprtcResult hiprtcCreateProgram(hiprtcProgram *made, const char *source, const char *name, int count,
                                 const char **headers, const char **names) {
    if (!made) return HIPRTC_ERROR_INVALID_PROGRAM;
    if (!source || !*source || count < 0 || (count && !(headers && names))) return HIPRTC_ERROR_INVALID_INPUT;
    for (int i = 0; i < count; i++)
        if (!headers[i] || !names[i]) return HIPRTC_ERROR_INVALID_INPUT;
    hiprtcProgram program = *made = calloc(1, sizeof *program);
    if (!program) return HIPRTC_ERROR_OUT_OF_MEMORY;
    program->name = strdup(name && *name ? name : "source");
    program->text = joined("", count, headers, source, '\f');
    program->header_names = joined("\n", count, names, "", '\n');
    if (program->name && program->text && program->header_names) return HIPRTC_SUCCESS;
    hiprtcDestroyProgram(made);
    return HIPRTC_ERROR_OUT_OF_MEMORY;
}

hiprtcResult hiprtcDestroyProgram(hiprtcProgram *program) {
    if (!program || !*program) return HIPRTC_ERROR_INVALID_INPUT;
    free((*program)->name);
    free((*program)->code);
    free((*program)->text);
    free((*program)->header_names);
    free(*program);
    *program = NULL;
    return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int count, const char **options) {
    int planted = canele_emulator_begin_compilation();
    if (planted) return planted;
    if (!program) return HIPRTC_ERROR_INVALID_PROGRAM;
    if (count < 0 || (count && !options)) return HIPRTC_ERROR_INVALID_INPUT;
    const char *architecture = ARCHITECTURE;
    free(program->code);
    program->code = NULL;
    program->log[0] = '\0';
    for (int i = 0; i < count; i++)
        if (!read_option(program, options[i] ?: "", &architecture)) return HIPRTC_ERROR_COMPILATION;
    if (!read_source(program)) return HIPRTC_ERROR_COMPILATION;
    char *code;
    if (asprintf(&code, CODE_OBJECT "%.*s\n%s", (int)strcspn(architecture, ":"), architecture, program->text) < 0)
        return HIPRTC_ERROR_OUT_OF_MEMORY;
    program->code = code;
    return HIPRTC_SUCCESS;
}

/* As AMD's, a log has no null at its end, and its size counts none. */
hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, size_t *size) {
    if (!program || !size) return HIPRTC_ERROR_INVALID_INPUT;
    *size = strlen(program->log);
    return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char *log) {
    if (!program || !log) return HIPRTC_ERROR_INVALID_INPUT;
    memcpy(log, program->log, strlen(program->log));
    return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t *size) {
    if (!program || !size) return HIPRTC_ERROR_INVALID_INPUT;
    *size = program->code ? strlen(program->code) + 1 : 0;
    return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetCode(hiprtcProgram program, char *code) {
    if (!program || !code) return HIPRTC_ERROR_INVALID_INPUT;
    if (program->code) strcpy(code, program->code);
    return HIPRTC_SUCCESS;
}
