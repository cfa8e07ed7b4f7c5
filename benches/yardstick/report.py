"""The results as Markdown."""

import flat
import imb
import markdown
from runs import SEEDS, Case, Results, cases, seeded_name
from targets import assess

TITLES = {
    "shm": "Shared memory",
    "threads": "With `MPI_THREAD_MULTIPLE`",
    "crowded": "Eight ranks",
    "tcp": "Over TCP",
    "ofi": "Over libfabric",
}


def shown(figure: float | None, style: str = ".2f") -> str:
    return "-" if figure is None else format(figure, style)


def targets(results: Results) -> str:
    rows = [
        [t.title, ", ".join(map(shown, t.figures)), f"{'≤' if t.at_most else '≥'} {t.bound:.2f}", t.verdict]
        for t in assess(results)
    ]
    text = markdown.table(["Run", "Figure", "Target", "Verdict"], rows, (1, 2))
    text += f"\n\nWhere there are several figures, they are for the seeds {', '.join(map(str, SEEDS))}."
    if len({result.library for result in results.values()}) > 1:
        text += "\n\n**These results come from different builds of Canelé.** `make bench` measures them all again."
    return text


def against_best_peer(case: Case | None) -> list[str]:
    if not case:
        return ["-"] * 3
    best = min(case.peers, key=case.peers.__getitem__, default="-")
    return [shown(case.ours, ",.0f"), shown(case.peers.get(best), ",.0f"), best]


def by_case(results: Results, part: str) -> str:
    runs = [cases(results, seeded_name(part, seed)) for seed in SEEDS]
    header = ["Case", "Canelé, ns", "Best peer, ns", "Which", "Speedup", *(f"Seed {seed}" for seed in SEEDS[1:])]
    rows = [
        [f"`{name}`", *against_best_peer(runs[0].get(name))]
        + [shown(run[name].speedup if name in run else None) for run in runs]
        for name in dict.fromkeys(name for run in runs for name in run)
    ]
    if not rows:
        return ""
    text = markdown.table(header, rows, {1, 2, *range(4, len(header))})
    peers = dict.fromkeys(peer for run in runs for case in run.values() for peer in case.peers)
    text += f"\n\nThe peers: {', '.join(peers)}."
    for seed, run in zip(SEEDS, runs):
        for peer in peers:
            if lacking := [f"`{case.name}`" for case in run.values() if peer not in case.peers]:
                text += f" With seed {seed}, {peer} gave no figure for {', '.join(lacking)}."
    return text


def starts(results: Results) -> str:
    rows = [
        [str(ranks), *against_best_peer(case), shown(case.speedup)]
        for ranks in (2, 32)
        for case in cases(results, f"start-{ranks}", "start.").values()
    ]
    header = ["Ranks", "Canelé, ns", "Best peer, ns", "Which", "Speedup"]
    return markdown.table(header, rows, (0, 1, 2, 4)) if rows else ""


def sources(results: Results) -> str:
    rows = [[f"`{result.command}`", result.taken, result.library] for result in results.values()]
    return markdown.table(["Command", "Taken", "Digest of libmpi"], rows, ())


def whole(results: Results) -> str:
    sections = {"Targets": targets(results)}
    sections |= {title: by_case(results, part) for part, title in TITLES.items()}
    sections["Starting and ending a job"] = starts(results)
    if "imb" in results:
        points = imb.medians(results["imb"].figures)
        sections |= {"IMB-MPI1": imb.summary(points), "IMB-MPI1, size by size": imb.details(points)}
    if "flat" in results:
        sections["At ten times the size"] = flat.summary(flat.medians(results["flat"].figures))
    sections["Runs"] = sources(results)
    return "\n".join(f"## {title}\n\n{text}\n" for title, text in sections.items() if text)
