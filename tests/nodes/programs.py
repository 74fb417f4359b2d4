"""Small socket programs, each a client and a server on two machines, and the fault between them.

`python programs.py NAME client|server HOST START` runs one half, and prints what it saw, and when. record.py
runs them on real sockets; test_as_on_linux.py runs them under chaos-sim.
"""

import errno
import fcntl
import json
import os
import select
import signal
import socket
import struct
import sys
import tempfile
import termios
import time
from socket import IPPROTO_TCP, SHUT_RD, SHUT_RDWR, SHUT_WR, SOL_SOCKET

PORT, FIRST_CLIENT_PORT = 7000, 7001
CASES = {}
_EVENTS = {name: getattr(select, f"POLL{name}") for name in ("IN", "OUT", "ERR", "HUP", "RDHUP")}
_kept = []  # so that nothing is closed by accident


def case(lasts=3, **fault):
    """A fault is `effect`, `during` in seconds, and any other key of a fault."""

    def register(make):
        CASES[make.__name__] = make, lasts, fault
        return make

    return register


def at(second):
    time.sleep(max(START + second - time.time(), 0))


def see(action, *arguments):
    try:
        result = action(*arguments)
    except OSError as error:
        result = errno.errorcode.get(error.errno, "timed out")
    print(json.dumps([round(time.time() - START, 2), action.__name__, repr(result)]), flush=True)


def tcp(**options):
    _kept.append(one := socket.socket())
    return tune(one, **options)


def tune(one, **options):
    for name, value in options.items():
        one.setsockopt(IPPROTO_TCP if name.startswith("TCP") else SOL_SOCKET, getattr(socket, name), value)
    return one


def udp(port=None):
    _kept.append(one := socket.socket(type=socket.SOCK_DGRAM))
    one.bind(("", port or 0))
    return one


def listen(backlog=8, **options):
    one = tcp(**options)
    one.bind(("", PORT))
    one.listen(backlog)
    return one


def accept(**options):
    _kept.append(one := listen(**options).accept()[0])
    return one


def connect(**options):
    at(0.5)
    one = tcp(**options)
    one.bind(("", FIRST_CLIENT_PORT))
    one.connect((HOST, PORT))
    return one


def dial(**options):
    tcp(**options).connect((HOST, PORT))


def begin_connecting(**options):
    one = tcp(**options)
    one.setblocking(False)
    see(one.connect, (HOST, PORT))
    return one


def events(one, wait=0, wanted="IN OUT RDHUP"):
    (poll := select.poll()).register(one, sum(_EVENTS[name] for name in wanted.split()))
    found = dict(poll.poll(wait * 1000)).get(one.fileno(), 0)
    return " ".join(name for name, bit in _EVENTS.items() if found & bit)


def error_of(one):
    return errno.errorcode.get(one.getsockopt(SOL_SOCKET, socket.SO_ERROR))


def peer_port(one):
    return one.getpeername()[1]


def fill(one):
    """Writes until nothing more fits, even after a pause."""
    one.setblocking(False)
    for _ in range(2):
        try:
            while True:
                one.send(bytes(65536))
        except BlockingIOError:
            time.sleep(0.1)
    one.setblocking(True)


def drain(one):
    return sum(map(len, iter(lambda: one.recv(1 << 20), b"")))


def echo():
    one = accept()
    while data := one.recv(99):
        one.send(data)


def idle():
    accept()


def nobody():
    """No server runs."""


def steps(*plan):
    """A client that connects, and at each second given makes a call: (second, name, arguments...)."""

    def client(make=connect):
        one = make()
        for second, name, *arguments in plan:
            at(second)
            see(getattr(one, name), *arguments) if isinstance(name, str) else see(name, one, *arguments)

    return client


def serving(*plan, **options):
    return lambda: steps(*plan)(lambda: accept(**options))


def tuned(client, **options):
    return lambda: client(lambda: connect(**options))


