"""`wmt17 serve`"""

import gc
import socket
from collections.abc import Sequence
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import click

from wmt17_plugin.cli import options
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.translation.manifest import Manifest
from wmt17_plugin.translation.user_files import glossaries_for


@click.command("serve")
@options.models_argument
@click.option("--host", default="127.0.0.1", help="Any but loopback needs --api-key-file.")
@click.option("--port", type=click.IntRange(0, 65535), default=5000, help="0 takes a free one.")
@options.input_file("--api-key-file", help="Has the key that requests need.")
@options.glossary_option
@options.glossary_encoding_option
@options.beam_option
@options.device_option
@options.user_dir_option
def command(
    models: Sequence[Path], host: str, port: int, api_key_file: Path | None, **settings: Any
) -> None:
    """Serve translations by LibreTranslate's protocol. Give a model folder for each direction."""
    keys = " ".join(read_lines(api_key_file, "utf-8", None)).split() if api_key_file else [""]
    if len(keys) != 1:
        raise UserError(f"{api_key_file} must hold one key, without spaces, and nothing else.")
    manifests = list(map(Manifest.load, models))
    if len({tuple(each.languages) for each in manifests}) < len(models):
        raise UserError("Two models have one direction. Leave one out, or use wmt17 ensemble.")
    glossary, encoding = settings.pop("glossary"), settings.pop("glossary_encoding")
    glossaries = glossaries_for(glossary, manifests, encoding)
    try:
        from wmt17_plugin.server import Service, serve
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs {error.name}. Install the extra `serve`, as docs/install.md says."
        ) from None
    from wmt17_plugin.translation.translator import Translator

    with _listener(host, port, has_key=bool(api_key_file)) as listener:
        translators = []
        for model, terms in zip(models, glossaries, strict=True):
            translators.append(Translator(model, glossary=terms, **settings))
            # This loads what a first request needs.
            translators[-1].translate(["A test. It has 12 words."])
        gc.freeze()
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        click.echo(f"Listening on {url}. Open it for the API's description.", err=True)
        serve(Service(translators, keys[0], [address, host.lower(), "localhost"]), listener)


def _listener(host: str, port: int, has_key: bool) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (has_key or ip_address(address[0]).is_loopback):
            raise UserError(f"Other machines could reach {host}. Give --api-key-file too.")
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise UserError(f"Cannot listen on {host}: {error}. Change --host or --port.") from None
