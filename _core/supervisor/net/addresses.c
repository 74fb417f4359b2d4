/* Internet addresses: their forms, whose they are, and which ones outside the run may be reached. */
#include "net/network.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <sys/un.h>

enum { MOST_UNREACHABLE = 100 };

static ARRAY(char *) allowed;
static ARRAY(Host) machine_hosts;
static ARRAY(char *) unreachable; /* addresses that failed quietly, for the client's evidence */

Host host_from_ipv4(uint32_t address) {
    Host host = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    host.s6_addr32[3] = htonl(address);
    return host;
}

bool hosts_equal(Host a, Host b) { return !memcmp(&a, &b, sizeof a); }
bool host_is_ipv4(Host host) { return IN6_IS_ADDR_V4MAPPED(&host); }
bool host_is_any(Host host) { return hosts_equal(host, in6addr_any) || hosts_equal(host, host_from_ipv4(INADDR_ANY)); }

/* The node that has this address, or NULL. */
Node *host_node(Host host) { return host_is_ipv4(host) ? node_at(ntohl(host.s6_addr32[3])) : NULL; }

/* Whether the address means "this node" on every node. The real machine's addresses do, since programs can list
 * them. */
bool host_is_local(Host host) {
    for (size_t i = 0; i < machine_hosts.count; i++)
        if (hosts_equal(host, machine_hosts.items[i])) return true;
    if (host_is_ipv4(host) && host.s6_addr[12] == IN_LOOPBACKNET) return !host_node(host);
    return hosts_equal(host, in6addr_loopback) || host_is_any(host);
}

static Host host_of(const void *address) {
    const struct sockaddr_in *four = address;
    return four->sin_family == AF_INET ? host_from_ipv4(ntohl(four->sin_addr.s_addr))
                                       : ((const struct sockaddr_in6 *)address)->sin6_addr;
}

/* Sets the allowed addresses. Each is "*", a socket's path, or a numeric host with or without a port, as
 * `endpoint_format` writes. */
void addresses_configure(char **given) {
    for (; *given; given++) APPEND(allowed, duplicate(*given));
    struct ifaddrs *interfaces;
    if (isolation.private_network || getifaddrs(&interfaces)) return;
    for (struct ifaddrs *each = interfaces; each; each = each->ifa_next)
        if (each->ifa_addr && (each->ifa_addr->sa_family == AF_INET || each->ifa_addr->sa_family == AF_INET6))
            APPEND(machine_hosts, host_of(each->ifa_addr));
    freeifaddrs(interfaces);
}

bool endpoint_peek(Thread *t, Address from, socklen_t size, Endpoint *endpoint) {
    *endpoint = (Endpoint){.size = size};
    return size >= sizeof(sa_family_t) && size <= sizeof endpoint->as && peek(t->process, from, &endpoint->as, size);
}

/* Hands an address to the program, cut to the room that `size_at` says it has. Returns 0 or an error. */
int endpoint_give(Thread *t, const Endpoint *endpoint, Address to, Address size_at) {
    socklen_t room;
    if (!peek(t->process, size_at, &room, sizeof room)) return -EFAULT;
    if ((int)room < 0) return -EINVAL;
    bool given = poke(t->process, to, &endpoint->as, MIN(room, endpoint->size));
    return given && poke(t->process, size_at, &endpoint->size, sizeof endpoint->size) ? 0 : -EFAULT;
}

bool endpoint_is_internet(const Endpoint *endpoint) {
    return (endpoint->as.ss_family == AF_INET && endpoint->size >= sizeof(struct sockaddr_in)) ||
           (endpoint->as.ss_family == AF_INET6 && endpoint->size >= offsetof(struct sockaddr_in6, sin6_scope_id));
}

/* The endpoint's host and port. The port is at the same offset in both families. */
Place endpoint_place(const Endpoint *endpoint) {
    return (Place){host_of(&endpoint->as), ntohs(((const struct sockaddr_in *)&endpoint->as)->sin_port)};
}

Endpoint place_endpoint(Place place, int family) {
    struct sockaddr_in four = {AF_INET, htons(place.port), {place.host.s6_addr32[3]}, {0}};
    struct sockaddr_in6 six = {AF_INET6, htons(place.port), 0, place.host, 0};
    Endpoint endpoint = {.size = family == AF_INET ? sizeof four : sizeof six};
    memcpy(&endpoint.as, family == AF_INET ? (void *)&four : (void *)&six, endpoint.size);
    return endpoint;
}

void endpoint_format(const Endpoint *endpoint, char text[PATH_MAX]) {
    char name[INET6_ADDRSTRLEN];
    if (endpoint_is_internet(endpoint)) {
        Place place = endpoint_place(endpoint);
        bool is_ipv4 = host_is_ipv4(place.host);
        inet_ntop(is_ipv4 ? AF_INET : AF_INET6, place.host.s6_addr + 12 * is_ipv4, name, sizeof name);
        snprintf(text, PATH_MAX, is_ipv4 ? "%s:%d" : "[%s]:%d", name, place.port);
    } else {
        const char *path = ((const struct sockaddr_un *)&endpoint->as)->sun_path;
        int size = (int)endpoint->size - (int)offsetof(struct sockaddr_un, sun_path), is_abstract = !*path;
        snprintf(text, PATH_MAX, "%s%.*s", is_abstract ? "@" : "", size - is_abstract, path + is_abstract);
    }
}

bool addresses_allow_all(void) {
    for (size_t i = 0; i < allowed.count; i++)
        if (!strcmp(allowed.items[i], "*")) return true;
    return false;
}

/* Whether an address, as `endpoint_format` writes it, may be reached. */
bool address_is_allowed(const char *text, bool has_port) {
    for (size_t i = 0; i < allowed.count; i++) {
        const char *entry = allowed.items[i];
        if (!strcmp(entry, text) || (has_port && starts_with(text, entry) && text[strlen(entry)] == ':')) return true;
    }
    return addresses_allow_all();
}

/* Whether this socket's file is allowed under any of its names. */
bool address_is_allowed_file(const struct stat *file) {
    struct stat other;
    for (size_t i = 0; i < allowed.count; i++)
        if (!stat(allowed.items[i], &other) && other.st_dev == file->st_dev && other.st_ino == file->st_ino)
            return true;
    return false;
}

void addresses_list_unreachable(Bytes *message) {
    for (size_t i = 0; i < unreachable.count; i++) put_text(message, unreachable.items[i]);
}

static void note_unreachable(const char *address) {
    for (size_t i = 0; i < unreachable.count; i++)
        if (!strcmp(address, unreachable.items[i])) return;
    if (unreachable.count < MOST_UNREACHABLE) APPEND(unreachable, duplicate(address));
}

/* For a route that leads nowhere: tells the client, and returns the program's error.
 *
 * Connecting a datagram socket sends nothing. Programs do it to learn their own address, and the resolver before it
 * asks a name server. Both cope with a machine that has no network, so that does not end the run. */
int address_refuse(Thread *t, const Endpoint *to, Route route, bool sends_nothing) {
    char text[PATH_MAX];
    endpoint_format(to, text);
    if (route == FORBIDDEN && !sends_nothing) event_refused(t, REFUSED_ADDRESS, text);
    else note_unreachable(text);
    return route == TO_NOBODY || to->as.ss_family == AF_UNIX ? -ECONNREFUSED : -ENETUNREACH;
}
