"""Builds the environment variables that configure Prefect. It must not import Prefect, which reads them on import."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from tillwise.runtime.errors import UserError
from tillwise.server.home import get_prefect_home, read_password

HOST = "127.0.0.1"
SERVER_NAME_VARIABLE = "TILLWISE_SERVER"  # tells a run, also one that `serve` started, which server records it
DATABASE_URL_VARIABLE = "TILLWISE_HISTORY_DATABASE_URL"
PREFECT_DATABASE_URL_VARIABLES = ("PREFECT_SERVER_DATABASE_CONNECTION_URL", "PREFECT_API_DATABASE_CONNECTION_URL")
QUIET_CONSOLE_ENVIRONMENT = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"}  # the server still receives logs

# These would connect the local server to the user's own Prefect installation. Prefect ignores the case of names.
EXTERNAL_STATE_VARIABLE = re.compile(
    r"PREFECT_(API_URL|API_KEY|HOME|PROFILE|PROFILES_PATH|(API|SERVER)_DATABASE_CONNECTION_URL"
    r"|SERVER_DOCKET_.*|(SERVER_EVENTS_)?MESSAGING_.*)",
    re.IGNORECASE,
)
API_URL_HINT = re.compile(rb"prefect_api_url|prefect_profiles_path|tool\.prefect", re.IGNORECASE)
PRINT_API_URL = "from prefect.settings import get_current_settings; print(get_current_settings().api.url or '')"

OVERRIDABLE_SERVER_DEFAULTS = {
    "PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD": "P365D",
    "PY_KEY_VALUE_DISABLE_BEARTYPE": "true",  # a dependency of Prefect would add runtime type checks at every start
}
EPHEMERAL_SERVER_SETTINGS = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    "PREFECT_SERVER_EVENTS_STREAM_OUT_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",  # the event feed only repeats the stored states
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}


def get_configured_database_url() -> str | None:
    """Return the URL of the history database, if the user has replaced the default SQLite file."""
    return os.environ.get(DATABASE_URL_VARIABLE) or None


def build_server_environment(inherited: Mapping[str, str], port: int, *, has_ui: bool) -> dict[str, str]:
    """Return the complete environment of a local server.

    The database URL is always explicit, so that no Prefect variable or profile can select the user's own database.
    """
    prefect_home = get_prefect_home()
    password = read_password()
    database_url = get_configured_database_url() or f"sqlite+aiosqlite:///{prefect_home / 'prefect.db'}"
    environment = dict(OVERRIDABLE_SERVER_DEFAULTS)
    environment |= {name: value for name, value in inherited.items() if not EXTERNAL_STATE_VARIABLE.fullmatch(name)}
    environment |= {
        "PREFECT_HOME": str(prefect_home),
        "PREFECT_API_AUTH_STRING": password,
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_SERVER_API_PORT": str(port),
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://{HOST}:{port}",
        "PREFECT_SERVER_API_CSRF_PROTECTION_ENABLED": "true",
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": database_url,
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
        # Prefect's "flow_runs" vacuum deletes the runs of every flow. `database.delete_expired_runs` replaces it.
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,orphans",
        # In-memory leases would be lost in a restart, and block the deployment permanently.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(prefect_home / "ui"),
    }
    if not has_ui:
        environment |= EPHEMERAL_SERVER_SETTINGS
    return environment


def build_client_environment(server_name: str, api_url: str) -> dict[str, str]:
    """Return the variables with which any Prefect client reaches a local server."""
    inherited_no_proxy = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    no_proxy = f"{inherited_no_proxy},{HOST}" if inherited_no_proxy else HOST
    return {
        SERVER_NAME_VARIABLE: server_name,
        "PREFECT_HOME": str(get_prefect_home()),
        "PREFECT_API_URL": api_url,
        "PREFECT_API_AUTH_STRING": read_password(),
        "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
    }


def silence_console_logs() -> None:
    """Keep Prefect's logs off the terminal, unless the user has set a console level."""
    for name, value in QUIET_CONSOLE_ENVIRONMENT.items():
        os.environ.setdefault(name, value)


def find_ignored_database_variable() -> str | None:
    """Return the name of a Prefect variable that selects a database which the local server will not use."""
    if get_configured_database_url():
        return None
    return next((name for name in PREFECT_DATABASE_URL_VARIABLES if os.environ.get(name)), None)


def find_external_api_url() -> str | None:
    """Return the API URL in the user's Prefect settings, if there is one.

    Raises:
        UserError: Prefect cannot load its settings.
    """
    api_url = os.environ.get("PREFECT_API_URL")
    if api_url:
        return api_url
    if not _may_settings_files_set_api_url():  # asking Prefect costs an import
        return None
    process = subprocess.run([sys.executable, "-P", "-c", PRINT_API_URL], capture_output=True, text=True)
    if process.returncode:
        raise UserError("Prefect cannot read its own settings. `prefect config view` shows what is wrong with them.")
    return process.stdout.strip() or None


def _may_settings_files_set_api_url() -> bool:
    if Path("prefect.toml").exists():
        return True
    prefect_home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    profiles_file = Path(os.environ.get("PREFECT_PROFILES_PATH") or prefect_home / "profiles.toml")
    candidates = (profiles_file, Path(".env"), Path("pyproject.toml"))
    return any(API_URL_HINT.search(path.read_bytes()) for path in candidates if path.is_file())
