"""sacctmgr and sshare: the user's accounts and qualities of service, which can be listed and not changed."""

from collections.abc import Mapping

from chaos._schedulers.call import About, Call, Failed, Reply
from chaos._schedulers.options import GnuOptions, Options
from chaos._schedulers.slurm import columns, daemons, nodes, notation

SACCTMGR = GnuOptions(
    """!autocomplete= h,help usage i,immediate n,noheader o,oneliner p,parsable P,parsable2 Q,quiet r,readonly
    s,associations !v,verbose V,version !json? !yaml?"""
)
SSHARE = GnuOptions(
    """!autocomplete= A,accounts= a,all e,helpformat l,long m,partition M,cluster,clusters= h,n,noheader
    o,format= p,parsable P,parsable2 u,users= U,Users !v,verbose V,version help usage !json? !yaml?""",
    adding=("accounts", "format", "users"),
)
NO_SHARES = "Couldn't get shares from controller: "
_Row = Mapping[str, object]

# sacctmgr's fields, each with its default column width.
_WIDTHS = columns.widths(
    """Account:10 AdminLevel:9 Cluster:10 ControlHost:15 ControlPort:12 Coordinators:20 DefaultAccount:10
    DefaultQOS:9 Description:20 Fairshare:9 Flags:40 GraceTime:10 GrpCPUs:8 GrpJobs:7 GrpMem:7 GrpNodes:8
    GrpCPUMins:11 GrpSubmitJobs:9 GrpTRES:13 GrpTRESMins:13 GrpTRESRunMins:13 GrpWall:11 ID:6 MaxCPUMins:11
    MaxCPUs:8 MaxJobs:7 MaxJobsPA:9 MaxJobsPerUser:9 MaxJobsPU:9 MaxNodes:8 MaxSubmit:9 MaxSubmitJobs:9
    MaxSubmitJobsPerUser:11 MaxSubmitJobsPU:11 MaxSubmitPA:11 MaxSubmitPU:11 MaxTRES:13 MaxTRESMins:13
    MaxTRESPA:13 MaxTRESPerJob:13 MaxTRESPerNode:14 MaxTRESPerUser:13 MaxTRESPU:13 MaxTRESRunMinsPA:22
    MaxTRESRunMinsPU:22 MaxWall:11 MaxWallDurationPerJob:11 MinTRES:13 Name:10 Organization:20 ParentName:10
    Partition:10 Preempt:10 PreemptExemptTime:19 PreemptMode:11 Priority:10 QOS:20 QOSLevel:20 RPC:5 Share:9
    Type:8 UsageFactor:11 UsageThres:10 User:10"""
)
_HEADINGS = {
    "AdminLevel": "Admin", "DefaultAccount": "Def Acct", "DefaultQOS": "Def QOS", "Description": "Descr",
    "Fairshare": "Share", "GrpSubmitJobs": "GrpSubmit", "MaxJobsPerUser": "MaxJobsPU",
    "MaxSubmitJobs": "MaxSubmit", "MaxSubmitJobsPerUser": "MaxSubmitPU", "MaxSubmitJobsPU": "MaxSubmitPU",
    "MaxTRESPerJob": "MaxTRES", "MaxTRESPerUser": "MaxTRESPU", "MaxWallDurationPerJob": "MaxWall",
    "Organization": "Org", "ParentName": "ParentName", "QOSLevel": "QOS",
    "Coordinators": "Coord Accounts",
}  # fmt: skip
_LIMITS = "MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS"
# The columns that the keyword WithAssoc adds.
_WITH_ASSOCIATIONS = {
    "users": f"Cluster,Account,Partition,Share,Priority,{_LIMITS}",
    "accounts": "Cluster,ParentName,User,Share,Priority,GrpJobs,GrpNodes,GrpCPUs,GrpMem,GrpSubmit,"
    f"GrpWall,GrpCPUMins,{_LIMITS}",
}
# The default columns for each entity that `sacctmgr list` can show.
_DEFAULTS = {
    "users": "User,DefaultAccount,AdminLevel",
    "accounts": "Account,Description,Organization",
    "associations": "Cluster,Account,User,Partition,Share,Priority,GrpJobs,GrpTRES,GrpSubmit,GrpWall,"
    "GrpTRESMins,MaxJobs,MaxTRES,MaxTRESPerNode,MaxSubmit,MaxWall,MaxTRESMins,QOS,DefaultQOS,GrpTRESRunMins",
    "qos": "Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags,UsageThres,UsageFactor,"
    "GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpJobs,GrpSubmit,GrpWall,MaxTRES,MaxTRESPerNode,"
    "MaxTRESMins,MaxWall,MaxTRESPU,MaxJobsPU,MaxSubmitPU,MaxTRESPA,"
    "MaxTRESRunMinsPA,MaxTRESRunMinsPU,MaxJobsPA,MaxSubmitPA,MinTRES",
    "clusters": "Cluster,ControlHost,ControlPort,RPC,Share,GrpJobs,GrpTRES,GrpSubmit,MaxJobs,"
    "MaxTRES,MaxSubmit,MaxWall,QOS,DefaultQOS",
    "tres": "Type,Name%15,ID",
}
# For each entity, the column that identifies a row.
_KEYS = {
    "users": "User",
    "accounts": "Account",
    "qos": "Name",
    "clusters": "Cluster",
    "associations": "ID",
    "tres": "Name",
}
_NOT_SIMULATED = (
    "configuration",
    "events",
    "federations",
    "problems",
    "reservations",
    "resources",
    "wckeys",
)
_SHARE_WIDTHS = columns.widths(
    """Account:-20 Cluster:10 EffectvUsage:13 FairShare:10 GrpTRESMins:30 ID:6 LevelFS:10 NormShares:11
    NormUsage:11 Partition:12 RawShares:10 RawUsage:11 TRESRunMins:30 User:10"""
)


