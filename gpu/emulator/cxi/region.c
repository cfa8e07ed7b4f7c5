/* Memory: its registration, the descriptors and keys that name it, and the NIC's way to its bytes. */
#include "cxi.h"

#define REMOTE (FI_REMOTE_READ | FI_REMOTE_WRITE)

static int64_t device_registrations;

EXPORT int64_t canele_emulator_device_registrations(void) {
    LOCKED;
    return device_registrations;
}

void buffer_read(struct buffer buffer, size_t offset, void *to, size_t size) {
    if (buffer.allocation) gpu_read(buffer.allocation, buffer.at + offset, to, size);
    else if (to && size) memcpy(to, buffer.at + offset, size);
}

void buffer_write(struct buffer buffer, size_t offset, const void *from, size_t size) {
    if (buffer.allocation) gpu_write(buffer.allocation, buffer.at + offset, from, size);
    else if (from && size) memcpy(buffer.at + offset, from, size);
}

static struct canele_emulator_memory classify(const struct domain *domain, struct iovec bytes, const char *call) {
    struct canele_emulator_memory memory = gpu_find(bytes.iov_base, bytes.iov_len);
    if (memory.kind == CANELE_EMULATOR_MANAGED) breach("hmem", call, "%p is managed memory; stage it", bytes.iov_base);
    if (memory.allocation && !domain->has_hmem)
        breach("hmem", call, "%p is device memory, and the domain does not have FI_HMEM; stage it", bytes.iov_base);
    return memory;
}

static bool holds(struct buffer whole, uint64_t offset, size_t size) { return offset <= whole.size && size <= whole.size - offset; }

static void check_descriptor(const struct endpoint *endpoint, const void *descriptor, struct buffer buffer, uint64_t access,
                             const char *call) {
    const struct region *region;
    LIST_FOREACH(region, &endpoint->domain->regions, link) {
        if (region == descriptor) break;
    }
    if (!region) breach("descriptor", call, "%p is not the descriptor of an open registration of this domain", descriptor);
    if (!region->enabled || region->endpoint != endpoint)
        breach("mr-order", call, "the registration is not bound to this endpoint and enabled");
    if (!buffer.size) return;
    if (!holds(region->buffer, (uintptr_t)buffer.at - (uintptr_t)region->buffer.at, buffer.size)) {
        breach("descriptor", call, "the %zu bytes at %p are not inside the %zu that were registered at %p", buffer.size,
               buffer.at, region->buffer.size, region->buffer.at);
    }
    if (region->buffer.allocation != buffer.allocation)
        breach("stale", call, "the memory at %p was freed after it was registered; register it anew", buffer.at);
    if (!(region->access & access)) breach("access", call, "the registration does not grant the access %#" PRIx64, access);
}

int buffer_find(const struct endpoint *endpoint, struct iovec bytes, const void *descriptor, uint64_t access,
                const char *call, struct buffer *found) {
    *found = (struct buffer){bytes.iov_base, bytes.iov_len, classify(endpoint->domain, bytes, call).allocation};
    if (descriptor) check_descriptor(endpoint, descriptor, *found, access, call);
    if (!found->allocation) return 0;
    if (!descriptor && settings.hmem == HMEM_DESCRIBED)
        breach("descriptor", call, "%p is device memory, which needs a descriptor under FI_MR_HMEM", bytes.iov_base);
    /* Without a descriptor, the real provider registers the memory itself. */
    if (settings.hmem == HMEM_REFUSED) return -EFAULT;
    if (access & (FI_RECV | FI_READ)) buffer_write(*found, 0, NULL, found->size);
    else buffer_read(*found, 0, NULL, found->size);
    return 0;
}

static struct region *with_key(const struct domain *domain, uint64_t key) {
    struct region *region;
    LIST_FOREACH(region, &domain->regions, link) {
        if (region->access & REMOTE && region->key == key) break;
    }
    return region;
}

struct region *region_reach(const struct endpoint *endpoint, uint64_t key, uint64_t offset, size_t size, uint64_t access) {
    const char *call = access == FI_REMOTE_READ ? "a peer's fi_read" : "a peer's fi_write";
    struct region *region = with_key(endpoint->domain, key);
    if (!region) return NULL;
    if (!region->enabled || region->endpoint != endpoint)
        breach("mr-order", call, "the registration with the key %#" PRIx64 " is not bound to this endpoint and enabled", key);
    if (!(region->access & access)) breach("access", call, "the registration does not grant the access %#" PRIx64, access);
    if (!holds(region->buffer, offset, size)) {
        breach("offset", call, "%zu bytes at %#" PRIx64 " are not inside the registration of %zu; an RMA address is an "
               "offset from its start", size, offset, region->buffer.size);
    }
    return region;
}

static int close_region(struct fid *public) {
    LOCKED;
    struct region *region = (struct region *)public;
    life_end(&region->life, "registration");
    LIST_REMOVE(region, link);
    if (region->endpoint) {
        show_writes(region->endpoint, UINT64_MAX);
        region->endpoint->life.users--;
    }
    return 0;
}

