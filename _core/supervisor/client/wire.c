/* The encoding of messages to and from the client.
 *
 * A message is its length and then its fields. A field is a number (8 bytes) or bytes (a number that
 * gives their length, the bytes, and a zero). A list is a count and then its items.
 */
#include "client/client.h"

static int wire = -1;
static struct {
    char *data;
    size_t size, taken;
} request;

void wire_open(int fd) { wire = fd; }

static bool receive_all(void *to, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t step = read(wire, (char *)to + done, size - done);
        if (step > 0) done += step;
        else if (step == 0 || errno != EINTR) return false;
    }
    return true;
}

/* Reads the next request. What is taken from it stays valid until the following one is read. */
bool wire_receive(void) {
    if (!receive_all(&request.size, sizeof request.size)) return false;
    request.data = resize(request.data, request.size);
    request.taken = 0;
    return receive_all(request.data, request.size);
}

static const char *take(size_t size) {
    if (size > request.size - request.taken) fatal("a request is cut short");
    request.taken += size;
    return request.data + request.taken - size;
}

int64_t take_number(void) {
    int64_t number;
    memcpy(&number, take(sizeof number), sizeof number);
    return number;
}

const char *take_bytes(size_t *size) {
    *size = take_number();
    return take(*size + 1);
}

const char *take_text(void) {
    size_t size;
    return take_bytes(&size);
}

/* Returns an array that ends with NULL. The caller frees the array, and not the texts. */
char **take_texts(void) {
    size_t count = take_number();
    char **texts = allocate((count + 1) * sizeof *texts);
    for (size_t i = 0; i < count; i++) texts[i] = (char *)take_text();
    return texts;
}

void put_number(Bytes *message, int64_t number) {
    if (!message->size) bytes_add(message, &number, sizeof number); /* room for the length */
    bytes_add(message, &number, sizeof number);
}

void put_bytes(Bytes *message, const void *data, size_t size) {
    put_number(message, size);
    bytes_add(message, data, size);
    bytes_add(message, "", 1);
}

void put_text(Bytes *message, const char *text) { put_bytes(message, text, strlen(text)); }

/* Sends the message and frees it. A client that has gone is noticed at the next request. */
void wire_send(Bytes *message) {
    size_t length = message->size - sizeof length;
    memcpy(message->data, &length, sizeof length);
    for (size_t done = 0; done < message->size;) {
        ssize_t step = send(wire, message->data + done, message->size - done, MSG_NOSIGNAL);
        if (step > 0) done += step;
        else if (errno != EINTR) break;
    }
    free(message->data);
    *message = (Bytes){0};
}
