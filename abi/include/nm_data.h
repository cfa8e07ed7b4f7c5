/* Descriptors: which bytes make a message. They may be in host or device memory. */
#ifndef CANELE_NM_DATA_H
#define CANELE_NM_DATA_H

#include <string.h>
#include <sys/uio.h>

#include "nm_types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void (*nm_data_apply_t)(void *ptr, nm_len_t len, void *context);
/* Calls apply for each block of a layout, in order, with the context. */
typedef void (*nm_data_traversal_t)(const void *content, nm_data_apply_t apply, void *context);

struct nm_data_ops_s {
    nm_data_traversal_t p_traversal;
};

#define NM_DATA_CONTENT_SIZE 64
#define NM_DATA_MARK UINT64_C(0x6e6d5f646174615f)

/* It may be copied, and calls that take one copy it. */
struct nm_data_s {
    struct nm_data_ops_s ops;
    uint64_t canele_mark;
    uint64_t canele_content[NM_DATA_CONTENT_SIZE / sizeof(uint64_t)];
};

/* Declares a layout of the program's, given a pointer to its operations. nm_data_NAME_set(data, content) then builds a
 * descriptor, and nm_data_NAME_content(data) points to its content. */
#define NM_DATA_TYPE(name, content_type, p_ops)                                                                \
    __attribute__((unused)) static inline void nm_data_##name##_set(struct nm_data_s *data, content_type it) { \
        data->ops = *(p_ops);                                                                                  \
        data->canele_mark = NM_DATA_MARK;                                                                      \
        memcpy(data->canele_content, &it, sizeof it);                                                          \
    }                                                                                                          \
    __attribute__((unused)) static inline content_type *nm_data_##name##_content(const struct nm_data_s *data) { \
        return (content_type *)(uintptr_t)data->canele_content;                                                \
    }                                                                                                          \
    typedef char nm_data_##name##_must_fit[sizeof(content_type) <= NM_DATA_CONTENT_SIZE ? 1 : -1]

void nm_data_contiguous_build(struct nm_data_s *data, const void *ptr, nm_len_t len);
/* The array is read when the descriptor is used. */
void nm_data_iov_build(struct nm_data_s *data, const struct iovec *iov, int n);
static inline void nm_data_null_build(struct nm_data_s *data) { nm_data_contiguous_build(data, NULL, 0); }

nm_len_t nm_data_size(const struct nm_data_s *data);
/* Gathers, or scatters, len bytes from offset on. */
int nm_data_copy_from(const struct nm_data_s *data, nm_len_t offset, nm_len_t len, void *to);
int nm_data_copy_to(const struct nm_data_s *data, nm_len_t offset, nm_len_t len, const void *from);
int nm_data_copy(const struct nm_data_s *to, const struct nm_data_s *from);
void nm_data_traversal_apply(const struct nm_data_s *data, nm_data_apply_t apply, void *context);

#ifdef __cplusplus
}
#endif
#endif
