#include "ompi/mca/osc/rdma/transport/window.h"

#include <pthread.h>

#include "opal/class/opal_hash_table.h"

static const oriel_transport_t *const transports[] = {&oriel_shm_transport, &oriel_rdma_transport,
                                                      &oriel_message_transport};

enum { TRANSPORTS = 3, FIRST_WINDOWS = 16 };

typedef struct {
    oriel_stack_item_t super;
    unsigned thread; /* the index of its context, which a later thread may get */
    oriel_stats_t stats;
    char padding[2 * ORIEL_CACHE_LINE];
} thread_stats_t;

oriel_counters_t oriel_counters;

static oriel_peer_slot_t empty_page[ORIEL_PEERS_PER_PAGE];
static _Atomic uint64_t peers_made;

/* Guards the list and the stats of windows that have gone. A tool's thread may read those whatever
 * the thread level, so this is never skipped. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static oriel_list_t all_windows;
static oriel_stats_t stats_of_freed;

static oriel_mutex_t keys_mutex;
static opal_hash_table_t *windows_by_key; /* NULL while there are none */

static size_t page_count(const oriel_window_t *window)
{
    return ((size_t) window->size + ORIEL_PEERS_PER_PAGE - 1) / ORIEL_PEERS_PER_PAGE;
}

static size_t page_length(const oriel_window_t *window)
{
    return oriel_min((size_t) window->size, ORIEL_PEERS_PER_PAGE);
}

static void enlist(oriel_window_t *window)
{
    oriel_mutex_lock(&keys_mutex);
    if (windows_by_key == NULL && (windows_by_key = OBJ_NEW(opal_hash_table_t)) != NULL
        && opal_hash_table_init(windows_by_key, FIRST_WINDOWS) != OPAL_SUCCESS) {
        OBJ_RELEASE(windows_by_key);
    }
    window->is_listed =
        windows_by_key != NULL
        && opal_hash_table_set_value_uint64(windows_by_key, window->key, window) == OPAL_SUCCESS;
    oriel_mutex_unlock(&keys_mutex);
    if (window->is_listed) {
        pthread_mutex_lock(&list_lock);
        oriel_list_prepend(&all_windows, &window->in_all);
        pthread_mutex_unlock(&list_lock);
    }
}

static void unlist(oriel_window_t *window)
{
    oriel_mutex_lock(&keys_mutex);
    opal_hash_table_remove_value_uint64(windows_by_key, window->key);
    oriel_mutex_unlock(&keys_mutex);
    for (oriel_wait_t wait = {0}; oriel_shared_load(&window->references) != 0;) {
        oriel_peers_poll();
        if (oriel_shared_load(&window->references) != 0) {
            oriel_wait_step(&wait);
        }
    }
    oriel_stats_t stats = oriel_window_stats(window);
    pthread_mutex_lock(&list_lock);
    oriel_list_remove(&all_windows, &window->in_all);
    oriel_stats_add(&stats_of_freed, &stats);
    pthread_mutex_unlock(&list_lock);
    oriel_shared_add(&oriel_counters.regions.now, -(long) window->stats.regions.now);
}

oriel_window_t *oriel_window_find(uint64_t key)
{
    void *window = NULL;
    oriel_mutex_lock(&keys_mutex);
    if (windows_by_key != NULL
        && opal_hash_table_get_value_uint64(windows_by_key, key, &window) == OPAL_SUCCESS) {
        oriel_window_retain(window);
    }
    oriel_mutex_unlock(&keys_mutex);
    return window;
}

static void visit_locked(oriel_window_visitor_t *visit, void *context)
{
    for (oriel_list_item_t *item = all_windows.first; item != NULL; item = item->next) {
        visit(ORIEL_LIST_OWNER(item, oriel_window_t, in_all), context);
    }
}

void oriel_windows_visit(oriel_window_visitor_t *visit, void *context)
{
    pthread_mutex_lock(&list_lock);
    visit_locked(visit, context);
    pthread_mutex_unlock(&list_lock);
}

oriel_stats_t *oriel_window_stats_of_thread(oriel_window_t *window)
{
    unsigned thread = oriel_context()->index;
    thread_stats_t *own = (thread_stats_t *) ORIEL_LOAD(window->thread_stats);
    while (own != NULL && own->thread != thread) {
        own = (thread_stats_t *) own->super.next;
    }
    if (own == NULL) {
        own = oriel_must_malloc(sizeof *own);
        *own = (thread_stats_t){.thread = thread};
        oriel_stack_push(&window->thread_stats, &own->super);
    }
    return &own->stats;
}

