"""The same worker on a cluster: one Ray actor for each device."""

import logging
import math
import os
import socket
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from simulst.batch.jobs import Job, Outcome, Round, take
from simulst.errors import SimulstError

if TYPE_CHECKING:
    from simulst.batch.worker import Worker

_MAX_DEATHS = 3

log = logging.getLogger(__name__)


def work_on_ray(
    make_worker: Callable[[], "Worker"], jobs: Sequence[Job], address: str, use_gpus: bool
) -> Iterator[Round]:
    """Inputs must have the same paths on every machine. Texts come back here to be written."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":  # without clusters, Ray listens on the loopback address only
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    import ray
    from ray.exceptions import RayError

    try:
        if ":" in address:  # Ray itself would keep trying for minutes
            place = urlsplit(address if "//" in address else f"//{address}")
            socket.create_connection((place.hostname, place.port or 0), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, RayError) as error:
        if "authentication" in f"{type(error).__name__} {error}".lower():
            raise SimulstError(f"The Ray cluster at {address} wants a token. Set RAY_AUTH_TOKEN.") from None
        raise SimulstError(f"No Ray cluster answers at {address}. Start one, or use --ray local.") from None
    try:
        yield from _Cluster(ray, make_worker, jobs, _places(ray.nodes(), use_gpus)).rounds()
    finally:
        ray.shutdown()


def _places(nodes: Sequence[dict[str, Any]], use_gpus: bool) -> list[dict[str, int]]:
    """The resources of each actor: one GPU or, in a cluster without any, the cores of one machine."""
    resources = [node["Resources"] for node in nodes if node["Alive"]]
    gpus = [{"num_gpus": 1, "num_cpus": 0} for each in resources for _ in range(int(each.get("GPU", 0)))]
    machines = [{"num_cpus": int(each["CPU"])} for each in resources if each.get("CPU", 0) >= 1]
    if not (places := (gpus if use_gpus else []) or machines):
        raise SimulstError("The Ray cluster has no processors to offer. Start a node with some.")
    return places


class _Actor:
    def __init__(self, make_worker: Callable[[], "Worker"]) -> None:
        self._make_worker = make_worker
        self._worker: Worker | None = None

    def advance(self, jobs: Sequence[Job]) -> Round:
        self._worker = self._worker or self._make_worker()
        return self._worker.advance(jobs)


class _Cluster:
    """Each actor has one pass under way. When it reports, it gets the next, with jobs for its vacancies."""

    def __init__(
        self, ray: Any, make_worker: Callable[[], "Worker"], jobs: Sequence[Job], places: list[dict[str, int]]
    ) -> None:
        self._ray, self._waiting = ray, deque(jobs)
        # Ray restarts a dead actor, empty. Its jobs are ours to hand out again.
        kind = ray.remote(max_restarts=-1)(_Actor)
        self._held: dict[Any, list[Job]] = {
            kind.options(**place).remote(make_worker): [] for place in places[: len(jobs)]
        }
        self._passes = {actor.advance.remote([]): actor for actor in self._held}
        self._idle: list[Any] = []
        self._deaths: Counter[str] = Counter()  # by job; "" counts the actors that held no job
        self._heard_s: dict[str, float] = {}

    def rounds(self) -> Iterator[Round]:
        while self._waiting or any(self._held.values()):
            for finished in self._ray.wait(list(self._passes), timeout=1)[0]:
                actor = self._passes.pop(finished)
                news = self._collect(finished, actor)
                self._supply(actor, news.vacancies)
                self._heard_s |= news.heard_s
                held = {job.name for jobs in self._held.values() for job in jobs}
                self._heard_s = {name: seconds for name, seconds in self._heard_s.items() if name in held}
                yield Round(news.outcomes, self._heard_s, model=news.model)

    def _collect(self, finished: Any, actor: Any) -> Round:
        try:
            news: Round = self._ray.get(finished)
        except self._ray.exceptions.RayTaskError as error:
            cause = error.cause
            raise SimulstError(
                str(cause)
                if isinstance(cause, SimulstError)
                else f"A Ray worker failed: {cause!r}. See Ray's logs."
            ) from None
        except self._ray.exceptions.RayError:
            return self._on_actor_death(actor)
        # An actor that died between two passes is restarted without a word.
        known = {*news.heard_s, *(outcome.job.name for outcome in news.outcomes)}
        self._waiting.extendleft(job for job in self._held[actor] if job.name not in known)
        self._held[actor] = [job for job in self._held[actor] if job.name in news.heard_s]
        return news

    def _on_actor_death(self, actor: Any) -> Round:
        orphans, self._held[actor] = self._held[actor], []
        self._deaths.update([job.name for job in orphans] or [""])
        if self._deaths[""] > _MAX_DEATHS * len(self._held):
            raise SimulstError(
                "Ray's workers keep dying as they start. Install the same simulst on every machine."
            )
        if orphans:
            log.warning("A Ray worker died. Its %d files are started again.", len(orphans))
        given_up = [job for job in orphans if self._deaths[job.name] == _MAX_DEATHS]
        self._waiting.extendleft(job for job in orphans if job not in given_up)
        while self._idle:
            self._pass(self._idle.pop(), [])
        fault = f"{_MAX_DEATHS} Ray workers died with this file. Run again with --streams 1."
        return Round([Outcome(job, fault=fault) for job in given_up], {})

    def _supply(self, actor: Any, vacancies: int) -> None:
        unfinished = len(self._waiting) + sum(map(len, self._held.values()))
        fair_share = math.ceil(unfinished / len(self._held)) - len(self._held[actor])
        jobs = take(self._waiting, min(vacancies, max(fair_share, not self._held[actor])))
        if self._held[actor] or self._waiting or jobs:
            self._pass(actor, jobs)
        else:
            self._idle.append(actor)

    def _pass(self, actor: Any, jobs: list[Job]) -> None:
        self._held[actor] += jobs
        self._passes[actor.advance.remote(jobs)] = actor
