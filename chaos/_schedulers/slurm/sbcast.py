"""sbcast: copies a file to each node of a job."""

import errno
import os
from pathlib import Path

from chaos._schedulers.call import Call, Failed, Reply
from chaos._schedulers.files import is_folder
from chaos._schedulers.options import GnuOptions
from chaos._schedulers.processes import on_node
from chaos._schedulers.slurm.allocations import running_job

OPTIONS = GnuOptions(
    """!autocomplete= C,compress? exclude= F,fanout,treewidth= f,force h,help j,jobid= !Z,no-allocation
    !w,nodelist= p,preserve send-libs? s,size= t,timeout= usage v,verbose V,version"""
)


def sbcast(call: Call) -> Reply:
    """Copies the file to each node.

    A destination in node-local storage gets one copy for each node. Any other is on the shared file system,
    and is written only once.
    """
    options, operands = OPTIONS.of(call)
    files = call.queue.files
    if len(operands) != 2:
        raise Failed(
            f'Need two file names, have {len(operands)} names\nTry "sbcast --help" for more information'
        )
    if not (number := options.get("jobid") or call.env.get("SLURM_JOB_ID")):
        raise Failed(
            "sbcast: error: Need a job id to run this command.  "
            "Run from within a Slurm job or use the --jobid option."
        )
    source = files.status(on_node(call.cwd / operands[0], call.node))
    if source is None or not source.is_file:
        raise Failed(f"sbcast: error: Can't open `{operands[0]}`: No such file or directory", 255)
    job = running_job(call, number)
    copies: dict[Path, str] = {}
    for node in (node for one in job.components or [job] for node in one.attempt.places):
        name = call.queue.config.node(node).name
        path = on_node(call.cwd / operands[1], name)
        copies.setdefault(path / source.path.name if is_folder(files, path) else path, name)
    data = source.backing.read_bytes()
    for path, name in copies.items():
        try:
            if files.status(path) and "force" not in options:
                raise FileExistsError(errno.EEXIST, "")
            files.write(path, data, mode=source.mode & 0o777)
        except OSError as error:
            code = error.errno or 1
            raise Failed(f"sbcast: error: REQUEST_FILE_BCAST({name}): {os.strerror(code)}", code) from None
    return Reply()
