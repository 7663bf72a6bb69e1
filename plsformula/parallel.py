"""Running independent jobs, such as folds or resamples, in parallel.

By default jobs on a large table run in threads. That helps because the compiled kernels and BLAS,
NumPy's linear algebra library, release Python's global interpreter lock. If the user gives `n_jobs`
or configures a joblib backend, the jobs go to joblib instead. The results are the same either way.

Only one level of work is parallel at a time: a job that starts jobs of its own runs them in turn.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, cached_property
from threading import Event, Lock
from typing import Any, TypeVar, cast

import joblib
from threadpoolctl import ThreadpoolController

from plsformula import progress
from plsformula.errors import OptionError

#: Threads are used only for a table with at least this many cells. On a smaller one a job is mostly
#: Python code, which runs in one thread at a time.
MIN_CELLS_FOR_THREADS = 150_000
#: Each job holds copies of its table. To limit memory, the tables of the jobs that run at once have
#: at most this many cells in all.
_MAX_CELLS_AT_ONCE = 1 << 27
#: The main thread waits for a result in spells of this many seconds, because on Windows Ctrl-C does
#: not interrupt a wait that has no timeout.
_POLL_SECONDS = 0.1

#: The `n_jobs` of the innermost `using_n_jobs` block that gave one.
_requested_n_jobs: ContextVar[int | None] = ContextVar("requested_n_jobs", default=None)
#: Locked while a pool of threads is running. A pool limits BLAS to one thread, and that limit holds
#: for the whole process, so only one pool may run at a time.
_pool_lock = Lock()
#: Returns the number of cores. It is slow to look up, and so is cached.
_cpu_count = cache(joblib.cpu_count)
#: Returns the object that sets the number of BLAS threads. It is cached for the same reason.
_blas_controller = cache(ThreadpoolController)

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


class cached_without_lock(cached_property[_Result]):
    """A `functools.cached_property` that threads can compute for different instances at once.

    In Python 3.11 the standard one has a single lock for all instances. Here two threads may both
    compute the value for one instance, and then both get the value that was stored first.
    """

    def __get__(self, instance: Any, owner: Any = None) -> _Result:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        return cast(_Result, vars(instance).setdefault(self.attrname, self.func(instance)))


@contextmanager
def using_n_jobs(n_jobs: int | None) -> Iterator[None]:
    """Limit the enclosed code to `n_jobs` threads. None keeps any limit of an enclosing block.

    As in joblib, -1 means all the cores, -2 all but one, and so on.
    """
    if n_jobs is not None and (not isinstance(n_jobs, int) or n_jobs == 0):
        raise OptionError(f"n_jobs={n_jobs!r} is not allowed. Give a count, or -1 for all cores.")
    if n_jobs is None:
        n_jobs = _requested_n_jobs.get()
    token = _requested_n_jobs.set(n_jobs)
    try:
        yield
    finally:
        _requested_n_jobs.reset(token)


def run_jobs(
    function: Callable[[_Job], _Result],
    jobs: Sequence[_Job],
    n_jobs: int | None,
    label: str,
    cells: int,
) -> list[_Result]:
    """Apply `function` to each job, with a progress bar, and return the results in order.

    Parameters
    ----------
    function, jobs
        The work. A job that draws random numbers must carry its own seed.
    n_jobs : int or None
        The number of joblib workers. With None, and no joblib backend configured by the user, the
        jobs run in threads if the table is large enough to gain by it.
    label : str
        The label of the progress bar.
    cells : int
        The number of cells in the table on which each job works.
    """
    with using_n_jobs(n_jobs):
        if n_jobs is not None or joblib.effective_n_jobs(None) > 1:
            return progress.collect_with_progress(
                _in_joblib(function, jobs, n_jobs), len(jobs), label
            )
        return progress.collect_with_progress(
            in_threads(function, jobs, threads_for(cells)), len(jobs), label
        )


def threads_for(cells: int) -> int:
    """Return the most threads that may each work on a table of so many cells."""
    return _MAX_CELLS_AT_ONCE // cells if cells >= MIN_CELLS_FOR_THREADS else 1


def in_threads(
    function: Callable[[_Job], _Result], jobs: Sequence[_Job], max_threads: int
) -> Iterator[_Result]:
    """Yield `function` of each job in order, computed by at most `max_threads` threads.

    The jobs run in the caller's own thread if only one core is available or another pool is
    running. If the caller stops early, through an error or Ctrl-C, the running jobs are cancelled
    at their next check for cancellation (see `plsformula.progress`).
    """
    cores = min(max_threads, len(jobs))
    if cores > 1:
        cores = min(cores, _available_cores())
    if cores <= 1 or not _pool_lock.acquire(blocking=False):
        yield from map(function, jobs)
        return

    # There may be more threads than cores, so that no core is idle in the last round. For example,
    # five jobs keep two cores busy to the end if three run at first, and then two.
    rounds = len(jobs) // cores
    pool = ThreadPoolExecutor(min(math.ceil(len(jobs) / rounds), max_threads))
    cancellation = Event()

    def run_cancellably(job: _Job) -> _Result:
        progress.cancellation_event.set(cancellation)
        return function(job)

    try:
        # BLAS's own threads would compete with these for the cores.
        with _blas_controller().limit(limits=1, user_api="blas"):
            # Each job gets a copy of the caller's context, with its n_jobs and progress display.
            futures = [pool.submit(copy_context().run, run_cancellably, job) for job in jobs]
            for future in futures:
                while not future.done():
                    wait([future], timeout=_POLL_SECONDS)
                yield future.result()
    finally:
        cancellation.set()
        pool.shutdown(wait=False, cancel_futures=True)
        _pool_lock.release()


def _available_cores() -> int:
    """Return the number of cores that the calling code may use."""
    backend, configured_n_jobs = joblib.parallel.get_active_backend()
    if backend.nesting_level:  # This is a joblib worker, and its siblings have the other cores.
        return 1
    n_jobs = _requested_n_jobs.get()
    if n_jobs is None:
        n_jobs = configured_n_jobs or -1
    if n_jobs > 0:
        return min(n_jobs, _cpu_count())
    return _cpu_count() + 1 + n_jobs


def _in_joblib(
    function: Callable[[_Job], _Result], jobs: Sequence[_Job], n_jobs: int | None
) -> Iterator[_Result]:
    """Yield `function` of each job in order, computed by joblib's workers."""
    try:
        workers = joblib.Parallel(n_jobs, return_as="generator")
    except ValueError:  # Some backends, such as multiprocessing, return everything at once.
        workers = joblib.Parallel(n_jobs)
    yield from workers(joblib.delayed(_run_single_threaded)(function, job) for job in jobs)


def _run_single_threaded(function: Callable[[_Job], _Result], job: _Job) -> _Result:
    """Run one job in a joblib worker, where it must not start threads of its own."""
    with using_n_jobs(1):
        return function(job)
