"""The client's side of a turn: when the status line is committed, what is written after it, and the heartbeats."""

import math
from collections.abc import Mapping

from streamward.config.settings import Timeouts
from streamward.turn.attempt import Attempt
from streamward.turn.commands import Command, Commit, EndReply, Head, Send
from streamward.turn.report import Report
from streamward.turn.state import ANSWERING, BOUND, COMMITTED, FINISHED, OPENED, WAITING, ClientState, moved
from streamward.turn.step import Outcome
from streamward.wire.dialect import Dialect
from streamward.wire.failure import Failure, request_id_headers, with_request_id
from streamward.wire.jsonio import Json, dumps
from streamward.wire.parts import Frame
from streamward.wire.request import Request
from streamward.wire.translation.replies import ReplyTranslator
from streamward.wire.writer import marked

_JSON = {"content-type": "application/json"}
_UNBUFFERED = {"cache-control": "no-cache", "x-accel-buffering": "no"}
# While the provider is heard and the client is not told, the client still hears something this often.
_ECHO_INTERVAL = 2.0
# Committing the 200 gives up the real status, so what follows the provider's first bytes at once is waited for.
_COMMIT_GRACE = 1.0
# A client's timer that began so recently has lost nothing by not hearing the provider's first bytes.
_JUST_ASKED = 0.25
# Some dialects have only comments for heartbeats until the reply is opened, and some clients ignore those.
_BEATS_UNOPENED = 4


