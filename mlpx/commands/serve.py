"""Serve a run over HTTP: POST /predict takes a JSON list of rows, and returns their predictions.

examples:
  mlpx serve latest
  mlpx serve outputs/my_run --port 9000 task.threshold=0.3
  curl http://127.0.0.1:8000/predict -d '[{"tenure": 12, "Contract": "monthly"}]'
"""

import errno
import ipaddress
import logging
import os
import socket
from collections.abc import Sequence

from mlpx.commands.arguments import CommandLine, chosen_run
from mlpx.config.stages import Stage
from mlpx.console import print_note, warn
from mlpx.errors import UsageError, import_extra, quoted


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("serve", __doc__)
    parser.takes_run()
    parser.takes_trust()
    parser.add_argument(
        "overrides", nargs="*", metavar="OVERRIDE", help="such as task.threshold=0.3"
    )
    parser.add_argument(
        "--host", default="127.0.0.1", metavar="H", help="by default this machine only: 127.0.0.1"
    )
    parser.add_argument(
        "--port", default=8000, type=int, metavar="P", help="by default 8000; 0 takes a free one"
    )
    options = parser.read(arguments)
    uvicorn = import_extra("uvicorn", "serve")
    import_extra("fastapi", "serve")

    from mlpx.commands.process import set_up_jax
    from mlpx.inference.model import Model
    from mlpx.inference.server.app import service
    from mlpx.inference.server.connections import DroppingStalled, for_loopback_names

    changes = None
    if options.overrides:
        from mlpx.config.hydra.compose import parse_values

        changes = parse_values(options.overrides, Stage.CELLS | Stage.DECISION, "serve")
    folder = chosen_run(options.run)
    app = service(Model(folder, options.trust_code, changes, set_up_jax))
    with _listening(options.host, options.port) as listener:
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        if not (is_local := ipaddress.ip_address(host).is_loopback):
            warn([f"whoever can reach {url} can use the model: there is no password or TLS."])
        print_note(f"serving {folder.path} at {url}", f"its columns: {url}/docs", "Ctrl-C stops it")
        # With no file left to open, asyncio logs thousands of tracebacks until a client is dropped.
        logging.getLogger("asyncio").addFilter(lambda line: "system resource" not in str(line.msg))
        config = uvicorn.Config(
            for_loopback_names(app) if is_local else app,
            http=DroppingStalled,
            log_level="warning",
            timeout_graceful_shutdown=10,
        )
        uvicorn.Server(config).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    """Open the socket. uvicorn would too, but on failure it logs a line and ends the process."""
    if not 0 <= port < 2**16:
        raise UsageError(f"--port must be from 0 to 65535, not {port}.")
    if not host:  # An unset shell variable must not open the server to the network.
        raise UsageError("--host is empty.", "For every address of this machine: --host 0.0.0.0")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # TypeError is for a host name that cannot be encoded.
        number = getattr(error, "errno", None) or 0
        if number == errno.EADDRINUSE:
            raise UsageError(
                f"port {port} of {host} is in use.",
                "Stop the program that has it, or choose another. --port 0 takes a free one.",
            ) from None
        reason = os.strerror(number) if number > 0 else "there is no such host"
        raise UsageError(
            f"cannot listen on port {port} of {quoted(host)}: {reason}.",
            "--host must be an address of this machine, and --port above 1023 for most users.",
        ) from None
    # Otherwise each response on a kept connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
