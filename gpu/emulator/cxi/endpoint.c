/* Endpoints: opened, bound, enabled and closed. */
#include "cxi.h"

static void bind_side(struct side *side, struct completions *queue, uint64_t flags) {
    if (side->completions) breach("state", "fi_ep_bind", "that side has a completion queue already");
    side->completions = queue;
    side->selective = flags & FI_SELECTIVE_COMPLETION;
    queue->life.users++;
}

static int bind_endpoint(struct fid *public, struct fid *other, uint64_t flags) {
    LOCKED;
    struct endpoint *endpoint = (struct endpoint *)public;
    life_check(&endpoint->life, "fi_ep_bind");
    if (endpoint->enabled) breach("state", "fi_ep_bind", "the endpoint is enabled already");
    if (other->fclass == FI_CLASS_AV && !endpoint->addresses) {
        endpoint->addresses = (struct addresses *)other;
        life_check(&endpoint->addresses->life, "fi_ep_bind");
        endpoint->addresses->life.users++;
        return 0;
    }
    if (other->fclass != FI_CLASS_CQ || !(flags & (FI_SEND | FI_RECV))) return -EINVAL;
    life_check(&((struct completions *)other)->life, "fi_ep_bind");
    if (flags & FI_SEND) bind_side(&endpoint->transmit, (struct completions *)other, flags);
    if (flags & FI_RECV) bind_side(&endpoint->receive, (struct completions *)other, flags);
    return 0;
}

static int control_endpoint(struct fid *public, int command, void *argument) {
    LOCKED;
    struct endpoint *endpoint = (struct endpoint *)public;
    if (command != FI_ENABLE) return (void)argument, -ENOSYS;
    life_check(&endpoint->life, "fi_enable");
    if (endpoint->enabled) return 0;
    if (!endpoint->addresses || (endpoint->capabilities & (FI_SEND | FI_READ | FI_WRITE) && !endpoint->transmit.completions) ||
        (endpoint->capabilities & FI_RECV && !endpoint->receive.completions))
        breach("state", "fi_enable", "bind an address vector, and a completion queue for each side, first");
    int error = wire_open(&endpoint->wire, &endpoint->name);
    if (error) return error;
    endpoint->enabled = true;
    progress_add(endpoint);
    return 0;
}

static int get_name(struct fid *public, void *address, size_t *size) {
    LOCKED;
    const struct endpoint *endpoint = (struct endpoint *)public;
    life_check(&endpoint->life, "fi_getname");
    if (!endpoint->enabled) breach("state", "fi_getname", "an endpoint has no address until it is enabled");
    size_t room = *size;
    *size = sizeof endpoint->name;
    if (room < *size) return -FI_ETOOSMALL;
    memcpy(address, &endpoint->name, *size);
    return 0;
}

/* Only a receive that has met no message can be cancelled. */
static ssize_t cancel(struct fid *public, void *context) {
    LOCKED;
    struct endpoint *endpoint = (struct endpoint *)public;
    struct operation *receive;
    life_check(&endpoint->life, "fi_cancel");
    TAILQ_FOREACH(receive, &endpoint->posted, link) {
        if (receive->context != context) continue;
        TAILQ_REMOVE(&endpoint->posted, receive, link);
        finish(endpoint, receive, ECANCELED);
        return 0;
    }
    return -ENOENT;
}

#define FREE_ALL(list) \
    for (void *first; (first = TAILQ_FIRST(list)); free(first)) { \
        __auto_type entry = TAILQ_FIRST(list); \
        TAILQ_REMOVE(list, entry, link); \
    }

static int close_endpoint(struct fid *public) {
    LOCKED;
    struct endpoint *endpoint = (struct endpoint *)public;
    life_end(&endpoint->life, "endpoint");
    if (endpoint->enabled) {
        progress_remove(endpoint);
        wire_close(endpoint->wire);
        peers_drop(endpoint);
    }
    FREE_ALL(&endpoint->posted);
    FREE_ALL(&endpoint->under_way);
    FREE_ALL(&endpoint->unexpected);
    if (endpoint->addresses) endpoint->addresses->life.users--;
    if (endpoint->transmit.completions) endpoint->transmit.completions->life.users--;
    if (endpoint->receive.completions) endpoint->receive.completions->life.users--;
    return 0;
}

static int refuse_option(void) { return -ENOPROTOOPT; }

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **opened, void *context) {
    static struct fi_ops object = {sizeof object, close_endpoint, bind_endpoint, control_endpoint, UNSUPPORTED, NULL, NULL};
    static struct fi_ops_ep calls = {
        sizeof calls, cancel, (void *)refuse_option, (void *)refuse_option, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
    };
    static struct fi_ops_cm naming = {
        sizeof naming, UNSUPPORTED, get_name, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
    };
    LOCKED;
    life_check(&((struct domain *)domain)->life, "fi_endpoint");
    check_no_auth_key(info->ep_attr->auth_key, "fi_endpoint");
    if (info->ep_attr->type != FI_EP_RDM) breach("endpoint", "fi_endpoint", "the only type is FI_EP_RDM");
    if (info->tx_attr->size > LONGEST_TRANSMIT_QUEUE || info->rx_attr->size > MATCH_ENTRIES) return -EINVAL;
    bool rnr = info->ep_attr->protocol == PROTOCOL_RNR;
    struct endpoint *endpoint = make(sizeof *endpoint);
    *endpoint = (struct endpoint){
        .public = {{FI_CLASS_EP, context, &object}, &calls, &naming, &message_calls, &rma_calls, &tagged_calls, NULL, NULL},
        .domain = (struct domain *)domain,
        .transmit = {.flags = info->tx_attr->op_flags, .size = info->tx_attr->size ? info->tx_attr->size : USUAL_QUEUE},
        .receive = {.flags = info->rx_attr->op_flags, .size = info->rx_attr->size ? info->rx_attr->size : USUAL_QUEUE},
        .capabilities = info->caps,
        .tag_mask = (1ULL << (rnr ? RNR_TAG_BITS : TAG_BITS)) - 1,
        .inject_size = rnr ? 0 : INJECT_SIZE,
        .ordered = !rnr && info->tx_attr->msg_order & FI_ORDER_SAS,
    };
    TAILQ_INIT(&endpoint->posted);
    TAILQ_INIT(&endpoint->under_way);
    TAILQ_INIT(&endpoint->unexpected);
    TAILQ_INIT(&endpoint->unseen_writes);
    life_begin(&endpoint->life, &endpoint->domain->life);
    *opened = &endpoint->public;
    return 0;
}
