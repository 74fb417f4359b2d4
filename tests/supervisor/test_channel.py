"""The channel between a process and the client, and the restriction of what a tree may start."""

from supervised import SECOND, bash, events, finish, python, start, supervisor

from chaos._runtime.supervisor.events import ChannelClosed, Command, Message, Refused

PRELUDE = "import os, signal, time\nFD = 2**30\n"


def test_each_mailbox_gets_its_own_answer_and_the_end_is_told(tmp_path):
    def answer(run, event):
        if isinstance(event, Message):
            run.post(event.channel, event.mailbox, event.data.upper())

    code = "os.write(FD + 5, b'fi'); os.write(FD + 5, b've'); os.write(FD, b'nil'); time.sleep(9)\n"
    code += "print(os.read(FD, 2), os.read(FD + 5, 9), os.read(FD, 9))"
    done = finish(tmp_path, python(PRELUDE + code), answer)
    assert done.output == "b'NI' b'FIVE' b'L'\n"
    assert done.others == [
        Message(0, 1, "main", 5, b"five"),
        Message(0, 1, "main", 0, b"nil"),
        ChannelClosed(9 * SECOND, 1),
    ]


def test_a_signal_interrupts_a_read(tmp_path):
    def interrupt(run, event):
        if isinstance(event, Message):
            run.post(event.channel, 0, b"", 62)

    code = "signal.signal(62, lambda *_: os._exit(7)); os.write(FD, b'x'); os.read(FD, 1)"
    assert finish(tmp_path, python(PRELUDE + code), interrupt).status == 7


def test_only_the_restricted_tree_is_restricted(tmp_path):
    line = "env true; date +%Y; build-3; uname; absent"
    with supervisor(commands=["build-*"]) as run:
        for tree in ("free", "main"):
            start(run, tmp_path, bash(line), tree)
        run.restrict("main", relayed=["date", "absent"], permitted=["bash", "env", "true"])
        seen = set()
        for event in events(run):
            if isinstance(event, Command):
                seen.add((event.tree, event.name))
                run.reply(event.id, 0)
            elif isinstance(event, Refused):
                seen.add((event.tree, f"no {event.what}"))
    assert seen == {("free", "build-*"), ("main", "build-*"), ("main", "date"), ("main", "no uname")}
    assert (tmp_path / "free.out").read_text().startswith("2023\nLinux\n")
