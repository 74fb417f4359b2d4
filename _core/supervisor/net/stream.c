/* The bytes of one direction of a connection, from the sender's write until the receiver's read. */
#include "net/network.h"

enum { SMALLEST_RING = 1024 };

/* Where these bytes are in the ring. Returns the number of parts. */
int stream_parts(const ByteStream *stream, uint64_t from, size_t size, struct iovec parts[2]) {
    if (!size) return 0;
    size_t at = from % stream->room, first = MIN(size, stream->room - at);
    parts[0] = (struct iovec){stream->ring + at, first};
    parts[1] = (struct iovec){stream->ring, size - first};
    return first < size ? 2 : 1;
}

/* Makes room for `size` more bytes, and says where they go. The caller adds to `written`. */
int stream_reserve(ByteStream *stream, size_t size, struct iovec parts[2]) {
    size_t held = stream->written - stream->read;
    if (held + size > stream->room) {
        ByteStream old = *stream;
        for (stream->room = MAX(stream->room, SMALLEST_RING); stream->room < held + size;) stream->room *= 2;
        stream->ring = resize(NULL, stream->room);
        stream->written = stream->read;
        for (int i = 0, count = stream_parts(&old, old.read, held, parts); i < count; i++)
            stream_append(stream, parts[i].iov_base, parts[i].iov_len);
        free(old.ring);
    }
    return stream_parts(stream, stream->written, size, parts);
}

void stream_append(ByteStream *stream, const char *data, size_t size) {
    struct iovec parts[2];
    for (int i = 0, count = stream_reserve(stream, size, parts); i < count; data += parts[i++].iov_len)
        memcpy(parts[i].iov_base, data, parts[i].iov_len);
    stream->written += size;
}
