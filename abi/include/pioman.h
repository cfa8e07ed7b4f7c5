/* Progress, under the names of NewMadeleine's progress engine. */
#ifndef CANELE_PIOMAN_H
#define CANELE_PIOMAN_H

#include "nm_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A word of status bits, which any thread may signal. */
typedef uint16_t piom_cond_value_t;
typedef struct piom_cond_s {
    piom_cond_value_t canele_bits;
} piom_cond_t;

void piom_cond_init(piom_cond_t *cond, piom_cond_value_t bits);
/* Sets bits. A thread that sees them may free the condition at once. */
void piom_cond_signal(piom_cond_t *cond, piom_cond_value_t bits);
/* Makes progress until a bit of the mask is set. */
void piom_cond_wait(piom_cond_t *cond, piom_cond_value_t mask);
piom_cond_value_t piom_cond_test(const piom_cond_t *cond, piom_cond_value_t mask);
static inline piom_cond_value_t piom_cond_test_locked(const piom_cond_t *cond, piom_cond_value_t mask) {
    return piom_cond_test(cond, mask);
}
/* A condition owns nothing. */
static inline void piom_cond_destroy(piom_cond_t *cond) { (void)cond; }

/* Makes progress once, whatever the point. */
enum { PIOM_POLL_POINT_FORCED = 1, PIOM_POLL_POINT_SINGLE = 2, PIOM_POLL_POINT_HOOK = 4 };
int piom_ltask_schedule(int point);

/* Bind the thread of PIOM_DEDICATED to objects of a type of hwloc's, by their logical or system indexes. */
int piom_ltask_set_bound_thread_indexes(int type, const int *indexes, int n);
int piom_ltask_set_bound_thread_os_indexes(int type, const int *indexes, int n);

#ifdef __cplusplus
}
#endif
#endif
