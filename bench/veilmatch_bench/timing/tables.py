"""Results as tables. Y is the yardstick's median in the same run."""

from collections.abc import Iterator
from typing import NamedTuple

from veilmatch_bench.timing.results import Measurement, Results


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def _ms(measurement: Measurement | None) -> str:
    if measurement is None:
        return "-"
    timing = measurement.timing
    digits = 2 if timing.median_ms < 10 else 1 if timing.median_ms < 1000 else 0
    return f"{timing.median_ms:,.{digits}f} ± {timing.deviation_ms:,.{digits}f}"


def _bytes(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:,.1f} KB"


def _schemes(results: Results) -> Table:
    rows = []
    for size in results.sizes:
        own = {
            (m.work, m.scores): m
            for m in results.measurements
            if (m.system, m.security, m.encryption) == (size.system, size.security, size.encryption)
        }
        works = [
            ("key generation", None),
            ("encryption", None),
            ("verification", "hidden"),
            ("verification", "visible"),
        ]
        times = (_ms(own.get(work)) for work in works)
        rows.append(
            [
                size.system,
                str(size.security),
                size.encryption or "-",
                *times,
                _bytes(size.key_bytes),
                _bytes(size.template_bytes),
                _bytes(size.sample_bytes) if size.sample_bytes else "-",
            ]
        )
    header = [
        "System",
        "Bits",
        "Samples",
        "Key generation",
        "Encryption",
        "Comparison",
        "Scores visible",
        "Keys",
        "Template",
        "Sample",
    ]
    return Table(
        "Milliseconds (median ± deviation) and sizes. A comparison includes its encryption, and "
        "veilmatch's hides the score. A template is stored, and a sample is sent.",
        header,
        rows,
    )


def _is_default(m: Measurement) -> bool:
    settings = (m.system, m.security, m.encryption)
    return settings == ("ckks", 128, "sealed") and m.scores != "visible"


def _call(m: Measurement, yardstick_ms: float) -> list[str]:
    shares = ["-"] * 3
    if parts := m.breakdown:
        fractions = (parts.client, parts.network, parts.database, parts.authentication)
        percents = " ".join(f"{100 * share:2.0f}" for share in fractions)
        shares = [percents, _bytes(parts.client_bytes), _bytes(parts.server_bytes)]
    return [f"{m.templates:,}", _ms(m), f"{m.timing.median_ms / yardstick_ms:,.2f}", *shares]


def _calls(results: Results) -> tuple[Table, Table]:
    """Returns the calls with default settings, and all others."""
    calls = [m for m in results.measurements if m.work not in ("key generation", "encryption")]
    works, default, others = list(dict.fromkeys(m.work for m in calls)), [], []
    for m in sorted(calls, key=lambda m: works.index(m.work)):
        figures = _call(m, results.yardstick.median_ms)
        if _is_default(m):
            default.append([m.work, *figures])
        else:
            settings = [m.system, str(m.security), m.encryption or "-", m.scores or "-"]
            others.append([m.work, *settings, *figures])
    header = ["Gallery", "ms", "Y", "Shares", "Sent", "Servers"]
    legend = (
        "Shares: % of the time at the client, on its link, at the database server and at the "
        "authentication server. Bytes: sent by the client, and between the servers."
    )
    title = "Default settings, end to end: CKKS at 128 bits, sealed samples and hidden scores."
    return (
        Table(f"{title} {legend}", ["Work", *header], default),
        Table(
            f"Other settings and systems, end to end. {legend}",
            ["Work", "System", "Bits", "Samples", "Scores", *header],
            others,
        ),
    )


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _jobs(results: Results) -> Table:
    parties = ("client", "gateway", "dbserver", "authserver")
    used = [party for party in parties if any(party in j.processor_seconds for j in results.jobs)]
    works, rows = list(dict.fromkeys(job.work for job in results.jobs)), []
    for job in sorted(results.jobs, key=lambda job: works.index(job.work)):
        each_ms = 1000 * job.seconds / job.count
        shares = [1000 * job.processor_seconds.get(party, 0) / job.count for party in used]
        figures = (
            job.seconds,
            each_ms,
            results.yardstick.median_ms / each_ms,
            sum(shares),
            *shares,
        )
        handled = f"{job.count:,} {job.unit}{'s' if job.count > 1 else ''}"
        rows.append(
            [job.work, job.system, f"{job.templates:,}", handled, *map(_three_digits, figures)]
        )
    title = (
        "Long jobs, with hidden scores. CPU is the processor's milliseconds for each item, in all "
        "and by party."
    )
    header = ["Work", "System", "Gallery", "Items", "Seconds", "ms each", "Items in Y", "CPU"]
    return Table(title, [*header, *used], rows)


def _figures(results: Results) -> Table:
    rows = []
    for figure in results.figures:
        digits = 0 if figure.value >= 100 else 1 if figure.value >= 10 else 2
        ratio = (
            f" ({figure.value / results.yardstick.median_ms:.2f} Y)" if figure.unit == "ms" else ""
        )
        rows.append([figure.what, f"{figure.value:,.{digits}f} {figure.unit}{ratio}"])
    return Table("Rates, memory and restart", ["What", "Measured"], rows)


def tables(results: Results) -> Iterator[Table]:
    """Yields the tables that have rows, with the default settings first."""
    default, others = _calls(results)
    in_order = (default, _jobs(results), _figures(results), _schemes(results), others)
    return (table for table in in_order if table.rows)