static int bind_region(struct fid *public, struct fid *other, uint64_t flags) {
    LOCKED;
    struct region *region = (struct region *)public;
    struct endpoint *endpoint = (struct endpoint *)other;
    life_check(&region->life, "fi_mr_bind");
    if (other->fclass != FI_CLASS_EP) return (void)flags, -EINVAL;
    life_check(&endpoint->life, "fi_mr_bind");
    const char *fault = region->endpoint ? "the registration is bound already"
                        : endpoint->domain != region->domain ? "the endpoint is another domain's"
                        : !endpoint->enabled ? "the endpoint is not enabled yet"
                                             : NULL;
    if (fault) breach("mr-order", "fi_mr_bind", "%s", fault);
    region->endpoint = endpoint;
    endpoint->life.users++;
    return 0;
}

static int control_region(struct fid *public, int command, void *argument) {
    LOCKED;
    struct region *region = (struct region *)public;
    if (command != FI_ENABLE) return (void)argument, -EINVAL;
    life_check(&region->life, "fi_mr_enable");
    if (!region->endpoint) breach("mr-order", "fi_mr_enable", "the registration has no endpoint; call fi_mr_bind first");
    region->enabled = true;
    if (region->access & REMOTE) region->public.key = region->key;
    return 0;
}

static void check_interface(struct canele_emulator_memory memory, const struct fi_mr_attr *attributes, uint64_t flags) {
    struct iovec bytes = attributes->mr_iov[0];
    if (!bytes.iov_len) return;
    if (memory.allocation && gpu_is_hip()) {
        if (attributes->iface != FI_HMEM_ROCR) breach("hmem", "fi_mr_reg", "%p is HIP's; give fi_mr_regattr FI_HMEM_ROCR", bytes.iov_base);
    } else if (memory.allocation && (attributes->iface != FI_HMEM_CUDA || attributes->device.cuda != memory.device)) {
        breach("hmem", "fi_mr_reg", "%p is on device %d; give fi_mr_regattr FI_HMEM_CUDA and that number", bytes.iov_base,
               memory.device);
    }
    if (memory.allocation) return;
    if (attributes->iface != FI_HMEM_SYSTEM && !(flags & FI_HMEM_HOST_ALLOC))
        breach("hmem", "fi_mr_reg", "%p is host memory, but its iface is not FI_HMEM_SYSTEM", bytes.iov_base);
    if (!is_mapped(bytes.iov_base, bytes.iov_len))
        breach("allocated", "fi_mr_reg", "not all of the %zu bytes at %p are mapped", bytes.iov_len, bytes.iov_base);
}

static int register_with(struct fid *public, const struct fi_mr_attr *attributes, uint64_t flags, struct fid_mr **made) {
    static struct fi_ops object = {sizeof object, close_region, bind_region, control_region, UNSUPPORTED, NULL, NULL};
    static uint64_t last_key = 0xc0ffee00000000; /* wide, so that a key cut to 32 bits fails */
    LOCKED;
    struct domain *domain = (struct domain *)public;
    life_check(&domain->life, "fi_mr_reg");
    check_no_auth_key(attributes->auth_key_size ? attributes->auth_key : NULL, "fi_mr_reg");
    if (attributes->iov_count != 1) breach("iov", "fi_mr_reg", "it has %zu pieces, and the limit is 1", attributes->iov_count);
    if (attributes->offset) return -EINVAL;
    struct iovec bytes = attributes->mr_iov[0];
    struct canele_emulator_memory memory = classify(domain, bytes, "fi_mr_reg");
    check_interface(memory, attributes, flags);
    if (memory.allocation && settings.hmem == HMEM_REFUSED) return -EFAULT;
    bool has_own_key = !domain->gives_keys && attributes->access & REMOTE;
    if (has_own_key && attributes->requested_key > UINT32_MAX)
        breach("key", "fi_mr_reg", "the key %#" PRIx64 " has more than 32 bits", attributes->requested_key);
    if (has_own_key && with_key(domain, attributes->requested_key)) return -FI_ENOKEY;

    struct region *region = make(sizeof *region);
    region->key = has_own_key ? attributes->requested_key : ++last_key;
    region->public = (struct fid_mr){{FI_CLASS_MR, attributes->context, &object}, region, has_own_key ? region->key : FI_KEY_NOTAVAIL};
    region->domain = domain;
    region->buffer = (struct buffer){bytes.iov_base, bytes.iov_len, memory.allocation};
    region->access = attributes->access;
    device_registrations += memory.allocation != 0;
    life_begin(&region->life, &domain->life);
    LIST_INSERT_HEAD(&domain->regions, region, link);
    *made = &region->public;
    return 0;
}

static int register_pieces(struct fid *domain, const struct iovec *pieces, size_t count, uint64_t access, uint64_t offset,
                           uint64_t key, uint64_t flags, struct fid_mr **made, void *context) {
    struct fi_mr_attr attributes = {
        .mr_iov = pieces, .iov_count = count, .access = access, .offset = offset, .requested_key = key, .context = context,
    };
    return register_with(domain, &attributes, flags, made);
}

static int register_bytes(struct fid *domain, const void *at, size_t size, uint64_t access, uint64_t offset, uint64_t key,
                          uint64_t flags, struct fid_mr **made, void *context) {
    return register_pieces(domain, &(struct iovec){(void *)at, size}, 1, access, offset, key, flags, made, context);
}

struct fi_ops_mr region_calls = {sizeof region_calls, register_bytes, register_pieces, register_with};
