#include "ompi/mca/osc/rdma/link/window.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/core/gpu/exports.h"
#include "ompi/mca/osc/rdma/link/message/message.h"
#include "ompi/mca/osc/rdma/link/nic/exposure.h"
#include "ompi/mca/osc/rdma/link/nic/nic.h"
#include "ompi/mca/osc/rdma/link/node/guests.h"
#include "ompi/mca/osc/rdma/link/node/node.h"

static oriel_target_t *empty_page[ORIEL_TARGETS_PER_PAGE];

static size_t page_count(const oriel_window_t *window)
{
    return ((size_t) window->size + ORIEL_TARGETS_PER_PAGE - 1) / ORIEL_TARGETS_PER_PAGE;
}

static size_t page_length(const oriel_window_t *window)
{
    return oriel_min((size_t) window->size, ORIEL_TARGETS_PER_PAGE);
}

bool oriel_window_open(oriel_window_t *window)
{
    window->pages = malloc(page_count(window) * sizeof *window->pages);
    for (size_t page = 0; window->pages != NULL && page < page_count(window); page++) {
        window->pages[page] = empty_page;
    }
    return window->pages != NULL;
}

int oriel_window_listen(oriel_window_t *window)
{
    oriel_node_listen(window);
    return window->neighbor_count < window->size && !window->nic_only ? oriel_message_listen(window)
                                                                      : MPI_SUCCESS;
}

int oriel_window_disp_unit(const oriel_window_t *window, int rank)
{
    return window->disp_units != NULL ? window->disp_units[rank] : window->self->disp_unit;
}

static uint32_t segment_at(uint64_t address)
{
    return oriel_ref_segment(oriel_segment_ref(oriel_pointer(address), 1));
}

