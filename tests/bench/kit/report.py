"""Results as a table and as a chart."""

import dataclasses
import html
import math
import statistics


@dataclasses.dataclass
class Result:
    """One figure, with a value for each round. The target is for the ratio if there is a base."""

    name: str
    unit: str
    values: list
    base: list = None
    at_most: float = None
    at_least: float = None
    outcome: str = ""  # of a target that is not about the median
    chart_label: str = None  # only where the base is lttng-relayd's path

    @property
    def judged(self):
        if self.base is None:
            return self.values
        return [value / base if base else math.inf for value, base in zip(self.values, self.base)]

    @property
    def verdict(self):
        median = statistics.median(self.judged)
        if self.at_most is not None:
            return f"≤ {self.at_most:g} {'met' if median <= self.at_most else 'MISSED'}"
        if self.at_least is not None:
            return f"≥ {self.at_least:g} {'met' if median >= self.at_least else 'MISSED'}"
        return self.outcome

    @property
    def gain(self):
        """How many times better we are, in each round."""
        return [1 / ratio if self.at_most is not None else ratio for ratio in self.judged]


def _number(value):
    return f"{value:,.0f}" if value >= 100 or value == 0 else f"{value:#.3g}"


def _with_spread(values):
    median = _number(statistics.median(values))
    if min(values) == max(values):
        return median
    return f"{median} ({_number(min(values))}–{_number(max(values))})"


HEADER = "| Work | Unit | Ours | Base | Ratio (range) | Target |\n|---|---|--:|--:|--:|---|"


def table_row(result):
    if result.base is None:
        figures = [_with_spread(result.values), "", ""]
    else:
        figures = [_number(statistics.median(result.values)),
                   _number(statistics.median(result.base)), _with_spread(result.judged)]
    return f"| {' | '.join([result.name, result.unit, *figures, result.verdict])} |"


def chart(results):
    """SVG: a bar for each comparison with lttng-relayd, on a logarithmic scale."""
    results = [result for result in results if result.chart_label]
    left, width, top, row = 300, 400, 44, 30
    doublings = math.ceil(math.log2(max(2, *(max(result.gain) for result in results))))
    bottom = top + row * len(results)

    def x(gain):
        return round(left + width * math.log2(gain) / doublings)

    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {left + width + 60} '
             f'{bottom + 30}" font-family="sans-serif" font-size="13" fill="#222">',
             '<rect width="100%" height="100%" fill="#fff"/>',
             f'<text x="{left}" y="24" font-weight="bold">Times better than lttng-relayd '
             '(median and range)</text>']
    for gain in (2**step for step in range(doublings + 1)):
        parts += [f'<path d="M{x(gain)} {top}V{bottom}" stroke="#ddd"/>',
                  f'<text x="{x(gain)}" y="{bottom + 18}" text-anchor="middle">{gain}×</text>']
    for number, result in enumerate(results):
        y = top + row * number + row // 2
        median, least, most = statistics.median(result.gain), min(result.gain), max(result.gain)
        parts += [f'<text x="{left - 12}" y="{y + 4}" text-anchor="end">'
                  f'{html.escape(result.chart_label)}</text>',
                  f'<path d="M{left} {y}H{x(median)}" stroke="#4c8dd6" stroke-width="18"/>',
                  f'<path d="M{x(least)} {y}H{x(most)}" stroke="#222"/>',
                  f'<text x="{x(max(most, 1)) + 8}" y="{y + 4}">{median:.1f}×</text>']
    return "\n".join([*parts, "</svg>\n"])
