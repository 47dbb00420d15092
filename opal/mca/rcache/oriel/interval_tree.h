/* Interval tree: an intrusive AVL tree of spans, which may overlap or be equal.
 *
 * Nodes are ordered by start, then by their own address. Nothing here allocates, so it can be used
 * inside free(). The caller serializes all calls.
 */
#ifndef ORIEL_INTERVAL_TREE_H
#define ORIEL_INTERVAL_TREE_H

#include "opal/mca/rcache/oriel/span.h"

/** No AVL tree that fits in memory is higher. */
enum { ORIEL_INTERVAL_MAX_HEIGHT = 96 };

typedef struct oriel_interval {
    oriel_span_t span; /* constant while in a tree */
    uintptr_t reach;   /* the highest end in this subtree */
    struct oriel_interval *left, *right;
    int height;
} oriel_interval_t;

/** All zeros is empty. */
typedef struct {
    oriel_interval_t *root;
} oriel_interval_tree_t;

void oriel_interval_insert(oriel_interval_tree_t *tree, oriel_interval_t *node);

void oriel_interval_remove(oriel_interval_tree_t *tree, oriel_interval_t *node);

/** The first node that overlaps `span` and follows `after`, or NULL. `after` is NULL to begin, and
 *  may have been removed since it was returned. */
oriel_interval_t *oriel_interval_next(const oriel_interval_tree_t *tree, oriel_span_t span,
                                      const oriel_interval_t *after);

/** Some node that covers `span` and that `accept` agrees to, or NULL. Inline, so that `accept` is
 *  too. Among disjoint spans it touches only the nodes on the path to its result. */
static inline oriel_interval_t *
oriel_interval_covering(const oriel_interval_tree_t *tree, oriel_span_t span,
                        bool (*accept)(const oriel_interval_t *, oriel_span_t, uint32_t),
                        uint32_t argument)
{
    oriel_interval_t *untried[ORIEL_INTERVAL_MAX_HEIGHT];
    size_t count = 0;
    oriel_interval_t *node = tree->root;
    for (;;) {
        while (node != NULL && node->reach >= span.end) {
            if (node->span.start > span.start) {
                node = node->left;
            } else if (node->span.end >= span.end && accept(node, span, argument)) {
                return node;
            } else {
                untried[count++] = node->left;
                node = node->right;
            }
        }
        if (count == 0) {
            return NULL;
        }
        node = untried[--count];
    }
}

#endif /* ORIEL_INTERVAL_TREE_H */
