/* The header of the stand-in: the names of Portals 4 that Canelé uses, with values and layouts like no other's. */
#pragma once
#include <stdint.h>

enum { PTL_FAIL = 70, PTL_OK, PTL_ARG_INVALID, PTL_EQ_DROPPED, PTL_EQ_EMPTY, PTL_IN_USE, PTL_LIST_TOO_LONG,
       PTL_NO_INIT, PTL_NO_SPACE, PTL_PID_IN_USE, PTL_PT_FULL };
typedef enum { PTL_NI_DROPPED, PTL_NI_OK, PTL_NI_OP_VIOLATION, PTL_NI_PERM_VIOLATION, PTL_NI_PT_DISABLED,
               PTL_NI_SEGV, PTL_NI_UNDELIVERABLE } ptl_ni_fail_t;
typedef enum { PTL_EVENT_ACK, PTL_EVENT_AUTO_UNLINK, PTL_EVENT_PT_DISABLED, PTL_EVENT_PUT, PTL_EVENT_SEND,
               PTL_EVENT_LINK } ptl_event_kind_t;
enum { PTL_NI_MATCHING = 64, PTL_NI_PHYSICAL = 128, PTL_PT_FLOWCTRL = 32, PTL_PRIORITY_LIST = 5, PTL_ACK_REQ = 9 };
enum { PTL_ME_EVENT_LINK_DISABLE = 1, PTL_ME_EVENT_UNLINK_DISABLE = 2, PTL_ME_MANAGE_LOCAL = 4, PTL_ME_OP_PUT = 8,
       PTL_ME_USE_ONCE = 16 };
enum { PTL_IFACE_DEFAULT = 0, PTL_NID_ANY = 9999, PTL_PID_ANY = 8888, PTL_PT_ANY = 7777 };

typedef uint64_t ptl_size_t, ptl_match_bits_t, ptl_hdr_data_t;
typedef uint16_t ptl_pt_index_t, ptl_uid_t, ptl_nid_t, ptl_pid_t;
typedef int ptl_interface_t;
typedef struct {
    uint64_t serial;
    void *object;
} ptl_handle_ni_t, ptl_handle_eq_t, ptl_handle_md_t, ptl_handle_me_t, ptl_handle_ct_t;
#define PTL_CT_NONE ((ptl_handle_ct_t){.serial = 3})

typedef union {
    struct {
        ptl_pid_t pid;
        ptl_nid_t nid;
    } phys;
} ptl_process_t;

typedef struct {
    ptl_size_t max_msg_size;
    int max_list_size, max_entries;
} ptl_ni_limits_t;

typedef struct {
    ptl_handle_ct_t ct_handle;
    ptl_handle_eq_t eq_handle;
    unsigned options;
    ptl_size_t length;
    void *start;
} ptl_md_t;

typedef struct {
    unsigned options;
    ptl_size_t min_free, length;
    ptl_match_bits_t ignore_bits, match_bits;
    ptl_process_t match_id;
    ptl_uid_t uid;
    ptl_handle_ct_t ct_handle;
    void *start;
} ptl_me_t;

typedef struct {
    ptl_event_kind_t type;
    ptl_ni_fail_t ni_fail_type;
    ptl_size_t mlength, rlength;
    ptl_hdr_data_t hdr_data;
    void *user_ptr, *start;
} ptl_event_t;

int PtlInit(void);
int PtlNIInit(ptl_interface_t, unsigned, ptl_pid_t, const ptl_ni_limits_t *, ptl_ni_limits_t *, ptl_handle_ni_t *);
int PtlNIFini(ptl_handle_ni_t);
int PtlGetPhysId(ptl_handle_ni_t, ptl_process_t *);
int PtlGetUid(ptl_handle_ni_t, ptl_uid_t *);
int PtlEQAlloc(ptl_handle_ni_t, ptl_size_t, ptl_handle_eq_t *);
int PtlEQFree(ptl_handle_eq_t);
int PtlEQGet(ptl_handle_eq_t, ptl_event_t *);
int PtlPTAlloc(ptl_handle_ni_t, unsigned, ptl_handle_eq_t, ptl_pt_index_t, ptl_pt_index_t *);
int PtlPTFree(ptl_handle_ni_t, ptl_pt_index_t);
int PtlPTEnable(ptl_handle_ni_t, ptl_pt_index_t);
int PtlMDBind(ptl_handle_ni_t, const ptl_md_t *, ptl_handle_md_t *);
int PtlMDRelease(ptl_handle_md_t);
int PtlMEAppend(ptl_handle_ni_t, ptl_pt_index_t, const ptl_me_t *, int, void *, ptl_handle_me_t *);
int PtlMEUnlink(ptl_handle_me_t);
int PtlPut(ptl_handle_md_t, ptl_size_t, ptl_size_t, int, ptl_process_t, ptl_pt_index_t, ptl_match_bits_t,
           ptl_size_t, void *, ptl_hdr_data_t);
