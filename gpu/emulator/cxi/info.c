/* What `cxi` offers: the real provider's attributes, less the capabilities that are not emulated. */
#include "cxi.h"

#define KINDS (FI_MSG | FI_TAGGED | FI_RMA)
#define TRANSMITS (FI_SEND | FI_READ | FI_WRITE)
#define RECEIVES (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define ORDERS (FI_ORDER_SAS | FI_ORDER_WAW | FI_ORDER_RMA_WAW | FI_ORDER_RMA_RAR)

/* The real library closes and copies the NIC along with its fi_info. Ours are constant. */
static int close_nic(struct fid *nic) { return (void)nic, 0; }

static int control_nic(struct fid *nic, int command, void *copy) {
    if (command != FI_DUP) return -ENOSYS;
    *(struct fid **)copy = nic;
    return 0;
}

static struct fi_ops nic_calls = {.size = sizeof nic_calls, .close = close_nic, .control = control_nic};

#define NIC(device, bus) { \
    .fid = {FI_CLASS_NIC, NULL, &nic_calls}, \
    .device_attr = &(struct fi_device_attr){.name = device, .driver = "cxi_core"}, \
    .bus_attr = &(struct fi_bus_attr){FI_BUS_PCI, {.pci = {.bus_id = bus}}}, \
    .link_attr = &(struct fi_link_attr){.mtu = 2112, .speed = 200000000000, .state = FI_LINK_UP}, \
}
static struct fid_nic nics[] = {NIC("cxi0", 0x41), NIC("cxi1", 0xc1)};

/* Hints, with zeros for the parts that they lack. */
struct wish {
    bool given;
    uint64_t caps;
    uint32_t addr_format;
    struct fi_tx_attr tx;
    struct fi_rx_attr rx;
    struct fi_ep_attr ep;
    struct fi_domain_attr domain;
    struct fi_fabric_attr fabric;
};

static struct wish read_hints(const struct fi_info *hints) {
    if (!hints) return (struct wish){0};
    struct wish wish = {.given = true, .caps = hints->caps, .addr_format = hints->addr_format};
    if (hints->tx_attr) wish.tx = *hints->tx_attr;
    if (hints->rx_attr) wish.rx = *hints->rx_attr;
    if (hints->ep_attr) wish.ep = *hints->ep_attr;
    if (hints->domain_attr) wish.domain = *hints->domain_attr;
    if (hints->fabric_attr) wish.fabric = *hints->fabric_attr;
    return wish;
}

static uint64_t all_capabilities(void) {
    return KINDS | TRANSMITS | RECEIVES | REACH | FI_DIRECTED_RECV | FI_SOURCE | (settings.hmem == HMEM_OFF ? 0 : FI_HMEM);
}

static uint64_t capabilities(const struct wish *wish) {
    uint64_t caps = wish->caps;
    if (!caps) return all_capabilities() & ~FI_SOURCE;
    if (!(caps & KINDS)) caps |= KINDS;
    if (caps & (FI_MSG | FI_TAGGED) && !(caps & (FI_SEND | FI_RECV))) caps |= FI_SEND | FI_RECV;
    uint64_t one_sided = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
    if (caps & FI_RMA && !(caps & one_sided)) caps |= one_sided;
    return caps | REACH;
}

static int needed_modes(uint64_t caps) {
    return FI_MR_ENDPOINT | FI_MR_ALLOCATED | (settings.hmem == HMEM_DESCRIBED && caps & FI_HMEM ? FI_MR_HMEM : 0);
}

static bool is_within(uint64_t wished, uint64_t allowed) { return !(wished & ~allowed); }

static bool is_any_or(uint64_t wished, uint64_t value) { return !wished || wished == value; }

static bool is_named(const char *wished, const char *value) { return !wished || !strcmp(wished, value); }

static uint64_t tag_format(bool rnr) { return 0xaaaaaaaaaaaaaaaa >> (64 - (rnr ? RNR_TAG_BITS : TAG_BITS)); }

