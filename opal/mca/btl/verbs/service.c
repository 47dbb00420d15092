#include "opal/mca/btl/verbs/service.h"

#include "opal/mca/btl/verbs/connect.h"
#include "opal/mca/btl/verbs/device.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

static pthread_t thread;
static int doorbell; /* rung after a change to either of the next two */
static atomic_bool is_stopping;

/* Endpoints that have become CONNECTING: a stack that is only pushed to, or taken whole. */
static oriel_verbs_endpoint_t *_Atomic wanted;

void oriel_verbs_connect(oriel_verbs_endpoint_t *endpoint, uint32_t listener)
{
    oriel_verbs_state_t unused = ORIEL_VERBS_UNUSED;
    if (atomic_compare_exchange_strong(&endpoint->state, &unused, ORIEL_VERBS_CONNECTING)) {
        endpoint->attempt.listener = listener;
        endpoint->attempt.next = wanted;
        while (!atomic_compare_exchange_weak(&wanted, &endpoint->attempt.next, endpoint)) {
        }
        eventfd_write(doorbell, 1);
    }
    /* The caller will spin, and a bound rank has one core for both threads. */
    sched_yield();
}

static void take_wanted(void)
{
    eventfd_t rings = 0;
    eventfd_read(doorbell, &rings);
    oriel_verbs_endpoint_t *next = atomic_exchange(&wanted, NULL);
    while (next != NULL) {
        oriel_verbs_endpoint_t *endpoint = next;
        next = endpoint->attempt.next;
        oriel_verbs_begin_attempt(endpoint);
    }
}

static void take_event(void)
{
    struct ibv_async_event event;
    if (ibv_get_async_event(oriel_verbs_device.context, &event) != 0) {
        oriel_verbs_fatal(NULL, "the device is gone");
    }
    const oriel_verbs_endpoint_t *endpoint = NULL;
    bool is_fatal = true;
    switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        endpoint = event.element.qp->qp_context;
        break;
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_LID_CHANGE:
        is_fatal = event.element.port_num == oriel_verbs_port.number;
        break;
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_DEVICE_FATAL:
        break;
    default:
        is_fatal = false;
    }
    if (is_fatal) {
        oriel_verbs_fatal(endpoint != NULL ? &endpoint->address : NULL, "the device reports: %s",
                          ibv_event_type_str(event.event_type));
    }
    ibv_ack_async_event(&event);
}

static void *serve(void *unused)
{
    enum { DOORBELL, DATAGRAMS, EVENTS, SOURCES };
    struct pollfd sources[SOURCES] = {
        [DOORBELL] = {.fd = doorbell, .events = POLLIN},
        [DATAGRAMS] = {.fd = oriel_verbs_device.arrivals->fd, .events = POLLIN},
        [EVENTS] = {.fd = oriel_verbs_device.context->async_fd, .events = POLLIN}};
    while (!is_stopping) {
        if (poll(sources, SOURCES, oriel_verbs_send_requests()) <= 0) {
            continue;
        }
        if (sources[EVENTS].revents != 0) {
            take_event();
        }
        if (sources[DATAGRAMS].revents != 0) {
            oriel_verbs_receive();
        }
        if (sources[DOORBELL].revents != 0) {
            take_wanted();
        }
    }
    return unused;
}

int oriel_verbs_service_start(void)
{
    int error = oriel_verbs_listen();
    if (error != 0) {
        return error;
    }
    doorbell = eventfd(0, EFD_CLOEXEC);
    if (doorbell < 0) {
        return errno;
    }
    is_stopping = false;
    wanted = NULL;
    /* The program's signals are not for this thread. */
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    error = pthread_create(&thread, NULL, serve, NULL);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (error != 0) {
        close(doorbell);
        return error;
    }
    pthread_setname_np(thread, "oriel-verbs");
    return 0;
}

void oriel_verbs_service_stop(void)
{
    is_stopping = true;
    eventfd_write(doorbell, 1);
    pthread_join(thread, NULL);
    close(doorbell);
}