static void add_stats(oriel_window_t *window, void *sum)
{
    oriel_stats_add(sum, &window->stats);
    for (oriel_stack_item_t *item = ORIEL_LOAD(window->thread_stats); item != NULL;
         item = item->next) {
        oriel_stats_add(sum, &((thread_stats_t *) item)->stats);
    }
}

oriel_stats_t oriel_window_stats(const oriel_window_t *window)
{
    oriel_stats_t sum = {0};
    add_stats((oriel_window_t *) window, &sum);
    return sum;
}

oriel_stats_t oriel_windows_stats(void)
{
    pthread_mutex_lock(&list_lock);
    oriel_stats_t sum = stats_of_freed;
    visit_locked(add_stats, &sum);
    pthread_mutex_unlock(&list_lock);
    return sum;
}

bool oriel_window_open(oriel_window_t *window)
{
    window->pages = malloc(page_count(window) * sizeof *window->pages);
    if (window->pages == NULL) {
        return false;
    }
    for (size_t page = 0; page < page_count(window); page++) {
        ORIEL_STORE(window->pages[page], empty_page);
    }
    enlist(window);
    return window->is_listed;
}

int oriel_window_create_transports(oriel_window_t *window, struct oriel_wireup *wireup, int error)
{
    oriel_peers_start();
    for (int i = 0; i < TRANSPORTS; i++) {
        error = transports[i]->create(window, wireup, error);
    }
    int cause = error == MPI_SUCCESS && window->local_count < window->size
                    ? oriel_progress_start_thread()
                    : 0;
    return cause == 0 ? error
                      : oriel_fail(window->win, MPI_ERR_OTHER,
                                   "The progress thread cannot be started: %s.", strerror(cause));
}

void oriel_window_quiesce(oriel_window_t *window)
{
    for (int i = 0; i < TRANSPORTS; i++) {
        if (transports[i]->quiesce != NULL) {
            transports[i]->quiesce(window);
        }
    }
}

void oriel_transports_stop(void)
{
    oriel_progress_stop();
    oriel_message_transport.finalize();
    oriel_peers_stop();
}

void oriel_transports_finalize(void)
{
    for (int i = 0; i < TRANSPORTS; i++) {
        transports[i]->finalize();
    }
    if (windows_by_key != NULL && opal_hash_table_get_size(windows_by_key) == 0) {
        OBJ_RELEASE(windows_by_key);
    }
}

int oriel_window_disp_unit(const oriel_window_t *window, int rank)
{
    const oriel_local_peer_t *local = oriel_window_local_peer(window, rank);
    return local != NULL                ? local->disp_unit
           : window->disp_units != NULL ? window->disp_units[rank]
                                        : window->disp_unit;
}

static int compare_rank(const void *rank, const void *local_peer)
{
    return *(const int *) rank - ((const oriel_local_peer_t *) local_peer)->rank;
}

oriel_local_peer_t *oriel_window_local_peer(const oriel_window_t *window, int rank)
{
    return bsearch(&rank, window->local_peers, (size_t) window->local_count,
                   sizeof *window->local_peers, compare_rank);
}

static uint32_t segment_at(uint64_t address)
{
    return oriel_ref_segment(oriel_segment_ref(oriel_pointer(address), 1));
}

static bool hold_segment(oriel_window_t *window, uint32_t segment)
{
    if (segment >= window->segment_limit) {
        uint64_t *grown = reallocarray(window->regions_in_segment, segment + 1, sizeof *grown);
        if (grown == NULL) {
            return false;
        }
        while (window->segment_limit <= segment) {
            grown[window->segment_limit++] = 0;
        }
        window->regions_in_segment = grown;
    }
    if (window->regions_in_segment[segment] != 0 || oriel_segment_hold(segment)) {
        window->regions_in_segment[segment]++;
    }
    return true;
}

bool oriel_window_hold(oriel_window_t *window, uint64_t base)
{
    uint32_t segment = segment_at(base);
    oriel_mutex_lock(&window->regions_mutex);
    bool is_held = segment == 0 || hold_segment(window, segment);
    oriel_mutex_unlock(&window->regions_mutex);
    return is_held;
}

static void drop_hold(oriel_window_t *window, uint64_t base)
{
    oriel_mutex_lock(&window->regions_mutex);
    uint32_t segment = window->segment_limit != 0 ? segment_at(base) : 0;
    if (segment < window->segment_limit && window->regions_in_segment[segment] != 0
        && --window->regions_in_segment[segment] == 0) {
        oriel_segment_drop(segment);
    }
    oriel_mutex_unlock(&window->regions_mutex);
}

