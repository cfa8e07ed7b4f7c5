/* The library's entry points. They put `cxi` ahead of the real library's providers, which pass through. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "cxi.h"

const char speaker[] = "cxi";
struct settings settings;
struct real real;

static void *beneath;
static bool allows_cxi = true, hides_tcp;

static bool lists(const char *list, const char *provider) {
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(provider) && !strncasecmp(list, provider, length)) return true;
    }
    return false;
}

/* The real library reads FI_PROVIDER once. Where that names `cxi`, it must load `tcp` too. */
static void choose_providers(const char *list) {
    allows_cxi = *list == '^' ? !lists(list + 1, "cxi") : lists(list, "cxi");
    hides_tcp = *list != '^' && allows_cxi && !lists(list, "tcp");
    if (!hides_tcp) return;
    char *wider = make(strlen(list) + sizeof ",tcp");
    sprintf(wider, "%s,tcp", list);
    setenv("FI_PROVIDER", wider, true);
    struct fi_info *hints = real.dupinfo(NULL), *found;
    hints->fabric_attr->prov_name = strdup("tcp");
    if (!real.getinfo(1 << 16 | 9, NULL, NULL, 0, hints, &found)) real.freeinfo(found);
    real.freeinfo(hints);
    *strrchr(wider, ',') = '\0';
    setenv("FI_PROVIDER", wider, true);
    free(wider);
}

static void load(void) {
    settings.hmem = choice_variable("CANELE_EMULATOR_HMEM", (const char *[]){"on", "described", "off", "refused", NULL});
    settings.kind = choice_variable("CANELE_EMULATOR_MANNER", (const char *[]){"unkind", "kind", NULL});
    beneath = open_beneath("CANELE_EMULATOR_OFI_LIBRARY", "libfabric.so.1");
    if (!beneath) return;
    real = (struct real){dlsym(beneath, "fi_getinfo"), dlsym(beneath, "fi_dupinfo"), dlsym(beneath, "fi_freeinfo"),
                         dlsym(beneath, "fi_fabric"), dlsym(beneath, "fi_strerror")};
    if (!real.getinfo || !real.dupinfo || !real.freeinfo || !real.fabric || !real.strerror) {
        say("the library beneath the layer is not libfabric; check CANELE_EMULATOR_OFI_LIBRARY");
        beneath = NULL;
        return;
    }
    const char *providers = getenv("FI_PROVIDER");
    if (providers && *providers) choose_providers(providers);
}

static bool is_loaded(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return beneath;
}

long unsupported(void) { return -ENOSYS; }

static void remove_tcp(struct fi_info **list) {
    for (struct fi_info *info; (info = *list);) {
        if (strncmp(info->fabric_attr->prov_name, "tcp", 3)) {
            list = &info->next;
        } else {
            *list = info->next;
            info->next = NULL;
            real.freeinfo(info);
        }
    }
}

EXPORT int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
                      struct fi_info **found) {
    *found = NULL;
    if (!is_loaded()) return -ENODATA;
    const char *wanted = hints && hints->fabric_attr ? hints->fabric_attr->prov_name : NULL;
    bool only_cxi = wanted && !strcasecmp(wanted, "cxi");
    if (allows_cxi && (!wanted || only_cxi) && !node && !service) *found = offers(version, hints);
    struct fi_info **rest = found;
    while (*rest) rest = &(*rest)->next;
    int error = only_cxi ? 0 : real.getinfo(version, node, service, flags, hints, rest);
    if (error) *rest = NULL;
    if (hides_tcp) remove_tcp(rest);
    return *found ? 0 : error ? error : -ENODATA;
}

EXPORT int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **opened, void *context) {
    if (!is_loaded()) return -ENODATA;
    if (!attributes || !attributes->prov_name || strcmp(attributes->prov_name, "cxi"))
        return real.fabric(attributes, opened, context);
    return fabric_open(attributes->api_version, opened, context);
}

EXPORT struct fi_info *fi_dupinfo(const struct fi_info *info) { return is_loaded() ? real.dupinfo(info) : NULL; }

EXPORT void fi_freeinfo(struct fi_info *info) {
    if (is_loaded()) real.freeinfo(info);
}

EXPORT const char *fi_strerror(int error) { return is_loaded() ? real.strerror(error) : strerror(error); }

EXPORT uint32_t fi_version(void) {
    uint32_t (*version)(void) = is_loaded() ? dlsym(beneath, "fi_version") : NULL;
    return version ? version() : 0;
}
