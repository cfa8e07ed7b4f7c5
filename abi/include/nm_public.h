/* What every part of the native interface needs. Any thread may make any of its calls. */
#ifndef CANELE_NM_PUBLIC_H
#define CANELE_NM_PUBLIC_H

#include "Puk.h"
#include "nm_data.h"
#include "nm_types.h"
#include "pioman.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Marks this moment in the trace of NMAD_TRACE. */
void nm_trace_add_synchro_point(void);

#ifdef __cplusplus
}
#endif
#endif
