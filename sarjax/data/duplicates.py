"""Near-duplicate detection of chips by random projections, and the checks for data leakage that build on it.

The detection tolerates the rounding errors that a change of unit, file format or machine introduces.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from sarjax.chips import Chips
from sarjax.errors import SarjaxError
from sarjax.utils.text import normalize_name

SIGNATURE_TOLERANCE = 0.1
"""The largest difference between the projections of two duplicates, in dB or display levels.

Because of speckle, the projections of two different chips differ by about 30 times as much.
"""

_INCIDENCE_TOLERANCE_DEG = 0.01
_PROJECTION_PERIOD = 4099  # pixels; a prime, so that it does not align with the rows of a chip
# Runs store signatures, and NumPy guarantees a stable stream only for the legacy generator.
_PROJECTION_MATRIX = np.random.RandomState(0).standard_normal((8, _PROJECTION_PERIOD))


def compute_signatures(chips: Chips) -> np.ndarray:
    """Compute a signature of each chip's first band.

    Each projection of two chips differs by about the root mean square of the difference of their pixels.

    Returns:
        [chips, 10]: the row count, the column count, and eight random projections.
    """
    signatures = np.empty((len(chips), 2 + len(_PROJECTION_MATRIX)))
    for signature, pixels in zip(signatures, chips.pixels, strict=True):
        values = pixels[..., 0].ravel()
        padding = np.zeros(-len(values) % _PROJECTION_PERIOD)
        periodic_sum = np.concatenate([values, padding]).reshape(-1, _PROJECTION_PERIOD).sum(0)
        signature[:2] = pixels.shape[:2]
        signature[2:] = _PROJECTION_MATRIX @ periodic_sum / np.sqrt(len(values))
    return signatures


def find_duplicate_pairs(chips: Chips) -> np.ndarray:
    """Return [pairs, 2] chip indices: the edges of a graph whose connected components are the sets of duplicates."""
    from scipy.spatial import KDTree

    unique_signatures, first_indices, inverse = np.unique(
        compute_signatures(chips), axis=0, return_index=True, return_inverse=True
    )
    exact_pairs = np.stack([np.arange(len(chips)), first_indices[inverse]], 1)
    near_pairs = KDTree(unique_signatures).query_pairs(SIGNATURE_TOLERANCE, p=np.inf, output_type="ndarray")
    return np.concatenate([exact_pairs, first_indices[near_pairs]])


@dataclasses.dataclass(frozen=True)
class ChipIndex:
    """A record that identifies a set of chips without their pixels. The field names are keys of `split.json`.

    Pixels are compared by signature, which tolerates rounding. An index without signatures falls back to the exact
    digests, and does not compare incidence angles.

    Attributes:
        ids: The id of each chip.
        labels: The label of each chip.
        groups: The group of each chip, or "".
        digests: The hash of each chip's pixels.
        signatures: The result of `compute_signatures`, rounded. Optional.
        angles: The incidence angles in degrees, with 0 for unknown. Required with `signatures`.
    """

    ids: list[str] = dataclasses.field(default_factory=list)
    labels: list[str] = dataclasses.field(default_factory=list)
    groups: list[str] = dataclasses.field(default_factory=list)
    digests: list[str] = dataclasses.field(default_factory=list)
    signatures: list[list[float]] = dataclasses.field(default_factory=list)
    angles: list[float] = dataclasses.field(default_factory=list)

    @classmethod
    def from_chips(cls, chips: Chips) -> ChipIndex:
        """Build the index of `chips`."""
        return cls(
            ids=list(chips.ids),
            labels=list(chips.labels),
            groups=list(chips.groups),
            digests=chips.compute_digests(),
            signatures=compute_signatures(chips).round(3).tolist(),
            angles=np.nan_to_num(chips.incidence).tolist(),
        )

    def contains_chips(self, chips: Chips) -> np.ndarray:
        """Return a [chips] mask of the chips that are in the index, under any id."""
        return self._match_signatures(chips) if self.signatures else self._match_digests(chips)

    def _match_signatures(self, chips: Chips) -> np.ndarray:
        from scipy.spatial import KDTree

        # With repeated points, or without the upper bound, the query would take quadratic time.
        tree = KDTree(np.unique(self.signatures, axis=0))
        distances, _ = tree.query(compute_signatures(chips), p=np.inf, distance_upper_bound=2 * SIGNATURE_TOLERANCE)
        return distances <= SIGNATURE_TOLERANCE

    def _match_digests(self, chips: Chips) -> np.ndarray:
        """Match by digest. Rounding changes a digest, so the same id with the same label also matches."""
        digests, keys = set(self.digests), set(zip(self.ids, self.labels, strict=True))
        has_digest = np.array([digest in digests for digest in chips.compute_digests()], bool)
        has_key = np.array([key in keys for key in zip(chips.ids, chips.labels, strict=True)], bool)
        return has_digest | has_key

    def matches_exactly(self, chips: Chips) -> bool:
        """Return whether `chips` are the indexed chips, with the same order, ids, labels and incidence angles."""
        if list(chips.ids) != self.ids or list(chips.labels) != [normalize_name(label) for label in self.labels]:
            return False
        if not self.signatures:
            return chips.compute_digests() == self.digests
        if not np.allclose(np.nan_to_num(chips.incidence), self.angles, atol=_INCIDENCE_TOLERANCE_DEG):
            return False
        return np.allclose(compute_signatures(chips), self.signatures, rtol=0, atol=SIGNATURE_TOLERANCE)

    def contains_groups(self, chips: Chips) -> np.ndarray:
        """Return a [chips] mask of the chips whose group is in the index."""
        groups = set(map(normalize_name, self.groups)) - {""}
        return np.array([group in groups for group in chips.groups], bool)


def find_indexed_chips(indexes: Sequence[ChipIndex], chips: Chips) -> np.ndarray:
    """Return a [chips] mask of the chips that are in any of `indexes`."""
    mask = np.zeros(len(chips), bool)
    for index in indexes:
        mask |= index.contains_chips(chips)
    return mask


def find_shared_groups(indexes: Sequence[ChipIndex], chips: Chips) -> np.ndarray:
    """Return a [chips] mask of the chips whose group is in any of `indexes`."""
    mask = np.zeros(len(chips), bool)
    for index in indexes:
        mask |= index.contains_groups(chips)
    return mask


def require_no_leakage(indexes: Sequence[ChipIndex], chips: Chips, run_name: str, chips_description: str) -> None:
    """Reject a parent run that was trained on chips which are to be scored, or on their groups.

    Args:
        indexes: The chips that the parent run was trained on.
        chips: The chips to be scored.
        run_name: The name of the parent run in the message.
        chips_description: The name of `chips` in the message, such as "the test chips".

    Raises:
        SarjaxError: If a chip or its group is in one of `indexes`.
    """
    leaked_count = int(np.sum(find_indexed_chips(indexes, chips) | find_shared_groups(indexes, chips)))
    if leaked_count:
        raise SarjaxError(
            f"{run_name} was trained on {leaked_count} of {chips_description}, or on their groups, which would leak "
            "their labels into the scores. Use a run that was trained on other data"
        )
