/* Which devices may reach pool and mapped memory. */
#include "device.h"

status location_get(const void *location, int *device) {
    const struct location *place = location;
    REQUIRE(place && place->type != NOWHERE);
    return place->type == A_DEVICE ? device_check(*device = place->id) : NOT_SUPPORTED;
}

status grant_access(const void *grants, size_t count, unsigned *access, unsigned *read_only) {
    REQUIRE(grants && count);
    for (const struct grant *grant = grants; count--; grant++) {
        int device;
        TRY(location_get(&grant->location, &device));
        REQUIRE(grant->access <= READ_ACCESS || grant->access == FULL_ACCESS);
        unsigned bit = 1u << device;
        *access = grant->access ? *access | bit : *access & ~bit;
        *read_only = grant->access == READ_ACCESS ? *read_only | bit : *read_only & ~bit;
    }
    return OK;
}