static bool suits(const struct wish *wish, const char *device, bool rnr) {
    uint64_t caps = capabilities(wish);
    /* The real provider takes FI_MR_ENDPOINT alone to include FI_MR_ALLOCATED. */
    int modes = wish->domain.mr_mode == FI_MR_ENDPOINT ? FI_MR_ENDPOINT | FI_MR_ALLOCATED : wish->domain.mr_mode;
    int needed = needed_modes(caps) & (caps & FI_RMA ? ~0 : FI_MR_HMEM);
    return is_within(wish->caps | wish->tx.caps | wish->rx.caps | wish->domain.caps, all_capabilities()) &&
           (!wish->given || is_within(needed, modes)) &&
           is_within(wish->tx.msg_order | wish->rx.msg_order, rnr ? ORDERS & ~FI_ORDER_SAS : ORDERS) &&
           !wish->tx.comp_order && !wish->rx.comp_order &&
           is_any_or(wish->addr_format, FI_ADDR_CXI) && is_any_or(wish->ep.type, FI_EP_RDM) &&
           is_any_or(wish->ep.protocol, rnr ? PROTOCOL_RNR : FI_PROTO_CXI) &&
           is_any_or(wish->domain.data_progress, FI_PROGRESS_MANUAL) &&
           is_any_or(wish->domain.control_progress, FI_PROGRESS_MANUAL) &&
           is_named(wish->domain.name, device) && is_named(wish->fabric.name, "cxi") &&
           wish->ep.mem_tag_format <= (tag_format(rnr) | tag_format(rnr) >> 1) &&
           wish->ep.max_msg_size <= LONGEST_MESSAGE && wish->tx.inject_size <= (rnr ? 0 : INJECT_SIZE) &&
           wish->tx.size <= LONGEST_TRANSMIT_QUEUE && wish->rx.size <= MATCH_ENTRIES && wish->domain.cq_data_size <= 8 &&
           wish->tx.iov_limit <= 1 && wish->tx.rma_iov_limit <= 1 && wish->rx.iov_limit <= 1 && wish->domain.mr_iov_limit <= 1;
}

static struct fi_info *describe(uint32_t version, const struct wish *wish, struct fid_nic *nic, bool rnr) {
    struct fi_info *info = real.dupinfo(NULL);
    uint64_t caps = info->caps = capabilities(wish), orders = rnr ? ORDERS & ~FI_ORDER_SAS : ORDERS;
    bool gives_keys = !wish->given || wish->domain.mr_mode & FI_MR_PROV_KEY;
    info->addr_format = FI_ADDR_CXI;
    info->nic = nic;
    *info->tx_attr = (struct fi_tx_attr){
        .caps = caps & ~(RECEIVES | FI_DIRECTED_RECV | FI_SOURCE),
        .op_flags = wish->tx.op_flags,
        .msg_order = wish->given ? wish->tx.msg_order : orders,
        .inject_size = rnr ? 0 : INJECT_SIZE,
        .size = wish->tx.size ? wish->tx.size : USUAL_QUEUE,
        .iov_limit = 1,
        .rma_iov_limit = 1,
    };
    *info->rx_attr = (struct fi_rx_attr){
        .caps = caps & ~TRANSMITS,
        .op_flags = wish->rx.op_flags,
        .msg_order = orders,
        .size = wish->rx.size ? wish->rx.size : USUAL_QUEUE,
        .iov_limit = 1,
    };
    *info->ep_attr = (struct fi_ep_attr){
        .type = FI_EP_RDM,
        .protocol = rnr ? PROTOCOL_RNR : FI_PROTO_CXI,
        .protocol_version = 1,
        .max_msg_size = LONGEST_MESSAGE,
        .max_order_waw_size = SIZE_MAX,
        .mem_tag_format = tag_format(rnr),
        .tx_ctx_cnt = 1,
        .rx_ctx_cnt = 1,
    };
    *info->domain_attr = (struct fi_domain_attr){
        .name = strdup(nic->device_attr->name),
        .threading = wish->domain.threading ? wish->domain.threading : FI_THREAD_SAFE,
        .control_progress = FI_PROGRESS_MANUAL,
        .data_progress = FI_PROGRESS_MANUAL,
        .resource_mgmt = FI_RM_ENABLED,
        .av_type = wish->domain.av_type,
        .mr_mode = needed_modes(caps) | (gives_keys ? FI_MR_PROV_KEY : 0),
        .mr_key_size = gives_keys ? 8 : 4,
        .cq_data_size = 8,
        .cq_cnt = 32,
        .ep_cnt = 128,
        .max_ep_tx_ctx = 1,
        .max_ep_rx_ctx = 1,
        .mr_iov_limit = 1,
        .caps = REACH,
        .mr_cnt = 100,
    };
    *info->fabric_attr = (struct fi_fabric_attr){NULL, strdup("cxi"), strdup("cxi"), .prov_version = 2, .api_version = version};
    return info;
}

struct fi_info *offers(uint32_t version, const struct fi_info *hints) {
    struct wish wish = read_hints(hints);
    struct fi_info *list = NULL, **end = &list;
    for (size_t i = 0; i < 2 * LENGTH(nics); i++) {
        if (!suits(&wish, nics[i / 2].device_attr->name, i % 2)) continue;
        check_no_auth_key(wish.ep.auth_key ? wish.ep.auth_key : wish.domain.auth_key, "fi_getinfo");
        *end = describe(version, &wish, &nics[i / 2], i % 2);
        end = &(*end)->next;
    }
    return list;
}
