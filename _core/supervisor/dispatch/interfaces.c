/* Shows each node a network interface that has the node's address, to the ioctls that list interfaces.
 *
 * Open MPI's daemons, among others, pass over loopback, and give up if there is nothing else.
 */
#include "dispatch/dispatch.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#define NAME "cluster0"

static void set_address(struct sockaddr *to, uint32_t address) {
    memcpy(to, &(struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(address)}, sizeof *to);
}

/* The machine's own interfaces are left out, since the run cannot use them. */
static HandlerResult list_interfaces(Thread *t) {
    struct ifconf list;
    struct ifreq entries[2] = {{.ifr_name = "lo"}, {.ifr_name = NAME}};
    if (!peek(t->process, t->call.args[2], &list, sizeof list)) return call_return(t, -EFAULT);
    set_address(&entries[0].ifr_addr, INADDR_LOOPBACK);
    set_address(&entries[1].ifr_addr, t->process->tree->node->address);
    size_t size = list.ifc_buf ? MIN((size_t)list.ifc_len / sizeof *entries, COUNT(entries)) : COUNT(entries);
    list.ifc_len = (int)(size *= sizeof *entries);
    bool is_told = !list.ifc_buf || poke(t->process, (Address)list.ifc_buf, entries, size);
    return call_return(t, is_told && poke(t->process, t->call.args[2], &list, sizeof list) ? 0 : -EFAULT);
}

HandlerResult on_interface(Thread *t) {
    unsigned request = (unsigned)t->call.args[1];
    struct ifreq asked;
    if (request == SIOCGIFCONF) return list_interfaces(t);
    if (!peek(t->process, t->call.args[2], &asked, sizeof asked)) return GO;
    bool is_loopback = !strncmp(asked.ifr_name, "lo", IFNAMSIZ);
    if (!is_loopback && strncmp(asked.ifr_name, NAME, IFNAMSIZ)) return GO;
    uint32_t address = is_loopback ? INADDR_LOOPBACK : t->process->tree->node->address;
    memset(&asked.ifr_ifru, 0, sizeof asked.ifr_ifru);
    if (request == SIOCGIFFLAGS) asked.ifr_flags = IFF_UP | IFF_RUNNING | (is_loopback ? IFF_LOOPBACK : 0);
    else if (request == SIOCGIFADDR) set_address(&asked.ifr_addr, address);
    else if (request == SIOCGIFNETMASK) set_address(&asked.ifr_netmask, 0xff000000);
    else if (request == SIOCGIFINDEX) asked.ifr_ifindex = is_loopback ? 1 : 2;
    else if (request == SIOCGIFMTU) asked.ifr_mtu = 1500;
    else if (request != SIOCGIFHWADDR) return GO;
    return call_return(t, poke(t->process, t->call.args[2], &asked, sizeof asked) ? 0 : -EFAULT);
}
