"""Sorts tool-call fragments into calls, however carelessly the provider numbered and named them."""

from dataclasses import dataclass, field

from streamward.guards.strings import Pieces
from streamward.wire.jsonio import Json, is_json
from streamward.wire.parts import Fragment


@dataclass(slots=True, eq=False)
class Call:
    """One tool call, as far as its fragments have come."""

    number: int
    first: Fragment
    id: str = ""
    name: str = ""
    pieces: Pieces = field(default_factory=Pieces)
    extras: Json = field(default_factory=dict)
    #: Clients would not put its fragments together rightly as they came.
    irregular: bool = False
    unclosed: bool = False
    #: The provider took it back, and says so to the client itself.
    withdrawn: bool = False

    @property
    def arguments(self) -> str:
        return self.pieces.text

    @property
    def looks_closed(self) -> bool:
        return self.pieces.last.rstrip().endswith("}")

    @property
    def is_hollow(self) -> bool:
        return self.arguments.strip() in ("", "{}")

    def restate(self, arguments: str) -> None:
        """Replace the arguments that came with these."""
        self.pieces, self.irregular = Pieces(arguments), True

    def is_whole(self, may_be_cut: bool) -> bool:
        """Whether it has a name and all its arguments. `may_be_cut`: something stopped the model at this call."""
        if not self.name or (self.unclosed and may_be_cut):
            return False
        if self.first.freeform or not self.arguments.strip():  # these cannot show whether they were cut
            return not (may_be_cut or self.unclosed)
        return is_json(self.arguments)


class CallAssembler:
    """Gathers the calls of one attempt."""

    def __init__(self) -> None:
        self.by_choice: dict[int, list[Call]] = {}
        self._by_index: dict[tuple[int, int | None], Call] = {}
        self._by_id: dict[tuple[int, int | None, str], Call] = {}

    def file(self, fragment: Fragment) -> None:
        """Add a fragment of the provider's to the call that it continues, or begin a new one."""
        calls = self.by_choice.setdefault(fragment.choice, [])
        call = self._continued_by(fragment, calls)
        if call is None:
            call = Call(len(calls), fragment, irregular=not (fragment.exact or (fragment.id and fragment.name)))
            calls.append(call)
            self._by_id[fragment.choice, fragment.index, fragment.id] = call
        elif (fragment.id or fragment.name) and not fragment.exact:
            call.irregular = True  # SDKs join a repeated id or name to the first
        self._by_index[fragment.choice, fragment.index] = call
        fragment.call = call.number
        call.irregular |= fragment.misplaced or not (fragment.exact or fragment.index == call.number)
        call.id = call.id or fragment.id
        call.unclosed |= fragment.unclosed
        call.withdrawn |= fragment.withdrawn
        if fragment.name != call.name:
            call.name += fragment.name
        if fragment.restates:
            call.pieces = Pieces()
        if fragment.arguments:
            call.pieces.add(fragment.arguments)
        if fragment.extras:
            call.extras |= {key: value for key, value in fragment.extras.items() if value or key not in call.extras}

    def add(self, fragment: Fragment) -> Fragment:
        """Add a whole call that the proxy made."""
        calls = self.by_choice.setdefault(fragment.choice, [])
        fragment.call = len(calls)
        calls.append(Call(fragment.call, fragment, fragment.id, fragment.name, Pieces(fragment.arguments)))
        return fragment

    def _continued_by(self, fragment: Fragment, calls: list[Call]) -> Call | None:
        call = self._by_index.get((fragment.choice, fragment.index))
        if fragment.exact:
            return call
        if fragment.id and (same := self._by_id.get((fragment.choice, fragment.index, fragment.id))):
            call = same
        if fragment.index is None and call is None and calls:
            call = calls[-1]
        if call is None:
            announces = fragment.name or (fragment.id and not fragment.arguments)
            return calls[-1] if calls and not announces else None
        return None if _starts_another(fragment, call) else call


def _starts_another(fragment: Fragment, call: Call) -> bool:
    """Whether a fragment begins a new call, though it has the index of this one."""
    if not fragment.name or not call.name:
        return False
    if fragment.id and call.id and fragment.id != call.id:
        return fragment.name != call.name or not call.pieces.last or call.looks_closed
    afresh = fragment.name != call.name or fragment.arguments.lstrip().startswith("{")
    if fragment.id and fragment.id == call.id and fragment.name == call.name:
        return False  # running one call twice would be a guess
    return afresh and call.looks_closed and is_json(call.arguments)
