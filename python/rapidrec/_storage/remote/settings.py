"""Builds a client's settings from `storage_options`, the environment and AWS profiles."""

import configparser
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..._util.arguments import whole_number

_ENVIRONMENT_PREFIXES = {"s3": "AWS_", "gs": "GOOGLE_", "az": "AZURE_"}
# Maps the option names of fsspec and the AWS tools to ours.
_ALIASES = {
    "key": "access_key_id",
    "secret": "secret_access_key",
    "token": "session_token",
    "region_name": "region",
    "endpoint_url": "endpoint",
    "endpoint_url_s3": "endpoint",
}
_AWS_KEYS = ("access_key_id", "secret_access_key", "session_token")
_AWS_ROLES = (
    "web_identity_token_file",
    "container_credentials_relative_uri",
    "container_credentials_full_uri",
)
_CA_VARIABLES = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"]
_ENDPOINT_KEY = "(azure_(storage_)?|google_)?((metadata_|sts_|msi_|identity_)?endpoint|base_url)"
_ENDPOINT = (
    r"(?ai)(?P<scheme>https?)://([^/@\s]*@)?([\w.-]+|\[[0-9a-f:.]+\])(:(?P<port>\d{1,5}))?(/[\w.~%/@:+=-]*)?"
)
_IS_SECRET = re.compile(
    "secret|token|(?<!skip_)signature|key(?!_id)|password|credential|cookie|auth|proxy_url"
).search

_Pairs = tuple[tuple[str, str], ...]


class Settings(NamedTuple):
    """The arguments of `_native.Store`."""

    root: str
    environment: _Pairs
    options: _Pairs
    headers: _Pairs
    retries: int | None
    certificates: bytes
    secrets: tuple[str, ...]


def settings_for(root: str, storage_options: Mapping[str, Any]) -> Settings:
    scheme = root.partition(":")[0]
    given = dict(storage_options)
    given |= given.pop("client_kwargs", None) or {}
    given = {key.lower(): value for key, value in given.items() if value is not None}
    headers = {str(name): str(value) for name, value in given.pop("headers", {}).items()}
    if (retries := given.pop("retries", None)) is not None:
        retries = whole_number("retries", int(retries) if isinstance(retries, str) else retries, minimum=0)
    if "anon" in given:
        given["skip_signature"] = given.pop("anon")
    options = {
        key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in given.items()
    }
    prefix = _ENVIRONMENT_PREFIXES.get(scheme)
    # A variable that is set to nothing counts as unset, as it does for the stores' own tools.
    environment = {
        key.lower(): value
        for key, value in sorted(os.environ.items())
        if prefix and key.startswith(prefix) and value
    }
    if scheme == "s3":
        environment, options = _for_aws(_normalize_names(environment), _normalize_names(options))
    options = _with_checked_endpoints(options)
    environment = _with_checked_endpoints(
        {key: value for key, value in environment.items() if key not in options}
    )
    everything = [*environment.items(), *options.items()]
    if any(
        key.endswith(("endpoint", "base_url")) and value.startswith("http://") for key, value in everything
    ):
        environment["allow_http"] = "true"
    secrets = [
        value for key, value in [*everything, *headers.items()] if _IS_SECRET(key.lower()) and len(value) > 5
    ]
    defaults, chosen, sent = (tuple(pairs.items()) for pairs in (environment, options, headers))
    return Settings(root, defaults, chosen, sent, retries, _certificates(scheme), tuple(secrets))


def _with_checked_endpoints(settings: dict[str, str]) -> dict[str, str]:
    """Leaves out empty addresses. object_store panics on one that is no URL."""
    checked = dict(settings)
    for key in filter(re.compile(_ENDPOINT_KEY).fullmatch, settings):
        if not (address := checked.pop(key).strip()):
            continue
        # The message leaves the address out, because it may hold a login.
        if not (url := re.fullmatch(_ENDPOINT, address)) or int(url["port"] or 0) > 65535:
            raise ValueError(
                f"the {key} is not a URL such as https://HOST or http://HOST:PORT. "
                "Correct it in storage_options or in the environment."
            )
        checked[key] = url["scheme"].lower() + address[url.end("scheme") :]
    return checked


def _certificates(scheme: str) -> bytes:
    for name in (["AWS_CA_BUNDLE"] if scheme == "s3" else []) + _CA_VARIABLES if scheme != "http" else ():
        if (path := os.environ.get(name)) and not os.path.isdir(path):
            try:
                with open(path, "rb") as file:
                    return file.read()
            except OSError as error:
                raise ValueError(
                    f"{name} names {path}, which cannot be read ({error.strerror}). Correct or unset it."
                ) from None
    return b""


def _normalize_names(settings: Mapping[str, str]) -> dict[str, str]:
    names = {key: key.removeprefix("aws_") for key in settings}
    return {_ALIASES.get(name, name): settings[key] for key, name in names.items()}


def _for_aws(environment: dict[str, str], options: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Adds the AWS profile's settings to the environment's.

    All access keys come from one source, the first that has them. The order is: the options, then the profile
    that they name. If they name none: the options, the environment, then the environment's profile.
    """
    chosen = options.pop("profile", None)
    profile = _profile(chosen or environment.get("profile"))
    if "default_region" in environment:
        environment.setdefault("region", environment["default_region"])
    sources = [options, *([profile] if chosen else [environment, profile])]
    keys = next((source for source in sources if "access_key_id" in source), {})
    is_anonymous = (environment | options).get("skip_signature") == "true"
    if (method := profile.pop("unsupported", None)) and keys in ({}, profile) and not is_anonymous:
        raise ValueError(
            f"the AWS profile gets its keys through {method}, which is not supported. Put them in the "
            'environment first: eval "$(aws configure export-credentials --format env)"'
        )
    rest = {key: value for key, value in (profile | environment).items() if key not in _AWS_KEYS}
    has_role = any(name in environment or name in options for name in _AWS_ROLES)
    if not (keys or has_role) and environment.get("ec2_metadata_disabled", "").lower() == "true":
        # Nothing is left to ask for credentials, but the bucket may be public.
        rest.setdefault("skip_signature", "true")
    return rest | {key: keys[key] for key in _AWS_KEYS if key in keys}, options


def _profile(name: str | None) -> dict[str, str]:
    files = configparser.ConfigParser(interpolation=None, strict=False)
    paths = (("AWS_CONFIG_FILE", "~/.aws/config"), ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"))
    try:
        files.read(os.path.expanduser(os.environ.get(*path)) for path in paths)
    except configparser.Error:
        # The parser's own message would quote the line, which may be a key.
        raise ValueError("the AWS config or credentials file is malformed. Correct it.") from None
    sections = [
        files[title] for title in (f"profile {name or 'default'}", name or "default") if title in files
    ]
    if name and not sections:
        raise ValueError(f"there is no AWS profile {name!r}. Check `profile` or AWS_PROFILE.")
    found = _normalize_names({key: value for section in sections for key, value in section.items()})
    for method in found.keys() & {"role_arn", "sso_session", "sso_start_url", "credential_process"}:
        found["unsupported"] = method
    return {key: found[key] for key in (*_AWS_KEYS, "region", "endpoint", "unsupported") if key in found}
