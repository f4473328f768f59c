"""`tillwise accounts`: manages the accounts of the review site."""

import sys

import click

from tillwise.cli.tables import print_columns
lazy from tillwise.web.accounts import AccountStore


@click.group()
def accounts() -> None:
    """Add, list, change and remove the accounts of the review site."""


@accounts.command("add")
@click.argument("name")
def add_account(name: str) -> None:
    """Add the account NAME. The password is asked for, or read from a pipe."""
    AccountStore().add_account(name, _read_password())
    click.echo(f'Added "{name}".')


@accounts.command("list")
def list_accounts() -> None:
    """List the accounts."""
    rows = [(account.name, f"{account.created.astimezone():%Y-%m-%d}") for account in AccountStore().list_accounts()]
    if rows:
        print_columns(("Account", "Created"), rows, "<<")
    else:
        click.echo("There are no accounts yet. `tillwise accounts add NAME` adds one.")


@accounts.command("password")
@click.argument("name")
def change_password(name: str) -> None:
    """Change the password of NAME, and end its sessions."""
    AccountStore().change_password(name, _read_password())
    click.echo(f'Changed the password of "{name}", and signed it out everywhere.')


@accounts.command("remove")
@click.argument("name")
def remove_account(name: str) -> None:
    """Remove the account NAME, and end its sessions. Its decisions stay in the audit trail."""
    AccountStore().remove_account(name)
    click.echo(f'Removed "{name}".')


def _read_password() -> str:
    """A password is never an argument, since other users of the machine can list a process's arguments."""
    if sys.stdin.isatty():
        return click.prompt("Password", hide_input=True, confirmation_prompt=True)
    return sys.stdin.readline().rstrip("\r\n")