oriel_table_status_t oriel_window_attach(oriel_window_t *window, oriel_region_t region,
                                         oriel_region_t *clash, bool *unregistered)
{
    oriel_table_status_t status = ORIEL_TABLE_NO_MEMORY;
    if (!oriel_region_is_on_gpu(&region)) {
        region.descriptor = oriel_descriptor_make(
            oriel_region_segment(window->win, region.base, region.length, window->local_count > 1),
            0);
    }
    if (!oriel_window_hold(window, region.base)) {
        return status;
    }
    if (window->registrar != NULL) {
        status = window->registrar->attach(window, region, clash, unregistered);
    } else {
        oriel_mutex_lock(&window->regions_mutex);
        status = oriel_table_insert(window->table, &region, clash);
        oriel_mutex_unlock(&window->regions_mutex);
    }
    if (status != ORIEL_TABLE_OK) {
        drop_hold(window, region.base);
    }
    return status;
}

oriel_table_status_t oriel_window_detach(oriel_window_t *window, uint64_t base)
{
    oriel_table_status_t status = ORIEL_TABLE_ABSENT;
    if (window->registrar != NULL) {
        status = window->registrar->detach(window, base);
    } else {
        oriel_mutex_lock(&window->regions_mutex);
        status = oriel_table_remove(window->table, base);
        oriel_mutex_unlock(&window->regions_mutex);
    }
    if (status == ORIEL_TABLE_OK) {
        drop_hold(window, base);
    }
    return status;
}

void oriel_window_visit_peers(const oriel_window_t *window, void (*visit)(oriel_peer_t *peer))
{
    for (size_t page = 0; window->pages != NULL && page < page_count(window); page++) {
        const oriel_peer_slot_t *peers = window->pages[page];
        for (size_t i = 0; peers != empty_page && i < page_length(window); i++) {
            oriel_peer_t *peer = peers[i];
            if (peer != NULL && peer->fallback != NULL) {
                visit(peer->fallback);
            }
            if (peer != NULL) {
                visit(peer);
            }
        }
    }
}

/* Another thread may still be leaving the peer, after completing its last operation. */
static void remove_peer(oriel_peer_t *peer)
{
    oriel_mutex_lock(&peer->mutex);
    oriel_mutex_unlock(&peer->mutex);
    peer->transport->remove_peer(peer);
}

static void release_memory(oriel_window_t *window)
{
    for (uint32_t segment = 0; segment < window->segment_limit; segment++) {
        if (window->regions_in_segment[segment] != 0) {
            oriel_segment_drop(segment);
        }
    }
    for (oriel_stack_item_t *item = window->thread_stats, *next; item != NULL; item = next) {
        next = item->next;
        free(item);
    }
    oriel_table_destroy(window->table);
    free(window->regions_in_segment);
    free(window->pages);
    free(window->local_peers);
    free(window->disp_units);
}

void oriel_window_close(oriel_window_t *window)
{
    if (window->is_listed) {
        unlist(window);
    }
    (void) oriel_errors_take(&window->errors);
    oriel_window_visit_peers(window, remove_peer);
    for (size_t page = 0; window->pages != NULL && page < page_count(window); page++) {
        free(window->pages[page] != empty_page ? window->pages[page] : NULL);
    }
    for (int i = 0; i < TRANSPORTS; i++) {
        if (transports[i]->destroy != NULL) {
            transports[i]->destroy(window);
        }
    }
    release_memory(window);
}

/* Make a peer and put it in `slot`, unless another thread is quicker. */
static int add_peer(oriel_window_t *window, int rank, const oriel_transport_t *transport,
                    oriel_peer_slot_t *slot)
{
    oriel_peer_t *peer = NULL;
    oriel_btl_call_begin();
    int error = transport->add_peer(window, rank, &peer);
    oriel_btl_call_end();
    if (error != MPI_SUCCESS) {
        return error;
    }
    peer->rank = rank;
    peer->window = window;
    peer->transport = transport;
    peer->disp_unit = oriel_window_disp_unit(window, rank);
    peer->serial = ++peers_made;
    if (!atomic_compare_exchange_strong(slot, &(oriel_peer_t *){NULL}, peer)) {
        transport->remove_peer(peer);
    }
    return MPI_SUCCESS;
}

static int report_contact(const oriel_window_t *window, int rank, int error)
{
    if (error == MPI_ERR_NO_MEM) {
        return oriel_fail(window->win, error, "There is no memory to reach rank %d.", rank);
    }
    if (error != MPI_SUCCESS) {
        return oriel_fail(window->win, error, "No BTL reaches rank %d%s", rank,
                          window->rdma_only
                              ? " by RDMA, and osc_rdma_link is nic."
                              : ". Include one that does, such as tcp, in --mca btl.");
    }
    return MPI_SUCCESS;
}