ABORT = struct.pack("ii", 1, 0)
QUICK_KEEPALIVE = {"SO_KEEPALIVE": 1, "TCP_KEEPIDLE": 1, "TCP_KEEPINTVL": 1, "TCP_KEEPCNT": 3}

# Opening and closing, with no fault.


@case()
def a_closed_port_refuses():
    return lambda: (at(0.5), see(dial)), nobody


@case()
def a_refusal_comes_through_poll():
    def client():
        at(0.5)
        one = begin_connecting()
        at(1)
        see(events, one), see(error_of, one), see(error_of, one), see(events, one), see(peer_port, one)

    return client, nobody


@case()
def a_refused_socket_can_try_again():
    def client():
        at(0.5)
        see((one := tcp()).connect, (HOST, PORT))
        at(1.5)
        see(one.connect, (HOST, PORT)), see(one.connect, (HOST, PORT)), see(one.send, b"a")

    return client, lambda: (at(1), see(accept().recv, 9))


@case()
def a_connection_comes_through_poll():
    def client():
        at(0.5)
        one = begin_connecting()
        see(events, one, 1), see(error_of, one), see(peer_port, one), see(one.recv, 9)
        see(one.connect, (HOST, PORT)), see(one.connect, (HOST, PORT))

    return client, idle


@case()
def a_socket_that_is_not_connected():
    def client():
        one = tcp()
        (
            see(one.recv, 1),
            see(one.send, b"a"),
            see(one.shutdown, SHUT_WR),
            see(peer_port, one),
            see(one.accept),
        )

    return client, nobody


@case()
def a_half_close_leaves_the_other_way_open():
    client = steps(
        (1, "send", b"ask"), (1, "shutdown", SHUT_WR), (1, "send", b"x"), (1, "recv", 9), (2, events)
    )
    server = serving(
        (1.3, events), (1.3, "recv", 9), (1.3, "recv", 9), (1.5, "send", b"answer"), (1.5, "close")
    )
    return client, server


@case()
def the_second_write_to_a_closed_peer_fails():
    client = steps(
        (1.5, events), (1.5, "send", b"a"), (2, events), (2, "send", b"b"), (2, "recv", 9), (2, events)
    )
    return client, serving((1, "close"))


@case()
def a_broken_pipe_raises_a_signal():
    def client():
        signal.signal(signal.SIGPIPE, lambda *_: see(str, "SIGPIPE"))
        steps((1.5, "send", b"a"), (2, "send", b"b", socket.MSG_NOSIGNAL), (2.5, "send", b"c"))()

    return client, serving((1, "close"))


@case()
def closing_with_unread_data_resets():
    client = steps(
        (0.5, "send", b"a"), (1.5, events), (1.5, "recv", 9), (1.5, "recv", 9), (1.5, "send", b"b")
    )
    return client, serving((1, "close"))


@case()
def data_before_a_reset_can_be_read():
    client = steps(
        (1.5, "recv", 2), (1.5, "recv", 9), (1.5, "recv", 9), (1.5, peer_port), (1.5, "shutdown", 1)
    )
    return client, serving(
        (1, "send", b"last"), (1, "setsockopt", SOL_SOCKET, socket.SO_LINGER, ABORT), (1, "close")
    )


@case()
def a_reset_ends_a_blocked_write():
    return steps((0.5, "sendall", bytes(50_000_000))), serving((2, "close"))


@case()
def shutting_down_reads():
    client = steps((1, "shutdown", SHUT_RD), (1, events), (1, "recv", 9), (2, "recv", 9), (2, "send", b"a"))
    return client, serving((1.5, events), (1.5, "send", b"late"), (2.5, "recv", 9))


@case()
def data_after_a_full_shutdown_resets():
    client = steps((1, "shutdown", SHUT_RDWR), (1, events), (2, "recv", 9))
    return client, serving((1.5, "send", b"a"), (2, events), (2, "send", b"b"))


