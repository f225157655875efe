import argparse
import statistics
import sys

from . import harness
from .rows import ROWS


def measure(row, runs):
    """Each contender's median, from runs that take turns; or the reason why it is missing."""
    samples = {name: [] for name in row.contenders}
    for _ in range(runs):
        for name, run in row.contenders.items():
            if isinstance(samples[name], list):
                try:
                    with harness.CLEANUP:
                        samples[name].append(run())
                except harness.Missing as missing:
                    samples[name] = f"missing: {missing}"
    return samples


def describe(samples, unit):
    if isinstance(samples, str):
        return samples
    if isinstance(samples[0], dict):
        return ", ".join(describe([each[key] for each in samples], key) for key in samples[0])
    low, middle, high = map(number, (min(samples), statistics.median(samples), max(samples)))
    return f"{middle} {unit}" + (f" ({low} to {high})" if low != high else "")


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def draw(samples, path):
    import matplotlib.pyplot as plt

    medians = {
        name: statistics.median(each) for name, each in samples.items() if isinstance(each, list)
    }
    names = sorted(medians, key=medians.get)
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(8, 3.8), layout="constrained")
    colours = ["#1f6feb" if name.startswith("chatterd") else "#9aa4af" for name in names]
    bars = axes.barh(names, [medians[name] for name in names], color=colours)
    axes.bar_label(bars, [number(medians[name]) for name in names], padding=3)
    axes.set_xlabel("million 64-byte lines a second, from stdin to the far stdout")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of: {', '.join(ROWS)}")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", default="", help="only contenders whose names hold this text")
    parser.add_argument("--chart", metavar="FILE", help="draw the row `lines`, as SVG")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}")
    print("| Work | Contender | Median (range) |\n|---|---|---|")
    for key in args.rows or ROWS:
        row = ROWS[key]
        row.contenders = {name: run for name, run in row.contenders.items() if args.only in name}
        samples = measure(row, args.runs)
        for index, (name, each) in enumerate(samples.items()):
            print(f"| {'' if index else row.title} | {name} | {describe(each, row.unit)} |")
        sys.stdout.flush()
        if key == "lines" and args.chart:
            draw(samples, args.chart)


main()
