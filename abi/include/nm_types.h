/* The types and codes of Canele's native interface, which is source compatible with NewMadeleine's. */
#ifndef CANELE_NM_TYPES_H
#define CANELE_NM_TYPES_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A call returns NM_ESUCCESS, or one of the others negated. A mistake or a failure is also printed. */
enum {
    NM_ESUCCESS = 0,
    NM_EUNKNOWN = 1,
    NM_ENOTIMPL = 2,
    NM_EAGAIN = 4,
    NM_EINVAL = 7,
    NM_ENOMEM = 9,
    NM_EALREADY = 10,
    NM_EINPROGRESS = 12,
    NM_ECANCELED = 14,
    NM_ETRUNCATED = 17
};

typedef uint64_t nm_tag_t;
typedef uint64_t nm_len_t;
typedef int nm_prio_t;

/* A peer process, and a tag space. Handles may be compared. */
typedef struct nm_gate_s *nm_gate_t;
typedef struct nm_session_s *nm_session_t;

#define NM_TAG_MAX UINT64_MAX
#define NM_TAG_MASK_FULL UINT64_MAX
#define NM_TAG_MASK_NONE ((nm_tag_t)0)
#define NM_ANY_GATE ((nm_gate_t)0)
#define NM_GATE_NONE ((nm_gate_t)0)

/* Ends the job unless the library suits these headers. */
#define NM_ABI_VERSION 1
void nm_abi_version_check(int version);

/* It also runs as the program is loaded, which tells MPI that any thread may make native calls. */
__attribute__((constructor, unused)) static void nm_abi_config_check(void) { nm_abi_version_check(NM_ABI_VERSION); }

#ifdef __cplusplus
}
#endif
#endif
