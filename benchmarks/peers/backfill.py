"""EASY backfilling in plain Python, for the two peers that run Python."""

from bisect import insort


class Backfill:
    def __init__(self, work, processors):
        self.submit, self.size = work.submit.tolist(), work.size.tolist()
        self.duration, self.estimate = work.duration.tolist(), work.estimate.tolist()
        self.free, self.waited = processors, 0.0
        self.waiting = []
        self.running = []  # (estimated end, job), ascending
        self.entry = {}

    def end(self, job):
        self.free += self.size[job]
        self.running.remove(self.entry.pop(job))

    def schedule(self, now):
        """One pass. Returns the jobs that it started."""
        size, estimate, waiting, started = self.size, self.estimate, self.waiting, []
        while waiting and size[waiting[0]] <= self.free:
            started.append(self._start(waiting.pop(0), now))
        if len(waiting) < 2 or not self.free:
            return started
        reserved_at, spare = self._reservation(size[waiting[0]])
        for job in waiting[1:]:
            if size[job] > self.free:
                continue
            if now + estimate[job] > reserved_at:
                if size[job] > spare:
                    continue
                spare -= size[job]
            waiting.remove(job)
            started.append(self._start(job, now))
        return started

    def _reservation(self, needed):
        reserved_at, spare = 0.0, self.free - needed
        for end, job in self.running:
            if spare >= 0 and end > reserved_at:
                break
            reserved_at, spare = end, spare + self.size[job]
        return reserved_at, spare

    def _start(self, job, now):
        self.free -= self.size[job]
        self.waited += now - self.submit[job]
        self.entry[job] = entry = now + self.estimate[job], job
        insort(self.running, entry)
        return job

    def answer(self, now):
        return {"mean_wait_s": self.waited / len(self.size), "makespan_s": now}
