/* Where a socket's address really leads: the rules of the run's network.
 *
 * The run can reach its own sockets, and the outside addresses that the client allows. Without a
 * network namespace, every address that it binds becomes a loopback address of its own, 127.x.y.z by
 * the supervisor's process id. So parallel runs can use the same ports, and nothing else can call in.
 */
#include "net/net.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <sys/un.h>

enum { FIRST_PORT = 20000, LAST_PORT = 32767 }; /* handed out in turn; the kernel's own begin above */

/* Both families are kept in IPv6's form, IPv4 as ::ffff:a.b.c.d. */
typedef struct in6_addr Host;

/* A port that the run has bound, and what it asked to bind it to. */
typedef struct {
    Host asked;
} Port;

static ARRAY(char *) allowed;
static ARRAY(Host) machine_hosts;
static Port *ports[2][65536]; /* by whether the socket is for IPv6 alone */
static Host private_hosts[2];
static char abstract_suffix[32];

static Host from_ipv4(uint32_t address) {
    Host host = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    host.s6_addr32[3] = htonl(address);
    return host;
}

static bool same(Host a, Host b) { return !memcmp(&a, &b, sizeof a); }
static bool is_ipv4(Host host) { return IN6_IS_ADDR_V4MAPPED(&host); }
static bool is_any(Host host) { return same(host, in6addr_any) || same(host, from_ipv4(INADDR_ANY)); }

static bool is_loopback(Host host) {
    return same(host, in6addr_loopback) || (is_ipv4(host) && host.s6_addr[12] == IN_LOOPBACKNET);
}

static bool is_this_machine(Host host) {
    for (size_t i = 0; i < machine_hosts.count; i++)
        if (same(host, machine_hosts.items[i])) return true;
    return is_loopback(host) || is_any(host);
}

static bool is_internet(const Endpoint *endpoint) {
    return (endpoint->as.ss_family == AF_INET && endpoint->size >= sizeof(struct sockaddr_in)) ||
           (endpoint->as.ss_family == AF_INET6 && endpoint->size >= offsetof(struct sockaddr_in6, sin6_scope_id));
}

static Host host_of(const void *address) {
    const struct sockaddr_in *four = address;
    return four->sin_family == AF_INET ? from_ipv4(ntohl(four->sin_addr.s_addr))
                                       : ((const struct sockaddr_in6 *)address)->sin6_addr;
}

/* The port has the same place in both families. */
static int port_of(const Endpoint *endpoint) { return ntohs(((const struct sockaddr_in *)&endpoint->as)->sin_port); }
static void set_port(Endpoint *endpoint, int port) { ((struct sockaddr_in *)&endpoint->as)->sin_port = htons(port); }

static void set_host(Endpoint *endpoint, Host host) {
    if (endpoint->as.ss_family == AF_INET) ((struct sockaddr_in *)&endpoint->as)->sin_addr.s_addr = host.s6_addr32[3];
    else ((struct sockaddr_in6 *)&endpoint->as)->sin6_addr = host;
}

/* Each entry is "*", a socket's path, or a numeric host with or without a port, as `address_format` writes. */
void addresses_configure(char **given) {
    for (; *given; given++) APPEND(allowed, duplicate(*given));
    if (isolation.private_network) return;
    for (int i = 0; i < 2; i++) private_hosts[i] = from_ipv4(0x7f800000 | (isolation.outer_pid & 0x3fffff) << 1 | i);
    snprintf(abstract_suffix, sizeof abstract_suffix, "@chaos-sim-%d", isolation.outer_pid);
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces)) return;
    for (struct ifaddrs *each = interfaces; each; each = each->ifa_next)
        if (each->ifa_addr && (each->ifa_addr->sa_family == AF_INET || each->ifa_addr->sa_family == AF_INET6))
            APPEND(machine_hosts, host_of(each->ifa_addr));
    freeifaddrs(interfaces);
}

/* Whether a socket whose address ends with these four bytes is one of the run's. */
bool address_is_own(uint32_t last_word) {
    return isolation.private_network || last_word == private_hosts[0].s6_addr32[3] ||
           last_word == private_hosts[1].s6_addr32[3];
}

static const char *path_of(const Endpoint *endpoint) { return ((const struct sockaddr_un *)&endpoint->as)->sun_path; }
static int path_size(const Endpoint *endpoint) {
    return (int)endpoint->size - (int)offsetof(struct sockaddr_un, sun_path);
}

