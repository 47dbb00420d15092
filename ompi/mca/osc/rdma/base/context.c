#include "ompi/mca/osc/rdma/base/context.h"

#include <pthread.h>
#include <string.h>

oriel_thread_slot_t oriel_thread_slots[ORIEL_THREAD_SLOTS + 1];
oriel_context_t oriel_process_context;

static _Thread_local oriel_context_t own_context;

/* Guards the rest. A thread may end at any time, so this is never skipped. */
static pthread_mutex_t contexts_lock = PTHREAD_MUTEX_INITIALIZER;
static oriel_list_t contexts;
static pthread_key_t exit_key;
static bool has_exit_key;
static void (*free_spare_frag)(void *frag);

static oriel_context_t *context_at(oriel_list_item_t *item)
{
    return ORIEL_LIST_OWNER(item, oriel_context_t, in_all);
}

static void clear(oriel_context_t *context)
{
    for (int kind = 0; kind < ORIEL_FREE_LISTS; kind++) {
        for (void **block = context->free_lists[kind].first, **next; block != NULL; block = next) {
            next = *block;
            (kind >= ORIEL_SPARE_FRAGS ? free_spare_frag : free)(block);
        }
    }
    for (int i = 0; i < ORIEL_LOOKUP_CACHES; i++) {
        free(context->lookup_caches[i]);
    }
    if (context->is_listed) {
        oriel_list_remove(&contexts, &context->in_all);
    }
    memset(context, 0, sizeof *context);
}

static void on_thread_exit(void *context)
{
    oriel_thread_slot_t *first = oriel_thread_slot(oriel_thread_pointer());
    pthread_mutex_lock(&contexts_lock);
    for (oriel_thread_slot_t *slot = first; slot <= first + 1; slot++) {
        uintptr_t thread = oriel_thread_pointer();
        atomic_compare_exchange_strong(&slot->thread, &thread, 0);
    }
    clear(context);
    pthread_mutex_unlock(&contexts_lock);
}

static unsigned lowest_free_index(void)
{
    unsigned index = 0;
    for (oriel_list_item_t *item = contexts.first; item != NULL;) {
        bool is_taken = context_at(item)->index == index;
        index += is_taken;
        item = is_taken ? contexts.first : item->next;
    }
    return index;
}

/* A context whose thread could end unnoticed stays out of the list and the table. */
static void enlist(oriel_context_t *context)
{
    pthread_mutex_lock(&contexts_lock);
    context->index = lowest_free_index();
    if (has_exit_key && pthread_setspecific(exit_key, context) == 0) {
        context->is_listed = true;
        oriel_list_prepend(&contexts, &context->in_all);
        oriel_thread_slot_t *first = oriel_thread_slot(oriel_thread_pointer());
        oriel_thread_slot_t *slot = first->thread == 0 ? first : first + 1;
        if (atomic_compare_exchange_strong(&slot->thread, &(uintptr_t){0},
                                           oriel_thread_pointer())) {
            slot->context = context;
        }
    }
    pthread_mutex_unlock(&contexts_lock);
}

oriel_context_t *oriel_context_of_thread(void)
{
    if (!own_context.is_listed) {
        enlist(&own_context);
    }
    return &own_context;
}

uint64_t oriel_contexts_activity(void)
{
    const oriel_context_t *own = oriel_context();
    uint64_t sum = 0;
    pthread_mutex_lock(&contexts_lock);
    for (oriel_list_item_t *item = contexts.first; item != NULL; item = item->next) {
        sum += context_at(item) != own ? ORIEL_LOAD(context_at(item)->activity) : 0;
    }
    pthread_mutex_unlock(&contexts_lock);
    return sum;
}

void oriel_contexts_init(void (*free_frag)(void *frag))
{
    free_spare_frag = free_frag;
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

/* The library may be unloaded next, so no thread's exit may call into it. */
void oriel_contexts_finalize(void)
{
    pthread_mutex_lock(&contexts_lock);
    if (has_exit_key) {
        pthread_key_delete(exit_key);
        has_exit_key = false;
    }
    while (contexts.first != NULL) {
        clear(context_at(contexts.first));
    }
    clear(&oriel_process_context);
    memset(oriel_thread_slots, 0, sizeof oriel_thread_slots);
    pthread_mutex_unlock(&contexts_lock);
}
