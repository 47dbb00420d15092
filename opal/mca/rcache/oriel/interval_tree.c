#include "opal/mca/rcache/oriel/interval_tree.h"

typedef oriel_interval_t node_t;

static bool precedes(const node_t *a, const node_t *b)
{
    return a->span.start != b->span.start ? a->span.start < b->span.start
                                          : (uintptr_t) a < (uintptr_t) b;
}

static int height(const node_t *node)
{
    return node != NULL ? node->height : 0;
}

static void take_in(node_t *node, const node_t *child)
{
    if (child != NULL) {
        node->reach = child->reach > node->reach ? child->reach : node->reach;
        node->height = child->height >= node->height ? child->height + 1 : node->height;
    }
}

static node_t *summarize(node_t *node)
{
    node->reach = node->span.end;
    node->height = 1;
    take_in(node, node->left);
    take_in(node, node->right);
    return node;
}

static node_t *raise_left(node_t *node)
{
    node_t *raised = node->left;
    node->left = raised->right;
    raised->right = summarize(node);
    return summarize(raised);
}

static node_t *raise_right(node_t *node)
{
    node_t *raised = node->right;
    node->right = raised->left;
    raised->left = summarize(node);
    return summarize(raised);
}

static node_t *balance(node_t *node)
{
    node_t *left = node->left, *right = node->right;
    if (left != NULL && left->height > height(right) + 1) {
        if (left->right != NULL && left->right->height > height(left->left)) {
            node->left = raise_right(left);
        }
        return raise_left(node);
    }
    if (right != NULL && right->height > height(left) + 1) {
        if (right->left != NULL && right->left->height > height(right->right)) {
            node->right = raise_left(right);
        }
        return raise_right(node);
    }
    return summarize(node);
}

static node_t *with(node_t *root, node_t *node)
{
    if (root == NULL) {
        node->left = node->right = NULL;
        return summarize(node);
    }
    node_t **side = precedes(node, root) ? &root->left : &root->right;
    *side = with(*side, node);
    return balance(root);
}

static node_t *without(node_t *root, const node_t *node)
{
    if (root != node) {
        node_t **side = precedes(node, root) ? &root->left : &root->right;
        *side = without(*side, node);
        return balance(root);
    }
    if (root->right == NULL) {
        return root->left;
    }
    node_t *heir = root->right;
    while (heir->left != NULL) {
        heir = heir->left;
    }
    heir->right = without(root->right, heir);
    heir->left = root->left;
    return balance(heir);
}

static node_t *next_under(node_t *node, oriel_span_t span, const node_t *after)
{
    for (; node != NULL && node->reach > span.start; node = node->right) {
        if (after != NULL && !precedes(after, node)) {
            continue;
        }
        node_t *earlier = next_under(node->left, span, after);
        if (earlier != NULL || node->span.start >= span.end) {
            return earlier;
        }
        if (node->span.end > span.start) {
            return node;
        }
    }
    return NULL;
}

void oriel_interval_insert(oriel_interval_tree_t *tree, oriel_interval_t *node)
{
    tree->root = with(tree->root, node);
}

void oriel_interval_remove(oriel_interval_tree_t *tree, oriel_interval_t *node)
{
    tree->root = without(tree->root, node);
}

oriel_interval_t *oriel_interval_next(const oriel_interval_tree_t *tree, oriel_span_t span,
                                      const oriel_interval_t *after)
{
    return next_under(tree->root, span, after);
}