class Client:
    """Turns frames and endings into `Commit`, `Send` and `EndReply` commands."""

    _headers: Mapping[str, str] = {}
    _commit_by = _echo_by = math.inf
    #: The number of the attempt whose events the writer has been given.
    _speaker: int | None = None
    #: That attempt's, if it is in another API.
    _translator: ReplyTranslator | None = None

    def __init__(
        self, dialect: Dialect, request: Request, timeouts: Timeouts, commands: list[Command], now: float
    ) -> None:
        self.state = WAITING
        self._dialect, self._request, self._timeouts = dialect, request, timeouts
        self.writer = dialect.writer(request)
        self._commands = commands
        #: For each attempt in another API, by its number.
        self.translators: dict[int, ReplyTranslator] = {}
        #: When the client asked, when it was last sent an event, and when last one that was more than a heartbeat.
        self._asked_at = self._spoke_at = self._informed_at = now

    @property
    def wake_at(self) -> float:
        is_waiting = self.state is WAITING
        return min(self._echo_by, self._commit_by if is_waiting else self._spoke_at + self._timeouts.heartbeat)

    def accepted(self, headers: Mapping[str, str], now: float) -> None:
        """Note that an upstream has answered 200, with these headers."""
        self._headers = headers
        if self._request.streamed:
            self._commit_by = min(self._commit_by, now + self._timeouts.hold)
            self.kept_from_hearing(now)

    def kept_from_hearing(self, now: float) -> None:
        """Schedule a heartbeat in place of bytes that were held back, and would have reset the client's timer."""
        if self._echo_by == math.inf:
            if self.state is not WAITING:
                self._echo_by = max(now, self._spoke_at + _ECHO_INTERVAL)
            elif now - self._asked_at > _JUST_ASKED:
                self._echo_by = max(now + _COMMIT_GRACE, self._asked_at + _ECHO_INTERVAL)

    def attempt_failed(self) -> None:
        """Cancel a heartbeat that would commit the 200, since the status may yet have to tell of the failure."""
        if self.state is WAITING:
            self._echo_by = math.inf

    def send(self, attempt: int, frames: list[Frame], now: float) -> None:
        if attempt != self._speaker:
            self._listen_to(attempt)
        if self._translator:
            frames = self._translator.translate(frames)
        written = self.writer.write(frames)
        if not written:
            self.kept_from_hearing(now)
            return
        self._commands.append(Send(written))
        self._echo_by = math.inf
        if self.writer.framing.has_data(written):  # a comment resets only some clients' timers
            self._spoke_at = now
            if frames[-1].parts or any(frame.parts for frame in frames):
                self._informed_at = now

    def advance(self, to: ClientState) -> None:
        if to is BOUND:
            self.advance(ANSWERING)
        if to > self.state:
            self.state = moved(self.state, to)

    def beat(self, waiting: Attempt | None, now: float) -> None:
        """Send the heartbeat that is due. `waiting` is an answered attempt, whose opening events may name the reply."""
        self._commit()
        if now < self.wake_at:
            return
        self._spoke_at, self._echo_by = now, math.inf
        if not self._request.streamed:
            self._commands.append(Send(b"\n"))  # JSON may begin with white space
            return
        held = []
        if waiting and self.state < ANSWERING:
            self._listen_to(waiting.number)
            if self.state is COMMITTED and now - self._asked_at >= self.writer.opening_patience:
                frames = self._translator.opening() if self._translator else waiting.opening()
                self._commands.append(Send(opening := self.writer.write(frames)))
                self.advance(OPENED if self.writer.framing.has_data(opening) else COMMITTED)
            held = [] if self._translator else list(waiting.held)
        if self.state is COMMITTED and now - self._asked_at >= _BEATS_UNOPENED * self._timeouts.heartbeat:
            self._commands.append(Send(self.writer.own_opening()))
        self._commands.append(Send(self.writer.heartbeat(held, now + self._timeouts.heartbeat - self._informed_at)))

    def last_frames(self, outcome: Outcome, report: Report) -> list[Frame]:
        """The frames with which a whole reply ends. What their translation adds or loses goes into `report`."""
        if (translator := self.translators.get(outcome.attempt)) is None:
            return list(outcome.frames)
        frames, record = translator.end(outcome.frames), report.attempts[outcome.attempt]
        record.left_out = [*record.left_out, *sorted(translator.left_out)]
        if translator.is_usage_estimated:
            report.repairs.add("usage_estimated")
        return frames

    def end(self, outcome: Outcome, frames: list[Frame], mark: Json | None) -> None:
        decoder = outcome.decoder
        assert decoder
        if self._request.streamed:
            self._listen_to(outcome.attempt)
            self._finish(self.writer.end(frames, mark))
            return
        given = None if outcome.attempt in self.translators else decoder.body
        says_json = given is not None and "json" in decoder.headers.get("content-type", "")
        head = Head(decoder.status, decoder.headers, {} if says_json else _JSON)
        self._finish(self.writer.body(frames, given, mark), head)

    def fail(self, failure: Failure, mark: Json) -> None:
        in_stream = self._request.reads_errors_in_stream and failure.error is not None and not failure.is_http
        if self._request.streamed and (in_stream or self.state is not WAITING):
            self._commit()
            self._finish(self.writer.fail(with_request_id(failure, mark["request_id"]), mark))
            return
        headers = {"x-streamward-reason": failure.kind.value} | request_id_headers(mark["request_id"], failure.headers)
        if not failure.is_retryable:
            headers["x-should-retry"] = "false"
        elif failure.retry_after and "retry-after" not in failure.headers:
            headers["retry-after"] = str(math.ceil(failure.retry_after))
        if failure.body:
            body = marked(failure.body, mark)
        else:
            body, headers = dumps(self._dialect.error_body(failure) | {"streamward": mark}), headers | _JSON
        head = Head(self._dialect.status_of(failure), failure.headers, headers)
        self._finish(body, head, broken=self.state is not WAITING)

    def _listen_to(self, attempt: int) -> None:
        self._commit()
        if attempt != self._speaker and (self._speaker is not None or attempt):
            self.writer.rejoin()
        if attempt != self._speaker and self._translator:
            self._translator.is_opened = False
        self._speaker, self._translator = attempt, self.translators.get(attempt)

    def _commit(self) -> None:
        if self.state is WAITING:
            streamed = self._request.streamed
            own = {"content-type": self.writer.framing.content_type, **_UNBUFFERED} if streamed else _JSON
            self._commands.append(Commit(Head(200, self._headers, own, streamed)))
            self.state = moved(self.state, COMMITTED)

    def _finish(self, data: bytes, head: Head | None = None, broken: bool = False) -> None:
        if head and self.state is WAITING:
            self._commands.append(Commit(head))
        self._commands.append(EndReply(data, broken))
        self.state = moved(self.state, FINISHED)
