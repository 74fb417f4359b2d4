/* Doubly linked lists whose links are inside their items. A list that is all zeroes is empty. */
/* clang-format off */
#pragma once

#define LIST(type) struct { type *first, *last; }
#define LINK(type) struct { type *next, *previous; }

/* The body must not remove `item`. */
#define LIST_EACH(item, list, link) for ((item) = (list).first; (item); (item) = (item)->link.next)

#define LIST_APPEND(list, item, link)                                       \
    do {                                                                    \
        (item)->link.next = NULL, (item)->link.previous = (list).last;      \
        *((list).last ? &(list).last->link.next : &(list).first) = (item);  \
        (list).last = (item);                                               \
    } while (0)

#define LIST_PREPEND(list, item, link)                                          \
    do {                                                                        \
        (item)->link.previous = NULL, (item)->link.next = (list).first;         \
        *((list).first ? &(list).first->link.previous : &(list).last) = (item); \
        (list).first = (item);                                                  \
    } while (0)

#define LIST_REMOVE(list, item, link)                                                                       \
    do {                                                                                                    \
        *((item)->link.previous ? &(item)->link.previous->link.next : &(list).first) = (item)->link.next;   \
        *((item)->link.next ? &(item)->link.next->link.previous : &(list).last) = (item)->link.previous;    \
    } while (0)