@case()
def a_listener_that_closes_resets_its_queue():
    def server():
        listener = listen()
        at(1)
        see(events, listener), listener.close()

    return steps((0.5, "send", b"a"), (1.5, "recv", 9)), server


@case()
def a_connection_that_was_reset_is_still_accepted():
    def server():
        listener = listen()
        at(1.5)
        see((one := listener.accept()[0]).recv, 9), see(one.recv, 9)

    return steps((1, "setsockopt", SOL_SOCKET, socket.SO_LINGER, ABORT), (1, "close")), server


@case(lasts=5)
def a_full_queue_makes_a_client_wait():
    def server():
        listener = listen(backlog=1)
        at(2)
        _kept.append(listener.accept())

    return lambda: (at(0.5), see(dial), see(dial), see(dial)), server


@case()
def time_wait_holds_a_port():
    def server():
        (listener := listen()).accept()[0].close(), listener.close()
        at(2)
        see(tcp().bind, ("", PORT)), see(tcp(SO_REUSEADDR=1).bind, ("", PORT))

    return steps((1, "close")), server


@case()
def reuseaddr_lets_a_server_come_back():
    def server():
        see(tcp(SO_REUSEADDR=1).bind, ("", (listener := listen(SO_REUSEADDR=1)).getsockname()[1]))
        listener.accept()[0].close(), listener.close()
        at(2)
        see(tcp().bind, ("", PORT)), see(tcp(SO_REUSEADDR=1).bind, ("", PORT))

    return steps((1, "close")), server


@case()
def loopback_is_each_machines_own():
    def server():
        (one := tcp()).bind(("127.0.0.1", PORT)), one.listen()

    def client():
        at(0.5)
        see(dial), see(tcp().connect, ("127.0.0.1", PORT)), see(tcp().bind, (HOST, 0))

    return client, server


@case()
def peeking_counting_and_waiting_for_all():
    def unread(one):
        return struct.unpack("i", fcntl.ioctl(one, termios.FIONREAD, bytes(4)))[0]

    client = steps((1.3, unread), (1.3, "recv", 2, socket.MSG_PEEK), (1.3, "recv", 6, socket.MSG_WAITALL))
    return client, serving((1, "send", b"abc"), (2, "send", b"defg"))


@case()
def a_receive_timeout():
    timeout = struct.pack("ll", 1, 0)
    return tuned(steps((0.5, "recv", 9)), SO_RCVTIMEO=timeout), idle


@case()
def each_arrival_is_an_edge():
    def client():
        (poll := select.epoll()).register(connect(), select.EPOLLIN | select.EPOLLET | select.EPOLLRDHUP)

        def edge():
            return [bits for _, bits in poll.poll(0.8)]

        see(edge), see(edge), see(edge), see(edge)

    return client, serving((1, "send", b"a"), (1.5, "send", b"b"), (2, "shutdown", SHUT_WR))


@case(lasts=4)
def a_slow_reader_holds_the_writer_back():
    client = steps((0.5, fill), (1.5, events), (1.5, events, 2, "OUT"), (3, "close"))
    return client, lambda: (one := accept(), at(2), drain(one))


@case()
def a_file_is_sent_whole():
    def send_file(one):
        with tempfile.TemporaryFile() as file:
            file.write(bytes(9_000_000)), file.flush()
            return one.sendfile(file, 1_000_000)

    return steps((1, send_file), (1, "close")), serving((1, drain))


# Partitions.


@case(lasts=140, effect="drop", during=(0.2, 999))
def connecting_times_out():
    return lambda: (at(0.5), see(dial)), idle


@case(lasts=12, effect="drop", during=(0.2, 999))
def connecting_with_few_retries():
    def client():
        at(0.5)
        see(events, one := begin_connecting(TCP_SYNCNT=2)), see(events, one, 11), see(error_of, one)

    return client, idle


