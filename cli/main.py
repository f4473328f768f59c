"""The `tillwise` command."""

import sys
from importlib import import_module

import click

from tillwise.cli.errors import ExitStatus, format_os_error, format_user_error
from tillwise.cli.secrets import read_secrets_for_command
from tillwise.config.version import VERSION
from tillwise.runtime.errors import TransientError, UserError
from tillwise.runtime.errors.server_errors import ServerError
from tillwise.runtime.secrets import set_secret_reader

COMMANDS = (
    "demo",
    "init",
    "check",
    "run",
    "plan",
    "approve",
    "reject",
    "launch",
    "deliver",
    "withdraw",
    "reschedule",
    "measure",
    "import",
    "import-bounces",
    "campaigns",
    "audit",
    "explain",
    "forget",
    "serve",
    "accounts",
    "runs",
    "prune",
    "simulate",
    "example",
)
MODULE_NAMES = {"import": "import_campaign", "import-bounces": "import_bounces"}  # for names that are not identifiers


class LazyCommandGroup(click.Group):
    """Imports a command only when it is used. The command `name` is the function `tillwise.cli.name.name`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = MODULE_NAMES.get(cmd_name, cmd_name)
        return getattr(import_module(f"tillwise.cli.{name}"), name)


@click.group(cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION)
def tillwise() -> None:
    """From till lines to a campaign: whom to contact, what to offer, and whether it paid."""


def main() -> None:
    """Run the command, and convert an expected error to a message and an `ExitStatus`."""
    set_secret_reader(read_secrets_for_command)
    try:
        tillwise()
    except UserError as error:
        click.echo(format_user_error(error), err=True)
        sys.exit(ExitStatus.INVALID_INPUT)
    except TransientError as error:  # only a run waits for a file that is still being copied
        click.echo(str(error), err=True)
        sys.exit(ExitStatus.INVALID_INPUT)
    except ServerError as error:
        click.echo(str(error), err=True)
        sys.exit(ExitStatus.FAILURE)
    except OSError as error:
        click.echo(format_os_error(error), err=True)
        sys.exit(ExitStatus.FAILURE)
