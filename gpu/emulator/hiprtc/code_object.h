/* What the emulated hipRTC and the HIP face agree on. */
#pragma once

#define ARCHITECTURE "gfx90a"

/* A code object is a string: this, an architecture, a new line, and the source without its comments. */
#define CODE_OBJECT "\177ELF of Canele's emulator for "

/* The face counts a call of hiprtcCompileProgram, and gives the failure that was planted there, or 0. */
__attribute__((visibility("default"))) int canele_emulator_begin_compilation(void);
