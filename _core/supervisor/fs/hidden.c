/* Files and folders that other nodes cannot see yet, as with a shared file system whose caches lag. A file
 * stays hidden under any name and through any link. */
#include "fs/layer.h"

void hidden_show(Node *node, File *file) { APPEND(file->seen_by, node); }

/* Hides a file or folder from all nodes but this one. A time in the past reveals it. */
void hidden_set(Node *node, File *file, Time until) {
    file->seen_by.count = 0;
    file->hidden_until = until;
    if (until <= virtual_now) return;
    hidden_show(node, file);
    cache_turn_off();
}

bool hidden_from(const Node *node, const File *file) {
    if (file->hidden_until <= virtual_now || node->sees_hidden_files) return false;
    for (size_t i = 0; i < file->seen_by.count; i++)
        if (file->seen_by.items[i] == node) return false;
    return true;
}
