"""Stores the site's accounts and their sessions in one private file, which commands and running sites share."""

import hashlib
import re
import secrets
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError
from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from tillwise.runtime.errors.site_errors import (
    AccountExistsError,
    DamagedAccountsFileError,
    InvalidAccountNameError,
    InvalidPasswordError,
    SetupCompleteError,
    UnknownAccountError,
)
from tillwise.server.home import PRIVATE_FILE_MODE, get_home_directory
from tillwise.storage.atomic import write_atomically

ACCOUNTS_FILE = "site-accounts.json"
ACCOUNT_NAME = re.compile(r"\w([\w .@-]{0,62}\w)?")
MIN_PASSWORD_LENGTH = 12
MAX_PASSWORD_LENGTH = 256
SESSION_LIFETIME = timedelta(hours=12)
TOKEN_BYTES = 32

password_hasher = PasswordHasher()  # Argon2id, with the parameters of RFC 9106
_hashing_lock = threading.Lock()  # a hash takes 64 MiB, so concurrent sign-ins are serialised


class Account(BaseModel):
    """A person who may use the site. `name` is the actor in the audit trail."""

    name: str
    password_hash: str
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    session_expiries: dict[str, datetime] = Field(default_factory=dict)  # by the SHA-256 of each session's token


class AccountsRecord(BaseModel):
    """The contents of `ACCOUNTS_FILE`."""

    secret_key: str = Field(default_factory=lambda: secrets.token_urlsafe(TOKEN_BYTES))  # signs cookies and tokens
    accounts: dict[str, Account] = Field(default_factory=dict)  # by normalized name

    def get_account(self, name: str) -> Account:
        try:
            return self.accounts[normalize_account_name(name)]
        except KeyError:
            raise UnknownAccountError(name) from None


class AccountStore:
    """Reads the file on every call, so that a change by `tillwise accounts` applies at once to a running site."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or get_home_directory() / ACCOUNTS_FILE

    def read_secret_key(self) -> str:
        """Return the signing key, which is generated on first use."""
        with self._edit_record() as record:
            return record.secret_key

    def list_accounts(self) -> list[Account]:
        return list(self._read_record().accounts.values())

    def add_account(self, name: str, password: str, *, only_if_first: bool = False) -> None:
        """Add an account. With `only_if_first`, raise `SetupCompleteError` if there already is one."""
        if not ACCOUNT_NAME.fullmatch(name):
            raise InvalidAccountNameError
        account = Account(name=name, password_hash=_hash_new_password(password))
        with self._edit_record() as record:
            if only_if_first and record.accounts:
                raise SetupCompleteError
            if normalize_account_name(name) in record.accounts:
                raise AccountExistsError(name)
            record.accounts[normalize_account_name(name)] = account

    def change_password(self, name: str, password: str) -> None:
        """Replace an account's password, and end its sessions."""
        password_hash = _hash_new_password(password)
        with self._edit_record() as record:
            account = record.get_account(name)
            account.password_hash = password_hash
            account.session_expiries.clear()

    def remove_account(self, name: str) -> None:
        """Remove an account, and with it its sessions."""
        with self._edit_record() as record:
            account = record.get_account(name)
            del record.accounts[normalize_account_name(account.name)]

    def authenticate(self, name: str, password: str) -> Account | None:
        """Return the account if `password` is its password. An unknown name takes as long as a wrong password."""
        account = self._read_record().accounts.get(normalize_account_name(name))
        with _hashing_lock:
            if account is None:
                password_hasher.hash(password)
                return None
            try:
                password_hasher.verify(account.password_hash, password)
            except VerificationError, InvalidHashError:
                return None
        return account

    def start_session(self, name: str, password: str) -> str | None:
        """Return the token of a new session, or None if the name or the password is wrong."""
        verified_account = self.authenticate(name, password)
        if verified_account is None:
            return None
        token = secrets.token_urlsafe(TOKEN_BYTES)
        now = datetime.now(UTC)
        with self._edit_record() as record:
            account = record.accounts.get(normalize_account_name(name))
            if account is None or account.password_hash != verified_account.password_hash:  # changed meanwhile
                return None
            expiries = {digest: expiry for digest, expiry in account.session_expiries.items() if expiry > now}
            account.session_expiries = expiries | {_hash_token(token): now + SESSION_LIFETIME}
        return token

    def find_session_account(self, token: str) -> Account | None:
        """Return the account of a session, or None if the session has ended."""
        now = datetime.now(UTC)
        for account in self.list_accounts():
            if account.session_expiries.get(_hash_token(token), now) > now:
                return account
        return None

    def end_session(self, token: str) -> None:
        with self._edit_record() as record:
            for account in record.accounts.values():
                account.session_expiries.pop(_hash_token(token), None)

    def _read_record(self) -> AccountsRecord:
        try:
            return AccountsRecord.model_validate_json(self.path.read_bytes())
        except FileNotFoundError:
            return AccountsRecord()
        except ValidationError:
            raise DamagedAccountsFileError(self.path) from None

    @contextmanager
    def _edit_record(self) -> Iterator[AccountsRecord]:
        """Yield the record under the file's lock, and write it if the block succeeds."""
        with FileLock(self.path.with_suffix(".lock")):
            record = self._read_record()
            yield record
            with write_atomically(self.path) as temporary_path:
                temporary_path.touch(mode=PRIVATE_FILE_MODE)
                temporary_path.write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")


def normalize_account_name(name: str) -> str:
    """Return the form in which names are compared: letter case, width and outer spaces are ignored."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _hash_new_password(password: str) -> str:
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise InvalidPasswordError(MIN_PASSWORD_LENGTH, MAX_PASSWORD_LENGTH)
    with _hashing_lock:
        return password_hasher.hash(password)


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
