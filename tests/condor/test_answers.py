"""Our HTCondor against the recorded answers of a real one."""

import shlex

from condor import session
from toy_cluster import LoginNode

from chaos._schedulers.call import NotSimulated

# The beginnings of the lines that we answer otherwise, each with the reason.
DIFFERENCES = {
    "condor_q\n": "the real one lays out an empty queue otherwise",
    "condor_q -af:r": "we show an expression's value, and not its text",
    "condor_q 1 -af NumJobStarts": "the real count of starts lags behind",
    "condor_q 1 -af 'EnteredCurrentStatus": "our ads lack these attributes",
    "condor_q -constraint 'JobStatus =='": "the error has other words",
    "condor_status -af SlotType": "we have no dynamic slots",
    "condor_status -total": "we have no dynamic slots",
    "condor_status -master": "our pool's daemons are on machines of their own",
}


def test_every_line_gets_the_real_answer_or_is_listed_with_its_reason(tmp_path):
    session.write_files(tmp_path)
    login = LoginNode(tmp_path, nodes=1, cores=4)
    login.queue.next_id = 1
    differing = {}
    for line in session.read().lines:
        argv = shlex.split(line.text)
        if argv[0] == "sleep":
            login.wait(int(argv[1]))
            continue
        try:
            reply = login.reply(argv)
            ours = session.answer(reply.text, reply.error, reply.code)
        except NotSimulated as refusal:
            ours = [str(refusal)]
        if ours != line.answer:
            differing[f"{line.text}\n"] = line.answer, ours
    assert {text: sides for text, sides in differing.items() if not text.startswith((*DIFFERENCES,))} == {}
    assert len(differing) == len(DIFFERENCES)