@case(lasts=5, effect="drop", during=(0.2, 999))
def connecting_with_a_user_timeout():
    return lambda: (at(0.5), see(lambda: dial(TCP_USER_TIMEOUT=2500))), idle


@case(lasts=14, effect="drop", during=(0.2, 9))
def connecting_goes_on_after_a_partition():
    return lambda: (at(0.5), see(dial)), idle


@case(lasts=10, effect="drop", during=(1, 6))
def data_comes_with_the_next_retransmission():
    return steps((1.5, "send", b"a"), (1.5, "recv", 9)), echo


@case(lasts=10, effect="drop", during=(1, 6))
def new_data_waits_behind_what_was_lost():
    return steps((1.5, "send", b"a"), (6.5, "send", b"b")), serving((1, "recv", 2, socket.MSG_WAITALL))


@case(lasts=5, effect="drop", during=(1, 3))
def an_idle_connection_does_not_notice():
    return steps((2, events), (3.5, "send", b"a"), (3.5, "recv", 9)), echo


@case(lasts=990, effect="drop", during=(1, 9999))
def retransmitting_gives_up_after_a_quarter_of_an_hour():
    return steps((1.5, "send", b"a"), (1.5, "recv", 9), (0, "send", b"b")), echo


@case(lasts=8, effect="drop", during=(1, 99))
def a_user_timeout_ends_retransmitting():
    client = steps((1.5, "send", b"a"), (1.5, events, 6, "IN"), (0, events), (0, "recv", 9), (0, "recv", 9))
    return tuned(client, TCP_USER_TIMEOUT=3000), echo


@case(lasts=7, effect="drop", during=(2, 99))
def keepalive_finds_a_dead_path():
    return tuned(steps((1, "recv", 9), (0, "send", b"a")), **QUICK_KEEPALIVE), idle


@case(lasts=8, effect="drop", during=(2, 4))
def keepalive_sits_out_a_short_partition():
    return tuned(steps((7, "send", b"a"), (7, "recv", 9)), **QUICK_KEEPALIVE), echo


@case(lasts=10, effect="drop", during=(1, 99))
def a_user_timeout_overrides_the_count_of_probes():
    return tuned(steps((1, "recv", 9)), **QUICK_KEEPALIVE, TCP_USER_TIMEOUT=6500), idle


@case(lasts=9, effect="drop", during=(1, 99))
def keepalive_waits_while_data_is_outstanding():
    return tuned(steps((1.2, "send", b"a"), (8, events)), **QUICK_KEEPALIVE), idle


@case(lasts=8, effect="drop", during=(1, 6))
def a_peer_that_has_given_up_resets():
    return steps((7, events), (7, "send", b"a"), (7, "recv", 9)), serving((1, "recv", 9), **QUICK_KEEPALIVE)


@case(lasts=7, effect="drop", during=(1, 4), one_way=True, **{"from": ["server"]})
def only_the_answers_are_lost():
    return steps((1.5, "send", b"a"), (1.5, "recv", 9)), serving((1, "recv", 9), (1.5, "send", b"b"))


@case(lasts=7, effect="drop", during=(1, 4))
def a_close_arrives_after_the_partition():
    return steps((1.5, "send", b"a"), (1.5, "close")), serving((1, "recv", 9), (1, "recv", 9))


@case(lasts=5, effect="drop", during=(1, 3))
def a_reset_is_not_sent_again():
    client = steps((1.5, "setsockopt", SOL_SOCKET, socket.SO_LINGER, ABORT), (1.5, "close"))
    return client, serving((4, events), (4, "send", b"a"), (4, "recv", 9))


@case(lasts=8, effect="hang", during=(1, 2))
def a_forgotten_connection_stays_silent():
    def client():
        one = connect(TCP_USER_TIMEOUT=3000)
        at(3)
        see(dial), see(one.send, b"a"), see(one.recv, 9)

    return client, idle


