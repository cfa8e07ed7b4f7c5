/* Fabrics, domains and address vectors, and the order in which objects may be closed. */
#include <stdio.h>

#include "cxi.h"

void life_begin(struct life *life, struct life *parent) {
    life->parent = parent;
    parent->users++;
}

void life_check(const struct life *life, const char *call) {
    if (life->closed) breach("close", call, "the object has been closed");
}

void life_end(struct life *life, const char *what) {
    life_check(life, "fi_close");
    if (life->users) breach("close", "fi_close", "%u objects still use this %s; close them first", life->users, what);
    if (life->parent) life->parent->users--;
    life->closed = true;
}

void check_no_auth_key(const void *key, const char *call) {
    if (key) breach("auth-key", call, "auth_key is set; leave it null, and the provider takes the job's from its launcher");
}

static int insert_addresses(struct fid_av *public, const void *names, size_t count, fi_addr_t *given, uint64_t flags, void *context) {
    LOCKED;
    struct addresses *addresses = (struct addresses *)public;
    life_check(&addresses->life, "fi_av_insert");
    if (flags & ~FI_MORE) return (void)context, -EINVAL;
    name *all = realloc(addresses->names, (addresses->count + count + 1) * sizeof *all);
    if (!all) return -ENOMEM;
    addresses->names = all;
    memcpy(all + addresses->count, names, count * sizeof *all);
    for (size_t i = 0; given && i < count; i++) given[i] = addresses->count + i;
    addresses->count += count;
    return (int)count;
}

name addresses_name(const struct addresses *addresses, fi_addr_t address, const char *call) {
    if (address < addresses->count && addresses->names[address]) return addresses->names[address];
    breach("address", call, "%#" PRIx64 " is not in the address vector; insert the peer first", address);
}

fi_addr_t addresses_find(const struct addresses *addresses, name wanted) {
    for (size_t i = 0; i < addresses->count; i++)
        if (addresses->names[i] == wanted) return i;
    return FI_ADDR_NOTAVAIL;
}

static int remove_addresses(struct fid_av *public, fi_addr_t *removed, size_t count, uint64_t flags) {
    LOCKED;
    struct addresses *addresses = (struct addresses *)public;
    life_check(&addresses->life, "fi_av_remove");
    if (flags) return -EINVAL;
    for (size_t i = 0; i < count; i++) {
        addresses_name(addresses, removed[i], "fi_av_remove");
        addresses->names[removed[i]] = 0;
    }
    return 0;
}

static const char *show_address(struct fid_av *public, const void *address, char *text, size_t *size) {
    name shown;
    memcpy(&shown, address, sizeof shown);
    *size = (size_t)snprintf(text, *size, "fi_addr_cxi://%#" PRIx64, shown) + 1;
    return (void)public, text;
}

static int close_addresses(struct fid *public) {
    LOCKED;
    struct addresses *addresses = (struct addresses *)public;
    life_end(&addresses->life, "address vector");
    free(addresses->names);
    return 0;
}

static int open_addresses(struct fid_domain *domain, struct fi_av_attr *attributes, struct fid_av **opened, void *context) {
    static struct fi_ops object = {sizeof object, close_addresses, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, NULL, NULL};
    static struct fi_ops_av calls = {sizeof calls, insert_addresses, UNSUPPORTED, UNSUPPORTED, remove_addresses,
                                     UNSUPPORTED,  show_address,     UNSUPPORTED};
    LOCKED;
    life_check(&((struct domain *)domain)->life, "fi_av_open");
    if (attributes->rx_ctx_bits || attributes->name) return -EINVAL;
    struct addresses *addresses = make(sizeof *addresses);
    addresses->public = (struct fid_av){{FI_CLASS_AV, context, &object}, &calls};
    life_begin(&addresses->life, &((struct domain *)domain)->life);
    *opened = &addresses->public;
    return 0;
}

struct fabric {
    struct fid_fabric public;
    struct life life;
};

static int refuse_other_endpoints(void) {
    breach("endpoint", "fi_passive_ep or fi_scalable_ep", "the only endpoints are plain ones of type FI_EP_RDM");
}

static int close_domain(struct fid *public) {
    LOCKED;
    life_end(&((struct domain *)public)->life, "domain");
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **opened, void *context) {
    static struct fi_ops object = {sizeof object, close_domain, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, NULL, NULL};
    static struct fi_ops_domain calls = {
        sizeof calls, open_addresses, completions_open, endpoint_open, (void *)refuse_other_endpoints,
        UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
    };
    LOCKED;
    life_check(&((struct fabric *)fabric)->life, "fi_domain");
    check_no_auth_key(info->domain_attr->auth_key, "fi_domain");
    struct domain *domain = make(sizeof *domain);
    domain->public = (struct fid_domain){{FI_CLASS_DOMAIN, context, &object}, &calls, &region_calls};
    domain->has_hmem = info->caps & FI_HMEM && settings.hmem != HMEM_OFF;
    domain->gives_keys = info->domain_attr->mr_mode & FI_MR_PROV_KEY;
    life_begin(&domain->life, &((struct fabric *)fabric)->life);
    *opened = &domain->public;
    return 0;
}

static int close_fabric(struct fid *public) {
    LOCKED;
    life_end(&((struct fabric *)public)->life, "fabric");
    return 0;
}

int fabric_open(uint32_t version, struct fid_fabric **opened, void *context) {
    static struct fi_ops object = {sizeof object, close_fabric, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, NULL, NULL};
    static struct fi_ops_fabric calls = {
        sizeof calls, open_domain, (void *)refuse_other_endpoints, UNSUPPORTED, UNSUPPORTED, completions_trywait, UNSUPPORTED,
    };
    struct fabric *fabric = make(sizeof *fabric);
    fabric->public = (struct fid_fabric){{FI_CLASS_FABRIC, context, &object}, &calls, version};
    *opened = &fabric->public;
    return 0;
}
