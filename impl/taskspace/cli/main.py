"""The `taskspace` command and its subcommands.

The `*_commands` modules declare the arguments. Each command imports its implementation when it is
called, so that `--help` loads no numerical library.
"""

import typer

from taskspace.cli import analysis_commands, audit_commands, record_commands, task_commands

app = typer.Typer(
    help="An executable audit of two documents on the geometry of task space.",
    epilog="Results go to standard output, and progress to standard error. The exit status is 1 "
    "for a broken claim or a failed computation, and 2 for bad input.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

app.command("audit")(audit_commands.audit_claims)
app.command("report")(audit_commands.publish_report)
app.command("run")(record_commands.compute_records)
app.command("results")(record_commands.export_records)
app.command("verify")(record_commands.verify_records)
app.command("dimension")(analysis_commands.analyse_parameters)
app.command("mantel")(analysis_commands.compare_matrices)
app.command("distance")(task_commands.measure_distance)
app.command("matrix")(task_commands.measure_matrix)
app.command("download")(task_commands.run_download)
