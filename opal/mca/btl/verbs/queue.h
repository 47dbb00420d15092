/* The send queues: posting requests, and turning completions into callbacks.
 *
 * A queue completes in order, so one completion stands for all requests up to the next signaled
 * one in the endpoint's ring. Threads that poll at once need no order among them. A small put in a
 * train goes unsignaled; if the train ends on one that has a callback, the next progress call adds
 * a signaled put to the peer's sink.
 */
#ifndef ORIEL_VERBS_QUEUE_H
#define ORIEL_VERBS_QUEUE_H

#include "opal/mca/btl/verbs/endpoint.h"

/** Callbacks will be given `module`. */
void oriel_verbs_queue_start(mca_btl_base_module_t *module);

/** Post `request`, of `size` bytes, to a READY endpoint. Sets its wr_id and whether it is signaled.
 *  @retval OPAL_ERR_OUT_OF_RESOURCE  the send queue or the completion queue is full */
int oriel_verbs_post(oriel_verbs_endpoint_t *endpoint, struct ibv_send_wr *request, size_t size,
                     const oriel_verbs_work_t *work);

/** Run the callbacks that are due, and return how many completions there were. Any thread, also
 *  from a callback. A failed request ends the job. */
int oriel_verbs_progress(void);

#endif /* ORIEL_VERBS_QUEUE_H */
