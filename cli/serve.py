"""`tillwise serve`: runs the Prefect server, its UI and the schedule."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import click

from tillwise.cli.errors import exit_on_interrupt
from tillwise.cli.site_options import site_options, start_site
from tillwise.report.site_urls import SITE_URL_VARIABLE
from tillwise.server.deployment_names import FlowName
lazy from tillwise.cli.running import print_server_notice
lazy from tillwise.config.settings import load_settings
lazy from tillwise.server.client import open_client
lazy from tillwise.server.deployment import ServedProject, compute_next_run_time
lazy from tillwise.server.environment import silence_console_logs
lazy from tillwise.server.home import get_password_file
lazy from tillwise.server.launcher import Server, select_server
lazy from tillwise.server.runner import Supervisor, wait_for_external_server
lazy from tillwise.server.served_files import lock_settings_file, record_site_url


@click.command()
@click.argument("configs", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="CONFIG...")
@click.option("--port", type=click.IntRange(0, 65535), default=4200, show_default=True, help="0 takes any free port.")
@site_options
def serve(configs: Sequence[Path], port: int, site_host: str, site_port: int | None, site_url: str | None) -> None:
    """Run each CONFIG on its [schedule], with the Prefect UI and the review site, until Ctrl-C."""
    schedules = {config.resolve(): load_settings(config).schedule for config in configs}
    print_line = partial(click.echo, file=sys.stdout)  # bound now, since the runner's output is later redirected
    silence_console_logs()
    click.echo("Starting", err=True)
    with exit_on_interrupt(), suppress(KeyboardInterrupt), ExitStack() as stack:
        for settings_file in schedules:
            stack.enter_context(lock_settings_file(settings_file))
        server = stack.enter_context(select_server(ui_port=port))
        print_server_notice(server)
        # Prefect is first imported below, after `select_server` has set its environment variables.
        for settings_file, schedule in schedules.items():
            if schedule is not None:
                compute_next_run_time(schedule, settings_file)  # rejects an invalid cron before anything is registered
        if server.is_external:
            wait_for_external_server(server, print_line)
        client = stack.enter_context(open_client(server))
        projects = [ServedProject(settings_file, schedule) for settings_file, schedule in schedules.items()]
        supervisor = Supervisor(projects, server, client)
        site_lines = stack.enter_context(start_site(list(schedules), site_host, site_port, site_url))
        print_line(_describe_server(server))
        for project in projects:
            record_site_url(project.settings_file, os.environ[SITE_URL_VARIABLE])
            print_line(_describe_project(project))
        print_line("\n".join([*site_lines, "Ctrl-C stops it."]))
        supervisor.serve_runs(print_line)
    click.echo("Stopped.", err=True)


def format_print_command(path: Path) -> str:
    """Return the shell command that prints a file on this platform."""
    if sys.platform == "win32":
        return f'type "{path}"'
    return f"cat {shlex.quote(str(path))}"


def _describe_server(server: Server) -> str:
    if server.is_external:
        return f"Server      {server.api_url}, from your Prefect settings"
    print_command = format_print_command(get_password_file())
    return f"Open        {server.ui_url}\nSign in     with the line that this prints: {print_command}"


def _describe_project(project: ServedProject) -> str:
    lines = [f"Deployment  {FlowName.PIPELINE}/{project.deployment_name}"]
    if project.missed_run_count:
        lines.append(f"Missed      {project.missed_run_count} of the scheduled runs, which are skipped")
    lines.append(f"Next run    {_describe_next_run(project)}")
    return "\n".join(lines)


def _describe_next_run(project: ServedProject) -> str:
    schedule = project.schedule
    if schedule is None:
        return f"none: {project.settings_file.name} has no [schedule]. Start one in the UI, under Deployments"
    if project.is_paused:
        return "none: the schedule is paused. Resume it in the UI, under Deployments"
    return f"{compute_next_run_time(schedule, project.settings_file):%A %Y-%m-%d %H:%M} {schedule.timezone}"