static int first_contact(oriel_window_t *window, int rank)
{
    _Atomic(oriel_peer_slot_t *) *page = &window->pages[rank / ORIEL_PEERS_PER_PAGE];
    if (*page == empty_page) {
        oriel_peer_slot_t *fresh = calloc(page_length(window), sizeof *fresh);
        if (fresh == NULL) {
            return MPI_ERR_NO_MEM;
        }
        if (!atomic_compare_exchange_strong(page, &(oriel_peer_slot_t *){empty_page}, fresh)) {
            free(fresh);
        }
    }
    int error = MPI_ERR_OTHER;
    for (int i = 0; i < TRANSPORTS && error == MPI_ERR_OTHER; i++) {
        error = add_peer(window, rank, transports[i], &(*page)[rank % ORIEL_PEERS_PER_PAGE]);
    }
    return error;
}

int oriel_window_peer(oriel_window_t *window, int rank, oriel_peer_t **peer)
{
    if (rank < 0 || rank >= window->size) {
        return oriel_fail(window->win, MPI_ERR_RANK, "The window has no rank %d; its size is %d.",
                          rank, window->size);
    }
    int error =
        oriel_window_known_peer(window, rank) != NULL ? MPI_SUCCESS : first_contact(window, rank);
    *peer = oriel_window_known_peer(window, rank);
    return report_contact(window, rank, error);
}

/* The next transport after the peer's own. */
int oriel_window_fallback_peer(oriel_peer_t *peer, oriel_peer_t **fallback)
{
    int error = MPI_SUCCESS;
    if (peer->fallback == NULL) {
        error = add_peer(peer->window, peer->rank,
                         transports[peer->transport == transports[0] ? 1 : 2], &peer->fallback);
    }
    *fallback = peer->fallback;
    return report_contact(peer->window, peer->rank, error);
}

void oriel_window_note_busy(oriel_peer_t *peer)
{
    oriel_window_t *window = peer->window;
    ORIEL_ASSERT_HELD(&peer->mutex);
    peer->is_busy = true;
    oriel_mutex_lock(&window->busy_mutex);
    peer->next_busy = ORIEL_LOAD(window->busy);
    ORIEL_STORE(window->busy, peer);
    oriel_mutex_unlock(&window->busy_mutex);
}

/* A peer's mutex comes before the list's, so here it is only tried. */
static void unlist_idle_peers(oriel_window_t *window)
{
    oriel_peer_t *kept = NULL;
    for (oriel_peer_t *peer = ORIEL_LOAD(window->busy), *next; peer != NULL; peer = next) {
        next = peer->next_busy;
        bool stays = true;
        if (oriel_peer_is_idle(peer) && oriel_mutex_trylock(&peer->mutex)) {
            stays = peer->is_busy = !oriel_peer_is_idle(peer);
            oriel_mutex_unlock(&peer->mutex);
        }
        if (stays) {
            peer->next_busy = kept;
            kept = peer;
        }
    }
    ORIEL_STORE(window->busy, kept);
}

static bool needs_flush(oriel_peer_t *peer, const oriel_peer_t *spared)
{
    if (peer != spared || oriel_peer_is_idle(peer)) {
        return !oriel_peer_is_idle(peer);
    }
    oriel_mutex_lock(&peer->mutex);
    bool needs = peer->first_operation != NULL || peer->last_to_hold_buffer > peer->completed;
    oriel_mutex_unlock(&peer->mutex);
    return needs;
}

void oriel_window_flush(oriel_window_t *window, oriel_flush_t flush, oriel_peer_t *spared)
{
    oriel_mutex_lock(&window->busy_mutex);
    oriel_peer_t *first = ORIEL_LOAD(window->busy);
    window->busy_readers++;
    oriel_mutex_unlock(&window->busy_mutex);

    bool is_needed = false;
    for (oriel_peer_t *peer = first; peer != NULL && !is_needed; peer = peer->next_busy) {
        is_needed = needs_flush(peer, spared);
    }
    /* All are pushed before any is awaited, so that their round trips overlap. */
    for (oriel_peer_t *peer = first; is_needed && peer != NULL; peer = peer->next_busy) {
        if (peer != first && !oriel_peer_is_idle(peer)) {
            oriel_peer_push(peer);
        }
    }
    for (oriel_peer_t *peer = first; is_needed && peer != NULL; peer = peer->next_busy) {
        oriel_peer_flush(peer, flush);
    }

    oriel_mutex_lock(&window->busy_mutex);
    if (--window->busy_readers == 0) {
        unlist_idle_peers(window);
    }
    oriel_mutex_unlock(&window->busy_mutex);
}