def sacctmgr(call: Call) -> Reply:
    options, words = SACCTMGR.of(call)
    daemons.ask_accounting(call)
    if not words:
        raise call.not_simulated("request", "from standard input")
    verb, typed = words[0].lower(), "".join(words[1:2]).lower()
    if verb == "version":
        return Reply([f"slurm {notation.VERSION}\n"])
    if verb == "ping":
        return Reply(["slurmdbd(primary) at 127.0.0.1 is UP\n"])
    if verb in ("modify", "update") and any(word.lower().startswith("default") for word in words):
        raise call.not_simulated("request", " ".join(words))  # users may change their own defaults
    if verb in ("add", "create", "modify", "update", "delete", "remove"):
        raise Failed(f" error: Only admins/operators/coordinators can {verb} {typed.removesuffix('s')}s")
    if not verb or not ("show".startswith(verb) or "list".startswith(verb)):
        raise Failed(f"invalid keyword: {words[0]}")
    entity = next((name for name in (*_DEFAULTS, *_NOT_SIMULATED) if typed and name.startswith(typed)), None)
    if entity in _NOT_SIMULATED:
        raise call.not_simulated("thing to list", typed, _DEFAULTS)
    if entity is None:
        raise Failed(
            'No valid entity in list command\nInput line must include "Account", "Association", "Cluster", '
            '"Configuration",\n"Event", "Federation", "Problem", "QOS", "Resource", "Reservation",\n'
            '"RunAwayJobs", "Stats", "Transaction", "TRES", "User", or "WCKey"'
        )
    return _list(call, options, entity, words[2:])


def _list(call: Call, options: Options, entity: str, words: list[str]) -> Reply:
    with_associations, conditions = "associations" in options, {}
    asked: list[str] = []
    is_tree = with_coordinators = False
    for word in words:
        key, equals, value = word.lower().partition("=")
        # These are sacctmgr's keywords: WithAssoc, Where, Tree, WOLimits, WithCoord and so on.
        if not equals and key.startswith(("withass", "where", "tree", "wo", "with")):
            with_associations |= key.startswith("withass")
            with_coordinators |= key.startswith("withco")
            is_tree |= key == "tree"
        elif equals and "format".startswith(key):
            asked += filter(None, value.split(","))
        else:
            names = {"names": _KEYS[entity], "users": "User", "accounts": "Account", "clusters": "Cluster"}
            names |= {"partitions": "Partition", "qos": "QOS"} if entity == "associations" else {}
            field = next(
                (field for name, field in names.items() if name.startswith(key if equals else "n")), None
            )
            if field is None:
                raise call.not_simulated("condition", word)
            conditions[field] = (value if equals else key).split(",")
    with_associations &= entity in _WITH_ASSOCIATIONS
    default = _DEFAULTS[entity] + (f",{_WITH_ASSOCIATIONS[entity]}" if with_associations else "")
    default += ",Coordinators" * (with_coordinators and entity in _WITH_ASSOCIATIONS)
    try:
        shown = columns.chosen_columns(asked or default.split(","), _WIDTHS)
    except ValueError as error:
        raise Failed(f"Unknown field '{error}'") from None
    rows = [
        row
        for row in _rows(call, entity, with_associations)
        if all(
            set(str(row.get(field, wanted[0])).lower().split(",")) & set(wanted)
            for field, wanted in conditions.items()
        )
    ]
    if is_tree and entity == "associations":
        shown = [(name, -20 if name == "Account" else width) for name, width in shown]
        # The indentation: the root account has 0, other accounts 1, and a user one more than their account.
        depths = (
            bool(row["ParentName"]) if "ParentName" in row else 1 + (row["Account"] != "root") for row in rows
        )
        rows = [
            {**row, "Account": f"{' ' * depth}{row['Account']}"}
            for row, depth in zip(rows, depths, strict=True)
        ]
    values = ((About(), [row.get(_HEADINGS.get(name, name), "") for name, _ in shown]) for row in rows)
    return columns.ruled_table(options, shown, values, _HEADINGS)


