/* In place of the BTLs: sent messages queue here until the test takes them, in any order. */
#ifndef ORIEL_TEST_MOCK_WIRE_H
#define ORIEL_TEST_MOCK_WIRE_H

#include "ompi/mca/osc/rdma/transport/message/protocol.h"

typedef struct {
    size_t length;
    union {
        oriel_header_t header;
        unsigned char bytes[ORIEL_MESSAGE_MAX_BYTES];
    };
} packet_t;

/** Each draft shifts out the lowest bit, and is refused if that was set. */
extern uint64_t wire_refusals;

/** Drop all messages and refusals, and set the largest message of later connections. */
void wire_reset(size_t message_bytes);

size_t wire_queued(void);

/** Remove a message, counted from the oldest, and make it its addressee's own. A payload is read
 *  only now, as late as a BTL may. */
void wire_take(size_t index, packet_t *packet);

#endif /* ORIEL_TEST_MOCK_WIRE_H */
