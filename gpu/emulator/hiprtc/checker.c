/* Refuses what can be seen to be wrong in a program's options and tokens, without a compiler. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "../common/common.h"
#include "program.h"

static bool begins(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

/* Writes the log, and is false. */
#define REFUSE(format, ...) (snprintf(program->log, sizeof program->log, format "\n", __VA_ARGS__), false)

/* ---- Options ---- */

bool read_option(hiprtcProgram program, const char *option, const char **architecture) {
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

bool read_source(hiprtcProgram program) {
    for (struct reader reader = {.at = program->text, .line = 1}; *reader.at;)
        if (!read_token(program, &reader)) return false;
    return true;
}
