"""What can be wrong with a tool call. The values label metrics, so the list is fixed."""

from enum import StrEnum


class Defect(StrEnum):
    # Repaired.
    LEAKED = "leaked_as_text"
    FRAGMENTS = "irregular_fragments"
    WRONG_FINISH = "wrong_finish"
    BLANK_ENTRY = "blank_entry"
    MISNAMED = "misnamed"
    RESENT = "resent_arguments"
    JOINED = "joined_calls"
    ENCODED_TWICE = "encoded_twice"
    CONTROL_CHARACTER = "control_character"
    STRINGIFIED = "stringified_value"
    OBJECT_FOR_STRING = "object_for_string"
    WRAPPED = "wrapped_arguments"
    BLANK_ARGUMENTS = "blank_arguments"
    # The model is told.
    INVALID_JSON = "invalid_json"
    UNKNOWN_NAME = "unknown_name"
    MISSING_ARGUMENT = "missing_argument"
    IN_REASONING = "left_in_reasoning"
    NO_CALL = "finish_without_call"
    # The correction is not used.
    NOT_CORRECTED = "not_corrected"
    # Only marked.
    MISMATCH = "schema_mismatch"
    # Never delivered.
    CUT = "cut"
