"""The presets, rules, templates and dashboards that come with betastream."""

from pathlib import Path


def shipped(path: str) -> Path:
    """Takes a path within a checkout. A wheel carries the same paths inside the package."""
    package = Path(__file__).parents[1]
    in_wheel = package / "shipped"
    return (in_wheel if in_wheel.is_dir() else package.parents[1]) / path