# Resets. A real firewall resets a connection only when it sees a packet, hence the keepalives.


@case(lasts=5, effect="fail", during=(1, 4))
def a_firewall_resets_both_ends():
    plan = (3, events), (3, "recv", 9), (3, "recv", 9), (3, "send", b"a")
    return tuned(steps(*plan), **QUICK_KEEPALIVE), serving(*plan, **QUICK_KEEPALIVE)


@case(lasts=4, effect="fail", during=(1, 2))
def a_firewall_refuses_for_a_while():
    return lambda: (at(1.5), see(dial), at(2.5), see(dial)), idle


# Crashes, pauses and losses of power.


@case(site="service", effect="crash", during=(1, 1.5))
def a_crash_closes_its_connections():
    return steps((0.5, "recv", 9), (1.5, lambda _: dial())), idle


@case(site="service", effect="crash", during=(1, 1.5))
def a_crash_with_unread_data_resets():
    return steps((0.5, "send", b"a"), (0.5, "recv", 9)), idle


@case(lasts=6, site="service", effect="hang", during=(1, 5))
def a_paused_server_still_acknowledges():
    client = steps((1.5, lambda _: dial()), (1.5, "send", b"a"), (1.5, "recv", 9))
    return tuned(client, TCP_USER_TIMEOUT=1500, **QUICK_KEEPALIVE), echo


@case(lasts=8, site="service", effect="hang", during=(1, 99))
def a_user_timeout_ends_a_closed_window():
    return tuned(steps((1.5, "sendall", bytes(50_000_000))), TCP_USER_TIMEOUT=3000), echo


@case(lasts=5, site="service", effect="power-loss", during=(1, 1.5))
def a_loss_of_power_tells_nobody():
    return steps((3, events), (3, "send", b"a"), (4, events)), idle


@case(lasts=5, site="service", effect="power-loss", during=(1, 1.5), repair=2)
def a_machine_that_is_back_resets():
    return steps((3.5, events), (3.5, "send", b"a"), (3.5, "recv", 9)), idle


@case(lasts=6, site="service", effect="power-loss", during=(1, 1.5), repair=2)
def keepalive_finds_a_machine_that_is_back():
    return tuned(steps((0.5, "recv", 9)), **QUICK_KEEPALIVE), idle


# Datagrams.


@case()
def datagrams_keep_their_bounds():
    def client():
        at(0.5)
        one = udp(FIRST_CLIENT_PORT)
        for data in (b"abcdef", b"", b"gh", bytes(70_000)):
            see(one.sendto, data, (HOST, PORT))
        see(one.send, b"a")

    def server():
        one = udp(PORT)
        at(1)
        (
            see(lambda: one.recvmsg(3)[:3]),
            see(one.recv, 9),
            see(lambda: one.recvfrom(9)[1][1]),
            see(events, one),
        )

    return client, server


@case()
def only_a_connected_socket_hears_of_a_closed_port():
    def client():
        at(0.5)
        (one := udp()).connect((HOST, PORT)), (other := udp()).setblocking(False)
        see(one.send, b"a"), see(other.sendto, b"a", (HOST, PORT))
        at(1)
        see(one.recv, 9), see(other.recv, 9)

    return client, nobody


@case(lasts=4, effect="drop", during=(1, 2))
def datagrams_in_a_partition_are_gone():
    def client():
        one = udp()
        for second in (0.5, 1.5, 2.5):
            at(second), see(one.sendto, b"%g" % second, (HOST, PORT))

    return client, lambda: (one := udp(PORT), see(one.recv, 9), see(one.recv, 9))


if __name__ == "__main__":
    name, role, HOST, START = *sys.argv[1:4], float(sys.argv[4])
    make, lasts, _ = CASES[name]
    signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
    signal.setitimer(signal.ITIMER_REAL, START + lasts - time.time())
    at(0)
    make()[role == "server"]()
    at(lasts + 1)
