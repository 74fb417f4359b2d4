/* Small helpers: fatal errors, memory, the files of /proc, and hashing. */
#include "base/base.h"

#include <stdarg.h>

void (*fatal_handler)(const char *message);

/* Ends the run with a message. */
void fatal(const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (fatal_handler) fatal_handler(text);
    _exit(1);
}

void *resize(void *memory, size_t size) {
    memory = realloc(memory, size ? size : 1);
    if (!memory) abort();
    return memory;
}

/* Returns zeroed memory. */
void *allocate(size_t size) { return memset(resize(NULL, size), 0, size); }

char *duplicate(const char *text) { return strcpy(resize(NULL, strlen(text) + 1), text); }

/* Appends data. A zero byte always follows, so that the bytes can be read as text. */
void bytes_add(Bytes *bytes, const void *data, size_t size) {
    if (bytes->size + size + 1 > bytes->room) {
        bytes->room = 2 * (bytes->size + size + 1);
        bytes->data = resize(bytes->data, bytes->room);
    }
    if (size) memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
    bytes->data[bytes->size] = 0;
}

/* Splits off the start of a slice. */
Slice slice_take(Slice *from, size_t size) {
    assert(size <= from->size);
    Slice start = {from->data, size};
    *from = (Slice){from->data + size, from->size - size};
    return start;
}

/* The contents of an open file, from its start, followed by a zero. They are empty if it cannot be read. */
Bytes read_whole(int fd) {
    char chunk[16384];
    Bytes bytes = {0};
    bytes_add(&bytes, "", 0);
    for (ssize_t size; fd >= 0 && (size = pread(fd, chunk, sizeof chunk, (off_t)bytes.size)) > 0;)
        bytes_add(&bytes, chunk, size);
    return bytes;
}

/* Reads the file at a printf-style path. One that cannot be read gives an empty text. The caller frees `data`. */
Bytes read_file(const char *format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    Bytes bytes = read_whole(fd);
    if (fd >= 0) close(fd);
    return bytes;
}

/* Reads the target of the symbolic link at a printf-style path. Returns false if it cannot. */
bool link_target(char target[PATH_MAX], const char *format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    ssize_t size = readlink(path, target, PATH_MAX - 1);
    target[MAX(size, 0)] = 0;
    return size > 0;
}

bool starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

/* Hashes two words into one, with the finaliser of SplitMix64. */
uint64_t mix(uint64_t a, uint64_t b) {
    uint64_t x = a + (b + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

/* FNV-1a. */
uint64_t hash_text(const char *text) {
    uint64_t hash = 0xcbf29ce484222325;
    while (*text) hash = (hash ^ (unsigned char)*text++) * 0x100000001b3;
    return hash;
}

/* Appends formatted text, which is cut after 511 characters. */
void bytes_print(Bytes *bytes, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    bytes_add(bytes, text, strlen(text));
}