def _rows(call: Call, entity: str, with_associations: bool) -> list[_Row]:
    """The rows that sacctmgr lists for an entity, each keyed by column heading.

    The user appears in them only if the scenario sets `system.accounts`.
    """
    config, user = call.queue.config, call.queue.user
    qos = config.qos or ("normal",)
    common = {"Cluster": config.name, "Share": 1, "Partition": "", "QOS": ",".join(sorted(qos))}
    if entity == "qos":
        usual = {"Priority": 0, "GraceTime": "00:00:00", "PreemptMode": "cluster", "UsageFactor": "1.000000"}
        return [{"Name": name, **usual} for name in qos]
    if entity == "tres":
        kinds = enumerate((name.partition("/") for name in nodes.tracked(call.queue)), 1)
        return [
            # Slurm numbers generic resources from 1001.
            {"Type": kind, "Name": name, "ID": 1001 if kind == "gres" else number}
            for number, (kind, _, name) in kinds
        ]
    if entity == "clusters":
        # These are slurmctld's usual port, and the number of Slurm 24.11's protocol.
        return [{**common, "ControlHost": "127.0.0.1", "ControlPort": 6817, "RPC": 10752}]
    members = {"root": "root" if user != "root" else None} | dict.fromkeys(sorted(config.accounts), user)
    associations: list[_Row] = []
    for account, member in members.items():
        is_root = account == "root"
        own = {
            **common,
            "Account": account,
            "Org": account,
            "Descr": "default root account" if is_root else account,
        }
        associations.append({**own, "User": "", "ParentName": "" if is_root else "root"})
        if member:
            own |= {"User": member, "Admin": "Administrator" if is_root else "None"}
            own |= {"Def Acct": "root" if is_root else config.accounts[0]}
            associations.append(own | {"MaxSubmit": "" if is_root else config.submit_limit or ""})
    if entity == "associations":
        return associations
    key = _KEYS[entity]
    rows = sorted((row for row in associations if row[key]), key=lambda row: str(row[key]))
    own_fields = ("User", "Def Acct", "Admin") if entity == "users" else ("Account", "Descr", "Org")
    return (
        rows
        if with_associations
        else list({row[key]: {name: row[name] for name in own_fields} for row in rows}.values())
    )


def sshare(call: Call) -> Reply:
    options, _ = SSHARE.of(call)
    if "helpformat" in options:
        return columns.field_list(_SHARE_WIDTHS)
    default = "Account,User,RawShares,NormShares,RawUsage,EffectvUsage,FairShare"
    if "long" in options:
        default = default.replace("Eff", "NormUsage,Eff") + ",LevelFS,GrpTRESMins,TRESRunMins"
    try:
        shown = columns.chosen_columns(options.listed("format") or default.split(","), _SHARE_WIDTHS)
    except ValueError as error:
        raise Failed(f'sshare: error: Invalid field requested: "{error}"') from None
    daemons.check_cluster(call, options)
    daemons.ask_controller(call, NO_SHARES, code=255)
    rows = ((About(), [row.get(name, "") for name, _ in shown]) for row in _shares(call, options))
    return columns.ruled_table(options, shown, rows)


def _shares(call: Call, options: Options) -> list[_Row]:
    """The rows of sshare. No usage is recorded, so every account has its full share."""
    accounts, wanted = sorted(call.queue.config.accounts), options.listed("accounts")
    is_own = any(notation.is_user(call, name) for name in options.listed("users") or [call.queue.user])
    unused = {
        "RawShares": 1,
        "RawUsage": 0,
        "NormUsage": "0.000000",
        "EffectvUsage": "0.000000",
        "LevelFS": "inf",
    }
    rows: list[_Row] = []
    if "Users" not in options and not wanted:
        rows.append({"Account": "root", "NormShares": "0.000000", "RawUsage": 0, "EffectvUsage": "1.000000"})
        if call.queue.user != "root" and ("all" in options or "root" in options.listed("users")):
            own = {"Account": " root", "User": "root", "FairShare": "1.000000"}
            rows.append({**unused, **own, "NormShares": f"{1 / (len(accounts) + 1):.6f}"})
    for account in (name for name in accounts if name in (wanted or accounts)):
        indent = " " * (not wanted)
        if "Users" not in options:
            rows.append(
                {**unused, "Account": indent + account, "NormShares": f"{1 / (len(accounts) + 1):.6f}"}
            )
        if is_own:
            name = account if "Users" in options else f"{indent} {account}"
            rows.append(
                {
                    **unused,
                    "Account": name,
                    "User": call.queue.user,
                    "NormShares": "1.000000",
                    "FairShare": "1.000000",
                }
            )
    return rows
