/* Intrusive doubly linked lists. All zeros is an empty list. */
#ifndef ORIEL_LIST_H
#define ORIEL_LIST_H

#include <stddef.h>

typedef struct oriel_list_item {
    struct oriel_list_item *previous, *next;
} oriel_list_item_t;

typedef struct {
    oriel_list_item_t *first, *last;
} oriel_list_t;

#define ORIEL_LIST_OWNER(item, type, member) ((type *) ((char *) (item) -offsetof(type, member)))

static inline void oriel_list_prepend(oriel_list_t *list, oriel_list_item_t *item)
{
    *item = (oriel_list_item_t){.next = list->first};
    *(list->first != NULL ? &list->first->previous : &list->last) = item;
    list->first = item;
}

static inline void oriel_list_remove(oriel_list_t *list, oriel_list_item_t *item)
{
    *(item->previous != NULL ? &item->previous->next : &list->first) = item->next;
    *(item->next != NULL ? &item->next->previous : &list->last) = item->previous;
}

#endif /* ORIEL_LIST_H */
