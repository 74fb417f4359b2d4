/* The numbers that the supervisor and its client exchange. This is their only source: wire.py reads this
 * file, so keep to plain enums whose members count from 0, and start each member's name with its group. */
#pragma once

typedef enum {
    REQUEST_CONFIGURE,
    REQUEST_HOSTS,
    REQUEST_NODE,
    REQUEST_SPAWN,
    REQUEST_RUN,
    REQUEST_READ_INPUT,
    REQUEST_PRINT,
    REQUEST_EXIT,
    REQUEST_CATCH,
    REQUEST_RESTRICT,
    REQUEST_POST,
    REQUEST_SIGNAL,
    REQUEST_ANSWER,
    REQUEST_HIDE,
    REQUEST_DESCRIBE_FILE,
    REQUEST_LIST_FOLDER,
    REQUEST_WRITE_FILE,
    REQUEST_MAKE_FOLDER,
    REQUEST_REMOVE_ALL,
    REQUEST_RECORD,
    REQUEST_INPUTS,
    REQUEST_CHANGES,
    REQUEST_TAPE,
    REQUEST_POWER,
    REQUEST_PAUSE_NODE,
    REQUEST_SHIFT_CLOCK,
    REQUEST_PAUSE_PROCESS,
    REQUEST_KILL_PROCESS,
    REQUEST_CHANGE_FLOW,
    REQUEST_RELAY,
    REQUEST_HEAL,
    REQUEST_FLOWS,
    REQUEST_TRAFFIC,
    REQUEST_WAITS,
    REQUEST_STATS,
} RequestKind;

typedef enum {
    EVENT_REACHED,
    EVENT_IDLE,
    EVENT_OUT_OF_BUDGET,
    EVENT_COMMAND,
    EVENT_INPUT,
    EVENT_COMMAND_SIGNALLED,
    EVENT_COMMAND_KILLED,
    EVENT_MESSAGE,
    EVENT_CHANNEL_CLOSED,
    EVENT_EXITED,
    EVENT_EMPTIED,
    EVENT_FILE,
    EVENT_LISTENING,
    EVENT_FLOW,
    EVENT_WRITTEN,
    EVENT_REFUSED,
} EventKind;

/* What the client can do to a flow, which is a TCP connection or the datagrams between two ports. It must send
 * FLOW_START for each flow that it is asked about. */
typedef enum { FLOW_START, FLOW_LOSE, FLOW_DELAY, FLOW_REFUSE, FLOW_RELAY } FlowChange;

/* What follows the bytes that the client relays: more relayed bytes; the end of the stream; or the program's own
 * bytes, unrelayed. RELAY_COPIES sends the bytes to the server on a new connection. */
typedef enum { RELAY_GOES_ON, RELAY_CLOSES, RELAY_STOPS, RELAY_COPIES } RelayEnd;

/* What the record of traffic says that one side of a flow did. */
typedef enum { TRAFFIC_CONNECT, TRAFFIC_DATA, TRAFFIC_RESET, TRAFFIC_LOST } TrafficKind;

/* What an EVENT_REFUSED is about. */
typedef enum { REFUSED_CALL, REFUSED_ADDRESS, REFUSED_COMMAND, REFUSED_WRITE, REFUSED_RANK } Refusal;

/* Where a standard stream of a new tree leads: to /dev/null; to a file that is read, written or appended to; to the
 * supervisor's own stream; to that of an intercepted command; or to the tree's own standard output. */
typedef enum {
    STREAM_NONE,
    STREAM_READ,
    STREAM_WRITE,
    STREAM_APPEND,
    STREAM_INHERIT,
    STREAM_BORROW,
    STREAM_AS_STDOUT,
} StreamKind;

/* The operations on files that can be watched. */
typedef enum { FILE_READ, FILE_WRITE, FILE_CREATE, FILE_RENAME, FILE_OPEN, FILE_STAT, FILE_SYNC, FILE_OPS } FileOp;

/* What the record of file operations (fs/record.c) says was done with a file. */
typedef enum {
    EFFECT_READ,
    EFFECT_CREATE,
    EFFECT_WRITE,
    EFFECT_APPEND,
    EFFECT_TRUNCATE,
    EFFECT_RENAME,
    EFFECT_LINK,
    EFFECT_REMOVE,
    EFFECT_SYNC,
} FileEffect;

/* The first field of a REQUEST_TAPE. */
typedef enum { TAPE_BEGIN, TAPE_POSITION, TAPE_STREAMS, TAPE_LIST, TAPE_STEPS, TAPE_STARTUPS } TapeRequest;

/* The steps of a tape. The first four are "looks": lookups that change nothing. */
typedef enum {
    STEP_NAME,
    STEP_STATUS,
    STEP_CONTENTS,
    STEP_LISTING,
    STEP_EFFECT,
    STEP_MODE,
    STEP_DATES,
    STEP_NEEDED_FOLDER, /* the tree would have made this folder, had another tree not done so */
} StepKind;

/* The bits of a look's flags. INCIDENTAL: its answer is unlikely to matter to the program. AS_AT_START: the answer
 * would have been the same when the tree started. */
typedef enum { LOOK_INCIDENTAL, LOOK_AS_AT_START } LookFlag;

/* A loss of power spares all changes to files that are this many seconds old. */
#define SYNCED_AFTER_S 35

/* What the run has learnt of a real path. */
typedef enum { INPUT_FOUND, INPUT_ABSENT, INPUT_LISTED } InputKind;

/* The client's answer about a watched file operation. It never sends the first two. Each comment says what the number
 * that comes with the answer holds. */
typedef enum {
    ANSWER_UNASKED,
    ANSWER_ASKED,            /* the question's id */
    ANSWER_PROCEED,          /* the time until which the file is hidden */
    ANSWER_FAIL,             /* an errno */
    ANSWER_SHORTEN,          /* a size */
    ANSWER_SHORTEN_SILENTLY, /* a size */
} AnswerKind;

/* The real folders in which an intercepted command seems to be installed, each between two colons. */
#define COMMAND_FOLDERS ":/usr/local/bin:/usr/bin:/bin:"
