"""Numbers rounded for reading."""

import math


def amount(value: float | None) -> str:
    """Three significant digits, or every digit before the point, or four of a large number."""
    if value is None or math.isnan(value):
        return ""
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value == 0:
        return "0"
    if not 1e-5 <= abs(value) < 1e12:
        return f"{value:.3g}"
    if abs(value) >= 1e7:
        size, name = (1e9, "billion") if abs(value) >= 1e9 else (1e6, "million")
        return f"{value / size:.4g} {name}"
    return f"{value:,.{max(2 - math.floor(math.log10(abs(value))), 0)}f}"


def percent(share: float | None) -> str:
    """A whole percentage, which says none or all only where that is so."""
    if share is None or math.isnan(share):
        return ""
    if 1e-9 < share < 0.0095:
        return "<0.1%" if share < 0.001 else f"{share:.1%}"
    return ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:z.0%}"


def with_range(value: str, low: str, high: str) -> str:
    return value if low == high else f"{value} ({low} to {high})"
