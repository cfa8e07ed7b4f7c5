/* Completion queues. An entry may be held back for a few reads, and so be overtaken. */
#include <stddef.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "cxi.h"

enum { LONGEST_DELAY = 4 };

struct completion {
    TAILQ_ENTRY(completion) link;
    struct fi_cq_err_entry entry;
    fi_addr_t source;
    const struct region *described;
    uint64_t delay;
};

/* Only a program that has called fi_trywait is woken. */
static void wake(struct completions *queue) {
    if (queue->armed) eventfd_write(queue->wakes, 1);
    queue->armed = false;
}

void completions_add(struct completions *queue, struct fi_cq_err_entry entry, fi_addr_t source, const struct region *described) {
    if (queue->count++ == queue->size) {
        breach("cq-overflow", "fi_cq_open", "more than %zu completions are unread; size the queue for every operation "
               "that may be under way", queue->size);
    }
    struct completion *completion = make(sizeof *completion);
    *completion = (struct completion){.entry = entry, .source = source, .described = described};
    if (unkind(4)) completion->delay = 1 + random_below(LONGEST_DELAY);
    if (unkind(4)) TAILQ_INSERT_HEAD(&queue->entries, completion, link);
    else TAILQ_INSERT_TAIL(&queue->entries, completion, link);
    wake(queue);
}

static void discard(struct completions *queue, struct completion *completion) {
    TAILQ_REMOVE(&queue->entries, completion, link);
    queue->count--;
    free(completion);
}

static ssize_t take(struct completions *queue, char *entries, size_t most, fi_addr_t *sources) {
    life_check(&queue->life, "fi_cq_read");
    progress_for(queue);
    size_t count = 0;
    for (struct completion *next, *completion = TAILQ_FIRST(&queue->entries); completion && count < most; completion = next) {
        next = TAILQ_NEXT(completion, link);
        if (completion->entry.err) return count ? (ssize_t)count : -FI_EAVAIL;
        if (completion->delay) {
            completion->delay--;
            continue;
        }
        if (completion->described && completion->described->life.closed)
            breach("close", "fi_cq_read", "a registration was closed before an operation that used it had completed");
        if (sources) sources[count] = completion->source;
        memcpy(entries + count++ * queue->entry_size, &completion->entry, queue->entry_size);
        discard(queue, completion);
    }
    return count || (!most && queue->count) ? (ssize_t)count : -EAGAIN;
}

static ssize_t read_from(struct fid_cq *public, void *entries, size_t most, fi_addr_t *sources) {
    LOCKED;
    return take((struct completions *)public, entries, most, sources);
}

static ssize_t read_entries(struct fid_cq *public, void *entries, size_t most) { return read_from(public, entries, most, NULL); }

static ssize_t await_from(struct fid_cq *public, void *entries, size_t most, fi_addr_t *sources, const void *condition, int ms) {
    LOCKED;
    struct completions *queue = (struct completions *)public;
    if (queue->wakes < 0) return (void)condition, -EINVAL;
    ssize_t count;
    for (uint64_t start = now_ms(); (count = take(queue, entries, most, sources)) == -EAGAIN; nap())
        if (queue->signalled || (ms >= 0 && now_ms() - start >= (uint64_t)ms)) break;
    queue->signalled = false;
    return count;
}

static ssize_t await_entries(struct fid_cq *public, void *entries, size_t most, const void *condition, int ms) {
    return await_from(public, entries, most, NULL, condition, ms);
}

static int signal_queue(struct fid_cq *public) {
    LOCKED;
    ((struct completions *)public)->signalled = true;
    wake((struct completions *)public);
    return 0;
}

static ssize_t read_error(struct fid_cq *public, struct fi_cq_err_entry *entry, uint64_t flags) {
    LOCKED;
    struct completions *queue = (struct completions *)public;
    struct completion *completion;
    life_check(&queue->life, "fi_cq_readerr");
    TAILQ_FOREACH(completion, &queue->entries, link) {
        if (!completion->entry.err) continue;
        completion->entry.err_data = entry->err_data_size ? entry->err_data : NULL;
        *entry = completion->entry;
        discard(queue, completion);
        return 1;
    }
    return (void)flags, -EAGAIN;
}

static const char *explain(struct fid_cq *public, int error, const void *data, char *text, size_t size) {
    if (text && size) snprintf(text, size, "%s", real.strerror(error));
    return (void)public, (void)data, text && size ? text : real.strerror(error);
}

int completions_trywait(struct fid_fabric *fabric, struct fid **queues, int count) {
    LOCKED;
    for (int i = 0; i < count; i++) {
        struct completions *queue = (struct completions *)queues[i];
        if (queues[i]->fclass != FI_CLASS_CQ || queue->wakes < 0) return (void)fabric, -EINVAL;
        life_check(&queue->life, "fi_trywait");
        progress_for(queue);
        if (queue->count) return -EAGAIN;
        eventfd_read(queue->wakes, &(eventfd_t){0});
        queue->armed = true;
    }
    return 0;
}

static int control_queue(struct fid *public, int command, void *answer) {
    const struct completions *queue = (struct completions *)public;
    if (command != FI_GETWAIT && command != FI_GETWAITOBJ) return -ENOSYS;
    if (command == FI_GETWAIT && queue->wakes < 0) return -ENODATA;
    *(int *)answer = command == FI_GETWAIT ? queue->wakes : queue->wakes < 0 ? FI_WAIT_NONE : FI_WAIT_FD;
    return 0;
}

static int close_queue(struct fid *public) {
    LOCKED;
    struct completions *queue = (struct completions *)public;
    life_end(&queue->life, "completion queue");
    while (queue->count) discard(queue, TAILQ_FIRST(&queue->entries));
    if (queue->wakes >= 0) close(queue->wakes);
    return 0;
}

int completions_open(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **opened, void *context) {
    static struct fi_ops object = {sizeof object, close_queue, UNSUPPORTED, control_queue, UNSUPPORTED, NULL, NULL};
    static struct fi_ops_cq calls = {sizeof calls, read_entries, read_from, read_error, await_entries, await_from, signal_queue, explain};
    static const size_t entry_sizes[] = {
        [FI_CQ_FORMAT_UNSPEC] = offsetof(struct fi_cq_err_entry, flags),
        [FI_CQ_FORMAT_CONTEXT] = offsetof(struct fi_cq_err_entry, flags),
        [FI_CQ_FORMAT_MSG] = offsetof(struct fi_cq_err_entry, buf),
        [FI_CQ_FORMAT_DATA] = offsetof(struct fi_cq_err_entry, tag),
        [FI_CQ_FORMAT_TAGGED] = offsetof(struct fi_cq_err_entry, olen),
    };
    LOCKED;
    life_check(&((struct domain *)domain)->life, "fi_cq_open");
    bool waits = attributes->wait_obj == FI_WAIT_UNSPEC || attributes->wait_obj == FI_WAIT_FD;
    if ((size_t)attributes->format >= LENGTH(entry_sizes) || (!waits && attributes->wait_obj != FI_WAIT_NONE)) return -ENOSYS;
    int wakes = waits ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;
    if (waits && wakes < 0) return -errno;
    struct completions *queue = make(sizeof *queue);
    queue->public = (struct fid_cq){{FI_CLASS_CQ, context, &object}, &calls};
    queue->size = attributes->size ? attributes->size : USUAL_COMPLETIONS;
    queue->entry_size = entry_sizes[attributes->format];
    queue->wakes = wakes;
    TAILQ_INIT(&queue->entries);
    life_begin(&queue->life, &((struct domain *)domain)->life);
    *opened = &queue->public;
    return 0;
}
