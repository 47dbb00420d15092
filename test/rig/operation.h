/* Operations on 64-bit words for the rig's real encoder, in few enough bytes to be fuzzed. */
#ifndef ORIEL_TEST_OPERATION_H
#define ORIEL_TEST_OPERATION_H

#include "test/rig/rig.h"

enum { PUT, GET, SUM, FETCH_SUM, SWAP, KINDS };

/* Shape 0 is a word. The others are layouts, and outnumber the target's slots. */
enum { SHAPES = 48, MAX_WORDS = 5000 };

typedef struct {
    uint8_t kind, shape;
    uint16_t offset; /* in the arena */
    uint16_t count;  /* of the shape's instances */
} operation_t;

/** The nearest operation that is well-formed. It may still be out of range. */
operation_t operation_normalized(operation_t operation);
operation_t operation_random(uint64_t *random, uint64_t most_words);

uint64_t operation_words(operation_t operation);

/** Where in the arena a word lies, worked out without the component's cursors. */
uint64_t operation_place(operation_t operation, uint64_t word);

/** A swap's operand is the new word, then the expected one. */
void operation_issue(operation_t operation, int peer, const uint64_t *operand, uint64_t *result);

#endif /* ORIEL_TEST_OPERATION_H */
