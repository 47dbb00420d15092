/* The input of the message fuzzer: a byte that chooses the window, then steps. */
#ifndef ORIEL_TEST_SCRIPT_H
#define ORIEL_TEST_SCRIPT_H

#include "test/rig/operation.h"

typedef enum {
    STEP_MESSAGE, /* `argument` bytes follow; their sequence number counts from the awaited one */
    STEP_ISSUE,   /* an operation_t follows; these six make fragments, for replies to answer */
    STEP_PAIRS,
    STEP_LOCK,
    STEP_UNLOCK,
    STEP_SIGNAL,
    STEP_FOLLOW_POST,
    STEP_POLL,
    STEP_REFUSE, /* the wire's next drafts, by the bits of `argument` */
    STEP_TOGGLE, /* detach or attach a region */
    STEPS
} step_kind_t;

typedef struct {
    uint8_t kind, peer;
    uint16_t argument;
} step_t;

void script_open(uint8_t setup);

/** Any but STEP_MESSAGE. The fields may be anything. */
void script_perform(step_t step, operation_t operation);

#endif /* ORIEL_TEST_SCRIPT_H */
