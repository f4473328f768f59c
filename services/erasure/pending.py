"""Keeps erased customer ids out of later runs, in whichever output directory."""

from filelock import FileLock

from tillwise.config.settings import Settings
from tillwise.storage import store
from tillwise.storage.erasure.published_files import SETTINGS_WITH_IDS, drop_erased_ids
from tillwise.storage.erasure.register import ErasureRegister, read_register
lazy from tillwise.services.erasure.clearing import clear_output_directory, mark_output_directory_cleared

ERASURE_LOCK = "erasing.lock"


def apply_pending_erasures(settings: Settings) -> None:
    """Apply to the open store's output directory the erasures that have not reached it."""
    if _read_all_registers(settings) == store.read_store_register():
        return
    with FileLock(store.get_cache_directory() / ERASURE_LOCK):
        register = _read_all_registers(settings)
        if register != store.read_store_register():  # another process may have applied them meanwhile
            output_directory = store.get_cache_directory().parent
            clear_output_directory(output_directory, register)
            mark_output_directory_cleared(output_directory, register, settings.share_with)


def redact_settings(settings: Settings) -> Settings:
    """Return the settings without the erased ids that the user's file may still list."""
    register = _read_all_registers(settings)
    for table_name, key in SETTINGS_WITH_IDS:
        table = getattr(settings, table_name)
        redacted_table = table.model_copy(update={key: drop_erased_ids(getattr(table, key), register)})
        settings = settings.model_copy(update={table_name: redacted_table})
    return settings


def _read_all_registers(settings: Settings) -> ErasureRegister:
    """Return the union of the registers of the settings' directories and of the open store."""
    return read_register(settings.campaigns, settings.out) | store.read_store_register()
