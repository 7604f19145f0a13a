"""Spreads a large loop over native threads, which never take the GIL."""

from numba import types

from .native import Words, address_of, c_function, call, callback, routine, stack, words

THREADED_FROM = 1 << 16
"""Elements. Below this, starting a thread costs more than it saves."""
MAX_THREADS = 64
_WORK, _JOB, _PART, _START, _STOP, _LOCK, _TASK = range(7)
_TASKS = MAX_THREADS * _TASK

# CPython's own layer over each platform's threads.
_start_thread = c_function("PyThread_start_new_thread", 2, types.long_)
_new_lock, _free_lock = c_function("PyThread_allocate_lock", 0), c_function("PyThread_free_lock", 1, types.void)
_lock, _unlock = c_function("PyThread_acquire_lock", 2, types.intc), c_function("PyThread_release_lock", 1, types.void)


@routine
def _perform(task: Words) -> None:
    call(task[_WORK], (task[_JOB], task[_PART], task[_START], task[_STOP]))
    if task[_LOCK]:
        _unlock(task[_LOCK])


@callback
def _thread_main(task: Words) -> None:
    _perform(task)


@routine
def parts_for(elements: int, threads: int) -> int:
    return threads if elements >= THREADED_FROM else 1


@routine
def run_in_parts(work: int, job: Words, count: int, parts: int) -> None:
    """Calls work(job, part, start, stop), which must not raise, on `parts` ranges that cover 0..count."""
    tasks, part = address_of(stack(_TASKS)), parts
    while part:
        part -= 1
        task = words(tasks + 8 * _TASK * part)
        task[_WORK], task[_JOB], task[_PART] = work, address_of(job), part
        task[_START], task[_STOP] = count * part // parts, count * (part + 1) // parts
        task[_LOCK] = _new_lock() if part else 0
        if task[_LOCK]:
            _lock(task[_LOCK], True)
        # This thread takes part 0, and any part for which the system has no thread.
        if not task[_LOCK] or _start_thread(address_of(_thread_main), address_of(task)) == -1:
            _perform(task)
    while part < parts:
        done = words(tasks + 8 * _TASK * part)[_LOCK]
        if done:
            _lock(done, True)
            _unlock(done)
            _free_lock(done)
        part += 1