bool oriel_window_hold(oriel_window_t *window, uint64_t base)
{
    uint32_t segment = segment_at(base);
    if (segment == 0) {
        return true;
    }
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

static void drop_hold(oriel_window_t *window, uint64_t base)
{
    uint32_t segment = window->segment_limit != 0 ? segment_at(base) : 0;
    if (segment < window->segment_limit && window->regions_in_segment[segment] != 0
        && --window->regions_in_segment[segment] == 0) {
        oriel_segment_drop(segment);
    }
}

static void release_segments(oriel_window_t *window)
{
    for (uint32_t segment = 0; segment < window->segment_limit; segment++) {
        if (window->regions_in_segment[segment] != 0) {
            oriel_segment_drop(segment);
        }
    }
    free(window->regions_in_segment);
    for (int i = 0; i < window->neighbor_count; i++) {
        oriel_proc_stop_using(window->neighbors[i].holder, &window->neighbors[i].usage);
    }
}

oriel_table_status_t oriel_window_attach(oriel_window_t *window, oriel_region_t region,
                                         oriel_region_t *clash, bool *unregistered)
{
    uint32_t segment =
        oriel_ref_segment(oriel_segment_ref(oriel_pointer(region.base), region.length));
    bool on_gpu = oriel_region_is_on_gpu(&region);
    region.descriptor = on_gpu ? region.descriptor : oriel_descriptor_make(segment, 0);
    *unregistered = false;
    if (!oriel_window_hold(window, region.base)) {
        return ORIEL_TABLE_NO_MEMORY;
    }
    oriel_table_status_t status =
        window->exposure != NULL
            ? oriel_exposure_attach(window->exposure, region, clash, unregistered)
            : oriel_table_insert(window->table, &region, clash);
    if (status != ORIEL_TABLE_OK) {
        drop_hold(window, region.base);
    } else if (on_gpu && window->neighbor_count > 1) {
        oriel_gpu_exports_add(&window->gpu_exports, window->self->control, window->self->peer,
                              region);
    }
    return status;
}

oriel_table_status_t oriel_window_detach(oriel_window_t *window, uint64_t base)
{
    oriel_gpu_exports_remove(window->gpu_exports, base);
    oriel_table_status_t status = window->exposure != NULL
                                      ? oriel_exposure_detach(window->exposure, base)
                                      : oriel_table_remove(window->table, base);
    if (status == ORIEL_TABLE_OK) {
        drop_hold(window, base);
    }
    return status;
}

static void close_page(const oriel_window_t *window, oriel_target_t **page)
{
    for (size_t i = 0; i < page_length(window); i++) {
        if (page[i] != NULL && page[i]->detour != NULL) {
            page[i]->detour->link->close(page[i]->detour);
        }
        if (page[i] != NULL) {
            page[i]->link->close(page[i]);
        }
    }
    free(page);
}

void oriel_window_close(oriel_window_t *window)
{
    oriel_message_stop_listening(window);
    (void) oriel_errors_take(&window->errors);
    for (size_t page = 0; window->pages != NULL && page < page_count(window); page++) {
        if (window->pages[page] != empty_page) {
            close_page(window, window->pages[page]);
        }
    }
    oriel_nic_close(window);
    oriel_gpu_exports_destroy(window->gpu_exports);
    oriel_table_destroy(window->table);
    free(window->pages);
    release_segments(window);
    oriel_guests_dismiss(window);
    free(window->neighbors);
    free(window->disp_units);
    free(window->nic_cards);
}

static int compare_rank(const void *rank, const void *neighbor)
{
    return *(const int *) rank - ((const oriel_neighbor_t *) neighbor)->rank;
}

oriel_neighbor_t *oriel_window_neighbor(const oriel_window_t *window, int rank)
{
    return bsearch(&rank, window->neighbors, (size_t) window->neighbor_count,
                   sizeof *window->neighbors, compare_rank);
}

static int first_contact(oriel_window_t *window, int rank, oriel_target_t **target)
{
    oriel_target_t ***page = &window->pages[rank / ORIEL_TARGETS_PER_PAGE];
    if (*page == empty_page) {
        oriel_target_t **fresh = calloc(page_length(window), sizeof(oriel_target_t *));
        if (fresh == NULL) {
            return MPI_ERR_NO_MEM;
        }
        *page = fresh;
    }
    const oriel_neighbor_t *neighbor = oriel_window_neighbor(window, rank);
    int error = MPI_ERR_OTHER;
    if (neighbor != NULL) {
        error = oriel_node_open(window, neighbor, target);
    } else if (oriel_nic_reaches(window, rank)) {
        error = oriel_nic_open(window, rank, target);
    } else if (!window->nic_only) {
        error = oriel_message_open(window, rank, target);
    }
    (*page)[rank % ORIEL_TARGETS_PER_PAGE] = *target;
    return error;
}

static int report_contact(const oriel_window_t *window, int rank, int error)
{
    if (error == MPI_ERR_NO_MEM) {
        return oriel_fail(window->win, error, "There is no memory to reach rank %d.", rank);
    }
    if (error != MPI_SUCCESS) {
        return oriel_fail(window->win, error, "No BTL reaches rank %d%s", rank,
                          window->nic_only ? " by RDMA, and osc_rdma_link is nic."
                                           : ". Include one that does, such as tcp, in --mca btl.");
    }
    return MPI_SUCCESS;
}

int oriel_window_target(oriel_window_t *window, int rank, oriel_target_t **target)
{
    if (rank < 0 || rank >= window->size) {
        return oriel_fail(window->win, MPI_ERR_RANK, "The window has no rank %d; its size is %d.",
                          rank, window->size);
    }
    *target = oriel_window_known(window, rank);
    int error = *target != NULL ? MPI_SUCCESS : first_contact(window, rank, target);
    return report_contact(window, rank, error);
}

int oriel_window_open_detour(oriel_target_t *target)
{
    return target->detour != NULL
               ? MPI_SUCCESS
               : report_contact(target->window, target->rank,
                                oriel_message_open(target->window, target->rank, &target->detour));
}

static void push_all(oriel_window_t *window, oriel_completion_t completion)
{
    for (oriel_target_t *target = window->busy; target != NULL; target = target->next_busy) {
        /* No further than this push goes, since other threads' drains wait for it too. */
        uint64_t goal = oriel_target_goal(target, completion);
        target->pushed = goal > target->pushed ? goal : target->pushed;
        target->link->push(target, completion);
    }
}

/* The first target that has not caught up with the last push. Unlists idle ones on the way. */
static const oriel_target_t *first_behind(oriel_window_t *window, oriel_completion_t completion)
{
    for (oriel_target_t **link = &window->busy; *link != NULL;) {
        oriel_target_t *target = *link;
        if (target->completed < oriel_min(target->pushed, oriel_target_goal(target, completion))) {
            return target;
        }
        if (target->completed == target->issued) {
            target->is_busy = false;
            *link = target->next_busy;
        } else {
            link = &target->next_busy;
        }
    }
    return NULL;
}

void oriel_window_drain(oriel_window_t *window, oriel_completion_t completion)
{
    oriel_wait_t wait = {0};
    push_all(window, completion);
    for (const oriel_target_t *behind; (behind = first_behind(window, completion)) != NULL;) {
        wait.on_network = behind->link->on_network;
        oriel_wait_step(&wait);
    }
}
