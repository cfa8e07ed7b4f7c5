/* hipRTC without a compiler. It refuses what can be seen to be wrong in options and tokens, and keeps the source
 * as the code object, so that the module knows the names of its kernels. */
#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)
#include "../include/hip/hiprtc.h"
#pragma GCC visibility pop

#include "code_object.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

struct _hiprtcProgram {
    char *name, *code, log[512];
    char *text; /* the headers and then the source, each followed by a form feed */
    char *header_names; /* each between new lines */
};

static bool begins(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

/* Writes the log, and is false. */
#define REFUSE(format, ...) (snprintf(program->log, sizeof program->log, format "\n", __VA_ARGS__), false)

/* ---- Options ---- */

static bool read_option(hiprtcProgram program, const char *option, const char **architecture) {
    static const char *const of_clang[] = {
        "-O", "-D", "-U", "-I", "-W", "-w", "-f", "-g", "-m", "-std=", "--std=", "-X", "--gpu-max-threads-per-block=", "--save-temps",
    };
    static const char *const of_nvidia[] = {"-fmad", "-ftz", "-maxrregcount"};
    if (begins(option, "--offload-arch=") || begins(option, "--gpu-architecture=")) {
        *architecture = strchr(option, '=') + 1;
        return begins(*architecture, "gfx") || REFUSE("error: unsupported HIP gpu architecture: %s", *architecture);
    }
    bool known = *option != '-'; /* the value of the option before it */
    for (size_t i = 0; i < LENGTH(of_clang); i++) known |= begins(option, of_clang[i]);
    for (size_t i = 0; i < LENGTH(of_nvidia); i++) known &= !begins(option, of_nvidia[i]);
    return known || REFUSE("error: unknown argument: '%s'", option);
}

/* ---- The source ---- */

struct reader {
    char *at;
    int line, conditions, depth;
    char open[256]; /* the closing brackets that are due */
};

#define ERROR(format, ...) REFUSE("%s:%d: error: " format, program->name, reader->line, __VA_ARGS__)

/* Makes a comment white space. */
static bool read_comment(hiprtcProgram program, struct reader *reader) {
    char *end = reader->at[1] == '/' ? reader->at + strcspn(reader->at, "\n\f") : strstr(reader->at + 2, "*/");
    if (!end) return ERROR("%s", "unterminated /* comment");
    for (end += *end == '*' ? 2 : 0; reader->at < end; reader->at++) {
        if (*reader->at == '\n') reader->line++;
        else *reader->at = ' ';
    }
    return true;
}

static bool read_literal(hiprtcProgram program, struct reader *reader) {
    char quote = *reader->at++;
    for (; *reader->at != quote; reader->at += *reader->at == '\\' ? 2 : 1)
        if (*reader->at == '\n' || *reader->at == '\f' || !*reader->at) return ERROR("missing terminating %c character", quote);
    reader->at++;
    return true;
}

/* Conditions are not evaluated, so nothing under one is refused. There is no path of headers. */
static bool read_directive(hiprtcProgram program, struct reader *reader) {
    char *word = reader->at + 1 + strspn(reader->at + 1, " \t"), header[256], listed[260];
    reader->at = word + strspn(word, "#");
    if (begins(word, "if")) reader->conditions++;
    if (begins(word, "endif") && !reader->conditions--) return ERROR("%s", "#endif without #if");
    if (reader->conditions) return true;
    if (begins(word, "error")) return ERROR("%.*s", (int)strcspn(word, "\n\f"), word);
    if (sscanf(word, "include %*1[<\"]%255[^>\"\n]", header) != 1) return true;
    snprintf(listed, sizeof listed, "\n%s\n", header);
    return strstr(program->header_names, listed) || ERROR("'%s' file not found", header);
}

static bool read_bracket(hiprtcProgram program, struct reader *reader) {
    char letter = *reader->at++;
    const char *opening = strchr("(){}[]", letter);
    if (reader->conditions) return true;
    if (!strchr("({[", letter)) return (reader->depth && reader->open[--reader->depth] == letter) || ERROR("extraneous '%c'", letter);
    if (reader->depth == sizeof reader->open) return ERROR("%s", "brackets are nested too deeply");
    reader->open[reader->depth++] = opening[1];
    return true;
}

/* hipRTC's language is C++. */
static bool read_word(hiprtcProgram program, struct reader *reader) {
    static const char *const only_c[] = {"_Bool", "restrict"};
    const char *word = reader->at;
    while (isalnum((unsigned char)*reader->at) || *reader->at == '_' || (isdigit((unsigned char)*word) && *reader->at == '\''))
        reader->at++;
    for (size_t i = 0; !reader->conditions && i < LENGTH(only_c); i++)
        if (begins(word, only_c[i]) && reader->at == word + strlen(only_c[i])) return ERROR("unknown type name '%s'", only_c[i]);
    return true;
}

static bool read_end_of_file(hiprtcProgram program, struct reader *reader) {
    if (reader->conditions) return ERROR("%s", "unterminated conditional directive");
    if (reader->depth) return ERROR("expected '%c'", reader->open[reader->depth - 1]);
    *reader = (struct reader){.at = reader->at + 1, .line = 1};
    return true;
}

static bool read_token(hiprtcProgram program, struct reader *reader) {
    char letter = *reader->at;
    if (begins(reader->at, "/*") || begins(reader->at, "//")) return read_comment(program, reader);
    if (letter == '"' || letter == '\'') return read_literal(program, reader);
    if (letter == '#') return read_directive(program, reader);
    if (letter == '\f') return read_end_of_file(program, reader);
    if (strchr("(){}[]", letter)) return read_bracket(program, reader);
    if (isalnum((unsigned char)letter) || letter == '_') return read_word(program, reader);
    if (strchr("@`", letter) && !reader->conditions) return ERROR("unexpected character '%c'", letter);
    reader->line += *reader->at++ == '\n';
    return true;
}

/* ---- Entry points ---- */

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
    for (struct reader reader = {.at = program->text, .line = 1}; *reader.at;)
        if (!read_token(program, &reader)) return HIPRTC_ERROR_COMPILATION;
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
