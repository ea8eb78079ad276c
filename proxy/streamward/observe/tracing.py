"""Starts tracing if the standard OTEL_* variables ask for it. Otherwise no part of OpenTelemetry is imported."""

import os
from typing import TYPE_CHECKING

from streamward.observe.log import logger

if TYPE_CHECKING:
    from streamward.observe.spans import Spans


def start_tracing() -> "Spans | None":
    def setting(name: str) -> str:
        return os.environ.get(f"OTEL_{name}", "").strip().lower()

    has_endpoint = setting("EXPORTER_OTLP_TRACES_ENDPOINT") or setting("EXPORTER_OTLP_ENDPOINT")
    names = setting("TRACES_EXPORTER") or ("otlp" if has_endpoint else "none")
    if names == "none" or setting("SDK_DISABLED") == "true":
        return None
    is_grpc = (setting("EXPORTER_OTLP_TRACES_PROTOCOL") or setting("EXPORTER_OTLP_PROTOCOL")) == "grpc"
    otlp = "otlp_proto_grpc" if is_grpc else "otlp_proto_http"
    try:
        from streamward.observe.spans import Spans

        return Spans([otlp if name == "otlp" else name for name in map(str.strip, names.split(","))])
    except ImportError:
        logger.warning("The OTEL_* variables ask for traces, and none are sent: install streamward[otel].")
    except Exception as error:  # under `run` the variables may be meant for the command, which must still be served
        logger.warning("No traces are sent, because of a mistake in the OTEL_* variables: %s", error)
    return None
