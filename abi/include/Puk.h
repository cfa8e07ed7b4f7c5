/* The utilities that programs for NewMadeleine expect its headers to bring. */
#ifndef CANELE_PUK_H
#define CANELE_PUK_H

#include <assert.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define padico_malloc malloc
#define padico_calloc calloc
#define padico_realloc realloc
#define padico_free free

static inline void puk_stack_lock(char *held) {
    while (__atomic_test_and_set(held, __ATOMIC_ACQUIRE)) sched_yield();
}

/* Declares NAME_lfstack_t, a stack that threads may share, of struct NAME_lfstack_cell_s with the given members. It has a
 * lock, so that a cell may be freed as soon as it is popped. An empty one pops NULL. */
#define PUK_LFSTACK_TYPE(name, members)                                                                   \
    struct name##_lfstack_cell_s {                                                                        \
        struct name##_lfstack_cell_s *canele_below;                                                       \
        members                                                                                           \
    };                                                                                                    \
    struct name##_lfstack_s {                                                                             \
        struct name##_lfstack_cell_s *top;                                                                \
        char held;                                                                                        \
    };                                                                                                    \
    __attribute__((unused)) static inline void name##_lfstack_init(struct name##_lfstack_s *stack) {      \
        stack->top = NULL;                                                                                \
        stack->held = 0;                                                                                  \
    }                                                                                                     \
    __attribute__((unused)) static inline void name##_lfstack_destroy(struct name##_lfstack_s *stack) {   \
        stack->top = NULL;                                                                                \
    }                                                                                                     \
    __attribute__((unused)) static inline void name##_lfstack_push(struct name##_lfstack_s *stack,        \
                                                                   struct name##_lfstack_cell_s *cell) {  \
        puk_stack_lock(&stack->held);                                                                     \
        cell->canele_below = stack->top;                                                                  \
        stack->top = cell;                                                                                \
        __atomic_clear(&stack->held, __ATOMIC_RELEASE);                                                   \
    }                                                                                                     \
    __attribute__((unused)) static inline struct name##_lfstack_cell_s *name##_lfstack_pop(               \
        struct name##_lfstack_s *stack) {                                                                 \
        struct name##_lfstack_cell_s *cell;                                                               \
        puk_stack_lock(&stack->held);                                                                     \
        cell = stack->top;                                                                                \
        if (cell) stack->top = cell->canele_below;                                                        \
        __atomic_clear(&stack->held, __ATOMIC_RELEASE);                                                   \
        return cell;                                                                                      \
    }                                                                                                     \
    typedef struct name##_lfstack_s name##_lfstack_t

#ifdef __cplusplus
}
#endif
#endif
