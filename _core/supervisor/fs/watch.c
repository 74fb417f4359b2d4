/* The client's watch on a folder: asks it about operations on the files there, and keeps their log. */
#include "fs/fs.h"

typedef struct {
    Time when;
    int64_t tree, size;
    FileOp op;
    char *name;
} Touch;

static char folder[PATH_MAX]; /* with a slash at its end; empty when nothing is watched */
static int asked_ops;         /* a bit for each FileOp */
static bool logs;
static ARRAY(Touch) touches;

/* The threads that wait for an answer. */
typedef struct {
    int64_t id;
    pid_t tid;
    FileOp op;
} Question;
static ARRAY(Question) questions;

/* `path` has no symbolic links in it. */
void watch_configure(const char *path, int asked, bool log) {
    if (*path) snprintf(folder, sizeof folder, "%s%s", path, path[1] ? "/" : "");
    asked_ops = asked;
    logs = log;
}

bool watching(void) { return *folder; }

static bool relative_name(const char *path, char name[PATH_MAX]) {
    return starts_with(path, folder) && strcpy(name, path + strlen(folder));
}

/* These two say whether a file is watched, and give its name within the folder. */
bool watch_name_of_fd(int fd, char name[PATH_MAX]) {
    char path[PATH_MAX];
    return watching() && link_target(path, "/proc/self/fd/%d", fd) && relative_name(path, name);
}

/* The file itself need not exist. */
bool watch_name_of_path(const char *path, char name[PATH_MAX]) {
    char parent[PATH_MAX], whole[PATH_MAX];
    if (!watching()) return false;
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/') length--; /* a folder may be written "name/" */
    const char *last = memrchr(path, '/', length);
    snprintf(parent, sizeof parent, "%.*s/", (int)(last - path), path);
    int fd = open(parent, O_PATH | O_CLOEXEC);
    if (fd < 0) return false;
    bool found = link_target(parent, "/proc/self/fd/%d", fd);
    close(fd);
    return found && snprintf(whole, sizeof whole, "%s%.*s", parent, (int)(path + length - last), last) < PATH_MAX &&
           relative_name(whole, name);
}

/* Returns true if the operation may go on, as the answer in `t->call.answers` says. Otherwise the
 * thread waits for the answer or the call has failed, and the handler must return `handled`. */
bool watch_permits(Thread *t, Operation operation, HandlerResult *handled) {
    static int64_t count;
    Answer *answer = &t->call.answers[operation.op];
    if (!(asked_ops & 1 << operation.op)) return true;
    if (answer->kind == ANSWER_UNASKED) {
        *answer = (Answer){ANSWER_ASKED, ++count};
        APPEND(questions, (Question){count, t->tid, operation.op});
        Bytes *event = event_add(EVENT_FILE);
        put_number(event, count);
        put_number(event, t->process->tree->id);
        put_number(event, operation.op);
        put_text(event, operation.name);
        put_number(event, operation.offset);
        put_number(event, operation.size);
        put_text(event, operation.source ? operation.source : "");
    }
    if (answer->kind == ANSWER_ASKED) *handled = park(t, (Wait){.what = "the file system", .ended_by = FATAL_SIGNAL});
    if (answer->kind == ANSWER_FAIL) *handled = call_return(t, -answer->value);
    return answer->kind > ANSWER_ASKED && answer->kind != ANSWER_FAIL;
}

void watch_answer(int64_t id, Answer answer) {
    size_t i = questions.count;
    while (i && questions.items[i - 1].id != id) i--;
    if (!i) return;
    Question question = questions.items[i - 1];
    questions.items[i - 1] = questions.items[--questions.count];
    Thread *t = thread_find(question.tid);
    Answer *slot = t ? &t->call.answers[question.op] : NULL;
    if (!slot || slot->kind != ANSWER_ASKED || slot->value != id) return;
    *slot = answer;
    if (answer.kind > ANSWER_FAIL && question.op != FILE_WRITE) *slot = (Answer){ANSWER_PROCEED, 0};
    wake_first(t);
}

void watch_log(Tree *tree, FileOp op, const char *name, int64_t size) {
    enum { LOOKS_BACK = 4 }; /* a copy alternates between files */
    if (!logs) return;
    for (size_t i = touches.count; i && touches.count - i < LOOKS_BACK; i--) {
        Touch *touch = &touches.items[i - 1];
        if (touch->when == virtual_now && touch->tree == tree->id && touch->op == op && !strcmp(touch->name, name)) {
            touch->size = time_add(touch->size, size);
            return;
        }
    }
    APPEND(touches, (Touch){virtual_now, tree->id, size, op, duplicate(name)});
}

void watch_list_touches(Bytes *message) {
    for (Touch *touch = touches.items; touch && touch < touches.items + touches.count; touch++) {
        put_number(message, touch->when);
        put_number(message, touch->tree);
        put_number(message, touch->op);
        put_text(message, touch->name);
        put_number(message, touch->size);
    }
}
