/* Which devices there are, and what they are called. */
#include <stdio.h>
#include <string.h>

#include "device.h"

status device_check(int device) { return device >= 0 && device < settings.devices ? OK : BAD_DEVICE; }

status device_name(char *name, int size, int device) {
    TRY(device_check(device));
    REQUIRE(name && size > 0);
    snprintf(name, (size_t)size, "%s", DEVICE_NAME);
    return OK;
}

status device_uuid(char uuid[16], int device) {
    TRY(device_check(device));
    REQUIRE(uuid);
    memcpy(uuid, "canele-emulator", 15);
    uuid[15] = (char)device;
    return OK;
}

status device_bus_id(char *id, int size, int device) {
    TRY(device_check(device));
    REQUIRE(id && size > 0);
    snprintf(id, (size_t)size, "0000:%02X:00.0", device_bus(device));
    return OK;
}

status device_with_bus_id(int *device, const char *id) {
    unsigned parts[3];
    /* The domain, which comes first, may be left out. */
    int count = id ? sscanf(id, "%x:%x:%x", &parts[0], &parts[1], &parts[2]) : 0;
    REQUIRE(count >= 2);
    for (int known = 0; known < settings.devices; known++)
        if (parts[count - 2] == (unsigned)device_bus(known)) return ANSWER(device, known);
    return BAD_DEVICE;
}
