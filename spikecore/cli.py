"""The `spikecore` command. It imports the bundle only once the arguments are read."""

import argparse
import importlib
import sys
from collections.abc import Sequence

import spikecore

_MODULES = {"reproduce": "rebuilding", "notebooks": "copying", "carry-over": "carrying", "report": "reporting"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="spikecore", description="Find a low-rank signal in a noisy tensor.")
    parser.add_argument("--version", action="version", version=spikecore.__version__)
    summary = "compute the experiments, run the notebooks and draw the figures"
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser(
        "reproduce", help=summary, description=f"{summary.capitalize()}. Stop it at any time; a rerun goes on."
    )
    add = command.add_argument
    add(
        "--profile",
        choices=["quick", "paper"],
        default="quick",
        help="small sizes from nothing (default), or the papers' sizes, reusing the stored rows",
    )
    add(
        "--only",
        action="append",
        default=[],
        metavar="NAME",
        help="a notebook (06_pareto_noise, or 06) or one figure or experiment (figure4); may be repeated",
    )
    add(
        "--out",
        metavar="DIR",
        help="where to write (default: build; a plain paper run in a checkout rewrites figures/)",
    )
    add("--replicates", metavar="N", help="draws in each cell")
    add(
        "-p",
        "--parameter",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUES"),
        help="change the grid, as in -p nu 2.1,3 or -p seed 1",
    )
    add("--jobs", metavar="N", help="local workers (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="compute on this Dask scheduler, such as tcp://127.0.0.1:8786")
    add("--rows-only", action="store_true", help="fill the store, and run no notebook")
    add("--theme", choices=["page", "slides", "journal"], default="page", help="the look of the figures")

    summary = "fit the tensor in a file, and write a report on it with the results"
    add = commands.add_parser("report", help=summary, description=f"{summary.capitalize()}.").add_argument
    add("file", metavar="FILE", help="a NumPy, MATLAB, netCDF or HDF5 file, or a long table as CSV, Excel or Parquet")
    add("--variable", metavar="V", help="which array, or which column of values, if there are several")
    add("--missing", metavar="M", help="a value that stands for a missing entry, such as 0 or -999")
    add("--rank", metavar="R", help="the number of components (default: chosen from the data)")
    add("--nonnegative", action="store_true", help="allow no negative loadings")
    add("--centre", metavar="DIM", help="subtract the mean along this axis, usually that of the samples")
    add("--scale", metavar="DIM", help="give each slice of this axis, usually that of the variables, the same size")
    add("--out", metavar="DIR", required=True, help="gets report.html, results.nc and the factors as CSV")

    summary = "copy the notebooks, and the pages that they cite, to a folder of yours"
    command = commands.add_parser("notebooks", help=summary, description=f"{summary.capitalize()}.")
    command.add_argument("folder", metavar="DIR", help="a file that is already there is kept")

    summary = (
        "after an edit of yours that changes no result: compute each stored point once, and keep the rows if all agree"
    )
    add = commands.add_parser("carry-over", help=summary, description=f"{summary.capitalize()}.").add_argument
    add("experiments", nargs="*", metavar="EXPERIMENT", help="by default, all that have outdated rows")
    add("--out", metavar="DIR", help="the folder that holds figures/data (default: the checkout)")
    add("--notebook", metavar="FILE", help="your notebook that defines them (default: spikecore's notebooks)")
    add("--profile", choices=["quick", "paper"], help=argparse.SUPPRESS)  # The store decides the sample.
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        importlib.import_module(f"spikecore.reproduce.commands.{_MODULES[arguments.command]}").run(arguments)
    except ModuleNotFoundError as error:
        extra = "dask" if error.name in ("dask", "distributed") else "bundle"
        print(f"spikecore: {error.name} is missing; install the extra, as in pip install '.[{extra}]'", file=sys.stderr)
        return 1
    except (ValueError, OSError, MemoryError) as error:
        print(f"spikecore: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        saved = " The finished rows are saved; the same command goes on from there."
        print(f"\nspikecore: stopped.{saved * (arguments.command != 'report')}", file=sys.stderr)
        return 130
    return 0
