"""HTTP for a forge: paging, rate limits, retries, and a token that stays on one host."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from time import monotonic, sleep, time
from typing import Any, TypeVar

import httpx

from autofix import __version__
from autofix.bot.credentials import TOKEN_VARIABLE, AccessToken
from autofix.bot.errors import BotError, NoAnswerError, RefusalError

Json = Any
T = TypeVar("T")

TIMEOUT_SECONDS = 30.0
_ATTEMPTS = 4
_LONGEST_WAIT_SECONDS = 15 * 60
_LONGEST_PAUSE_SECONDS = 30
_MOST_REDIRECTS = 3
_LONGEST_REASON = 300


def origin_of(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def patiently(
    action: Callable[[], T], is_passing: Callable[[BotError], bool], attempts: int = _ATTEMPTS
) -> T:
    """Try again, ever more slowly, for as long as the failure is of a kind that passes."""
    for attempt in range(attempts - 1):
        try:
            return action()
        except BotError as error:
            if not is_passing(error):
                raise
        sleep(min(2**attempt, _LONGEST_PAUSE_SECONDS))
    return action()


class ApiClient:
    def __init__(
        self, url: str, token: AccessToken, say: Callable[[str], None], write_interval: float = 0
    ) -> None:
        self.url = url
        self._token = token
        self._say = say
        self._write_interval = write_interval
        self._next_write = 0.0
        headers = {"Accept": "application/json", "User-Agent": f"autofix/{__version__}"}
        headers["X-GitHub-Api-Version"] = "2022-11-28"  # Gitea ignores it
        self._client = httpx.Client(headers=headers | token.api_headers, timeout=TIMEOUT_SECONDS)

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, purpose: str) -> Json:
        """`purpose` completes the sentence "could not ..."."""
        return self._json(self._repeatable("GET", httpx.URL(self.url + path), purpose), purpose)

    def pages(self, path: str, query: Mapping[str, str | int], purpose: str) -> Iterator[Json]:
        url = httpx.URL(self.url + path, params=query)
        seen = set()
        while url not in seen:
            seen.add(url)
            response = self._repeatable("GET", url, purpose)
            yield from self._json(response, purpose) or ()
            if link := response.links.get("next"):
                # Only the query is taken, so that a link cannot lead the token to another host.
                url = url.copy_with(query=httpx.URL(link["url"]).query)

    def patch(self, path: str, body: Json, purpose: str) -> None:
        self._repeatable("PATCH", httpx.URL(self.url + path), purpose, body)

    def create(
        self, path: str, body: Json, purpose: str, find_existing: Callable[[], Json | None]
    ) -> Json:
        """POST. An attempt that got no answer may have worked, so look before trying again."""
        is_in_doubt = False

        def attempt() -> Json:
            nonlocal is_in_doubt
            if is_in_doubt and (existing := find_existing()):
                return existing
            is_in_doubt = True
            return self._json(
                self._send("POST", httpx.URL(self.url + path), purpose, body), purpose
            )

        return patiently(attempt, lambda error: isinstance(error, NoAnswerError))

    def _repeatable(
        self, method: str, url: httpx.URL, purpose: str, body: Json = None
    ) -> httpx.Response:
        return patiently(
            lambda: self._send(method, url, purpose, body),
            lambda error: isinstance(error, NoAnswerError),
        )

    def _send(self, method: str, url: httpx.URL, purpose: str, body: Json) -> httpx.Response:
        for attempt in range(_ATTEMPTS):
            response = self._follow(method, url, purpose, body)
            wait = _rate_limit_wait(response, attempt)
            if wait is None:
                return self._checked(response, purpose)
            if wait > _LONGEST_WAIT_SECONDS or attempt == _ATTEMPTS - 1:
                break
            self._say(f"Waiting {wait:.0f} s for the forge's rate limit.")
            sleep(wait)
        raise BotError(
            f"could not {purpose}: the forge's rate limit is used up; "
            f"run again in {(wait or 0) // 60 + 1:.0f} min."
        )

    def _follow(self, method: str, url: httpx.URL, purpose: str, body: Json) -> httpx.Response:
        """Follow redirects, as for a renamed repository, but never to another host."""
        for _ in range(_MOST_REDIRECTS + 1):
            response = self._exchange(method, url, purpose, body)
            if not response.has_redirect_location:
                return response
            target = url.join(response.headers["location"])
            if origin_of(target) != origin_of(url):
                raise BotError(
                    f"could not {purpose}: {self.url} redirects to {target.scheme}://"
                    f"{target.netloc.decode()}, where the token is not sent; if the forge has "
                    "moved, give its new --api-url."
                )
            url = target
        raise BotError(f"could not {purpose}: {self.url} redirects without end.")

    def _exchange(self, method: str, url: httpx.URL, purpose: str, body: Json) -> httpx.Response:
        if method != "GET" and (pause := self._next_write - monotonic()) > 0:
            sleep(pause)
        try:
            return self._client.request(method, url, json=body)
        except httpx.TimeoutException as error:
            raise NoAnswerError(
                f"could not {purpose}: {self.url} did not answer within {TIMEOUT_SECONDS:g} s."
            ) from error
        except httpx.RequestError as error:
            cause = self._token.redact(str(error)).rstrip(".")
            message = f"could not {purpose}: cannot reach {self.url} ({cause})."
            raise NoAnswerError(message) from None
        finally:
            if method != "GET":
                self._next_write = monotonic() + self._write_interval

    def _checked(self, response: httpx.Response, purpose: str) -> httpx.Response:
        if response.is_success:
            return response
        status = response.status_code
        reason = self._token.redact(_reason(response))[:_LONGEST_REASON]
        if response.is_server_error:
            raise NoAnswerError(f"could not {purpose}: the forge failed ({status}: {reason}).")
        if status in (401, 403, 404) and not self._token.secret:
            cause = f"it is not public, and {TOKEN_VARIABLE} is not set"
        elif "Actions is not permitted to create" in reason:
            cause = (
                'turn on "Allow GitHub Actions to create and approve pull requests" under the '
                "repository's Settings, Actions, General"
            )
        else:
            cause = {
                401: f"the token in {TOKEN_VARIABLE} is wrong or has expired",
                403: f"the token in {TOKEN_VARIABLE} lacks the permission",
                404: f"it does not exist, or the token in {TOKEN_VARIABLE} may not see it",
            }.get(status, "the forge refused")
        raise RefusalError(f"could not {purpose}: {cause} ({status}: {reason}).", status, reason)

    def _json(self, response: httpx.Response, purpose: str) -> Json:
        try:
            return response.json()
        except ValueError:
            message = f"could not {purpose}: {self.url} does not answer in JSON; check --api-url."
            raise BotError(message) from None


def _rate_limit_wait(response: httpx.Response, attempt: int) -> float | None:
    """Seconds to wait, in the order that GitHub documents, or None if no limit was hit."""
    if response.status_code == 422 and "submitted too quickly" in _reason(response):
        return 60.0 * (1 << attempt)
    if response.status_code not in (403, 429):
        return None
    headers = response.headers
    if (seconds := headers.get("retry-after", "")).isdecimal():
        return float(seconds)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(float(reset) - time(), 0) + 1
    # A 403 may also mean a missing permission, and only the message tells them apart.
    if response.status_code == 429 or "rate limit" in _reason(response).lower():
        return 60.0 * (1 << attempt)
    return None


def _complaint(part: dict[str, Json]) -> str:
    named = (str(part[key]) for key in ("field", "code") if part.get(key))
    return str(part.get("message") or " ".join(named))


def _reason(response: httpx.Response) -> str:
    try:
        answer = response.json()
    except ValueError:
        answer = None
    if not isinstance(answer, dict):
        return response.reason_phrase
    errors = answer.get("errors") or []
    parts = [answer, *(errors if isinstance(errors, list) else [errors])]
    texts = [_complaint(part) if isinstance(part, dict) else part for part in parts]
    reason = "; ".join(str(text) for text in texts if text) or response.reason_phrase
    return " ".join(reason.split()).rstrip(".")
