"""From a connection file's values to a Connection. Every error names the file, the key and its line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from bqkeep.config.application import load_application
from bqkeep.config.connection import (
    Access,
    Connection,
    Endpoints,
    ProfileSettings,
    PublishSettings,
    ReportSettings,
    UsageSettings,
)
from bqkeep.config.export_options import OPTIONS, ExportOptions, option_of
from bqkeep.config.filter_syntax import compile_regex, parse_filter, parse_rule
from bqkeep.config.filters import FIELD_KEYS, TABLE_KEYS, AllOf, Filter, FirstMatch
from bqkeep.config.hocon import UNSET, Document, from_home, spell, value_paths
from bqkeep.config.hocon_syntax import KeyPath
from bqkeep.config.keys import read_key
from bqkeep.config.limits import check_limits
from bqkeep.config.locations import check_location, is_s3
from bqkeep.config.names import emulator_url, proxy_url
from bqkeep.config.prices import Prices
from bqkeep.config.schema import CONNECTORS, KEYS, LIMITS, ConnectionKeys
from bqkeep.config.sealed import is_sealed
from bqkeep.config.text import Place, is_file_url, local_path, read_text
from bqkeep.config.unknown_keys import COMMENT, refuse_unknown
from bqkeep.model.errors import SettingsError
from bqkeep.model.families import ShardRule

_FLAG = TypeAdapter(bool)
_QUOTED_REFERENCE = re.compile(r"\$\{[\w.?-]+\}")
_SHARD_PATTERN = "inventory.partition.pattern"
_FOR_CALLS = (("connection", "json_key"), ("fingerprint", "json_key"), ("proxy",))
_FOR_SENDING = ("report", "notify")
_NEVER_ASKED_ABOUT = ("connection", "endpoints", "fingerprint")
_REMEDY_BY_MISTAKE = {
    "bool_parsing": "Write true or false.",
    "bool_type": "Write true or false.",
    "int_parsing": "Write a whole number, with no separators.",
    "float_parsing": "Write a number, such as 10 or 2.5.",
    "string_type": 'Write text in "double quotes".',
    "string_too_short": "Give it a value, or remove it.",
    "list_type": "Write a list: [{ ... }, { ... }].",
    "model_type": "Write a block: { name = value }.",
    "dict_type": "Write a block: { name = value }.",
}


class ConnectionFile:
    """A connection file, read no further than is asked: a disabled one needs none of its secrets.

    One that is read `offline`, for a question that calls nothing, has no keys, proxy or URLs to notify.
    One that is not for `sending` lacks just those URLs.
    While settings are `sealed` it also lacks whatever else about BigQuery only a secret or a variable tells.
    """

    def __init__(
        self, document: Document, file: Path, home: Path, *, offline: bool = False, sending: bool = True
    ) -> None:
        self._plain = document
        self._sealed = is_sealed()
        kept = document if sending else document.without(_FOR_SENDING)
        if offline or self._sealed:
            kept = kept.without(*_FOR_CALLS, _FOR_SENDING)
        self._document = kept.using(self._outside)
        self._file = file
        self._home = home
        self._secret: dict[str, Any] | None = None
        if self._sealed:
            self._document = self._document.without(*self._unknowable())

    def _unknowable(self) -> Iterator[KeyPath]:
        for assignment in self._document.assignments:
            if assignment.path[0] in _NEVER_ASKED_ABOUT:
                try:
                    self._document.evaluate(assignment)
                except SettingsError:
                    yield assignment.path

    def code(self) -> str | None:
        code = self._document.get("code")
        return code.strip() if isinstance(code, str) else None

    def enabled(self) -> bool:
        return self._flag(self._document, "enabled", default=True)

    def connection(self) -> Connection:
        self._check_connector()
        keys = self._validate()
        if not self._sealed:
            self._check_scope(keys)
        access = self._access(keys)
        return Connection(
            code=keys.code,
            name=keys.name,
            project=keys.project if keys.connector_id == "BigQuery" else None,
            organization_id=keys.organization,
            file=self._file,
            enabled=keys.enabled,
            access=access,
            filter=self._table_filter(keys),
            shards=self._shards(keys.shard_pattern),
            retrieve_keys=keys.retrieve_keys,
            view_lineage=keys.view_lineage,
            datasets_per_query=keys.datasets_per_query,
            profile=self._profile(keys, access),
            publish=PublishSettings(keys.publish_table, keys.publish_mode),
            usage=UsageSettings(keys.usage_enabled, keys.usage_projects, keys.usage_max_bytes_billed),
            report=self._report(keys),
            prices=Prices(**{price.name: getattr(keys, price.name) for price in fields(Prices)}),
            exports=tuple(self._export(index, export) for index, export in enumerate(keys.exports)),
        )

    def _outside(self, path: KeyPath, place: Place) -> Any:
        if path[:1] != ("secret_manager",):
            return from_home(self._home)(path, place)
        if not self._flag(self._plain, "secret_manager.enabled", default=False):
            return UNSET
        if self._sealed:
            reason = f"{'.'.join(path)} is not read here, so none of this file's settings apply."
            remedy = "Write that value in the file, or run the command itself, which reads secrets."
            raise place.error(reason, remedy, "secret_not_read")
        if self._secret is None:
            name = self._plain.get("secret_manager", "key")
            if not name or not isinstance(name, str):
                raise self._error(("secret_manager.key",), "is missing.", "Set it to the secret's name.")
            try:
                self._secret = load_application(self._home).read_secret(name)
            except SettingsError as error:
                reason = f"{'.'.join(path)} cannot be read. {error.object}: {error.reason}"
                raise place.error(reason, error.remedy, error.code) from None
        value: Any = self._secret
        for part in path[1:]:
            value = value.get(part, UNSET) if isinstance(value, dict) else UNSET
        return self._secret.get(".".join(path[1:]), value)

    def _flag(self, document: Document, key: str, default: bool) -> bool:
        try:
            return _FLAG.validate_python(document.get(*key.split(".")) or default)
        except ValidationError:
            raise self._error((key,), "is not valid.", "Write true or false.") from None

    def _check_connector(self) -> None:
        """First, so that another connector's file gets one message, and its secrets are not fetched."""
        connector = self._document.get("connector_id")
        if isinstance(connector, str) and connector.strip().casefold() not in (
            "",
            *map(str.casefold, CONNECTORS),
        ):
            remedy = f"Write {' or '.join(CONNECTORS)}. Move other connectors' files out of connections/."
            raise self._error(("connector_id",), "is not valid.", remedy)

    def _validate(self) -> ConnectionKeys:
        # The text first: a misspelt key may be unset, or be why a secret cannot be fetched.
        refuse_unknown(self._plain, self._plain.written())
        check_limits(self._document, LIMITS)
        tree = self._document.get()
        refuse_unknown(self._plain, ((path, self._place(path)) for path in value_paths(tree)))
        try:
            return ConnectionKeys.model_validate(dict(self._flatten(tree, "")))
        except ValidationError as error:
            first = error.errors()[0]
        if first["type"] == "missing":
            raise self._error(
                first["loc"], "is missing.", "Set it; `bqkeep init` writes a file to start from."
            )
        remedy = _REMEDY_BY_MISTAKE.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise self._error(first["loc"], "is not valid.", remedy.removesuffix(".") + ".")

    def _flatten(self, values: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for name, value in values.items():
            key = prefix + name
            if (isinstance(value, str) and not value.strip()) or (value is None and key != _SHARD_PATTERN):
                continue
            inner = [known for known in KEYS if known.startswith(key + ".")]
            if key in KEYS:
                if isinstance(value, str) and _QUOTED_REFERENCE.fullmatch(value):
                    raise self._error((key,), "has ${...} inside quotes, as plain text.", "Remove them.")
                yield key, value
            elif isinstance(value, dict):
                yield from self._flatten(value, key + ".")
            elif inner:
                raise self._error((key,), "is a block of settings.", f"Set its keys: {', '.join(inner)}.")

    def _check_scope(self, keys: ConnectionKeys) -> None:
        if keys.connector_id == "BigQuery" and not keys.project:
            remedy = 'Set it, or take every project with connector_id = "BigQueryOrganization".'
            raise self._error(("connection.project_id",), "is missing.", remedy)
        if keys.connector_id == "BigQuery" and keys.organization:
            remedy = 'Remove it, or set connector_id = "BigQueryOrganization".'
            raise self._error(("connection.organization_id",), "does not go with a single project.", remedy)
        if keys.connector_id != "BigQuery" and keys.project:
            remedy = "Use filter for that, and connection.billing_project_id for where queries run."
            raise self._error(("connection.project_id",), "does not narrow an organization.", remedy)

    def _access(self, keys: ConnectionKeys) -> Access:
        access = Access(
            impersonate=keys.impersonate,
            billing_project=keys.billing_project,
            endpoints=Endpoints(
                keys.rest or emulator_url(), keys.storage, keys.resource_manager, keys.iam_credentials
            ),
            proxy_url=self._proxy_url(keys),
            requests_per_second=keys.requests_per_second,
        )
        return self._with_key(access, "connection.json_key", keys.json_key) if keys.json_key else access

    def _with_key(self, access: Access, key: str, value: Any) -> Access:
        with self._blaming(key):
            key_json, file = read_key(value, self._home)
        origin = str(file) if file else f"{self._plain.place(*key.split('.'))} ({key})"
        return replace(access, key_json=key_json, key_origin=origin)

    def _proxy_url(self, keys: ConnectionKeys) -> str | None:
        if not keys.proxy_hostname:
            if keys.proxy_username or keys.proxy_password:
                raise self._error(("proxy.hostname",), "is missing.", "Set it, or remove the proxy's keys.")
            return None
        if keys.proxy_password and not keys.proxy_username:
            raise self._error(("proxy.username",), "is missing.", "Set it, or remove proxy.password.")
        return proxy_url(
            keys.proxy_scheme, keys.proxy_hostname, keys.proxy_port, keys.proxy_username, keys.proxy_password
        )

    def _table_filter(self, keys: ConnectionKeys) -> Filter:
        rich = self._rich_filter("filter", keys.filter, TABLE_KEYS)
        if not keys.filters:
            return rich
        rules = []
        for index, item in enumerate(keys.filters):
            conditions = []
            for name, value in item.rules.items():
                if name != COMMENT:
                    with self._blaming("filters", index, "rules", name):
                        conditions.append(
                            parse_rule(name, value, self._setting("filters", index, "rules", name))
                        )
            rules.append((AllOf(tuple(conditions)), item.action == "ACCEPT"))
        return Filter(AllOf((rich.condition, FirstMatch(tuple(rules)))))

    def _rich_filter(self, key: str, text: str, filter_keys: tuple[str, ...]) -> Filter:
        with self._blaming(key):
            if not is_file_url(text.strip()):
                return parse_filter(text, filter_keys, self._setting(key))
            file = local_path(text, self._home)
            try:
                if not (text := read_text(file)).strip():
                    raise ValueError("The file is empty. To accept everything, write always in it.")
                return parse_filter(text, filter_keys, self._setting(key))
            except SettingsError as error:
                raise ValueError(str(error)) from None
            except ValueError as error:
                raise ValueError(f"{file}: {error}") from None

    def _shards(self, pattern: str | None) -> ShardRule:
        if not pattern:
            return ShardRule(enabled=pattern is not None)
        with self._blaming(_SHARD_PATTERN):
            return ShardRule(compile_regex("table", pattern.strip(), setting=self._setting(_SHARD_PATTERN)))

    def _profile(self, keys: ConnectionKeys, access: Access) -> ProfileSettings:
        access = replace(access, billing_project=keys.profile_project or access.billing_project)
        if keys.profile_json_key:
            own_account = replace(access, impersonate=None)
            access = self._with_key(own_account, "fingerprint.json_key", keys.profile_json_key)
        text = keys.profile_filter
        if text and not keys.view_sampling:
            remedy = "Remove it, and leave the views out of profile.filter by name."
            raise self._error(("sampling.view.enabled",), "cannot keep views out of profiles.", remedy)
        return ProfileSettings(
            access=access,
            filter=self._rich_filter("profile.filter", text, FIELD_KEYS) if text else None,
            sample_rows=keys.sample_rows,
            sample_bytes=round(keys.sample_gigabytes * 10**9),
            max_bytes_billed=keys.max_bytes_billed,
            store_values=keys.store_values,
        )

    def _report(self, keys: ConnectionKeys) -> ReportSettings:
        settings = ReportSettings(notify=keys.report_notify)
        if not keys.report_ignore:
            return settings
        return replace(settings, ignore=self._rich_filter("report.ignore", keys.report_ignore, TABLE_KEYS))

    def _export(self, index: int, item: dict[str, Any]) -> ExportOptions:
        given = {name: item[name] for name in OPTIONS if item.get(name) not in ("", None)}
        if "to" not in given:
            raise self._error(
                ("exports", index, "to"), "is missing.", "Give a folder, or s3://bucket/prefix."
            )
        for name, value in given.items():
            with self._blaming("exports", index, name):
                given[name] = self._export_value(name, value)
        try:
            options = ExportOptions(**given)
        except SettingsError as error:
            key = ("exports", index, option_of(error))
            raise self._error(key, f"is not valid. {error.reason}", error.remedy) from None
        if not options.names_tables:
            remedy = "Set names, tables, dataset or all."
            raise self._error(("exports", index), "does not say what to export.", remedy)
        return options

    def _export_value(self, name: str, value: Any) -> Any:
        """Reads what is particular to a settings file: `on` and `off`, and paths that start at the home."""
        if value == []:
            raise ValueError("Give it a value, or remove it.")
        if not isinstance(value, str):
            return value
        if name in ("to", "tables"):
            url = check_location(value.strip())
            return url if is_s3(url) else local_path(url, self._home)
        if "${" in value:
            raise ValueError("Write its ${...} outside quotes.")
        with suppress(ValidationError):
            return _FLAG.validate_python(value) if OPTIONS[name].is_flag else value
        return value

    @contextmanager
    def _blaming(self, *key: str | int) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise self._error(key, "is not valid.", str(error)) from None

    def _error(self, key: tuple[str | int, ...], complaint: str, remedy: str) -> SettingsError:
        return self._place(key).error(f"{spell(key)} {complaint}", remedy)

    def _setting(self, *key: str | int) -> str:
        return f"{self._place(key)} ({spell(key)})"

    def _place(self, key: tuple[str | int, ...]) -> Place:
        return self._plain.place(*str(key[0]).split("."), *key[1:])
