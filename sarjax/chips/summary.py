"""The summary statistics of a set of chips."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class ChipSummary:
    """Statistics of a set of chips. The field names are keys of `run.json`.

    Attributes:
        chips: The number of chips.
        labels: The number of chips of each class, in descending order.
        groups: The number of distinct groups.
        polarisations: The band names; empty if there is no chip.
        radiometry: The value of the `Radiometry`; None if there is no chip.
        skipped: The number of excluded chips, by reason.
        sides: The minimum and the maximum of all heights and widths, in pixels; empty if there is no chip.
        with_incidence: The number of chips that have an incidence angle.
        simulated: Whether the chips come from the simulator.
        splits: The number of chips in each predefined split.
    """

    chips: int
    labels: dict[str, int]
    groups: int
    polarisations: list[str]
    radiometry: str | None
    skipped: dict[str, int]
    sides: list[int]
    with_incidence: int
    simulated: bool
    splits: dict[str, int] = dataclasses.field(default_factory=dict)