void address_format(const Endpoint *endpoint, char text[PATH_MAX]) {
    char name[INET6_ADDRSTRLEN];
    if (is_internet(endpoint)) {
        Host host = host_of(&endpoint->as);
        inet_ntop(is_ipv4(host) ? AF_INET : AF_INET6, host.s6_addr + 12 * is_ipv4(host), name, sizeof name);
        snprintf(text, PATH_MAX, is_ipv4(host) ? "%s:%d" : "[%s]:%d", name, port_of(endpoint));
    } else {
        bool abstract = !*path_of(endpoint);
        snprintf(text, PATH_MAX, "%s%.*s", abstract ? "@" : "", path_size(endpoint) - abstract,
                 path_of(endpoint) + abstract);
    }
}

static bool is_allowed(const Endpoint *endpoint) {
    char text[PATH_MAX];
    address_format(endpoint, text);
    for (size_t i = 0; i < allowed.count; i++) {
        const char *entry = allowed.items[i];
        if (!strcmp(entry, "*") || !strcmp(entry, text)) return true;
        if (is_internet(endpoint) && starts_with(text, entry) && text[strlen(entry)] == ':') return true;
    }
    return false;
}

/* Private addresses are IPv4's, which an IPv6 socket can use only if it is open to both. */
static void make_private(const Borrowed *socket, Endpoint *endpoint, bool ipv6_alone) {
    if (isolation.private_network) return;
    if (endpoint->as.ss_family == AF_INET6) setsockopt(socket->fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    set_host(endpoint, private_hosts[ipv6_alone]);
}

static int bind_port(const Borrowed *socket, Endpoint real, int port, bool ipv6_alone, Host asked) {
    set_port(&real, port);
    if (bind(socket->fd, (struct sockaddr *)&real.as, real.size)) return -errno;
    Port **record = &ports[ipv6_alone][port];
    if (!*record) *record = allocate(sizeof(Port));
    (*record)->asked = asked;
    return 0;
}

/* Binds an internet socket in the program's place. Returns 0 or an error; or 1 for another family. */
int address_bind(const Borrowed *socket, Endpoint endpoint) {
    static int next_port = FIRST_PORT;
    if (!is_internet(&endpoint)) return 1;
    Host asked = host_of(&endpoint.as);
    if (!is_this_machine(asked)) return -EADDRNOTAVAIL;
    int ipv6_alone = !is_ipv4(asked);
    if (same(asked, in6addr_any))
        getsockopt(socket->fd, IPPROTO_IPV6, IPV6_V6ONLY, &ipv6_alone, &(socklen_t){sizeof(int)});
    make_private(socket, &endpoint, ipv6_alone);
    if (port_of(&endpoint)) return bind_port(socket, endpoint, port_of(&endpoint), ipv6_alone, asked);
    /* With SO_REUSEADDR the kernel would let a port be handed out twice. */
    int reuses = socket_option(socket, SO_REUSEADDR), error = -EADDRINUSE;
    setsockopt(socket->fd, SOL_SOCKET, SO_REUSEADDR, &(int){0}, sizeof(int));
    for (int tries = FIRST_PORT; error == -EADDRINUSE && tries <= LAST_PORT; tries++) {
        error = bind_port(socket, endpoint, next_port, ipv6_alone, asked);
        next_port = next_port == LAST_PORT ? FIRST_PORT : next_port + 1;
    }
    if (error == -EADDRINUSE) error = bind(socket->fd, (struct sockaddr *)&endpoint.as, endpoint.size) ? -errno : 0;
    setsockopt(socket->fd, SOL_SOCKET, SO_REUSEADDR, &reuses, sizeof reuses);
    return error;
}

/* The kernel would choose a port at random, on every interface. `peer` is NULL for a listener. */
void address_bind_if_unbound(const Borrowed *socket, const Endpoint *peer) {
    Endpoint own = {.size = sizeof own.as};
    if (getsockname(socket->fd, (struct sockaddr *)&own.as, &own.size) || !is_internet(&own) || port_of(&own)) return;
    if (peer) set_host(&own, is_ipv4(host_of(&peer->as)) ? from_ipv4(INADDR_LOOPBACK) : in6addr_loopback);
    address_bind(socket, own);
}

static Route route_internet(const Borrowed *socket, Endpoint *to) {
    Host host = host_of(&to->as);
    int port = port_of(to);
    bool to_ipv6_alone = !is_ipv4(host) && ports[true][port];
    const Port *record = ports[to_ipv6_alone][port];
    bool ours = record && is_this_machine(host) && (is_ipv4(host) || !is_ipv4(record->asked));
    if (ours || (isolation.private_network && is_this_machine(host))) {
        address_bind_if_unbound(socket, to);
        make_private(socket, to, to_ipv6_alone);
        return ours ? TO_THE_RUN : TO_NOBODY;
    }
    return is_allowed(to) ? TO_OUTSIDE : is_this_machine(host) ? TO_NOBODY : FORBIDDEN;
}

bool address_is_path(const Endpoint *endpoint) {
    return endpoint->as.ss_family == AF_UNIX && path_size(endpoint) > 0 && *path_of(endpoint) &&
           endpoint->size <= sizeof(struct sockaddr_un);
}

static void set_path(Endpoint *endpoint, const char *path) {
    struct sockaddr_un *address = (struct sockaddr_un *)&endpoint->as;
    memcpy(address->sun_path, path, strlen(path) + 1); /* an Endpoint has room for the zero after the longest */
    endpoint->size = MIN(offsetof(struct sockaddr_un, sun_path) + strlen(path) + 1, sizeof *address);
}

/* Makes the abstract name of a Unix socket private to the run. */
void address_claim_unix(Endpoint *endpoint) {
    size_t extra = strlen(abstract_suffix);
    if (endpoint->as.ss_family != AF_UNIX || path_size(endpoint) <= 0 || endpoint->size > sizeof(struct sockaddr_un))
        return;
    endpoint->size = MIN(endpoint->size, sizeof(struct sockaddr_un) - extra);
    memcpy((char *)&endpoint->as + endpoint->size, abstract_suffix, extra);
    endpoint->size += extra;
}

static bool is_under_any(const char *path, const char *const *starts) {
    if (starts_with(path, "/var/run/")) path += strlen("/var");
    while (*starts && !starts_with(path, *starts)) starts++;
    return *starts;
}

static int route_unix(Thread *t, Endpoint *to) {
    /* The C library calls these by itself. Without the first, a cluster's users would have no names.
     * It does well without the second. */
    static const char *const directories[] = {"/var/lib/sss/pipes/nss", "/run/systemd/userdb/", "/run/nslcd/",
                                              "/run/samba/winbindd/", NULL};
    static const char *const optional[] = {"/run/nscd/",         "/run/systemd/", "/run/dbus/",
                                           "/run/avahi-daemon/", "/dev/log",      NULL};
    struct stat file, other;
    char path[PATH_MAX];
    address_format(to, path);
    if (!*path_of(to)) {
        if (allowed.count && strcmp(allowed.items[0], "*") && is_allowed(to)) return TO_OUTSIDE;
        address_claim_unix(to);
        return TO_THE_RUN;
    }
    char real[PATH_MAX];
    bool is_ours;
    int error = address_is_path(to) ? socket_file_find(t, path, real, &is_ours) : -EINVAL;
    if (error) return error;
    bool is_named = is_allowed(to);
    set_path(to, real);
    if (is_ours) return TO_THE_RUN;
    if (stat(real, &file)) return -errno;
    if (is_named || is_under_any(path, directories)) return TO_OUTSIDE;
    for (size_t i = 0; i < allowed.count; i++)
        if (!stat(allowed.items[i], &other) && other.st_dev == file.st_dev && other.st_ino == file.st_ino)
            return TO_OUTSIDE;
    return is_under_any(path, optional) ? TO_NOBODY : FORBIDDEN;
}

/* Decides where a connection or a datagram may go, and changes `to` into the real address.
 * Returns a Route, or a negated errno. */
int address_route(Thread *t, const Borrowed *socket, Endpoint *to) {
    /* An IPv4 socket takes AF_UNSPEC in a datagram's address for AF_INET. */
    if (to->as.ss_family == AF_UNSPEC && t->call.number != SYS_connect && socket_option(socket, SO_DOMAIN) == AF_INET)
        to->as.ss_family = AF_INET;
    if (is_internet(to)) return route_internet(socket, to);
    return to->as.ss_family == AF_UNIX && path_size(to) > 0 ? route_unix(t, to) : TO_THE_RUN;
}

bool addresses_are_translated(void) { return !isolation.private_network || socket_files_exist(); }

/* Changes a real address back into what the program should see, of its own socket or of a peer. */
void address_as_seen(Endpoint *real, bool own) {
    int extra = (int)strlen(abstract_suffix);
    char path[PATH_MAX];
    if (address_is_path(real) && (address_format(real, path), socket_file_name(path)))
        set_path(real, socket_file_name(path));
    if (real->as.ss_family == AF_UNIX && path_size(real) > extra && !*path_of(real) &&
        !memcmp((char *)&real->as + real->size - extra, abstract_suffix, extra))
        real->size -= extra;
    if (isolation.private_network || !is_internet(real)) return;
    bool ipv6_alone = same(host_of(&real->as), private_hosts[true]);
    if (!ipv6_alone && !same(host_of(&real->as), private_hosts[false])) return;
    const Port *record = ports[ipv6_alone][port_of(real)];
    bool as_asked =
        record && (own || !is_any(record->asked)) && (is_ipv4(record->asked) || real->as.ss_family == AF_INET6);
    set_host(real, as_asked ? record->asked : ipv6_alone ? in6addr_loopback : from_ipv4(INADDR_LOOPBACK));
}
