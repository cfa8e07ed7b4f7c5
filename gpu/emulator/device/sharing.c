/* Device memory that other processes of this machine open. */
#include <string.h>
#include <unistd.h>

#include "device.h"

struct exported {
    struct share share;
    uint64_t id; /* so that an address that is allocated again has a new handle */
    size_t offset;
};
_Static_assert(sizeof(struct exported) <= SHARING_HANDLE, "a handle holds it");

status sharing_export(void *handle, address at, bool keeps_offset) {
    struct allocation *allocation = memory_find(at);
    REQUIRE(handle && allocation && allocation->kind == PLAIN && !allocation->imported);
    /* Poison that came later would overwrite what the other process wrote. */
    memory_bytes(allocation, allocation->start, allocation->size, false);
    struct exported exported = {
        arena_share(allocation->start, allocation->size), allocation->id, keeps_offset ? at - allocation->start : 0};
    memcpy(memset(handle, 0, SHARING_HANDLE), &exported, sizeof exported);
    return OK;
}

status sharing_open(address *at, const void *handle) {
    struct exported exported;
    struct allocation *allocation;
    memcpy(&exported, handle, sizeof exported);
    REQUIRE(at && exported.offset < exported.share.size);
    if (exported.share.process == getpid()) return NO_CONTEXT;
    TRY(memory_import(exported.share, &allocation));
    *at = allocation->opened_at = allocation->start + exported.offset;
    return OK;
}

/* An H100 waits for every stream first, but no manual promises it, so the other streams' work meets a breach. */
status sharing_close(address at) {
    wait_unannounced(context_current(), true);
    struct allocation *allocation = memory_find(at);
    REQUIRE(allocation && allocation->imported && allocation->opened_at == at);
    memory_retire(allocation);
    wait_unannounced(context_current(), false);
    return OK;
}
