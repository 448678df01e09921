"""Matching of annotations to images, by file name and by the similarity of their directories."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from sarjax.data.readers.annotations import ImageAnnotation, read_annotations
from sarjax.errors import SarjaxError
from sarjax.formats.archives import File
from sarjax.utils.text import SPLIT_ALIASES


def match_annotations(image_names: Sequence[str], files: Sequence[File]) -> dict[str, ImageAnnotation]:
    """Find the annotation of each image. Of several with its base name, the one with the most similar path is used.

    Args:
        image_names: The paths of the images, without suffix and band name.
        files: The files to search for annotations.

    Returns:
        The annotations by image name, or an empty dictionary if none of them has a box.

    Raises:
        SarjaxError: If an annotation file is invalid, or matches two images equally well.
    """
    images_by_base_name = defaultdict(list)
    for name in image_names:
        images_by_base_name[posixpath.basename(name)].append(name)

    matches_by_image = defaultdict(list)
    for annotation in read_annotations(files, set(images_by_base_name)):
        candidates = images_by_base_name.get(posixpath.basename(annotation.image_name), [])
        if best_match := _find_best_image(annotation, candidates):
            similarity, name = best_match
            matches_by_image[name].append((similarity, annotation))

    annotations = {name: max(matches, key=lambda match: match[0])[1] for name, matches in matches_by_image.items()}
    return annotations if any(annotation.boxes for annotation in annotations.values()) else {}


def _find_best_image(annotation: ImageAnnotation, candidates: Sequence[str]) -> tuple[float, str] | None:
    """Return the similarity and the name of the most similar candidate, or None if none is compatible."""
    similarities = ((_compute_path_similarity(annotation.image_name, name), name) for name in candidates)
    ranking = sorted(((similarity, name) for similarity, name in similarities if similarity is not None), reverse=True)
    if len(ranking) > 1 and ranking[0][0] == ranking[1][0]:
        raise SarjaxError(f"{annotation.file.origin}: could belong to {ranking[1][1]} or to {ranking[0][1]}")
    return ranking[0] if ranking else None


def _compute_path_similarity(first_path: str, second_path: str) -> float | None:
    """Return the Jaccard index of the words in two paths' directories, or None if they name different splits."""
    first_words, second_words = _split_directory_words(first_path), _split_directory_words(second_path)
    first_splits, second_splits = (
        {SPLIT_ALIASES[word] for word in words if word in SPLIT_ALIASES} for words in (first_words, second_words)
    )
    if first_splits and second_splits and first_splits.isdisjoint(second_splits):
        return None
    all_words = first_words | second_words
    return len(first_words & second_words) / len(all_words) if all_words else 1


def _split_directory_words(path: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", posixpath.dirname(path).lower()))
